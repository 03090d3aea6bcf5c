"""The loss as a function of a list of weights. Every row's scores are kept, so that a step reads only its columns."""

from libc.math cimport sqrt
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy, memset

from ..kernels.signatures cimport PADDING, Outcome
from ..runtime.buffers cimport round_up
from ..runtime.threadpool cimport parallel_for, task_count, thread_pool
from .column_store cimport Column, add_column, column_dot, row_in, tail, value_at
from .passes cimport (
    CHUNK_WORK, LOSS, MAGNITUDE, TOTALS, Shape, add_offsets, add_products, examples_of, gather, layout_of, new_block,
    row_work, soften,
)

cdef enum:
    STRIP_ROWS = 512  # that pass through the loss kernel at once
    TASK_ENTRIES = 40000  # the least worth handing to another thread
    MOST_PARTS = 8


cdef class Scores:
    """It holds the scores Z, a move U of them, the loss's weighted gradient, and weighted duals. All are outputs ×
    rows, in float64. G stands for one of the last two.
    """

    def __init__(self, data, plan, loss, ColumnStore store, int threads):
        self.arena, self.data, self.plan, self.loss, self.store = Arena(), data, plan, loss, store
        self.layout, self.examples, self.coupled = layout_of(data.X, plan), examples_of(data), loss.coupled
        self.pool = thread_pool(threads)
        self.gradients = <LossKernel><uintptr_t>plan.loss(loss.name, soft=data.soft, curved=True)
        self.dual_point = <LossKernel><uintptr_t>plan.dual_point(loss.name, soft=data.soft, given=False)
        cdef Shape* W = &self.layout.W
        self.block = new_block(self.arena, W, self.examples.count, data.soft, True)
        gather(&self.block, &self.examples, W, NULL, 0, self.examples.count)
        cdef int64_t size = W.padded_outputs * self.block.stride
        self.size, self.gradient = size, <double*>self.block.scores
        self.Z = <double*>self.arena.take(5 * size * sizeof(double))
        self.U, self.duals = self.Z + size, self.Z + 2 * size
        self.weighted, self.spare = self.Z + 3 * size, self.Z + 4 * size
        self.masses = <double*>self.arena.take(W.outputs * sizeof(double))
        self.loss_parts = task_count(10 * W.outputs * self.examples.count, TASK_ENTRIES, MOST_PARTS)
        self.sums_stride = round_up(TOTALS + W.outputs + 1, 16)
        self.sums = <double*>self.arena.take(self.loss_parts * self.sums_stride * sizeof(double))
        self.totals = self.sums + TOTALS

    cdef int select(self, WeightList weights) except -1:
        self.weights, self.count, self.knows_diagonal = weights, weights.count, False
        self.diagonal = weights.vectors(2)
        self.overlaps = self.diagonal + self.count
        return 0

    cdef int place(self, const double* x) except -1 nogil:
        memset(self.Z, 0, self.size * sizeof(double))
        self.combine(x, self.Z)
        add_offsets(&self.examples, &self.layout.W, self.block.rows, self.block.count, <Reals>self.Z, self.block.stride)
        return 0

    cdef int aim(self, const double* step, bint further) except -1 nogil:
        memset(self.U, 0, (not further) * self.size * sizeof(double))
        return self.combine(step, self.U)

    cdef void advance(self, double length) noexcept nogil:
        cdef int64_t i
        for i in range(self.layout.W.outputs * self.block.stride):
            self.Z[i] += length * self.U[i]

    cdef double evaluate(self, double length) except? -1 nogil:
        self.knows_diagonal = False
        return apply_kernel(self, self.gradients, length, self.gradient)[LOSS]

    cdef void soften(self, double blend) noexcept nogil:
        soften(&self.block, <double*>self.block.curvature, self.layout.W.outputs, blend, self.coupled)
        self.knows_diagonal = False

    cdef void damp(self, double least) noexcept nogil:
        cdef int64_t i
        cdef double* curvature = <double*>self.block.curvature
        for i in range(self.size):
            curvature[i] = max(curvature[i], least)
        self.knows_diagonal = False

    cdef double dualise(self) except? -1 nogil:
        return apply_kernel(self, self.dual_point, 0, self.duals)[MAGNITUDE]

    cdef double gap_of_duals(self) except? -1 nogil:
        if self.given_point == NULL:
            with gil:
                self.given_point = <LossKernel><uintptr_t>self.plan.dual_point(
                    self.loss.name, soft=self.data.soft, given=True
                )
        return apply_kernel(self, self.given_point, 1, self.duals)[MAGNITUDE]

    cdef int combine(self, const double* x, double* target) except -1 nogil:
        self.vector, self.target = <double*>x, target
        self.parts = task_count(self.weights.entries, TASK_ENTRIES + 40 * self.count, 2)
        return parallel_for(&self.pool, combine_part, <void*>self, self.parts)

    cdef int multiply(self, const double* G, const double* wanted, double* out) except -1 nogil:
        self.G, self.wanted, self.vector, self.parts = <Reals>G, wanted, out, column_parts(self)
        return parallel_for(&self.pool, multiply_part, <void*>self, self.parts)

    cdef void find_product_sizes(self, double* out) noexcept nogil:
        cdef int64_t a, at
        cdef const Column* column
        cdef const double* G
        cdef double term, total
        for a in range(self.count):
            column, G, total = self.store.columns + self.weights.column_of[a], line_of(self, self.duals, a), 0
            for at in range(column.count):
                term = value_at(column, at) * G[row_in(column, at) if column.rows else at]
                total += term * term
            out[a] = sqrt(column.count * total)

    cdef int multiply_all(self, const double* G, double* out) except -1 nogil:
        cdef int64_t i, size = self.layout.W.size
        cdef double work = self.examples.count * row_work(&self.layout)
        cdef bint sparse = self.layout.X.indices != NULL
        self.G, self.target = <Reals>G, <double*>memset(out, 0, size * sizeof(double))
        self.parts = task_count(work, CHUNK_WORK, 2 if sparse else min(MOST_PARTS, 1 + self.layout.X.features // 64))
        if self.backward == NULL:
            with gil:
                self.backward = <Product><uintptr_t>self.plan.backward
                self.partials = self.arena.take(size * sizeof(double)) if sparse and self.parts > 1 else NULL
        parallel_for(&self.pool, multiply_slice, <void*>self, self.parts)
        for i in range(size if self.partials != NULL else 0):
            out[i] += (<double*>self.partials)[i]
            (<double*>self.partials)[i] = 0
        return 0

    cdef int find_diagonal(self) except -1 nogil:
        cdef int64_t i, k, at
        cdef const double* curvature = <double*>self.block.curvature
        cdef Column ones = self.store.columns[self.layout.X.features]
        if self.knows_diagonal:
            return 0
        for k in range(self.layout.W.outputs):
            for i in range(self.examples.count):
                at = k * self.block.stride + i
                self.weighted[at] = (<double*>self.block.weights)[i] * curvature[at]
                self.spare[at] = self.weighted[at] * (1 - self.coupled * curvature[at])
            self.masses[k] = 1e-290 + column_dot(ones, self.spare + k * self.block.stride)
        self.vector, self.target, self.parts = self.diagonal, self.overlaps, column_parts(self)
        self.knows_diagonal = True
        return parallel_for(&self.pool, square_part, <void*>self, self.parts)

    cdef int sum_hessian(self, SelectedHessian selected) except -1:
        selected.begin()
        with nogil:
            selected.add(0, self.examples.count, <double*>self.block.curvature, self.block.stride)
        selected.finish()
        return 0


cdef inline int64_t column_parts(Scores self) noexcept nogil:
    return task_count(self.weights.entries, TASK_ENTRIES, min(4 * MOST_PARTS, self.count))


cdef inline int64_t first_row(Scores self, int64_t part, int64_t parts) noexcept nogil:
    return min(round_up(self.examples.count * part // parts, PADDING), self.examples.count)


cdef const double* apply_kernel(Scores self, LossKernel kernel, double length, double* G) except NULL nogil:
    cdef int64_t part, i
    self.kernel, self.length, self.G = kernel, length, <Reals>G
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
            at = k * block.stride + start
            if self.kernel == self.dual_point:
                memcpy(self.spare + at, U + at, round_up(count, PADDING) * sizeof(double))
            elif dualising:
                for i in range(count):
                    self.spare[at + i] = G[at + i] / (<double*>block.weights)[start + i]
            for i in range(at, at + round_up(count, PADDING)):
                G[i] = Z[i] + length * U[i] if length else Z[i]
        i = start * sizeof(double)
        self.kernel(
            &unused, &unused, self.G + i, block.stride, outputs, count, block.targets + i, block.weights + i,
            (<Reals>self.spare if dualising else block.curvature) + i, sums,
        )
        start += count


cdef void combine_part(void* context, int64_t part, int thread) noexcept nogil:
    combine_rows(<Scores>context, part)


cdef void combine_rows(Scores self, int64_t part) noexcept nogil:
    cdef int64_t a, k, start = first_row(self, part, self.parts), stop = first_row(self, part + 1, self.parts)
    cdef Column column
    cdef double* line
    for a in range(self.count):
        if self.vector[a]:
            column, line = self.store.columns[self.weights.column_of[a]], line_of(self, self.target, a)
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


cdef void multiply_part(void* context, int64_t part, int thread) noexcept nogil:
    multiply_columns(<Scores>context, part)


cdef void multiply_columns(Scores self, int64_t part) noexcept nogil:
    cdef int64_t a
    for a in range(self.count * part // self.parts, self.count * (part + 1) // self.parts):
        if self.wanted == NULL or self.wanted[a]:
            self.vector[a] = column_dot(self.store.columns[self.weights.column_of[a]], line_of(self, self.G, a))


cdef void square_part(void* context, int64_t part, int thread) noexcept nogil:
    square_columns(<Scores>context, part)


cdef void square_columns(Scores self, int64_t part) noexcept nogil:
    cdef int64_t a, at
    cdef Column column
    cdef const double* second
    cdef double x, term, squares, other_squares, total, other
    for a in range(self.count * part // self.parts, self.count * (part + 1) // self.parts):
        column, second = self.store.columns[self.weights.column_of[a]], line_of(self, self.spare, a)
        squares, other_squares, total, other = 1e-290, 0, 0, 0
        for at in range(column.count):
            x = value_at(&column, at)
            term = x * second[row_in(&column, at) if column.rows else at]
            squares, other_squares, total, other = other_squares, squares + term * x, other, total + term
        self.vector[a], self.target[a] = squares + other_squares, total + other


cdef void multiply_slice(void* context, int64_t part, int thread) noexcept nogil:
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
