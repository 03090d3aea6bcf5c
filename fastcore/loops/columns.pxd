from libc.stdint cimport int64_t

cdef double elastic_net(const char* reals, int64_t count, int width, double l1, double l2) noexcept nogil
