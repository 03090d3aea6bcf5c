"""Lazy penalties for sparse steps (Langford, Li and Zhang 2009; Bottou 2012).

A step visits only its batch's features, and the penalty that is pending on all weights is two running numbers.
Between settlements, the stored u stands for the weight

    w = decay · sign(u) · max(0, |u| − shrink)

The average is deferred too. Let F(u) be the sum of those w over the averaged steps so far. Whoever changes a u adds
F(old) − F(new) to its sum, and the settlement adds F(u). Without L1, F(u) is u · Σ decay.
"""

from cython cimport floating
from libc.math cimport INFINITY, copysign, fabs
from libc.stdint cimport uintptr_t

from ..kernels.signatures cimport Outcome
from ..runtime.buffers cimport get
from ..runtime.threadpool cimport parallel_for, task_count

cdef double LEAST_DECAY = 1e-4  # below it the differences of the running sums lose digits


cdef class LazyPenalty:
    cdef int prepare(
        self, plan, const Layout* layout, Reals weights, double* summed, const char* defers, int64_t batch_size,
        bint shrinks,
    ) except -1:
        self.arena, self.W, self.features = Arena(), layout.W, layout.X.features
        self.weights, self.summed, self.defers, self.pending = weights, summed, defers, Pending(1, 0, 0, 0)
        self.penalise = <Penalise><uintptr_t>plan.penalise
        self.parts, self.capacity = task_count(self.W.bias, SETTLED_AT_ONCE, 4096), -1
        if shrinks:  # long enough that settling costs less than the steps
            self.capacity = SHORTEST_DEFERRAL + <int64_t>(self.features / (batch_size * layout.X.row_entries + 8))
            if summed != NULL:
                self.history = <Pending*>self.arena.take((self.capacity + 1) * sizeof(Pending))
        return 0

    cdef double defer_decay(self, ThreadPool* pool, double decay) except 0 nogil:
        """Starts a step. Returns the decay that is pending: 1 if it was too strong, and has been applied."""
        if self.time == self.capacity or self.pending.decay * decay < LEAST_DECAY:
            self.settle(pool, decay)
            return 1
        self.pending.decay *= decay
        return decay

    cdef void defer_threshold(self, double threshold, bint averaged) noexcept nogil:
        """Ends the step."""
        if threshold:
            self.pending.shrink += threshold / self.pending.decay
        if averaged:
            self.pending.decays += self.pending.decay
            self.pending.shrinks += self.pending.decay * self.pending.shrink
        self.time += 1
        if self.history != NULL:
            self.history[self.time] = self.pending

    cdef void credit(self, const int64_t* features, int64_t count, double sign) noexcept nogil:
        """Adds sign · F(u) to these features' sums."""
        cdef int64_t i
        for i in range(count if self.pending.decays else 0):
            credit_run(self, features[i], 1, sign)

    cdef int settle(self, ThreadPool* pool, double extra_decay) except -1 nogil:
        """Turns each u into its weight, times `extra_decay` if it defers its penalty."""
        cdef ThreadPool uninterrupted = ThreadPool(pool.threads, INFINITY)
        if self.pending.decay != 1 or self.pending.shrink or self.pending.decays or extra_decay != 1:
            self.extra_decay = extra_decay
            parallel_for(&uninterrupted, settle_part, <void*>self, self.parts)
        self.pending, self.time = Pending(1, 0, 0, 0), 0
        return 0

    cdef void settle_part(self, int64_t part) noexcept nogil:
        cdef int64_t first = self.features * part // self.parts, last = self.features * (part + 1) // self.parts
        cdef int64_t line = self.W.stride * self.W.width, run = last - first if self.defers == NULL else 1
        cdef Outcome unused
        cdef bint deferring
        while first < last:
            if self.pending.decays:
                credit_run(self, first, run, 1)
            deferring = self.defers == NULL or get(self.defers, first, self.W.width) != 0
            self.penalise(
                &unused, &unused, self.weights + first * line, run * self.W.stride,
                self.pending.decay * (self.extra_decay if deferring else 1), self.pending.shrink * deferring,
            )
            first += run


cdef void settle_part(void* lazy, int64_t part, int thread) noexcept nogil:
    (<LazyPenalty>lazy).settle_part(part)


cdef inline void credit_run(LazyPenalty lazy, int64_t first, int64_t count, double sign) noexcept nogil:
    """For neighbouring features that all defer their penalty, or all don't."""
    if lazy.W.width == 4:
        credit_weights(lazy, <float*>lazy.weights, first, count, sign)
    else:
        credit_weights(lazy, <double*>lazy.weights, first, count, sign)


cdef inline void credit_weights(
    LazyPenalty lazy, const floating* weights, int64_t j, int64_t count, double sign
) noexcept nogil:
    cdef int64_t k, start = j * lazy.W.stride, stop = start + (count - 1) * lazy.W.stride + lazy.W.outputs
    cdef double* summed = lazy.summed
    cdef double share = sign * lazy.pending.decays
    if lazy.history == NULL or (lazy.defers != NULL and not (<floating*>lazy.defers)[j]):
        for k in range(start, stop):
            summed[k] += share * weights[k]
    else:
        for k in range(start, stop):
            if weights[k]:
                summed[k] += sign * shrinking_sum(weights[k], lazy.history, lazy.time)


cdef inline double shrinking_sum(double u, const Pending* history, int64_t time) noexcept nogil:
    """F(u) under L1."""
    cdef const Pending* alive = history + time
    cdef int64_t half
    if alive.shrink > fabs(u):  # find the last step before it became zero
        alive = history
        while time > 1:
            half = time >> 1
            alive += half if alive[half].shrink <= fabs(u) else 0
            time -= half
    return u * alive.decays - copysign(alive.shrinks, u)
