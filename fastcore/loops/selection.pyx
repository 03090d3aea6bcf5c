"""Finds, renumbers and copies some of the columns of a CSR matrix."""

from libc.stdint cimport int32_t, int64_t, uint8_t

from ..runtime.buffers cimport INT32, INT64, Index, float_dtype, get, index_at, put, readable, writable
from ..runtime.matrix cimport Matrix, matrix_of, row_start
from ..runtime.threadpool cimport ThreadPool, parallel_for, task_count, thread_pool

import numpy as np


cdef struct Selection:
    Matrix X
    const int32_t* places
    char* values
    int32_t* indices
    int64_t* starts
    int64_t parts


cdef void count_selected(void* context, int64_t part, int thread) noexcept nogil:
    cdef Selection job = (<Selection*>context)[0]
    cdef int64_t row, at, count
    for row in range(job.X.rows * part // job.parts, job.X.rows * (part + 1) // job.parts):
        count = 0
        for at in range(row_start(&job.X, row), row_start(&job.X, row + 1)):
            count += job.places[index_at(job.X.indices, at, job.X.index_width)] >= 0
        job.starts[row + 1] = count


cdef void copy_selected(void* context, int64_t part, int thread) noexcept nogil:
    cdef Selection job = (<Selection*>context)[0]
    cdef int64_t first = job.X.rows * part // job.parts, last = job.X.rows * (part + 1) // job.parts
    cdef int64_t at = row_start(&job.X, first), kept = job.starts[first], end = job.starts[last]
    cdef int32_t place
    while kept < end:  # every entry is written, and then kept or overwritten: a branch could not be predicted
        place = job.places[index_at(job.X.indices, at, job.X.index_width)]
        job.indices[kept] = place
        put(job.values, kept, get(job.X.values, at, job.X.value_width), job.X.value_width)
        kept += place >= 0
        at += 1


def select_columns(X, const int64_t[::1] columns, int threads):
    """The values, indices and row starts of some columns of a CSR matrix."""
    cdef Selection job
    cdef ThreadPool pool = thread_pool(threads)
    places = np.full(X.shape[1], -1, np.int32)
    places[columns] = np.arange(len(columns))
    starts = np.zeros(X.shape[0] + 1, np.int64)
    job.X, job.places = matrix_of(X), <int32_t*>readable(places, INT32, 0)
    job.starts = <int64_t*>writable(starts, INT64, 0)
    job.parts = task_count(X.nnz, 100000, 1024)
    with nogil:
        parallel_for(&pool, count_selected, &job, job.parts)
    np.cumsum(starts, out=starts)
    values, indices = np.empty(starts[X.shape[0]], X.dtype), np.empty(starts[X.shape[0]], np.int32)
    job.values, job.indices = writable(values, float_dtype(X.dtype.itemsize), 0), <int32_t*>writable(indices, INT32, 0)
    with nogil:
        parallel_for(&pool, copy_selected, &job, job.parts)
    if len(values) < 1 << 31:
        return values, indices, starts.astype(np.int32)
    return values, indices.astype(np.int64), starts


def mark_indices(const Index[::1] indices, uint8_t[::1] met):
    """met[indices] = 1, without NumPy's copy of the indices. They must be in range."""
    cdef Py_ssize_t at
    with nogil:
        for at in range(indices.shape[0]):
            met[indices[at]] = 1


def look_up_indices(const Index[::1] indices, const int32_t[::1] table, Index[::1] out):
    """out = table[indices] - 1, where the table's last entry stands for all higher indices. `out` may be `indices`."""
    cdef Py_ssize_t at
    cdef size_t last = table.shape[0] - 1
    with nogil:
        for at in range(indices.shape[0]):
            out[at] = table[min(<size_t>indices[at], last)] - 1
