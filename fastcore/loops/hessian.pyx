"""The loss's Hessian on a list of weights, from every row and in float64."""

from libc.math cimport sqrt
from libc.string cimport memcpy
from scipy.linalg.cython_blas cimport dsyrk

from ..runtime.buffers cimport FLOAT64, index_at, readable, writable
from ..runtime.matrix cimport entry, matrix_of, row_start
from ..runtime.threadpool cimport parallel_for, task_count, thread_pool
from .passes cimport CHUNK_WORK, examples_of, row_of, rows_of

import numpy as np

cdef enum:
    STRIP_ROWS = 192
    SHARED_ENTRIES = 1 << 22  # a larger matrix has no room for a second task's sums
    MOST_WORK = 10000000000  # between two looks for Ctrl-C


cdef class SelectedHessian:
    """The weights are listed by output. Each one's column has its centre subtracted; the intercept's is 0, with a
    centre of −1. For softmax the result is one block, and else a block for each output.

    Call `begin`, add the rows, and call `finish`.
    """

    def __init__(self, data, outputs, columns, centres, bint coupled, int threads):
        cdef int64_t count = len(columns)
        self.held, self.pool, self.X, self.examples = data, thread_pool(threads), matrix_of(data.X), examples_of(data)
        self.lay_out(
            data.outputs, count, rows_of(outputs, count, data.outputs), rows_of(columns, count, self.X.features + 1),
            <double*>readable(centres, FLOAT64, count), coupled,
        )

    cdef int lay_out(
        self, int64_t outputs, int64_t count, const int64_t* output_of, const int64_t* column_of, const double* centres,
        bint coupled,
    ) except -1:
        cdef int64_t a, k
        self.arena, self.count, self.outputs, self.coupled = Arena(), count, outputs, coupled
        cdef char* lists = self.arena.take(8 * (3 * count + outputs + 3))
        self.output_of = <int64_t*>memcpy(lists, output_of, 8 * count)
        self.column_of = <int64_t*>memcpy(lists + 8 * count, column_of, 8 * count)
        self.centres = <double*>memcpy(lists + 16 * count, centres, 8 * count)
        self.firsts = <int64_t*>(lists + 24 * count)  # and after them, the bounds of a single block
        for a in range(count):
            self.firsts[output_of[a] + 1] += 1
            if self.stored != NULL and self.stored[column_of[a]].rows != NULL:
                self.stored = NULL
        for k in range(outputs):
            self.firsts[k + 1] += self.firsts[k]
        self.firsts[outputs + 2] = count
        self.bounds, self.block_count = self.firsts + coupled * (outputs + 1), 1 if coupled else outputs
        self.corners = <int64_t*>self.arena.take((self.outputs + 1) * sizeof(int64_t))
        for k in range(self.outputs):
            self.corners[k + 1] = self.corners[k] + (self.firsts[k + 1] - self.firsts[k]) ** 2
        self.own_entries, self.strip = self.corners[self.outputs], min(STRIP_ROWS, self.examples.count)
        cdef int64_t entries = count * count if coupled else self.own_entries
        cdef double row_work = entries / 2 + 30 * count
        if self.stored == NULL and self.X.indices != NULL:
            link_columns(self)
            row_work, self.strip = 20 * self.X.row_entries, 1
        cdef int64_t most = 2 if entries < SHARED_ENTRIES else 1
        self.part_count = task_count(self.examples.count * row_work, 2 * CHUNK_WORK + 30 * entries, most)
        self.parts = <Part*>self.arena.take(self.part_count * sizeof(Part))
        cdef Part* part
        for part in self.parts[: self.part_count]:
            part.values = <double*>self.arena.take(2 * (count + self.outputs) * self.strip * sizeof(double))
            part.scaled, part.factors = part.values + count * self.strip, part.values + 2 * count * self.strip
            part.ends = <int64_t*>self.arena.take((self.outputs + count) * sizeof(int64_t))
            part.present = <int32_t*>(part.ends + self.outputs)
            part.places = part.present + count
            for a in range(count):
                part.places[a] = -1
        return 0

    cpdef begin(self):
        cdef int64_t part, cross = self.count * self.count * self.coupled
        self.sums = [np.zeros(cross + self.own_entries) for part in range(self.part_count)]
        for part in range(self.part_count):
            self.parts[part].cross = <double*>writable(self.sums[part], FLOAT64, cross + self.own_entries)
            self.parts[part].own = self.parts[part].cross + cross

    cdef int add(
        self, int64_t start, int64_t stop, const double* curvature, int64_t stride, const double* multiples=NULL
    ) except -1 nogil:
        cdef int64_t step = STRIP_ROWS + MOST_WORK // (self.count * self.count + 1)
        self.stop, self.stride = start, stride
        while self.stop < stop:
            self.start, self.stop = self.stop, min(self.stop + step, stop)
            self.curvature = curvature + (self.start - start)
            self.multiples = multiples + (self.start - start) if multiples else NULL
            parallel_for(&self.pool, add_part, <void*>self, self.part_count)
        return 0

    cpdef finish(self):
        """The symmetric blocks, one after another. Their diagonals are above 0."""
        cdef int64_t k, i, j, size, count = self.count
        cdef Part* part = self.parts
        cdef double* block
        sums = self.sums
        for other in sums[1:]:
            sums[0] += other
        self.sums, self.blocks = sums[:1], part.cross
        if self.coupled:
            mirror(part.cross, count, -1)
        for k in range(self.outputs):
            block, size = part.own + self.corners[k], self.firsts[k + 1] - self.firsts[k]
            mirror(block, size, 1)
            for i in range(size):
                block[i * size + i] += 1e-290
                for j in range(size if self.coupled else 0):
                    part.cross[(self.firsts[k] + i) * count + self.firsts[k] + j] = block[i * size + j]
        return sums[0][: count * count] if self.coupled else sums[0]


