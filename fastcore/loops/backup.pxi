# What lets a failed piece of a stream be undone, at a cost in proportion to its entries.


cdef class Backup:
    """A copy of the weights that an epoch may change."""

    cdef Arena arena
    cdef Stepper stepper
    cdef int64_t* lines  # of `length` weights each
    cdef int64_t count, length
    cdef Reals saved

    def __init__(self, Stepper stepper, double rate):
        cdef Matrix* X = &stepper.layout.X
        cdef Shape* W = &stepper.layout.W
        cdef int64_t i, steps = stepper.examples.count // stepper.batch_size + 1
        cdef int64_t entries = row_start(X, X.rows) if stepper.sparse else X.features
        # Idle weights stay as they are until the backlog is settled.
        cdef bint settles = steps > SHORTEST_BACKLOG or steps * rate * stepper.step.scale**2 * stepper.step.l2 > 0.5
        cdef bint whole = settles or 8 * entries > X.features
        self.arena, self.stepper = Arena(), stepper
        self.count = 1 if whole else entries + stepper.whole.adjusted_count + 1
        self.length = W.size if whole else W.stride
        self.lines = <int64_t*>self.arena.take(self.count * sizeof(int64_t))
        self.saved = self.arena.take(self.count * self.length * W.width)
        if not whole:
            for i in range(entries):
                self.lines[i] = index_at(X.indices, i, X.index_width)
            memcpy(self.lines + entries, stepper.whole.adjusted, stepper.whole.adjusted_count * sizeof(int64_t))
            self.lines[self.count - 1] = X.features  # the intercepts
        self.copy(self.saved, False)

    cdef void copy(self, Reals kept, bint back) noexcept:
        cdef int64_t i, size = self.length * self.stepper.layout.W.width
        cdef const int64_t* lines = self.lines
        cdef Reals weights = self.stepper.weights
        for i in range(self.count):
            if back:
                memcpy(weights + lines[i] * size, kept + i * size, size)
            elif size == 4:  # a constant size spares the call
                memcpy(kept + i * 4, weights + lines[i] * 4, 4)
            else:
                memcpy(kept + i * size, weights + lines[i] * size, size)

    def is_finite(self):
        """Whether those weights are all finite now."""
        cdef int width = self.stepper.layout.W.width
        cdef Reals present = self.stepper.weights
        if self.length != self.stepper.layout.W.size:
            present = self.arena.take(self.count * self.length * width)
            self.copy(present, False)
        return all_finite(present, self.count * self.length, width)

    def restore(self):
        self.copy(self.saved, True)
