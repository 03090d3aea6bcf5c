# A sparse step visits only its batch's features. What the others missed, the penalty's shrinking and their share of
# the average, is made up in closed form when they are next needed. Between steps s and t an idle weight goes to
#
#     |w_t| = decay[t] · max(0, |w_s| / decay[s] − (shrink[t] − shrink[s]))

cdef double LEAST_DECAY = 1e-4  # below it the differences of the running sums lose digits

cdef struct Tick:
    double decay, inverse  # the product of all decays so far, and 1 over it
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
        self.ticks[0].decay = self.ticks[0].inverse = 1
        self.current = <int32_t*>self.arena.take(self.features * sizeof(int32_t))
        self.since = <int32_t*>self.arena.take((self.features + 1) * sizeof(int32_t))
        self.touched = <int64_t*>self.arena.take((self.features + 1) * sizeof(int64_t))
        return 0

    cdef void visit(
        self, const Matrix* X, const int64_t* rows, int64_t count, const int64_t* always, int64_t always_count
    ) noexcept nogil:
        """Lists the features of these rows and those in `always`, and brings them up to date."""
        cdef int64_t i, j, at, listed = 0
        cdef int32_t last, coming = <int32_t>self.time + 1
        cdef int32_t* current = self.current
        cdef int32_t* since = self.since
        cdef int64_t* touched = self.touched
        for i in range(always_count):
            touched[listed], since[listed], current[always[i]] = always[i], current[always[i]], coming
            listed += 1
        for i in range(count):
            for at in range(row_start(X, rows[i]), row_start(X, rows[i] + 1)):
                j = index_at(X.indices, at, X.index_width)
                last = current[j]
                touched[listed], since[listed], current[j] = j, last, coming
                listed += last != coming  # no branch: it could not be predicted
        self.count = listed
        self.catch_up()

    cdef void catch_up(self) noexcept nogil:
        """Brings the listed features up to date."""
        cdef Tick* tick = self.ticks + self.time
        if tick.decay == 1 and tick.shrink == 0 and tick.decays == 0:
            return
        if self.W.width == 4:
            catch_up(self, <float*>self.weights)
        else:
            catch_up(self, <double*>self.weights)

    cdef void record(self, double decay, double threshold, bint averaged) noexcept nogil:
        """Notes a step that the listed features have taken, and that the rest now owe."""
        cdef Tick* tick = self.ticks + self.time + 1
        cdef int64_t i, at
        cdef Shape W = self.W
        cdef double* summed = self.summed
        cdef Reals weights = self.weights
        for i in range(self.count if averaged else 0):
            for at in range(self.touched[i] * W.stride, self.touched[i] * W.stride + W.outputs):
                summed[at] += get(weights, at, W.width)
        tick[0] = self.ticks[self.time]
        tick.decay *= decay
        tick.inverse = 1 / tick.decay
        tick.shrink += threshold * tick.inverse
        tick.decays += averaged * tick.decay
        tick.shrinks += averaged * tick.decay * tick.shrink
        self.time += 1
        if self.time == self.capacity or tick.decay < LEAST_DECAY:
            self.settle()

    cdef void visit_all(self) noexcept nogil:
        """For a step whose decay is too strong to be owed."""
        cdef int64_t j
        self.settle()
        for j in range(self.features):
            self.touched[j], self.current[j] = j, 1
        self.count = self.features

    cdef void settle(self) noexcept nogil:
        cdef int64_t j
        for j in range(self.features if self.time else 0):
            self.touched[j], self.since[j], self.current[j] = j, self.current[j], 0
        self.count = self.features
        self.catch_up()
        self.time = 0


cdef void catch_up(Backlog backlog, floating* weights) noexcept nogil:
    cdef const Tick* ticks = backlog.ticks
    cdef const Tick* then
    cdef Tick present = ticks[backlog.time]
    cdef int64_t i, k, outputs = backlog.W.outputs, stride = backlog.W.stride
    cdef floating* line
    cdef double* summed
    cdef floating w, decay, threshold
    cdef double share
    for i in range(backlog.count):
        then, line = ticks + backlog.since[i], weights + backlog.touched[i] * stride
        if backlog.summed != NULL:
            summed = backlog.summed + backlog.touched[i] * stride
            share = (present.decays - then.decays) * then.inverse
            if present.shrink == 0:
                for k in range(outputs):
                    summed[k] += share * line[k]
            else:
                for k in range(outputs):
                    summed[k] += idle_sum(line[k], ticks, backlog.since[i], backlog.time)
        decay, threshold = present.decay * then.inverse, present.decay * (present.shrink - then.shrink)
        for k in range(outputs):
            w = line[k] * decay
            line[k] = w - min(max(w, -threshold), threshold)


cdef inline double idle_sum(double w, const Tick* ticks, int64_t since, int64_t time) noexcept nogil:
    """The sum of the values that w took while idle."""
    cdef const Tick* then = ticks + since
    cdef double reach = fabs(w) * then.inverse + then.shrink
    cdef int64_t middle, alive = time, dead = time
    if w == 0:
        return 0
    if ticks[alive].shrink > reach:  # find the last step before it became zero
        alive = since
        while dead - alive > 1:
            middle = (alive + dead) // 2
            alive, dead = (alive, middle) if ticks[middle].shrink > reach else (middle, dead)
    return copysign(reach * (ticks[alive].decays - then.decays) - (ticks[alive].shrinks - then.shrinks), w)