cdef SelectedHessian stored_hessian(
    ColumnStore store, int64_t outputs, int64_t count, const int64_t* output_of, const int64_t* column_of,
    const double* centres, bint coupled,
):
    cdef SelectedHessian self = SelectedHessian.__new__(SelectedHessian)
    self.held, self.pool, self.X, self.examples, self.stored = store, store.pool, store.X, store.examples, store.columns
    self.lay_out(outputs, count, output_of, column_of, centres, coupled)
    return self


cdef int link_columns(SelectedHessian self) except -1:
    cdef int64_t a, centred = 0
    self.heads = <int32_t*>self.arena.take((self.X.features + 2 * self.count + 2) * sizeof(int32_t))
    self.links, self.everywhere = self.heads + self.X.features + 1, self.heads + self.X.features + 1 + self.count
    for a in range(self.count):
        self.links[a], self.heads[self.column_of[a]] = self.heads[self.column_of[a]], a + 1
        if self.centres[a]:
            self.everywhere[centred], centred = a, centred + 1
    self.everywhere[centred] = -1
    return 0


cdef void mirror(double* matrix, int64_t size, double sign) noexcept nogil:
    """Each pair's sum may lie on either side of the diagonal."""
    cdef int64_t i, j, first
    for first in range(0, size, 32):
        for i in range(size):
            for j in range(max(first, i + 1), min(first + 32, size)):
                matrix[i * size + j] = matrix[j * size + i] = sign * (matrix[i * size + j] + matrix[j * size + i])


cdef void add_part(void* context, int64_t number, int thread) noexcept nogil:
    add_rows(<SelectedHessian>context, number)


cdef void add_rows(SelectedHessian self, int64_t number) noexcept nogil:
    cdef int64_t rows = self.stop - self.start
    cdef int64_t first = rows * number // self.part_count, last = rows * (number + 1) // self.part_count
    cdef Part* part = self.parts + number
    cdef int count
    while first < last:
        count = min(self.strip, last - first)
        if count == 1 and self.multiples and not self.multiples[first]:
            first += 1
            continue
        weigh(self, part, first, count)
        if self.heads == NULL:
            add_dense(self, part, self.start + first, count)
        else:
            add_sparse(self, part, row_of(&self.examples, self.start + first))
        first += count


