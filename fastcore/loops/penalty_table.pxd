from libc.stdint cimport int64_t, uint8_t

cdef struct Term:
    # One weight's penalty: l1 |x| + l2 x² / 2, for x from `lower` to `upper`. In a group, l1 x goes into its norm.
    double l1, l2, lower, upper
    int64_t group  # -1 for none


cdef class PenaltyTable:
    cdef object held
    cdef int64_t features, group_count
    cdef double l1, l2  # for all features, where the next two are NULL
    cdef const double* l1s
    cdef const double* l2s
    cdef const double* lowers
    cdef const double* uppers
    cdef const int64_t* groups  # NULL unless there is an L1 penalty too

    # For a weight on this column, alone. Column `features` is the intercept's.
    cdef Term term(self, int64_t column) noexcept nogil
    # `Penalty.kkt_violation`, under this multiple. Slope (k, j) lies at k * output_step + j * feature_step.
    cdef int find_violations(
        self, const double* slopes, int64_t outputs, int64_t output_step, int64_t feature_step, double multiple,
        double* out,
    ) except -1
    # `Penalty.complete_groups`, for marks whose rows are `stride` apart.
    cdef int mark_groups(self, uint8_t* marks, int64_t outputs, int64_t stride) except -1
