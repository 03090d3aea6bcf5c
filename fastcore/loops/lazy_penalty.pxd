from libc.stdint cimport int64_t

from ..kernels.signatures cimport Penalise
from ..runtime.buffers cimport Arena, Reals
from ..runtime.threadpool cimport ThreadPool
from .passes cimport Layout, Shape

cdef enum:
    SHORTEST_DEFERRAL = 1024  # steps. The longer it is, the more of u's digits go to `shrink`
    SETTLED_AT_ONCE = 1 << 17  # weights


cdef struct Pending:
    double decay  # the product of all decays so far
    double shrink  # Σ threshold / decay
    double decays, shrinks  # Σ decay and Σ decay · shrink, over the steps that count in the average


cdef class LazyPenalty:
    cdef Arena arena
    cdef Shape W
    cdef int64_t features, time, capacity, parts
    cdef Pending pending
    cdef Pending* history  # all since the settlement, where the average must know when a weight reached zero
    cdef Reals weights
    cdef double* summed  # NULL without averaging
    cdef const char* defers  # 0 for a feature that pays its own penalty in every step, else 1. NULL if none does
    cdef double extra_decay
    cdef Penalise penalise

    cdef int prepare(
        self, plan, const Layout* layout, Reals weights, double* summed, const char* defers, int64_t batch_size,
        bint shrinks,
    ) except -1
    cdef double defer_decay(self, ThreadPool* pool, double decay) except 0 nogil
    cdef void defer_threshold(self, double threshold, bint averaged) noexcept nogil
    cdef void credit(self, const int64_t* features, int64_t count, double sign) noexcept nogil
    cdef int settle(self, ThreadPool* pool, double extra_decay) except -1 nogil
    cdef void settle_part(self, int64_t part) noexcept nogil
