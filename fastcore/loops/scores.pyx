"""The loss as a function of a list of weights. Every row's scores are kept, so that a step reads only its columns."""

from libc.math cimport sqrt
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcpy, memset
from scipy.linalg.cython_blas cimport daxpy, ddot

from ..kernels.signatures cimport PADDING, LossKernel, Outcome, Product
from ..runtime.buffers cimport FLOAT64, Arena, Reals, readable, round_up, writable
from ..runtime.threadpool cimport ThreadPool, parallel_for, task_count, thread_pool
from .column_store cimport Column, ColumnStore, row_in, tail, value_at
from .hessian cimport SelectedHessian
from .passes cimport (
    CHUNK_WORK, LOSS, MAGNITUDE, TOTALS, Block, Examples, Layout, Shape, add_offsets, add_products, examples_of, gather,
    layout_of, new_block, row_work, rows_of, soften,
)
from .quadratic cimport Quadratic, dot, set_weight, value
from .terms cimport Terms, confined, is_free

import numpy as np

from ..runtime.buffers import aligned_zeros

cdef enum:
    STRIP_ROWS = 512  # that pass through the loss kernel at once
    TASK_ENTRIES = 40000  # the least worth handing to another thread
    MOST_PARTS = 8

cdef double CRAWL = 0.3  # of centred sweeps: until they gain this share of the last one's gain, they beat a jump


