# A sparse step visits only its batch's features, and the penalty that all weights owe is kept as two running numbers.
# Between settlements, the stored u stands for the weight
#
#     w = decay · sign(u) · max(0, |u| − shrink)
#
# The average is owed too. Let F(u) be the sum of those w over the averaged steps so far. Whoever changes a u adds
# F(old) − F(new) to its sum, and the settlement adds F(u). Without L1, F(u) is u · Σ decay.

cdef double LEAST_DECAY = 1e-4  # below it the differences of the running sums lose digits

cdef enum:
    SHORTEST_BACKLOG = 1024  # steps. The longer it is, the more of u's digits go to `shrink`
    SETTLED_AT_ONCE = 1 << 17  # weights


cdef struct Tick:
    double decay  # the product of all decays so far
    double shrink  # Σ threshold / decay
    double decays, shrinks  # Σ decay and Σ decay · shrink, over the steps that count in the average


cdef class Backlog:
    cdef Arena arena
    cdef Shape W
    cdef int64_t features, time, capacity, parts
    cdef Tick now
    cdef Tick* ticks  # all since the settlement, where the average must know when a weight reached zero
    cdef Reals weights
    cdef double* summed  # NULL without averaging
    cdef const char* owing  # 0 for a feature that pays its own penalty in every step, else 1. NULL if none does
    cdef double extra_decay
    cdef Penalise penalise

    cdef int prepare(
        self, plan, const Layout* layout, Reals weights, double* summed, const char* owing, int64_t batch_size,
        bint shrinks,
    ) except -1:
        self.arena, self.W, self.features = Arena(), layout.W, layout.X.features
        self.weights, self.summed, self.owing, self.now = weights, summed, owing, Tick(1, 0, 0, 0)
        self.penalise = <Penalise><uintptr_t>plan.penalise
        self.parts, self.capacity = min(1 + self.W.bias // SETTLED_AT_ONCE, 4096), -1
        if shrinks:  # long enough that settling costs less than the steps
            self.capacity = SHORTEST_BACKLOG + <int64_t>(self.features / (batch_size * layout.X.row_entries + 8))
            if summed != NULL:
                self.ticks = <Tick*>self.arena.take((self.capacity + 1) * sizeof(Tick))
        return 0

    cdef inline double owe_decay(self, Crew* crew, double decay) except 0 nogil:
        """Starts a step. Returns the decay that is owed: 1 if it was too strong, and has been applied."""
        if self.time == self.capacity or self.now.decay * decay < LEAST_DECAY:
            self.settle(crew, decay)
            return 1
        self.now.decay *= decay
        return decay

    cdef inline void owe_threshold(self, double threshold, bint averaged) noexcept nogil:
        """Ends the step."""
        if threshold:
            self.now.shrink += threshold / self.now.decay
        if averaged:
            self.now.decays += self.now.decay
            self.now.shrinks += self.now.decay * self.now.shrink
        self.time += 1
        if self.ticks != NULL:
            self.ticks[self.time] = self.now

    cdef inline void credit(self, const int64_t* features, int64_t count, double sign) noexcept nogil:
        """Adds sign · F(u) to these features' sums."""
        cdef int64_t i
        for i in range(count if self.now.decays else 0):
            if self.W.width == 4:
                credit_line(self, <float*>self.weights, features[i], sign)
            else:
                credit_line(self, <double*>self.weights, features[i], sign)

    cdef int settle(self, Crew* crew, double extra_decay) except -1 nogil:
        """Turns each u into its weight, times `extra_decay` if it owes."""
        cdef Crew uninterrupted = Crew(crew.threads, INFINITY)
        if self.now.decay != 1 or self.now.shrink or self.now.decays or extra_decay != 1:
            self.extra_decay = extra_decay
            share(&uninterrupted, settle_part, <void*>self, self.parts)
        self.now, self.time = Tick(1, 0, 0, 0), 0
        return 0

    cdef void settle_part(self, int64_t part) noexcept nogil:
        cdef int64_t j, first = self.features * part // self.parts, last = self.features * (part + 1) // self.parts
        cdef int64_t line = self.W.stride * self.W.width, run = last - first if self.owing == NULL else 1
        cdef Outcome unused
        cdef bint owes
        for j in range(first, last if self.now.decays else first):
            self.credit(&j, 1, 1)
        while first < last:
            owes = self.owing == NULL or get(self.owing, first, self.W.width) != 0
            self.penalise(
                &unused, &unused, self.weights + first * line, run * self.W.stride,
                self.now.decay * (self.extra_decay if owes else 1), self.now.shrink * owes,
            )
            first += run


cdef void settle_part(void* backlog, int64_t part, int thread) noexcept nogil:
    (<Backlog>backlog).settle_part(part)


cdef inline void credit_line(Backlog backlog, const floating* weights, int64_t j, double sign) noexcept nogil:
    cdef int64_t k, start = j * backlog.W.stride, stop = start + backlog.W.outputs
    cdef double* summed = backlog.summed
    cdef double share = sign * backlog.now.decays
    if backlog.ticks == NULL or (backlog.owing != NULL and not (<floating*>backlog.owing)[j]):
        for k in range(start, stop):
            summed[k] += share * weights[k]
    else:
        for k in range(start, stop):
            if weights[k]:
                summed[k] += sign * shrinking_sum(weights[k], backlog.ticks, backlog.time)


cdef inline double shrinking_sum(double u, const Tick* ticks, int64_t time) noexcept nogil:
    """F(u) under L1."""
    cdef const Tick* alive = ticks + time
    cdef int64_t half
    if alive.shrink > fabs(u):  # find the last step before it became zero
        alive = ticks
        while time > 1:
            half = time >> 1
            alive += half if alive[half].shrink <= fabs(u) else 0
            time -= half
    return u * alive.decays - copysign(alive.shrinks, u)
