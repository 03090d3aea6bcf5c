"""Statistics of X's columns."""

from libc.math cimport exp2, fabs
from libc.stdint cimport uintptr_t

from ..kernels.signatures cimport Outcome, Tally
from ..runtime.buffers cimport FLOAT16, FLOAT64, Arena, Reals, convert, get, index_at, readable, writable
from ..runtime.matrix cimport Matrix, matrix_of, row_start
from ..runtime.threadpool cimport ThreadPool, check_signals, thread_pool
from .passes cimport Examples, examples_of, row_of, rows_of

import numpy as np

cdef enum:  # the sums of a column, which `kernels/columns.py` explains
    COUNT, PIVOT, TOTAL, SQUARES, REACH, LOGS, SUMS

cdef enum:
    TALLIED_ROWS = 32  # at a time


def tally_columns(table, data, uintptr_t kernel):
    """Adds the examples to `table`."""
    cdef Matrix X = matrix_of(data.X)
    cdef Examples examples = examples_of(data)
    cdef double* sums = <double*>writable(table, FLOAT64, SUMS * X.features)
    cdef int64_t[TALLIED_ROWS] rows
    cdef int64_t i, count, done = 0
    cdef ThreadPool pool = thread_pool(1)
    cdef Outcome unused
    with nogil:
        while done < examples.count:
            count = min(TALLIED_ROWS, examples.count - done)
            for i in range(count):
                rows[i] = row_of(&examples, done + i)
            (<Tally>kernel)(&unused, &unused, X.values, X.indices, X.starts, X.stride, X.features, rows, count, sums)
            done += count
            if done % (8 * TALLIED_ROWS) == 0:
                check_signals(&pool)


def sparse_power_sums(data, centre):
    """Σ s · (x − centre) and Σ s · (x − centre)², for each column of a CSR matrix. Repeated entries add up first."""
    cdef Matrix X = matrix_of(data.X)
    cdef Examples examples = examples_of(data)
    cdef ThreadPool pool = thread_pool(1)
    cdef const double* centres = <double*>readable(centre, FLOAT64, X.features)
    cdef double[:, ::1] table = np.zeros((X.features, 4))  # the row's value, the weight of rows with one, and the sums
    cdef double* sums
    cdef double weight, distance, total = 0
    cdef int64_t i, j, at, start, stop
    with nogil:
        for i in range(examples.count):
            start, stop = row_start(&X, row_of(&examples, i)), row_start(&X, row_of(&examples, i) + 1)
            weight = 1 if examples.weights == NULL else examples.weights[i]
            total += weight
            for at in range(start, stop):
                table[index_at(X.indices, at, X.index_width), 0] += get(X.values, at, X.value_width)
            for at in range(start, stop):
                j = index_at(X.indices, at, X.index_width)
                sums = &table[j, 0]
                if sums[0]:
                    distance, sums[0] = sums[0] - centres[j], 0
                    sums[1] += weight
                    sums[2] += weight * distance
                    sums[3] += weight * distance * distance
            if i % 4096 == 0:
                check_signals(&pool)
    _, present, first, second = np.asarray(table).T
    zeros = (total - present) * centre  # exactly 0 for a full column, whose weights were added in the same order
    return np.array([first - zeros, second + zeros * centre])


cdef double elastic_net(const char* reals, int64_t count, int width, double l1, double l2) noexcept nogil:
    """Σ l1 |x| + l2 x² / 2."""
    cdef double[8] sums = [0, 0, 0, 0, 0, 0, 0, 0]  # side by side, so that no addition waits for the last
    cdef double size, total = 0
    cdef int64_t i, lane
    for i in range(0, count - 7, 8):
        for lane in range(8):
            size = fabs(get(reals, i + lane, width))
            sums[lane] += size * (l1 + 0.5 * l2 * size)
    for i in range(count - count % 8, count):
        size = fabs(get(reals, i, width))
        total += size * (l1 + 0.5 * l2 * size)
    for lane in range(8):
        total += sums[lane]
    return total


def longest_row(data, scaling):
    """The largest weight × (1 + squared norm) of a row's non-zero entries, after a `minibatch.rates.Scaling`."""
    cdef Matrix X = matrix_of(data.X)
    cdef Examples examples = examples_of(data)
    cdef bint alike = len(scaling.adjusted) == 0
    cdef const double* scales = <double*>readable(scaling.scale, FLOAT64, 0 if alike else X.features)
    cdef const double* shifts = <double*>readable(scaling.shift, FLOAT64, 0 if alike else X.features)
    cdef int64_t i, j, at, row, start, count
    cdef double x, norm, largest = 0, common = scaling.common
    cdef int width = max(X.value_width, 4)
    cdef Arena arena = Arena()
    cdef Reals widened = arena.take(X.features * width) if X.value_width < width else NULL
    cdef const char* values
    for i in range(examples.count):
        row, norm = row_of(&examples, i), 1
        start = row * X.stride if X.indices == NULL else row_start(&X, row)
        count = X.features if X.indices == NULL else row_start(&X, row + 1) - start
        values = X.values + start * X.value_width
        if widened != NULL:
            convert(values, FLOAT16, X.value_width, count, widened, width)
            values = widened
        if alike:
            norm += elastic_net(values, count, width, 0, 2 * common * common)
        for at in range(0 if alike else count):
            j = at if X.indices == NULL else index_at(X.indices, start + at, X.index_width)
            x = get(values, at, width)
            x = (x != 0) * (x - shifts[j]) * scales[j]
            norm += x * x
        largest = max(largest, norm if examples.weights == NULL else norm * examples.weights[i])
    return largest


def summarise_columns(double[:, :] table, double rows, columns):
    """The fields of `columns.Moments`, for these columns or all. Moves each pivot to a mean, so that the table keeps
    no row of the data.
    """
    result = np.zeros((5, len(table if columns is None else columns)))
    cdef const int64_t* chosen = rows_of(columns, result.shape[1], len(table))
    cdef double[:, ::1] moments = result
    cdef int64_t i, j
    cdef double count, offset, density, mean
    for i in range(moments.shape[1]):
        j = i if chosen == NULL else chosen[i]
        count = table[j, COUNT]
        if count == 0:
            continue
        offset, density = table[j, TOTAL] / count, min(count / rows, 1)
        table[j, PIVOT] = mean = table[j, PIVOT] + offset
        table[j, SQUARES], table[j, TOTAL] = fabs(table[j, SQUARES] - offset * table[j, TOTAL]), 0
        table[j, REACH] += fabs(offset)
        moments[0, i] = density * mean
        moments[1, i] = table[j, SQUARES] / rows + density * (1 - density) * mean * mean
        moments[2, i] = density
        moments[3, i] = exp2(table[j, LOGS] / count)
        moments[4, i] = table[j, REACH] + (fabs(mean) if density < 1 else 0)
    return result
