from libc.stdint cimport int64_t, uint64_t

cdef void shuffle(int64_t* items, int64_t count, uint64_t* random) noexcept nogil
cdef void order_epoch(int64_t* order, int64_t count, uint64_t seed, int64_t epoch, int64_t run) noexcept nogil
