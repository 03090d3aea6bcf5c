# Dual coordinate ascent for an L2 penalty: `exact/dual.py` states the problem.


cdef class DualEpochs:
    cdef Arena arena
    cdef object held
    cdef Layout layout
    cdef Examples examples
    cdef Crew crew
    cdef Product forward, backward
    cdef LossKernel loss
    cdef Block block
    cdef bint coupled, probabilistic
    cdef int64_t* order
    cdef int64_t epoch
    cdef Reals weights, offsets
    cdef double[:, ::1] duals
    cdef const double[::1] norms, overlaps, anchor
    cdef double[::1] totals, leans
    cdef double penalty, stiffness
    cdef readonly double total_loss  # over the last epoch, as each row was met
    cdef double* sums
    cdef double* moves
    cdef double* bends

    def __init__(self, data, plan, loss, state):
        self.arena, self.held, self.crew = Arena(), (data, state), hire(1)
        self.layout, self.examples = layout_of(data.X, plan), examples_of(data)
        self.forward, self.backward = <Product><uintptr_t>plan.forward, <Product><uintptr_t>plan.backward
        self.loss = <LossKernel><uintptr_t>plan.loss(loss.name, soft=self.examples.soft != NULL)
        self.coupled, self.probabilistic = loss.coupled, loss.probabilistic
        self.weights, self.duals, self.totals, self.leans = address(state.weights), state.duals, state.totals, state.leans
        self.norms, self.overlaps, self.anchor = state.norms, state.overlaps, state.anchor
        self.penalty, self.stiffness = state.penalty, state.stiffness
        cdef Shape* W = &self.layout.W
        self.block = new_block(self.arena, W, WINDOW, self.examples.soft != NULL, False)
        self.order = <int64_t*>self.arena.take(self.examples.count * sizeof(int64_t))
        self.offsets = self.arena.take(W.padded_outputs * W.width)
        self.sums = <double*>self.arena.take((TOTALS + W.outputs) * sizeof(double))
        self.moves = <double*>self.arena.take(W.outputs * sizeof(double))
        self.bends = <double*>self.arena.take(W.outputs * sizeof(double))

    def run(self, double negligible):
        """One epoch, which skips rows whose gap is `negligible`. Returns roughly the sum of the gaps that it met."""
        cdef int64_t start = 0, i, count = self.examples.count
        cdef double gap = 0
        with nogil:
            self.total_loss = 0
            order_epoch(self.order, count, 0, self.epoch, 1)
            while start < count:
                gather(&self.block, &self.examples, &self.layout.W, self.order, start, min(WINDOW, count - start))
                for i in range(self.block.count):
                    gap += self.improve(i, self.order[start + i], negligible)
                start += WINDOW
                look_for_signals(&self.crew)
        self.epoch += 1
        return gap

    cdef inline double improve(self, int64_t i, int64_t example, double negligible) noexcept nogil:
        """Moves one row's duals towards the gradient at its present scores, as far as its own effect on them allows."""
        cdef Block* block = &self.block
        cdef Layout* layout = &self.layout
        cdef int64_t k, outputs = layout.W.outputs
        cdef int width = layout.W.width
        cdef double* duals = &self.duals[example, 0]
        cdef double* moves = self.moves
        cdef double* bends = self.bends
        cdef double overlap = self.overlaps[example], weight = get(block.weights, i, width)
        cdef double unit = weight / self.penalty, effect = unit * self.norms[example]
        cdef double y, old, new, damping, gap = 0, excess = 0, room = 0
        cdef double[1] one
        put(<Reals>one, 0, 1, width)
        for k in range(outputs):
            put(self.offsets, k, self.anchor[k] + self.totals[k] * (self.stiffness - overlap) - self.leans[k], width)
        multiply(
            self.forward, layout, 0, layout.X.features, block.rows + i, 1, block.known - i,
            self.weights, block.scores, block.stride, 1, self.offsets, 1,
        )
        self.sums[LOSS] = 0
        self.loss(block.scores, block.stride, outputs, 1, block.targets + i * width, <Reals>one, NULL, self.sums)
        self.total_loss += weight * self.sums[LOSS]

        for k in range(outputs):
            new = get(block.scores, k * block.stride, width)
            moves[k], bends[k] = new - duals[k], 1
            if self.probabilistic:  # the largest curvature on the way from the old probability to the new
                y = target_of(&self.examples, block.rows[i], k, outputs)
                old, new = duals[k] + y, new + y
                if self.coupled:
                    bends[k] = max(old, new) + 1e-300
                else:
                    y = min(max(0.5, min(old, new)), max(old, new))
                    bends[k] = y * (1 - y) + 1e-300
            gap += moves[k] * moves[k] / bends[k]
        if weight * gap < 2 * negligible:
            return 0.5 * weight * gap
        for k in range(outputs):
            damping = 1 / (1 + effect * bends[k])
            moves[k] *= damping
            bends[k] *= damping
            excess += moves[k]
            room += bends[k]
        excess = excess / room if self.coupled else 0  # taken back, so that the probabilities still sum to 1
        for k in range(outputs):
            moves[k] -= excess * bends[k]
            duals[k] += moves[k]
            self.totals[k] -= unit * moves[k]
            self.leans[k] -= unit * moves[k] * overlap
            put(block.scores, k * block.stride, moves[k], width)
        multiply(
            self.backward, layout, 0, layout.X.features, block.rows + i, 1, 1,
            self.weights, block.scores, block.stride, -unit, NULL, 1,
        )
        return 0.5 * weight * gap
