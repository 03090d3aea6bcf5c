# A sparse step visits only its batch's features. What the others missed, the penalty's shrinking and their share of
# the average, is made up in closed form when they are next needed. Between steps s and t an idle weight goes to
#
#     |w_t| = decay[t] · max(0, |w_s| / decay[s] − (shrink[t] − shrink[s]))

cdef double LEAST_DECAY = 1e-4  # below it the differences of the running sums lose digits

cdef struct Tick:
    double decay  # the product of all decays so far
    double shrink  # Σ threshold / decay
    double decays, shrinks  # Σ decay and Σ decay · shrink, over the steps that count in the average


cdef class Backlog:
    cdef Arena arena
    cdef Shape W
    cdef int64_t features, time, capacity
    cdef Tick* ticks
    cdef int32_t* current  # for each feature, the step that it is up to date with
    cdef int32_t* since
    cdef int64_t* touched
    cdef int64_t count  # of `touched`
    cdef Reals weights
    cdef double* summed  # NULL without averaging

    cdef int prepare(self, const Layout* layout, Reals weights, double* summed, int64_t steps) except -1:
        self.arena, self.W, self.features = Arena(), layout.W, layout.X.features
        self.weights, self.summed, self.capacity = weights, summed, min(steps, 1 << 20)
        self.ticks = <Tick*>self.arena.take((self.capacity + 1) * sizeof(Tick))
        self.ticks[0].decay = 1
        self.current = <int32_t*>self.arena.take(self.features * sizeof(int32_t))
        self.since = <int32_t*>self.arena.take((self.features + 1) * sizeof(int32_t))
        self.touched = <int64_t*>self.arena.take((self.features + 1) * sizeof(int64_t))
        return 0

    cdef void visit(
        self, const Matrix* X, const int64_t* rows, int64_t count, const int64_t* always, int64_t always_count
    ) noexcept nogil:
        """Lists the features of these rows and those in `always`, and brings them up to date."""
        cdef int64_t i, j, at, listed = 0
        cdef int32_t coming = <int32_t>self.time + 1
        cdef int32_t* current = self.current
        cdef int32_t* since = self.since
        cdef int64_t* touched = self.touched
        for i in range(always_count):
            touched[listed], since[listed], current[always[i]] = always[i], current[always[i]], coming
            listed += 1
        for i in range(count):
            for at in range(row_start(X, rows[i]), row_start(X, rows[i] + 1)):
                j = index_at(X.indices, at, X.index_width)
                touched[listed], since[listed], current[j] = j, current[j], coming
                listed += since[listed] != coming  # no branch: it could not be predicted
        self.count = listed
        if self.is_owed():
            for i in range(listed):
                self.catch_up(touched[i], since[i])

    cdef inline bint is_owed(self) noexcept nogil:
        cdef Tick* tick = self.ticks + self.time
        return tick.decay != 1 or tick.shrink != 0 or tick.decays != 0

    cdef inline void catch_up(self, int64_t feature, int64_t since) noexcept nogil:
        cdef Tick then = self.ticks[since], present = self.ticks[self.time]
        cdef int64_t at, start = feature * self.W.stride, stop = start + self.W.outputs
        cdef int width = self.W.width
        cdef Reals weights = self.weights
        cdef double w, decay = present.decay / then.decay, threshold = present.decay * (present.shrink - then.shrink)
        if self.summed != NULL:
            for at in range(start, stop):
                self.summed[at] += self.idle_sum(get(weights, at, width), since)
        for at in range(start, stop):
            w = get(weights, at, width) * decay
            put(weights, at, w - min(max(w, -threshold), threshold), width)

    cdef inline double idle_sum(self, double w, int64_t since) noexcept nogil:
        """The sum of the values that w took while idle."""
        cdef Tick* then = self.ticks + since
        cdef double reach = fabs(w) / then.decay + then.shrink
        cdef int64_t middle, alive = self.time, dead = self.time
        if w == 0:
            return 0
        if self.ticks[alive].shrink > reach:  # find the last step before it became zero
            alive = since
            while dead - alive > 1:
                middle = (alive + dead) // 2
                alive, dead = (alive, middle) if self.ticks[middle].shrink > reach else (middle, dead)
        cdef Tick* last = self.ticks + alive
        return copysign(reach * (last.decays - then.decays) - (last.shrinks - then.shrinks), w)

    cdef void record(self, double decay, double threshold, bint averaged) noexcept nogil:
        """Notes a step that the listed features have taken, and that the rest now owe."""
        cdef Tick* tick = self.ticks + self.time + 1
        cdef int64_t i, at
        if averaged:
            for i in range(self.count):
                for at in range(self.touched[i] * self.W.stride, self.touched[i] * self.W.stride + self.W.outputs):
                    self.summed[at] += get(self.weights, at, self.W.width)
        tick[0] = self.ticks[self.time]
        tick.decay *= decay
        tick.shrink += threshold / tick.decay
        tick.decays += averaged * tick.decay
        tick.shrinks += averaged * tick.decay * tick.shrink
        self.time += 1
        if self.time == self.capacity or tick.decay < LEAST_DECAY:
            self.settle()

    cdef void visit_all(self) noexcept nogil:
        """For a step whose decay is too strong to be owed."""
        self.settle()
        for self.count in range(self.features):
            self.touched[self.count], self.current[self.count] = self.count, 1
        self.count = self.features

    cdef void settle(self) noexcept nogil:
        cdef int64_t j
        if self.is_owed():
            for j in range(self.features):
                self.catch_up(j, self.current[j])
        if self.time:
            memset(self.current, 0, self.features * sizeof(int32_t))
        self.time = 0
