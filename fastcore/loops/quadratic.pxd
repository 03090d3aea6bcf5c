from libc.stdint cimport int64_t

from ..runtime.buffers cimport Arena
from .terms cimport Terms


cdef class Quadratic:
    cdef Arena arena
    cdef object held
    cdef Terms terms
    cdef int64_t count
    cdef const double* start
    cdef const double* gradient  # at the start
    cdef double* diagonal  # of the Hessian, and above 0
    cdef double* x  # the weights, and after them whatever else moves with them linearly,
    cdef int64_t state_size  # so many numbers in all
    cdef double* stiffness  # of each group, beside its diagonal
    cdef int64_t sweeps_per_jump  # that cost as much. 0 if it can't jump
    cdef readonly int64_t sweeps  # taken so far

    cdef int prepare(self, Terms terms, start, gradient, int64_t extra_state) except -1

    # For a subclass to define:
    cdef double slope(self, int64_t a) noexcept nogil  # of the quadratic, at x
    cdef void note_move(self, int64_t a, double move) noexcept nogil
    cdef double curvature(self) noexcept nogil  # (x − start)ᵀ H (x − start)
    cdef void jump(self) noexcept nogil