cdef class Scores:
    """It holds the scores Z, a move U of them, the loss's weighted gradient, and a weighted dual point. All are
    outputs × rows, in float64. G stands for one of the last two.
    """

    cdef Arena arena
    cdef object held, selection, plan, loss
    cdef ColumnStore store
    cdef Layout layout
    cdef Examples examples
    cdef ThreadPool pool
    cdef Block block  # all rows. Its scores are the gradient
    cdef bint coupled
    cdef LossKernel gradients, dual_point, given_point
    cdef double* Z
    cdef double* U
    cdef readonly object duals
    cdef double* dual  # their entries
    cdef double* spare
    cdef double* weighted  # weight · the loss kernel's curvature, once `diagonal` has been asked for
    cdef double* masses  # and each output's sum of second derivatives
    cdef double* sums  # the kernels', for each part
    cdef int64_t size, sums_stride, loss_parts
    cdef Reals partials  # of the products with all columns
    # The list of weights
    cdef int64_t count
    cdef const int64_t* output_of
    cdef const int64_t* column_of
    cdef readonly int64_t entries  # in their columns
    cdef object known_diagonal
    cdef object overlaps  # with it: each weight's entry of the Hessian beside its output's intercept
    # The call in flight
    cdef int64_t parts
    cdef double length
    cdef LossKernel kernel
    cdef const double* given  # weighted duals, for the kernel that takes them
    cdef const double* wanted  # 0 for each weight whose product is not needed
    cdef Reals G
    cdef double* vector  # a number for each weight
    cdef double* target
    cdef Product backward

    def __init__(self, data, plan, loss, ColumnStore store, int threads):
        self.arena, self.held, self.plan, self.store, self.pool = Arena(), data, plan, store, thread_pool(threads)
        self.layout, self.examples, self.coupled = layout_of(data.X, plan), examples_of(data), loss.coupled
        self.loss = loss
        self.gradients = <LossKernel><uintptr_t>plan.loss(loss.name, soft=data.soft, curved=True)
        self.dual_point = <LossKernel><uintptr_t>plan.dual_point(loss.name, soft=data.soft, given=False)
        cdef Shape* W = &self.layout.W
        self.block = new_block(self.arena, W, self.examples.count, data.soft, True)
        gather(&self.block, &self.examples, W, NULL, 0, self.examples.count)
        cdef int64_t size = W.padded_outputs * self.block.stride
        self.size, self.duals = size, aligned_zeros(size, np.float64)
        self.Z, self.dual = <double*>self.arena.take(4 * size * sizeof(double)), <double*>writable(self.duals, FLOAT64, size)
        self.U, self.weighted, self.spare = self.Z + size, self.Z + 2 * size, self.Z + 3 * size
        self.masses = <double*>self.arena.take(W.outputs * sizeof(double))
        self.loss_parts = task_count(10 * W.outputs * self.examples.count, TASK_ENTRIES, MOST_PARTS)
        self.sums_stride = round_up(TOTALS + W.outputs + 1, 16)
        self.sums = <double*>self.arena.take(self.loss_parts * self.sums_stride * sizeof(double))

    def select(self, outputs, columns):
        """Lists the weights. The intercept's column comes after X's."""
        cdef int64_t j
        self.selection, self.count, self.entries = (outputs, columns), len(columns), 0
        self.known_diagonal = None
        self.store.fetch(columns)
        self.output_of = rows_of(outputs, self.count, self.layout.W.outputs)
        self.column_of = rows_of(columns, self.count, self.layout.X.features + 1)
        for j in self.column_of[: self.count]:
            self.entries += self.store.columns[j].count

    def set(self, weights):
        """Z for these weights."""
        memset(self.Z, 0, self.size * sizeof(double))
        combine(self, <double*>readable(weights, FLOAT64, self.count), self.Z)
        add_offsets(&self.examples, &self.layout.W, self.block.rows, self.block.count, <Reals>self.Z, self.block.stride)

    def aim(self, step, bint further=False):
        """U for this step or, if it goes `further`, for the last and then this one."""
        cdef const double* moves = <double*>readable(step, FLOAT64, self.count)
        with nogil:
            memset(self.U, 0, (not further) * self.size * sizeof(double))
            combine(self, moves, self.U)

    def advance(self, double length):
        cdef int64_t i
        for i in range(self.layout.W.outputs * self.block.stride):
            self.Z[i] += length * self.U[i]

    def evaluate(self, double length):
        """The summed loss at Z + length · U. The gradient and the curvature become those there."""
        self.length, self.kernel, self.G, self.known_diagonal = length, self.gradients, self.block.scores, None
        return apply_kernel(self)[LOSS]

    def soften(self, double blend):
        soften(&self.block, <double*>self.block.curvature, self.layout.W.outputs, blend, self.coupled)
        self.known_diagonal = None

    def dualise(self):
        """Makes the dual point the gradient at Z + U, linearised. Returns its Fenchel-Young gap at Z."""
        self.length, self.kernel, self.G, self.given = 0, self.dual_point, <Reals>self.dual, NULL
        return apply_kernel(self)[MAGNITUDE]

    def gap_of(self, duals):
        """The Fenchel-Young gap of this dual point at Z + U."""
        if self.given_point == NULL:
            self.given_point = <LossKernel><uintptr_t>self.plan.dual_point(self.loss.name, soft=self.held.soft, given=True)
        self.kernel = self.given_point
        self.length, self.G, self.given = 1, <Reals>self.dual, <double*>readable(duals, FLOAT64, self.size)
        return apply_kernel(self)[MAGNITUDE]

    def totals(self):
        """Each output's Σ G, for the G that was made last."""
        return [total for total in self.sums[TOTALS : TOTALS + self.layout.W.outputs]]

    def products(self, duals):
        """Each weight's column times these duals or, for None, times the gradient."""
        out = np.empty(self.count)
        cdef double* products = <double*>writable(out, FLOAT64, self.count)
        cdef double* G = duals_of(self, duals)
        with nogil:
            multiply(self, G, NULL, products)
        return out

    def diagonal(self):
        """Of the Hessian. It is above 0."""
        cdef int64_t i, k, at
        if self.known_diagonal is not None:
            return self.known_diagonal
        self.known_diagonal, self.overlaps = np.empty(self.count), np.empty(self.count)
        self.vector = <double*>writable(self.known_diagonal, FLOAT64, self.count)
        self.target = <double*>writable(self.overlaps, FLOAT64, self.count)
        cdef const double* curvature = <double*>self.block.curvature
        cdef Column ones = self.store.columns[self.layout.X.features]
        with nogil:
            for k in range(self.layout.W.outputs):
                for i in range(self.examples.count):
                    at = k * self.block.stride + i
                    self.weighted[at] = (<double*>self.block.weights)[i] * curvature[at]
                    self.spare[at] = self.weighted[at] * (1 - self.coupled * curvature[at])
                self.masses[k] = 1e-290 + column_dot(ones, self.spare + k * self.block.stride)
            self.parts = task_count(self.entries, TASK_ENTRIES, min(4 * MOST_PARTS, self.count))
            parallel_for(&self.pool, square_part, <void*>self, self.parts)
        return self.known_diagonal

    def product_sizes(self):
        """For each product with the dual point, a bound on the sum of its terms' sizes."""
        out = np.empty(self.count)
        cdef double* sizes = <double*>writable(out, FLOAT64, self.count)
        cdef int64_t a, at
        cdef const Column* column
        cdef const double* G
        cdef double term, total
        for a in range(self.count):
            column, G, total = self.store.columns + self.column_of[a], line_of(self, self.dual, a), 0
            for at in range(column.count):
                term = value_at(column, at) * G[row_in(column, at) if column.rows else at]
                total += term * term
            sizes[a] = sqrt(column.count * total)
        return out

    def all_products(self, duals):
        """Outputs × features: as `products`, for every column of X as it is."""
        cdef Shape* W = &self.layout.W
        cdef double work = self.examples.count * row_work(&self.layout)
        cdef bint sparse = self.layout.X.indices != NULL
        self.backward, self.G = <Product><uintptr_t>self.plan.backward, <Reals>duals_of(self, duals)
        self.parts = task_count(work, CHUNK_WORK, 2 if sparse else min(MOST_PARTS, 1 + self.layout.X.features // 64))
        out = self.plan.zeros()
        cdef double* total = <double*>writable(out, FLOAT64, W.size)
        cdef int64_t i
        self.target = total
        if sparse and self.parts > 1 and self.partials == NULL:
            self.partials = self.arena.take(W.size * sizeof(double))
        with nogil:
            parallel_for(&self.pool, multiply_all, <void*>self, self.parts)
            for i in range(W.size if self.partials != NULL else 0):
                total[i] += (<double*>self.partials)[i]
                (<double*>self.partials)[i] = 0
        return self.plan.views(out)[0]

    def hessian(self, SelectedHessian selected):
        selected.begin()
        with nogil:
            selected.add(0, self.examples.count, <double*>self.block.curvature, self.block.stride)
        return selected.finish()


cdef double* duals_of(Scores self, duals) except NULL:
    return <double*>(self.block.scores if duals is None else readable(duals, FLOAT64, self.size))


cdef inline double* line_of(Scores self, void* grid, int64_t a) noexcept nogil:
    return <double*>grid + self.output_of[a] * self.block.stride


cdef inline int64_t first_row(Scores self, int64_t part, int64_t parts) noexcept nogil:
    return min(round_up(self.examples.count * part // parts, PADDING), self.examples.count)


cdef const double* apply_kernel(Scores self) except NULL:
    cdef int64_t part, i
    with nogil:
        parallel_for(&self.pool, kernel_part, <void*>self, self.loss_parts)
    for part in range(1, self.loss_parts):
        for i in range(self.sums_stride):
            self.sums[i] += self.sums[part * self.sums_stride + i]
    return self.sums


cdef void kernel_part(void* context, int64_t part, int thread) noexcept nogil:
    kernel_rows(<Scores>context, part)


cdef void kernel_rows(Scores self, int64_t part) noexcept nogil:
    cdef Block block = self.block
    cdef bint dualising = self.kernel != self.gradients
    cdef int64_t i, k, at, count, start = first_row(self, part, self.loss_parts)
    cdef int64_t stop = first_row(self, part + 1, self.loss_parts), outputs = self.layout.W.outputs
    cdef double* sums = self.sums + part * self.sums_stride
    cdef double* G = <double*>self.G
    cdef const double* Z = self.Z
    cdef const double* U = self.U
    cdef double length = self.length
    cdef Outcome unused
    memset(sums, 0, self.sums_stride * sizeof(double))
    while start < stop:
        count = min(STRIP_ROWS, stop - start)
        for k in range(outputs):
            for i in range(k * block.stride + start, k * block.stride + start + round_up(count, PADDING)):
                G[i] = Z[i] + length * U[i] if length else Z[i]
            at = k * block.stride + start
            if dualising and self.given == NULL:
                memcpy(self.spare + at, U + at, round_up(count, PADDING) * sizeof(double))
            elif dualising:
                for i in range(count):
                    self.spare[at + i] = self.given[at + i] / (<double*>block.weights)[start + i]
        i = start * sizeof(double)
        self.kernel(
            &unused, &unused, self.G + i, block.stride, outputs, count, block.targets + i, block.weights + i,
            (<Reals>self.spare if dualising else block.curvature) + i, sums,
        )
        start += count


cdef int combine(Scores self, const double* weights, double* target) except -1 nogil:
    """Adds the columns, times these weights, to outputs × rows."""
    self.vector, self.target = <double*>weights, target
    self.parts = task_count(self.entries, TASK_ENTRIES + 40 * self.count, 2)
    return parallel_for(&self.pool, combine_part, <void*>self, self.parts)


cdef void combine_part(void* context, int64_t part, int thread) noexcept nogil:
    combine_rows(<Scores>context, part)


cdef void combine_rows(Scores self, int64_t part) noexcept nogil:
    cdef int64_t a, k, start = first_row(self, part, self.parts), stop = first_row(self, part + 1, self.parts)
    cdef Column column
    cdef double* line
    for a in range(self.count):
        if self.vector[a]:
            column, line = self.store.columns[self.column_of[a]], line_of(self, self.target, a)
            if self.parts > 1:
                column.count = entries_before(&column, stop)
                k = entries_before(&column, start)
                column, line = tail(column, k), line if column.rows else line + k
            add_column(column, self.vector[a], line)


cdef inline int64_t entries_before(const Column* column, int64_t row) noexcept nogil:
    cdef int64_t middle, low = 0, high = column.count
    while column.rows and low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if row_in(column, middle) < row else (low, middle)
    return low if column.rows else row


cdef void add_column(Column column, double factor, double* line) noexcept nogil:
    cdef int count = column.count, one = 1
    cdef int64_t at
    if column.rows == NULL:
        daxpy(&count, &factor, column.values, &one, line, &one)
        return
    for at in range(column.count):
        line[row_in(&column, at)] += factor * value_at(&column, at)


cdef double column_dot(Column column, const double* line) noexcept nogil:
    cdef int count = column.count, one = 1
    if column.rows == NULL:
        return ddot(&count, column.values, &one, <double*>line, &one)
    cdef double first = 0, second = 0, third = 0  # side by side, so that no addition waits for the last
    cdef int64_t at
    for at in range(0, column.count - 2, 3):
        first += value_at(&column, at) * line[row_in(&column, at)]
        second += value_at(&column, at + 1) * line[row_in(&column, at + 1)]
        third += value_at(&column, at + 2) * line[row_in(&column, at + 2)]
    for at in range(column.count - column.count % 3, column.count):
        first += value_at(&column, at) * line[row_in(&column, at)]
    return first + second + third


cdef inline double weighted_dot(Column column, const double* weights, const double* U, const double* mean) noexcept nogil:
    """Σ x · weight · (U − mean), where NULL is a mean of 0."""
    cdef double first = 0, second = 0
    cdef int64_t at, i, j
    for at in range(0, column.count - 1 if column.rows else 0, 2):
        i, j = row_in(&column, at), row_in(&column, at + 1)
        first += value_at(&column, at) * weights[i] * (U[i] - mean[i] if mean else U[i])
        second += value_at(&column, at + 1) * weights[j] * (U[j] - mean[j] if mean else U[j])
    for i in range(0, 0 if column.rows else column.count - 1, 2):
        first += column.values[i] * weights[i] * (U[i] - mean[i] if mean else U[i])
        second += column.values[i + 1] * weights[i + 1] * (U[i + 1] - mean[i + 1] if mean else U[i + 1])
    if column.count & 1:
        i = row_in(&column, column.count - 1) if column.rows else column.count - 1
        first += value_at(&column, column.count - 1) * weights[i] * (U[i] - mean[i] if mean else U[i])
    return first + second


cdef int multiply(Scores self, const double* G, const double* wanted, double* out) except -1 nogil:
    self.G, self.wanted, self.vector = <Reals>G, wanted, out
    self.parts = task_count(self.entries, TASK_ENTRIES, min(4 * MOST_PARTS, self.count))
    return parallel_for(&self.pool, multiply_part, <void*>self, self.parts)


cdef void multiply_part(void* context, int64_t part, int thread) noexcept nogil:
    multiply_columns(<Scores>context, part)


cdef void multiply_columns(Scores self, int64_t part) noexcept nogil:
    cdef int64_t a
    for a in range(self.count * part // self.parts, self.count * (part + 1) // self.parts):
        if self.wanted == NULL or self.wanted[a]:
            self.vector[a] = column_dot(self.store.columns[self.column_of[a]], line_of(self, self.G, a))


cdef void square_part(void* context, int64_t part, int thread) noexcept nogil:
    square_columns(<Scores>context, part)


cdef void square_columns(Scores self, int64_t part) noexcept nogil:
    cdef int64_t a, at
    cdef Column column
    cdef const double* second
    cdef double x, term, squares, other_squares, total, other
    for a in range(self.count * part // self.parts, self.count * (part + 1) // self.parts):
        column, second = self.store.columns[self.column_of[a]], line_of(self, self.spare, a)
        squares, other_squares, total, other = 1e-290, 0, 0, 0
        for at in range(column.count):
            x = value_at(&column, at)
            term = x * second[row_in(&column, at) if column.rows else at]
            squares, other_squares, total, other = other_squares, squares + term * x, other, total + term
        self.vector[a], self.target[a] = squares + other_squares, total + other


cdef void multiply_all(void* context, int64_t part, int thread) noexcept nogil:
    multiply_rows(<Scores>context, part)


cdef void multiply_rows(Scores self, int64_t part) noexcept nogil:
    """A task has a slice of a dense X's features, or some of a sparse one's rows."""
    cdef int64_t features = self.layout.X.features, first = 0, last = features, start = 0, stop = self.examples.count
    cdef Reals out = <Reals>self.target
    if self.layout.X.indices != NULL:
        start, stop = first_row(self, part, self.parts), first_row(self, part + 1, self.parts)
        out = self.partials if part else out
    else:
        first = part * (features // self.parts // PADDING * PADDING)
        last = features if part + 1 == self.parts else first + features // self.parts // PADDING * PADDING
    add_products(
        self.backward, &self.layout, first, last, self.block.rows + start, stop - start, out,
        self.G + start * sizeof(double), self.block.stride, 1, 1,
    )


cdef class ColumnQuadratic(Quadratic):
    """The loss's own Hessian, known only through the columns: a coordinate costs as much as its column has entries.

    Its state holds the move U of the scores and, for softmax, each row's mean move under its probabilities.

    Otherwise each intercept is kept at its best for the other weights, as in glmnet. That centres the columns under
    the rows' curvature, and leaves them sparse: the state holds each output's mean move, which the intercept takes back.
    """

    cdef Scores scores
    cdef double* U
    cdef double* mean
    cdef double* centres  # of each weight's column, under the rows' curvature
    cdef double* spreads  # its entry of the diagonal, were it centred
    cdef double* masses  # each output's curvature, summed over the rows
    cdef const double* given  # the gradient, before centring
    cdef int64_t* intercepts  # each output's place in the list, or NULL if they are not kept at their best
    # For a jump
    cdef double* scratch
    cdef char* blocked  # the weights that an earlier one drove past a kink

    def __init__(self, Terms terms, start, gradient, Scores scores):
        cdef int64_t a, stride = scores.block.stride, outputs = scores.layout.W.outputs, count = scores.count
        if terms.count != count:
            raise ValueError("The penalty is for another list of weights.")
        self.prepare(terms, start, gradient, outputs * stride + (stride if scores.coupled else outputs))
        self.scores, self.U, self.mean = scores, self.x + count, self.x + count + outputs * stride
        memcpy(self.diagonal, readable(scores.diagonal(), FLOAT64, count), count * sizeof(double))
        cdef const double* overlaps = <double*>readable(scores.overlaps, FLOAT64, count)
        self.centres = <double*>self.arena.take(3 * (count + outputs) * sizeof(double))
        self.spreads, self.masses = self.centres + count, self.centres + 2 * count
        memcpy(self.masses, scores.masses, outputs * sizeof(double))
        for a in range(count):
            self.centres[a] = overlaps[a] / self.masses[scores.output_of[a]]
            self.spreads[a] = max(self.diagonal[a] - self.centres[a] * overlaps[a], 1e-7 * self.diagonal[a])
        self.sweeps_per_jump = 2
        if not scores.coupled and count and scores.column_of[count - 1] == scores.layout.X.features:
            self.centre()

    cdef int centre(self) except -1:
        cdef const int64_t* output_of = self.scores.output_of
        cdef double* gradient = <double*>self.arena.take(self.count * sizeof(double))
        cdef int64_t a, intercept
        self.intercepts = <int64_t*>self.arena.take(self.scores.layout.W.outputs * sizeof(int64_t))
        for a in range(self.count):  # it is the last of its output's
            self.intercepts[output_of[a]] = a
        for a in range(self.count):
            intercept = self.intercepts[output_of[a]]
            if a != intercept:
                gradient[a] = self.gradient[a] - self.centres[a] * self.gradient[intercept]
                self.diagonal[a] = self.spreads[a]
        self.given, self.gradient, self.crawl = self.gradient, gradient, CRAWL
        return 0

    cdef double finish(self) noexcept nogil:
        cdef int64_t a, k
        cdef double own, decrease = 0
        for k in range(self.scores.layout.W.outputs if self.intercepts else 0):
            a = self.intercepts[k]
            own = self.given[a] / self.masses[k]
            set_weight(self, a, self.x[a] - self.mean[k] - own)
            decrease += self.given[a] * own
        return decrease

    cdef inline bint follows(self, int64_t a) noexcept nogil:
        return self.intercepts != NULL and self.intercepts[self.scores.output_of[a]] == a

    cdef double precondition(self, const double* inverse, const double* residual, double* out) noexcept nogil:
        """Solves with the centred diagonal plus, for each output, mass · centres centresᵀ (Sherman and Morrison).

        Columns of one sign, such as common words, share a direction that would dwarf all others. Returns out · residual.
        """
        cdef int64_t a, k, outputs = self.scores.layout.W.outputs
        cdef const int64_t* output_of = self.scores.output_of
        cdef double* along = self.masses + outputs
        cdef double* length = along + outputs
        for k in range(outputs):
            along[k], length[k] = 0, 1 / self.masses[k]
        for a in range(0 if self.intercepts else self.count):
            along[output_of[a]] += self.centres[a] * inverse[a] * residual[a]
            length[output_of[a]] += self.centres[a] * inverse[a] * self.centres[a]
        for k in range(outputs):
            along[k] /= length[k]
        for a in range(self.count):
            out[a] = inverse[a] * (residual[a] - self.centres[a] * along[output_of[a]])
        return dot(out, residual, self.count)

    def aim(self, bint further):
        """As `Scores.aim`, for the step that it has found."""
        cdef int64_t i
        for i in range(self.scores.layout.W.outputs * self.scores.block.stride):
            self.scores.U[i] = self.U[i] + (self.scores.U[i] if further else 0)

    cdef int jump(self, double negligible, int64_t most_sweeps) except -1 nogil:
        """Conjugate gradients on the free weights, until too many have passed a kink. Those are then put back on it."""
        cdef int64_t a, count = self.count, size = self.state_size, began = self.sweeps
        if self.scratch == NULL:
            with gil:
                self.scratch = <double*>self.arena.take((3 * size + 3 * count) * sizeof(double))
                self.blocked = <char*>self.arena.take(count)
        # These three are laid out as the state is.
        cdef double* step = self.scratch
        cdef double* direction = step + size
        cdef double* saved = direction + size
        cdef double* residual = saved + size
        cdef double* product = residual + count
        cdef double* inverse = product + count  # of the diagonal, or 0 for a weight that is not free
        cdef double length, overshoot, x, earlier, norm, gained = 0
        memset(step, 0, 2 * size * sizeof(double))
        self.terms.measure(self.x)
        for a in range(count):
            inverse[a] = is_free(self.terms, a, self.x[a]) and not (self.follows(a) or self.blocked[a])
            inverse[a] /= self.spreads[a] + self.terms.terms[a].l2
            product[a] = 0
        self.multiply(self.U, inverse, product)
        for a in range(count):
            residual[a] = -(self.gradient[a] + product[a] + self.terms.slope(a, self.x[a]))
        norm = self.precondition(inverse, residual, direction)
        while norm > 0 and self.sweeps < most_sweeps:
            self.sweeps += 1
            self.find_moves(direction)
            self.multiply(direction + count, inverse, product)
            self.terms.add_product(self.x, direction, product)
            length = norm / dot(direction, product, count)
            if not 0 < length < 1e12:
                break
            for a in range(size):
                step[a] += length * direction[a]
            earlier, overshoot, gained = norm, 0, gained + 0.5 * length * norm
            for a in range(count):
                residual[a] -= length * product[a]
                x = self.x[a] + step[a]
                overshoot += self.diagonal[a] * (x - confined(self.terms.terms + a, x, self.x[a])) ** 2
            norm = self.precondition(inverse, residual, product)
            if overshoot > gained or 0.5 * length * earlier * (1 + self.sweeps - began) < negligible:
                break
            for a in range(count):
                direction[a], product[a] = product[a] + norm / earlier * direction[a], 0
        earlier, length = value(self), 1
        memcpy(saved, self.x, size * sizeof(double))
        while length > 0.01:
            for a in range(size):
                self.x[a] += length * step[a]
            for a in range(count):
                x = confined(self.terms.terms + a, self.x[a], saved[a])
                self.blocked[a] |= x != self.x[a]
                set_weight(self, a, x)
            if value(self) < earlier:
                break
            memcpy(self.x, saved, size * sizeof(double))
            length *= 0.3
        return 0

    cdef int find_moves(self, double* state) except -1 nogil:
        """Completes a state from its weights."""
        cdef int64_t i, k, stride = self.scores.block.stride, outputs = self.scores.layout.W.outputs
        cdef double* U = state + self.count
        cdef const double* p = <double*>self.scores.block.curvature
        memset(U, 0, (self.state_size - self.count) * sizeof(double))
        combine(self.scores, state, U)
        for i in range(self.count if self.intercepts else 0):
            U[outputs * stride + self.scores.output_of[i]] += self.centres[i] * state[i]
        for k in range(outputs if self.scores.coupled else 0):
            for i in range(self.scores.examples.count):
                U[outputs * stride + i] += p[k * stride + i] * U[k * stride + i]
        return 0

    cdef int multiply(self, const double* U, const double* wanted, double* out) except -1 nogil:
        """The Hessian times the step that has these moves."""
        cdef int64_t i, k, stride = self.scores.block.stride, outputs = self.scores.layout.W.outputs
        cdef const double* mean = U + outputs * stride
        cdef bint coupled = self.scores.coupled
        cdef const double* weighted = self.scores.weighted
        cdef double* G = self.scores.spare
        for k in range(outputs):
            for i in range(k * stride, k * stride + self.scores.examples.count):
                G[i] = weighted[i] * (U[i] - mean[i - k * stride if coupled else k])
        return multiply(self.scores, G, wanted, out)

    cdef double slope(self, int64_t a) noexcept nogil:
        cdef Column column = self.scores.store.columns[self.scores.column_of[a]]
        cdef const double* weighted = line_of(self.scores, self.scores.weighted, a)
        cdef const double* U = line_of(self.scores, self.U, a)
        cdef int64_t k = self.scores.output_of[a]
        if self.scores.coupled:
            return self.gradient[a] + weighted_dot(column, weighted, U, self.mean)
        if self.follows(a):
            return 0
        return self.gradient[a] + weighted_dot(column, weighted, U, NULL) - self.centres[a] * self.masses[k] * self.mean[k]

    cdef void note_move(self, int64_t a, double move) noexcept nogil:
        cdef Column column = self.scores.store.columns[self.scores.column_of[a]]
        cdef const double* p = line_of(self.scores, self.scores.block.curvature, a)
        cdef double* mean = self.mean
        cdef int64_t at, i
        add_column(column, move, line_of(self.scores, self.U, a))
        if self.intercepts:
            mean[self.scores.output_of[a]] += move * self.centres[a]
        for at in range(column.count if self.scores.coupled else 0):
            i = row_in(&column, at) if column.rows else at
            mean[i] += move * value_at(&column, at) * p[i]

    cdef double curvature(self) noexcept nogil:
        cdef int64_t i, k, stride = self.scores.block.stride
        cdef double move, total = 0
        for k in range(self.scores.layout.W.outputs):
            for i in range(self.scores.examples.count):
                move = self.U[k * stride + i] - self.mean[i if self.scores.coupled else k]
                total += self.scores.weighted[k * stride + i] * move * move
        return total
