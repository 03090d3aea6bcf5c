cimport cython
from libc.stdint cimport int64_t

from .quadratic cimport Quadratic
from .scores cimport Scores
from .terms cimport Terms


@cython.final
cdef class ColumnQuadratic(Quadratic):
    cdef Scores scores
    cdef double* U
    cdef double* mean
    cdef double* centres  # of each weight's column, under the rows' curvature
    cdef double* spreads  # its entry of the diagonal, were it centred
    cdef double* masses  # each output's curvature, summed over the rows
    cdef const double* given  # the gradient, before centring
    cdef int64_t* intercepts  # each output's place in the list, or NULL if they are not kept at their best
    # For a jump
    cdef double* scratch
    cdef char* blocked  # the weights that an earlier one drove past a kink

    # As `Scores.aim`, for the step that it has found.
    cdef void aim(self, bint further) noexcept nogil

    cdef int lay_out(self, Terms terms, const double* start, const double* gradient, Scores scores) except -1
    cdef int centre(self) except -1
    cdef bint follows(self, int64_t a) noexcept nogil
    cdef double precondition(self, const double* inverse, const double* residual, double* out) noexcept nogil
    cdef int find_moves(self, double* state) except -1 nogil
    cdef int multiply(self, const double* U, const double* wanted, double* out) except -1 nogil


cdef ColumnQuadratic column_quadratic(Terms terms, const double* start, const double* gradient, Scores scores)
