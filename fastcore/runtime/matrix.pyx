"""X as the kernels see it, and the checks of it on its way in."""

from libc.stdint cimport int32_t
from libc.string cimport memset

from .buffers cimport Array, Index, array_of, float_dtype, index_dtype, readable
from .threadpool cimport parallel_for, task_count, thread_pool

import numpy as np

cdef enum:
    TASK_ENTRIES = 1 << 17


cdef Matrix matrix_of(X) except *:
    cdef Matrix matrix
    cdef Array dense
    cdef int64_t entries
    memset(&matrix, 0, sizeof(matrix))
    matrix.rows, matrix.features = X.shape
    if isinstance(X, np.ndarray):
        dense = array_of(X)
        if dense.dtype != float_dtype(dense.width) or (dense.columns > 1 and dense.column_step != dense.width):
            raise TypeError(f"Expected floats in contiguous rows, not {X.dtype} with strides {X.strides}.")
        matrix.values, matrix.value_width = dense.start, dense.width
        matrix.stride, matrix.row_entries = dense.row_step // dense.width, matrix.features
        return matrix
    if X.format != "csr":
        raise TypeError(f"Expected an array or a CSR matrix, not {X.format}.")
    matrix.value_width, matrix.index_width = X.data.itemsize, X.indices.itemsize
    matrix.starts = readable(X.indptr, index_dtype(matrix.index_width), matrix.rows + 1)
    entries = row_start(&matrix, matrix.rows)
    matrix.values = readable(X.data, float_dtype(max(matrix.value_width, 4)), entries)
    matrix.indices = readable(X.indices, index_dtype(matrix.index_width), entries)
    matrix.row_entries = entries / <double>max(matrix.rows, 1)
    return matrix


cdef int64_t row_at(const Matrix* X, int64_t entry) noexcept nogil:
    cdef int64_t middle, low = 0, high = X.rows
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if row_start(X, middle) < entry else (low, middle)
    return low


cdef struct IndexCheck:
    const char* indices
    const char* starts
    int64_t entries, lines, last, parts
    int width
    bint failed


cdef bint part_is_sound(const IndexCheck* job, const Index* indices, int64_t part) noexcept nogil:
    cdef const Index* starts = <Index*>job.starts
    cdef int64_t i
    cdef Index negative = 0, last = <Index>job.last
    for i in range(job.lines * part // job.parts, job.lines * (part + 1) // job.parts):
        negative |= starts[i + 1] | (starts[i + 1] - starts[i])
    for i in range(job.entries * part // job.parts, job.entries * (part + 1) // job.parts):
        negative |= indices[i] | (last - indices[i])
    return negative >= 0


cdef void check_indices(void* context, int64_t part, int thread) noexcept nogil:
    cdef IndexCheck* job = <IndexCheck*>context
    if not (
        part_is_sound(job, <int32_t*>job.indices, part) if job.width == 4
        else part_is_sound(job, <int64_t*>job.indices, part)
    ):
        job.failed = True


def is_sound(indices, starts, int64_t features, int64_t room, threads):
    """Whether a compressed matrix's row starts ascend within `room` entries, and its indices lie below `features`.

    `threads` is called only if the job is large.
    """
    cdef IndexCheck job
    job.width, job.lines, job.failed = indices.itemsize, len(starts) - 1, False
    job.indices, job.starts = readable(indices, index_dtype(job.width), room), readable(starts, index_dtype(job.width), 1)
    job.last = min(features - 1, 2147483647) if job.width == 4 else features - 1
    job.entries = index_at(job.starts, job.lines, job.width)
    if index_at(job.starts, 0, job.width) != 0 or not 0 <= job.entries <= room:
        return False
    job.parts = task_count(job.entries + job.lines, 2 * TASK_ENTRIES, 4096)
    cdef ThreadPool pool = thread_pool(threads() if job.parts > 1 else 1)
    with nogil:
        parallel_for(&pool, check_indices, &job, job.parts)
    return not job.failed


cdef struct Halving:
    Matrix X
    char* starts
    int64_t middle, parts
    bint failed


cdef int64_t count_below(const Index* indices, int64_t count, Index middle) noexcept nogil:
    cdef int64_t i
    cdef Index below = 0
    for i in range(count):
        below += indices[i] < middle
    return below


cdef void cut_rows(Halving* job, const Index* indices, Index* halves, int64_t first, int64_t last) noexcept nogil:
    cdef int64_t row, start, below
    for row in range(first, last):
        start = row_start(&job.X, row)
        below = count_below(indices + start, row_start(&job.X, row + 1) - start, <Index>job.middle)
        halves[2 * row + 1], halves[2 * row + 2] = start + below, row_start(&job.X, row + 1)
        if count_below(indices + start, below, <Index>job.middle) != below:
            job.failed = True


cdef void cut_part(void* context, int64_t part, int thread) noexcept nogil:
    cdef Halving* job = <Halving*>context
    cdef int64_t first = job.X.rows * part // job.parts, last = job.X.rows * (part + 1) // job.parts
    if job.X.index_width == 4:
        cut_rows(job, <int32_t*>job.X.indices, <int32_t*>job.starts, first, last)
    else:
        cut_rows(job, <int64_t*>job.X.indices, <int64_t*>job.starts, first, last)


cdef char* halved_starts(const Matrix* X, int64_t middle, Arena arena, ThreadPool* pool) except? NULL:
    cdef char* starts = arena.take((2 * X.rows + 1) * X.index_width)
    cdef Halving job = Halving(X[0], starts, middle, task_count(row_start(X, X.rows), TASK_ENTRIES, 4096), False)
    with nogil:
        parallel_for(pool, cut_part, &job, job.parts)
    return NULL if job.failed else starts
