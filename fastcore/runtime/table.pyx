"""Dense numbers that the kernels can't read as they lie: of another type, in another order, or in separate columns."""

from cython cimport floating

from .buffers cimport array_of, convert, float_dtype, writable
from .threadpool cimport ThreadPool, parallel_for, task_count, thread_pool

import numpy as np

cdef enum:
    STRIP_ROWS = 256
    STRIP_COLUMNS = 4


cdef class Table:
    """An aligned 2-D array of one of the `PLAIN_TYPES`, or a list of such 1-D columns, to be read as `dtype`."""

    def __init__(self, source, dtype):
        self.source, self.dtype, self.arena = source, np.dtype(dtype), Arena()
        if isinstance(source, list):
            self.shape, self.by_columns = (len(source[0]), len(source)), True
            self.grid.whole.rows, self.grid.whole.columns = self.shape
            self.grid.columns = <Array*>self.arena.take(len(source) * sizeof(Array))
            for j, column in enumerate(source):
                if column.shape != self.shape[:1]:
                    raise ValueError(f"Column {j} has the shape {column.shape}, not {self.shape[:1]}.")
                self.grid.columns[j] = array_of(column)
        else:
            self.shape, self.by_columns = source.shape, abs(source.strides[0]) < abs(source.strides[1])
            self.grid.whole = array_of(source)
        self.grid.width = self.dtype.itemsize

    def blank_row(self):
        """What a row becomes."""
        return np.empty((1, self.grid.whole.columns), self.dtype)

    def values(self):
        """As one array of any type and order."""
        return np.column_stack(self.source) if isinstance(self.source, list) else self.source

    def copy(self, threads):
        """As floats in C order. `threads` is called only if the job is large."""
        out = np.empty(self.shape, self.dtype)
        cdef TableCopy job = TableCopy(self.grid, writable(out, float_dtype(self.grid.width), 0), 1, self.by_columns)
        job.parts = task_count(out.nbytes, 1 << 21, min(1 + self.grid.whole.rows // 16, 65536))
        cdef ThreadPool pool = thread_pool(threads() if job.parts > 1 else 1)
        with nogil:
            parallel_for(&pool, copy_part, &job, job.parts)
        return out


cdef const char* read_column(const Grid* grid, int64_t j, int64_t start, int64_t count, Reals spare) noexcept nogil:
    cdef const Array* array = &grid.whole if grid.columns == NULL else grid.columns + j
    cdef const char* first = array.start + start * array.row_step + j * array.column_step
    if array.row_step == grid.width and array.dtype == float_dtype(grid.width):
        return first
    convert(first, array.dtype, array.row_step, count, spare, grid.width)
    return spare


cdef void read_rows(const Grid* grid, int64_t start, int64_t count, Reals out) noexcept nogil:
    cdef Array array = grid.whole
    cdef int64_t i, length = array.columns
    if array.row_step == length * array.column_step:
        count, length = 1, length * count
    for i in range(count):
        convert(
            array.start + (start + i) * array.row_step, array.dtype, array.column_step, length,
            out + i * length * grid.width, grid.width,
        )


cdef void transpose(const Grid* grid, int64_t start, int64_t count, floating* out) noexcept nogil:
    """Converts up to `STRIP_ROWS` rows into C order, a few columns at a time."""
    cdef floating[STRIP_COLUMNS][STRIP_ROWS] spare
    cdef const floating* columns[STRIP_COLUMNS]
    cdef int64_t i, j, some, first = 0, features = grid.whole.columns
    while first < features:
        some = min(STRIP_COLUMNS, features - first)
        for j in range(some):
            columns[j] = <floating*>read_column(grid, first + j, start, count, <char*>spare[j])
        if some == STRIP_COLUMNS:  # apart, so that it is unrolled
            for i in range(count):
                for j in range(STRIP_COLUMNS):
                    out[i * features + first + j] = columns[j][i]
        else:
            for j in range(some):
                for i in range(count):
                    out[i * features + first + j] = columns[j][i]
        first += some


cdef struct TableCopy:
    Grid grid
    Reals out
    int64_t parts
    bint by_columns


cdef void copy_part(void* context, int64_t part, int thread) noexcept nogil:
    cdef TableCopy* job = <TableCopy*>context
    cdef Grid* grid = &job.grid
    cdef int64_t count, start = grid.whole.rows * part // job.parts
    cdef int64_t stop = grid.whole.rows * (part + 1) // job.parts
    cdef Reals out
    while start < stop:
        count, out = min(STRIP_ROWS, stop - start), job.out + start * grid.whole.columns * grid.width
        if not job.by_columns:
            read_rows(grid, start, count, out)
        elif grid.width == 4:
            transpose(grid, start, count, <float*>out)
        else:
            transpose(grid, start, count, <double*>out)
        start += count
