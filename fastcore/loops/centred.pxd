from libc.stdint cimport int64_t

from ..kernels.signatures cimport Product
from ..runtime.buffers cimport Reals
from .passes cimport Block, LossGradient


cdef class CentredPass(LossGradient):
    cdef object plan
    cdef const double* centre
    cdef bint shifted  # the kernels subtract the centre from each entry. Otherwise we take it from the sums
    cdef int64_t columns
    cdef Reals own_weights
    cdef Product backward_squared
    cdef Reals partial_squares
    cdef double* squares

    # Lays parameters out for the kernels.
    cdef int load(self, parameters, Reals weights) except -1
    # Runs the pass, and gives the gradient in the parameters' shape.
    cdef int sum_at(self, parameters, double[:, ::1] gradient) except -1
    cdef void unload(self, const double* flat, double[:, ::1] out, bint centring) noexcept nogil

    # Σ factor · x² for each output and feature, for x as the kernels read it.
    cdef int prepare_squares(self) except -1
    cdef void add_squares(self, Block* block, int64_t chunk, Reals factors) noexcept nogil
    cdef int collect_squares(self) except -1 nogil
    cdef int unload_squares(self, double[:, ::1] out) except -1
