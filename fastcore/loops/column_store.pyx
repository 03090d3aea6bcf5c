"""Copies of some of X's columns, made when they are first needed."""

from scipy.linalg.cython_blas cimport daxpy, ddot

from ..runtime.buffers cimport get, index_at, put, round_up
from ..runtime.matrix cimport entry, matrix_of, row_start
from ..runtime.threadpool cimport parallel_for, task_count, thread_pool
from .passes cimport examples_of, row_of

cdef enum:
    STRIP_ROWS = 64  # of a dense X, which stay in the cache while their columns are read
    SPARE = 16  # entries for each part to write what is not wanted


cdef struct Fetch:
    void* store
    const int64_t* features
    int64_t count, parts
    int64_t* cursors  # parts × all features: where in `entries` the next one goes
    Column entries  # of all the columns


cdef class ColumnStore:
    """If it `centres`, it does so to each column that is mostly not 0."""

    def __init__(self, data, bint centres, int threads):
        cdef int64_t i
        self.arena, self.held, self.centres, self.pool = Arena(), data, centres, thread_pool(threads)
        self.X, self.examples = matrix_of(data.X), examples_of(data)
        if self.examples.count >> 31:
            raise OverflowError("A column store numbers its rows in 32 bits.")
        self.columns = <Column*>self.arena.take((self.X.features + 1) * sizeof(Column))
        cdef double* ones = <double*>self.arena.take(self.examples.count * sizeof(double))
        for i in range(self.examples.count):
            ones[i] = 1
        self.columns[self.X.features] = Column(ones, NULL, self.examples.count, -1, False, False)
        if self.X.indices != NULL:
            self.parts = task_count(self.examples.count * self.X.row_entries, 1e5 + 4 * self.X.features, 2)
            self.counts = <int32_t*>self.arena.take(self.parts * self.X.features * sizeof(int32_t))
            with nogil:
                parallel_for(&self.pool, count_part, <void*>self, self.parts)

    cdef int fetch(self, const int64_t* columns, int64_t count) except -1:
        cdef Arena arena = Arena()
        cdef int64_t* missing = <int64_t*>arena.take(count * sizeof(int64_t))
        cdef Fetch job
        cdef int64_t j
        job.store, job.features, job.count = <void*>self, missing, 0
        for j in columns[:count]:
            if self.columns[j].values == NULL and self.columns[j].count == 0:
                missing[job.count], self.columns[j].count = j, 1  # so that it is listed once
                job.count += 1
        for j in missing[: job.count]:
            self.columns[j].count = 0
        if job.count == 0:
            return 0
        return fetch_dense(self, &job) if self.X.indices == NULL else fetch_sparse(self, &job)


cdef int fetch_dense(ColumnStore store, Fetch* job) except -1:
    cdef int64_t a, count = store.examples.count, stride = round_up(count, 8) | 8
    cdef double* values = <double*>store.arena.take(job.count * stride * sizeof(double))
    for a in range(job.count):
        store.columns[job.features[a]] = Column(values + a * stride, NULL, count, 0, False, False)
    job.parts = task_count(job.count * count, 1e5, min(job.count, 64))
    store.entries += job.count * count
    with nogil:
        parallel_for(&store.pool, copy_dense, job, job.parts)
    return 0


