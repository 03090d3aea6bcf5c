from libc.stdint cimport int64_t

from ..kernels.signatures cimport LossKernel, Product, Step, Update
from ..runtime.buffers cimport Arena, Reals
from ..runtime.threadpool cimport ThreadPool
from .lazy_penalty cimport LazyPenalty
from .passes cimport Block, Examples, Layout, LossGradient

cdef enum:
    MOST_SLICES = 8


cdef struct Slice:
    Layout layout
    int64_t first, last  # features of a dense X. A sparse slice has row starts of its own instead, and:
    int64_t* listed  # a count, then that many features of the batch
    const int64_t* adjusted  # its features with a scale, shift or penalty of their own, which every step visits
    int64_t adjusted_count


cdef class Stepper:
    cdef Arena arena
    cdef object held
    cdef Layout layout
    cdef Examples examples
    cdef ThreadPool pool
    cdef Product forward, backward
    cdef LossKernel loss
    cdef Update update
    cdef LossGradient whole_batch  # None unless batches are large
    cdef LazyPenalty lazy  # None unless X is sparse
    cdef int64_t batch_size, window, steps, seen, averaged, average_from
    cdef bint fused, sparse, large, fit_intercept, penalises_idle, debiases, has_factors
    cdef bint updates  # whether a step calls the update kernel: if fused, for the adjusted features alone
    cdef Step step
    cdef Reals weights, dW, first, second, scale, shift, factor
    cdef double* summed
    cdef double deferred_decay  # of this step, if it is sparse
    cdef Block block
    cdef double* sums
    cdef Slice whole
    cdef Slice[MOST_SLICES] parts
    cdef int64_t slices, strip_size, drift_stride, sums_stride
    cdef Reals slice_scores, drift, nothing
    cdef int64_t* numbers  # 0, 1, 2, …
    cdef int64_t offset, count  # the batch within the block

    cdef int take(self, const int64_t* order, int64_t start, double rate) except -1 nogil
    cdef int settle(self) except -1 nogil
