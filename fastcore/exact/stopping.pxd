from libc.stdint cimport int64_t


cdef class StoppingCriterion:
    cdef object held
    cdef double tolerance, largest_gap, imbalance, total_weight
    cdef const double* totals  # of the classes
    cdef int64_t outputs  # 0 where their totals don't count

    cpdef double allowed_gap(self, double lower_bound) noexcept
    cdef bint holds(self, double objective, double lower_bound, const double* errors) noexcept


cpdef double excess(double objective, double lower_bound, double total_weight) noexcept