cdef void copy_dense(void* context, int64_t part, int thread) noexcept nogil:
    cdef Fetch* job = <Fetch*>context
    cdef Matrix X = (<ColumnStore>job.store).X
    cdef Examples examples = (<ColumnStore>job.store).examples
    cdef Column* columns = (<ColumnStore>job.store).columns
    cdef int64_t i, j, strip, first = job.count * part // job.parts, last = job.count * (part + 1) // job.parts
    cdef double* values
    for strip in range((examples.count + STRIP_ROWS - 1) // STRIP_ROWS):
        for j in job.features[first:last]:
            values = columns[j].values
            for i in range(strip * STRIP_ROWS, min((strip + 1) * STRIP_ROWS, examples.count)):
                values[i] = entry(&X, row_of(&examples, i) * X.stride + j)
    if (<ColumnStore>job.store).centres:
        for j in job.features[first:last]:
            centre(columns + j)


cdef void centre(Column* column) noexcept nogil:
    """By the mean of the middle half of a few entries, which outliers don't move."""
    cdef double[16] few
    cdef int64_t i, j, count = min(column.count, 16)
    for i in range(count):
        j, few[i] = i, column.values[column.count * i // count]
        while j and few[j - 1] > few[j]:
            few[j - 1], few[j], j = few[j], few[j - 1], j - 1
    for i in range(count // 4, count - count // 4):
        column.centre += (few[i] - column.centre) / (i - count // 4 + 1)
    for i in range(column.count):
        column.values[i] -= column.centre


cdef int fetch_sparse(ColumnStore store, Fetch* job) except -1:
    cdef int64_t j, part, size, features = store.X.features, at = store.parts * SPARE, count = store.examples.count
    cdef Arena scratch = Arena()
    cdef Column* column
    job.cursors, job.parts = <int64_t*>scratch.take(store.parts * features * sizeof(int64_t)), store.parts
    for part in range(store.parts):
        for j in range(features):
            job.cursors[part * features + j] = part * SPARE
    for j in job.features[: job.count]:
        for part in range(store.parts):
            job.cursors[part * features + j] = at
            at += store.counts[part * features + j]
            store.columns[j].count += store.counts[part * features + j]
    cdef bint single = store.X.value_width == 4, short_rows = count <= 1 << 16
    job.entries = Column(
        <double*>store.arena.take(at * (4 if single else 8)), store.arena.take(at * (2 if short_rows else 4)), at, 0,
        single, short_rows,
    )
    store.entries += at
    at = store.parts * SPARE
    with nogil:
        parallel_for(&store.pool, copy_sparse, job, store.parts)
    for j in job.features[: job.count]:
        column, size = store.columns + j, store.columns[j].count
        column[0] = tail(job.entries, at)
        column.count, at = size, at + size
        if has_repeats(column):
            add_repeats(column, <double*>store.arena.take(size * sizeof(double)))
        if 2 * column.count > count:
            make_dense(column, <double*>store.arena.take(count * sizeof(double)), count)
            if store.centres:
                centre(column)
    return 0


cdef void count_part(void* store, int64_t part, int thread) noexcept nogil:
    cdef Matrix X = (<ColumnStore>store).X
    cdef Examples examples = (<ColumnStore>store).examples
    cdef int32_t* counts = (<ColumnStore>store).counts + part * X.features
    cdef int64_t i, at, row, parts = (<ColumnStore>store).parts
    for i in range(examples.count * part // parts, examples.count * (part + 1) // parts):
        row = row_of(&examples, i)
        for at in range(row_start(&X, row), row_start(&X, row + 1)):
            counts[index_at(X.indices, at, X.index_width)] += 1


cdef void copy_sparse(void* context, int64_t part, int thread) noexcept nogil:
    cdef Fetch job = (<Fetch*>context)[0]
    cdef Matrix X = (<ColumnStore>job.store).X
    cdef Examples examples = (<ColumnStore>job.store).examples
    cdef int64_t* cursors = job.cursors + part * X.features
    cdef int64_t i, j, at, row, place, spare = job.parts * SPARE
    for i in range(examples.count * part // job.parts, examples.count * (part + 1) // job.parts):
        row = row_of(&examples, i)
        for at in range(row_start(&X, row), row_start(&X, row + 1)):  # with no branch: it could not be predicted
            j = index_at(X.indices, at, X.index_width)
            place = cursors[j]
            put(<char*>job.entries.values, place, get(X.values, at, X.value_width), X.value_width)
            set_row(&job.entries, place, i)
            cursors[j] = place + (place >= spare)


cdef inline void set_row(Column* column, int64_t at, int64_t row) noexcept nogil:
    if column.short_rows:
        (<uint16_t*>column.rows)[at] = row
    else:
        (<int32_t*>column.rows)[at] = row


cdef bint has_repeats(const Column* column) noexcept nogil:
    """A CSR row may name a column more than once."""
    cdef int64_t at
    cdef int32_t repeats = False
    for at in range(1, column.count):
        repeats |= <int32_t>row_in(column, at) == <int32_t>row_in(column, at - 1)
    return repeats


cdef void add_repeats(Column* column, double* zeros) noexcept nogil:
    cdef int64_t at, row, kept = 0
    for at in range(column.count):
        row = row_in(column, at)
        kept += row != row_in(column, kept)
        zeros[kept] += value_at(column, at)
        set_row(column, kept, row)
    column.values, column.single, column.count = zeros, False, kept + 1


cdef void make_dense(Column* column, double* zeros, int64_t count) noexcept nogil:
    cdef int64_t at
    for at in range(column.count):
        zeros[row_in(column, at)] = value_at(column, at)
    column[0] = Column(zeros, NULL, count, 0, False, False)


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
