"""Dual coordinate ascent for an L2 penalty: `exact/sdca.py` states the problem and names the state."""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t, uint64_t, uintptr_t

from ..kernels.signatures cimport PADDING, DualStep, Outcome, Product
from ..runtime.buffers cimport FLOAT64, Arena, Reals, get, put, writable
from ..runtime.threadpool cimport ThreadPool, check_signals, thread_pool
from .passes cimport (
    WINDOW, Block, Examples, Layout, Shape, add_offsets, examples_of, gather, layout_of, multiply, new_block, target_of,
    weights_of,
)
from .shuffling cimport shuffle

cdef double LEAST_VISITS = 0.3  # that a row gets in an epoch, on average
cdef double MOST_VISITS = 30


cdef struct Note:
    # About one row. All but the first two are from its last visit.
    double norm, overlap, loss, gap, need, credit


cdef class DualEpochs:
    cdef Arena arena
    cdef object held
    cdef Layout layout
    cdef Examples examples
    cdef ThreadPool pool
    cdef Product forward, backward
    cdef DualStep dual_step
    cdef Block block
    cdef bint visited
    cdef uint64_t random
    cdef int64_t* order
    cdef Reals weights
    cdef Reals intercepts, targets, scores  # of the row in hand, with its outputs side by side
    cdef Reals source  # a model whose gradients the duals are being set to, or NULL
    cdef Note* notes
    cdef double* duals
    cdef double* anchor
    cdef double* totals
    cdef double* leans
    cdef double share, stiffness, negligible

    def __init__(self, data, plan, loss, state):
        self.arena, self.held, self.pool = Arena(), (data, state), thread_pool(1)
        self.layout, self.examples = layout_of(data.X, plan), examples_of(data)
        self.forward, self.backward = <Product><uintptr_t>plan.forward, <Product><uintptr_t>plan.backward
        self.dual_step = <DualStep><uintptr_t>plan.dual_step(loss.name)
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
        cdef int64_t room = (W.padded_outputs + PADDING) * W.width
        self.intercepts, self.targets = self.arena.take(room), self.arena.take(room)
        self.scores = self.arena.take(2 * room)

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
        cdef double weight = get(block.weights, i, width), unit = weight * self.share, intercept, move
        cdef double effect = unit * note.norm if self.source == NULL else 0
        cdef double[3] found  # the loss, its gap and its curvature
        cdef Outcome unused
        for k in range(outputs):
            intercept = self.anchor[k] + self.totals[k] * (self.stiffness - note.overlap) - self.leans[k]
            put(self.intercepts, k, intercept, width)
            put(self.targets, k, target_of(&self.examples, block.rows[i], k, outputs), width)
        multiply(
            self.forward, layout, 0, layout.X.features, block.rows + i, 1, block.known - i,
            self.weights if self.source == NULL else self.source, self.scores, 1, 1,
            self.intercepts if self.source == NULL else self.source + layout.W.bias * width, 1,
        )
        add_offsets(&self.examples, &layout.W, block.rows + i, 1, self.scores, 1)
        self.dual_step(&unused, &unused, self.scores, outputs, self.targets, duals, effect, found)
        note.loss, note.gap = weight * found[0], weight * found[1]
        # A visit closes only 1 / (1 + effect · curvature) of the gap. Roots temper the need, as other rows reopen gaps.
        note.need = sqrt((1 + effect * found[2]) * sqrt(note.gap)) + 1e-100
        if note.gap <= self.negligible:
            return
        for k in range(outputs):
            move = get(self.scores, k, width)
            duals[k] += move
            self.totals[k] -= unit * move
            self.leans[k] -= unit * move * note.overlap
        multiply(
            self.backward, layout, 0, layout.X.features, block.rows + i, 1, 1, self.weights, self.scores, 1, -unit,
            NULL, 1,
        )
