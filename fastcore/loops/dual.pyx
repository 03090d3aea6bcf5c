"""Dual coordinate ascent for an L2 penalty: `exact/dual.py` states the problem and names the state."""

from libc.math cimport INFINITY, fabs, log, log1p, sqrt
from libc.stdint cimport int64_t, uint64_t, uintptr_t

from ..kernels.signatures cimport LossKernel, Product
from ..runtime.buffers cimport FLOAT64, Arena, Reals, get, put, writable
from ..runtime.threadpool cimport ThreadPool, check_signals, thread_pool
from .passes cimport (
    LOSS, TOTALS, WINDOW, Block, Examples, Layout, Shape, apply_loss, examples_of, gather, layout_of, multiply,
    new_block, target_of, weights_of,
)
from .shuffling cimport shuffle

cdef double LEAST_VISITS = 0.3  # that a row gets in an epoch, on average
cdef double MOST_VISITS = 30
cdef double STEEP = 2.5  # an effect × bend from which a closer estimate of the curvature repays its logarithm


cdef struct Note:
    # About one row. All but the first two are from its last visit.
    double norm, overlap, loss, gap, need, credit


cdef inline double mean_bend(double old, double new, double effect) noexcept nogil:
    """A probability's mean slope in its score, between `new` and where it meets its dual, which starts at `old`.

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
    cdef ThreadPool pool
    cdef Product forward, backward
    cdef LossKernel loss
    cdef Block block
    cdef bint coupled, probabilistic, visited
    cdef uint64_t random
    cdef int64_t* order
    cdef Reals weights, offsets
    cdef Reals source  # a model whose gradients the duals are being set to, or NULL
    cdef Note* notes
    cdef double* duals
    cdef double* anchor
    cdef double* totals
    cdef double* leans
    cdef double* sums
    cdef double* moves
    cdef double* bends
    cdef double share, stiffness, negligible

    def __init__(self, data, plan, loss, state):
        self.arena, self.held, self.pool = Arena(), (data, state), thread_pool(1)
        self.layout, self.examples = layout_of(data.X, plan), examples_of(data)
        self.forward, self.backward = <Product><uintptr_t>plan.forward, <Product><uintptr_t>plan.backward
        self.loss = <LossKernel><uintptr_t>plan.loss(loss.name, soft=data.soft)
        self.coupled, self.probabilistic = loss.coupled, loss.probabilistic
        cdef Shape* W = &self.layout.W
        self.weights = weights_of(state.weights, W)
        self.duals = <double*>writable(state.duals, FLOAT64, self.examples.count * W.outputs)
        self.notes = <Note*>writable(state.notes, FLOAT64, self.examples.count * sizeof(Note) // sizeof(double))
        self.anchor = <double*>writable(state.anchor, FLOAT64, W.outputs)
        self.totals = <double*>writable(state.totals, FLOAT64, W.outputs)
        self.leans = <double*>writable(state.leans, FLOAT64, W.outputs)
        self.share, self.stiffness = 1 / state.penalty, state.stiffness
        self.block = new_block(self.arena, W, WINDOW, data.soft, False)
        self.order = <int64_t*>self.arena.take((3 * self.examples.count + 2) * sizeof(int64_t))
        self.offsets = self.arena.take(W.padded_outputs * W.width)
        self.sums = <double*>self.arena.take((TOTALS + 3 * W.outputs) * sizeof(double))
        self.moves, self.bends = self.sums + TOTALS + W.outputs, self.sums + TOTALS + 2 * W.outputs

    def adopt(self, model):
        """Sets the duals, which must be zero, to the gradients at a model that is laid out as the weights are."""
        cdef int64_t i
        self.source, self.negligible = weights_of(model, &self.layout.W), 0
        with nogil:
            for i in range(self.examples.count):
                self.order[i] = i
            self.visit(self.examples.count)
        self.source = NULL

    def run(self, double negligible):
        """One epoch, which leaves rows whose gap is `negligible` as they are. Returns the sums of the rows' losses
        and of their gaps, each as last met.
        """
        cdef int64_t count
        cdef Note* note
        cdef double loss = 0, gap = 0
        self.negligible = negligible
        with nogil:
            count = self.choose_rows()
            shuffle(self.order, count, &self.random)
            self.visit(count)
        self.visited = True
        for note in self.notes[: self.examples.count]:
            loss += note.loss
            gap += note.gap
        return loss, gap

    cdef int64_t choose_rows(self) noexcept nogil:
        """Lists each row as often as it has need, once that is known."""
        cdef int64_t i, again, visits, listed = 0, count = self.examples.count
        cdef double total = 0
        cdef Note* note
        for note in self.notes[:count]:
            total += note.need
        for i in range(count):
            note = self.notes + i
            if self.visited and total < INFINITY:
                note.credit += min(max(note.need * (count / total), LEAST_VISITS), MOST_VISITS)
            else:
                note.credit = 1 + (i * 40503 & 65535) / 65536.0  # so that rare visits are spread over the epochs
            visits = <int64_t>note.credit
            note.credit -= visits
            self.order[listed] = self.order[listed + 1] = i  # the usual cases, with no branch to mispredict
            for again in range(2, visits):
                self.order[listed + again] = i
            listed += visits
        return listed

    cdef int visit(self, int64_t count) except -1 nogil:
        cdef int64_t i, example, start = 0
        cdef Examples visits = self.examples
        visits.count = count
        while start < count:
            gather(&self.block, &visits, &self.layout.W, self.order, start, min(WINDOW, count - start))
            for i in range(self.block.count):  # touches what is needed below, so that those cache misses overlap
                example = self.order[start + i]
                self.notes[example].gap = self.notes[example].norm + self.duals[example * self.layout.W.outputs]
            for i in range(self.block.count):
                self.improve(i, self.order[start + i])
            start += WINDOW
            check_signals(&self.pool)
        return 0

    cdef inline void improve(self, int64_t i, int64_t example) noexcept nogil:
        """Moves one row's duals towards the gradient at its present scores, as far as its own effect on them allows."""
        cdef Block* block = &self.block
        cdef Layout* layout = &self.layout
        cdef Note* note = self.notes + example
        cdef int64_t k, outputs = layout.W.outputs
        cdef int width = layout.W.width
        cdef double* duals = self.duals + example * outputs
        cdef double* moves = self.moves
        cdef double* bends = self.bends
        cdef double weight = get(block.weights, i, width), unit = weight * self.share
        cdef double effect = unit * note.norm if self.source == NULL else 0
        cdef double offset, y, old, new, largest, damping, gap = 0, bend = 0, excess = 0, room = 0
        for k in range(outputs):
            offset = self.anchor[k] + self.totals[k] * (self.stiffness - note.overlap) - self.leans[k]
            put(self.offsets, k, offset, width)
        multiply(
            self.forward, layout, 0, layout.X.features, block.rows + i, 1, block.known - i,
            self.weights if self.source == NULL else self.source, block.scores, block.stride, 1,
            self.offsets if self.source == NULL else self.source + layout.W.bias * width, 1,
        )
        self.sums[LOSS] = 0
        put(block.weights, i, 1, width)  # the duals are unweighted
        apply_loss(self.loss, block, outputs, block.scores, i, 1, width, self.sums)

        for k in range(outputs):
            new = get(block.scores, k * block.stride, width)
            moves[k] = new - duals[k]
            bends[k] = largest = 1  # the largest curvature between the dual's score and the row's
            if self.probabilistic:
                y = target_of(&self.examples, block.rows[i], k, outputs)
                old, new = duals[k] + y, new + y
                if self.coupled:
                    largest = max(old, new, fabs(moves[k])) + 1e-300
                else:  # follow the less likely side
                    largest = min(max(old, new), 1 - min(old, new), 0.5)
                    largest = max(largest * (1 - largest), 0.25 * fabs(moves[k])) + 1e-300
                bends[k] = largest
                if effect * largest > STEEP and fabs(moves[k]) > 0.5 * largest:
                    if not self.coupled and old + new > 1:
                        old, new = (1 - y) - duals[k], (1 - y) - duals[k] - moves[k]
                    bends[k] = min(largest, mean_bend(max(old, 0), new, effect))
            bend += largest * (1 - largest) if self.coupled else largest
            gap += moves[k] * moves[k] / largest
        note.loss, note.gap = weight * self.sums[LOSS], 0.5 * weight * gap
        # A visit closes only 1 / (1 + effect · bend) of the gap. The roots temper the need, as other rows reopen gaps.
        note.need = sqrt((1 + effect * fabs(bend)) * sqrt(note.gap)) + 1e-100
        if note.gap < self.negligible:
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
            self.leans[k] -= unit * moves[k] * note.overlap
            put(block.scores, k * block.stride, moves[k], width)
        multiply(
            self.backward, layout, 0, layout.X.features, block.rows + i, 1, 1,
            self.weights, block.scores, block.stride, -unit, NULL, 1,
        )
