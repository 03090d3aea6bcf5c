# Dual coordinate ascent for an L2 penalty: `exact/dual.py` states the problem.


cdef inline double mean_bend(double old, double new, double effect) noexcept nogil:
    """A probability's mean slope in its score, between `new` and the point where it meets its dual, which starts at `old`.

    That point solves p = new · exp(effect · (old − p)). Both estimates fall a little short of it, and so are safe.
    """
    if new < old:
        return (old - new) / log(old / (max(new, 0) + 1e-38) + 1e-9)
    return max(old, (new - old) / (0.75 * log1p(effect * (new - old) / (1 + effect * old))) - 1 / effect)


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
    cdef uint64_t random
    cdef Reals weights, offsets
    cdef double[:, ::1] duals
    cdef const double[::1] norms, overlaps, anchor
    cdef double[::1] totals, leans
    cdef double penalty, stiffness
    cdef double[:, ::1] notes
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
        self.penalty, self.stiffness, self.notes = state.penalty, state.stiffness, state.notes
        cdef Shape* W = &self.layout.W
        self.block = new_block(self.arena, W, WINDOW, self.examples.soft != NULL, False)
        self.offsets = self.arena.take(W.padded_outputs * W.width)
        self.sums = <double*>self.arena.take((TOTALS + W.outputs) * sizeof(double))
        self.moves = <double*>self.arena.take(W.outputs * sizeof(double))
        self.bends = <double*>self.arena.take(W.outputs * sizeof(double))

    def run(self, int64_t[::1] order, double negligible):
        """Shuffles and visits these examples, which may repeat. It skips those whose gap is `negligible`."""
        cdef int64_t start = 0, i, example, count = len(order)
        cdef Examples visits = self.examples
        visits.count = count
        with nogil:
            shuffle(&order[0], count, &self.random)
            while start < count:
                gather(&self.block, &visits, &self.layout.W, &order[0], start, min(WINDOW, count - start))
                for i in range(self.block.count):  # reads ahead, so that these cache misses overlap
                    example = order[start + i]
                    self.notes[example, 0] = self.duals[example, 0] + self.norms[example] + self.overlaps[example]
                for i in range(self.block.count):
                    self.improve(i, order[start + i], negligible)
                start += WINDOW
                look_for_signals(&self.crew)

    cdef inline void improve(self, int64_t i, int64_t example, double negligible) noexcept nogil:
        """Moves one row's duals towards the gradient at its present scores, as far as its own effect on them allows."""
        cdef Block* block = &self.block
        cdef Layout* layout = &self.layout
        cdef int64_t k, outputs = layout.W.outputs
        cdef int width = layout.W.width
        cdef double* duals = &self.duals[example, 0]
        cdef double* notes = &self.notes[example, 0]
        cdef double* moves = self.moves
        cdef double* bends = self.bends
        cdef double overlap = self.overlaps[example], weight = get(block.weights, i, width)
        cdef double unit = weight / self.penalty, effect = unit * self.norms[example]
        cdef double y, old, new, largest, damping, gap = 0, bend = 0, excess = 0, room = 0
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

        for k in range(outputs):
            new = get(block.scores, k * block.stride, width)
            moves[k], bends[k] = new - duals[k], 1
            largest = 1
            if self.probabilistic:
                y = target_of(&self.examples, block.rows[i], k, outputs)
                old, new = duals[k] + y, new + y
                if not self.coupled and old + new > 1:  # follow the less likely side
                    old, new = (1 - y) - duals[k], (1 - y) - duals[k] - moves[k]
                largest = max(old, new, fabs(moves[k])) + 1e-300
                if not self.coupled:
                    largest = min(largest, 0.5) * (1 - min(largest, 0.5))
                bends[k] = largest
                if effect * largest > 0.5 and fabs(moves[k]) > 0.5 * largest:
                    bends[k] = min(largest, mean_bend(max(old, 0), new, effect))
                bend += largest * (1 - largest) if self.coupled else largest
            else:
                bend += 1
            gap += moves[k] * moves[k] / largest
        notes[0], notes[1], notes[2] = weight * self.sums[LOSS], 0.5 * weight * gap, effect * bend
        if notes[1] < negligible:
            return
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