cdef inline void weigh(SelectedHessian self, Part* part, int64_t first, int64_t count) noexcept nogil:
    """Fills `factors` with the roots of weight · curvature and then, for softmax, with √weight · probability."""
    cdef int64_t i, k, outputs = self.outputs, stride = self.stride
    cdef const double* curvature = self.curvature + first
    cdef const double* weights = self.examples.weights + self.start + first if self.examples.weights else NULL
    cdef double* own = part.factors
    cdef double* cross = own + outputs * count
    cdef double p, rest, root
    for i in range(count if self.coupled else 0):
        rest, root = 0, sqrt(weights[i]) if weights else 1
        for k in range(outputs):  # 1 − p would lose its digits where p is near 1
            p = curvature[k * stride + i]
            rest += p * (p < 0.75)
        for k in range(outputs):
            p = curvature[k * stride + i]
            own[k * count + i], cross[k * count + i] = root * sqrt(p * (1 - p if p < 0.75 else rest)), root * p
    for k in range(0 if self.coupled else outputs):
        for i in range(count):
            own[k * count + i] = sqrt(curvature[k * stride + i] * (weights[i] if weights else 1))
    for i in range(count if self.multiples else 0):
        for k in range(2 * outputs):
            own[k * count + i] *= sqrt(self.multiples[first + i])


cdef void add_dense(SelectedHessian self, Part* part, int64_t start, int count) noexcept nogil:
    cdef int64_t a, i, j, k
    cdef int size
    cdef Matrix X = self.X
    cdef Examples examples = self.examples
    cdef double one = 1, centre
    cdef const double* x
    cdef double* scaled
    cdef double* values
    cdef const double* factors
    for a in range(self.count):
        j, centre, values, scaled = self.column_of[a], self.centres[a], part.values + a * count, part.scaled + a * count
        x, factors = values, part.factors + self.output_of[a] * count
        if self.stored != NULL:
            x = self.stored[j].values + start
        else:
            for i in range(count):
                values[i] = (entry(&X, row_of(&examples, start + i) * X.stride + j) if j < X.features else 0) - centre
        for i in range(count):
            scaled[i] = x[i] * factors[i]
        factors += self.outputs * count
        for i in range(count if self.coupled else 0):
            values[i] = x[i] * factors[i]
    for k in range(self.outputs):
        size, scaled = self.firsts[k + 1] - self.firsts[k], part.scaled + self.firsts[k] * count
        if size:
            dsyrk(b"L", b"T", &size, &count, &one, scaled, &count, &one, part.own + self.corners[k], &size)
    size = self.count
    if self.coupled and size:
        dsyrk(b"L", b"T", &size, &count, &one, part.values, &count, &one, part.cross, &size)


cdef inline void note_entry(SelectedHessian self, Part* part, int32_t a, double value) noexcept nogil:
    cdef int64_t* end = part.ends + self.output_of[a]
    if part.places[a] < 0:
        part.places[a], part.present[end[0]], part.values[end[0]] = end[0], a, value
        end[0] += 1
    else:
        part.values[part.places[a]] += value


cdef void add_sparse(SelectedHessian self, Part* part, int64_t row) noexcept nogil:
    cdef int64_t at, i, j, k, l, first, size
    cdef int32_t a
    cdef const int32_t* centred = self.everywhere
    cdef const int32_t* present = part.present
    cdef const double* values = part.values
    cdef double* line
    cdef double x, factor
    for k in range(self.outputs):
        part.ends[k] = self.firsts[k]
    while centred[0] >= 0:
        note_entry(self, part, centred[0], -self.centres[centred[0]])
        centred += 1
    for at in range(row_start(&self.X, row), row_start(&self.X, row + 1)):
        a = self.heads[index_at(self.X.indices, at, self.X.index_width)]
        while a:
            note_entry(self, part, a - 1, entry(&self.X, at))
            a = self.links[a - 1]
    for k in range(self.outputs):
        first, size = self.firsts[k], self.firsts[k + 1] - self.firsts[k]
        for i in range(first, part.ends[k]):
            a, x = present[i], values[i]
            part.places[a] = -1
            line = part.own + self.corners[k] + (a - first) * size - first
            factor = x * part.factors[k] * part.factors[k]
            for j in range(i, part.ends[k]):
                line[present[j]] += factor * values[j]
            line, x = part.cross + a * self.count, x * part.factors[self.outputs + k]
            for l in range(k + 1, self.outputs if self.coupled else 0):
                factor = x * part.factors[self.outputs + l]
                for j in range(self.firsts[l], part.ends[l]):
                    line[present[j]] += factor * values[j]
