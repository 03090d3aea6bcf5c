"""Counts and rescales the entries of a CSR matrix, column by column."""

from libc.stdint cimport int64_t

from ..runtime.buffers cimport FLOAT32, float_dtype, get, index_at, put, readable, writable
from ..runtime.matrix cimport Matrix, matrix_of, row_start
from ..runtime.threadpool cimport ThreadPool, check_signals, parallel_for, task_count, thread_pool
from .passes cimport rows_of


def count_by_class(X, rows, classes, const double[::1] weights, float[:, ::1] counts):
    """counts[j, classes[i]] += weights[i], for each column j in which row rows[i] has an entry."""
    cdef Matrix matrix = matrix_of(X)
    cdef ThreadPool pool = thread_pool(1)
    cdef int64_t i, at, width = counts.shape[1]
    cdef const int64_t* places = rows_of(rows, len(weights), matrix.rows)
    cdef const int64_t* labels = rows_of(classes, len(weights), width)
    cdef float* cells = <float*>writable(counts.base, FLOAT32, matrix.features * width)
    cdef float weight
    with nogil:
        for i in range(weights.shape[0]):
            weight = <float>weights[i]
            for at in range(row_start(&matrix, places[i]), row_start(&matrix, places[i] + 1)):
                cells[index_at(matrix.indices, at, matrix.index_width) * width + labels[i]] += weight
            if i % 4096 == 0:
                check_signals(&pool)


cdef struct Scaling:
    Matrix X
    const float* scales
    int64_t entries, parts


cdef void scale_part(void* context, int64_t part, int thread) noexcept nogil:
    cdef Scaling job = (<Scaling*>context)[0]
    cdef int64_t at
    cdef float scale
    for at in range(job.entries * part // job.parts, job.entries * (part + 1) // job.parts):
        scale = job.scales[index_at(job.X.indices, at, job.X.index_width)]
        put(<char*>job.X.values, at, get(job.X.values, at, job.X.value_width) * scale, job.X.value_width)


def scale_columns(X, scales, int threads):
    """Multiplies each column by its float32 scale, in place."""
    cdef ThreadPool pool = thread_pool(threads)
    cdef Scaling job = Scaling(matrix_of(X), <float*>readable(scales, FLOAT32, X.shape[1]), X.nnz, 0)
    writable(X.data, float_dtype(job.X.value_width), job.entries)
    job.parts = task_count(job.entries, 200000, 1 << 16)
    with nogil:
        parallel_for(&pool, scale_part, &job, job.parts)
