"""Loops over a table's columns: where values lie among knots, sums by cell, and rows put together from slots.

The callers vouch for every index: cells are below their `size`, and rows below the number of rows.
"""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cython cimport floating
from libc.stdint cimport int32_t, int64_t

import numpy as np

cdef enum:
    LANES = 8


def locate(const double[:] values, const double[::1] knots):
    """Each value's segment between rising knots, or -1 for NaN, and how far along it lies, from 0 to 1."""
    segments, fractions = np.empty(len(values), np.int32), np.empty(len(values))
    cdef int32_t[::1] segment = segments
    cdef double[::1] fraction = fractions
    cdef Py_ssize_t block, first, count, k, left, half, last = knots.shape[0] - 1
    cdef Py_ssize_t[LANES] at
    cdef double[LANES] value
    with nogil:
        for block in range((values.shape[0] + LANES - 1) // LANES):
            first, count, left = block * LANES, min(values.shape[0] - block * LANES, LANES), last
            for k in range(LANES):
                at[k], value[k] = 0, min(max(values[first + min(k, count - 1)], knots[0]), knots[last])
            while left > 1:  # searches in step, with no branch to mispredict, so that their loads overlap
                half = left >> 1
                for k in range(LANES):
                    at[k] += half & -<Py_ssize_t>(knots[at[k] + half] <= value[k])
                left -= half
            for k in range(count):
                if values[first + k] == values[first + k]:
                    segment[first + k] = at[k]
                    fraction[first + k] = (value[k] - knots[at[k]]) / (knots[at[k] + 1] - knots[at[k]])
                else:
                    segment[first + k], fraction[first + k] = -1, 0
    return segments, fractions


def evaluate_lines(
    const int32_t[::1] segments, const double[::1] fractions,
    const int32_t[:, ::1] indices, const double[:, ::1] lefts, const double[:, ::1] rises,
):
    """Each segment, of which -1 is the last, has a row of lines. Returns each place's lines' indices and values."""
    cdef Py_ssize_t row, at, segment, width = indices.shape[1]
    result = np.empty((len(segments), width), np.int32), np.empty((len(segments), width))
    cdef int32_t[:, ::1] index = result[0]
    cdef double[:, ::1] value = result[1]
    with nogil:
        for row in range(segments.shape[0]):
            segment = segments[row] if segments[row] >= 0 else indices.shape[0] - 1
            for at in range(width):
                index[row, at] = indices[segment, at]
                value[row, at] = rises[segment, at] * fractions[row] + lefts[segment, at]
    return result


def sum_by_cell(
    const int32_t[::1] cells, const double[:, ::1] values, Py_ssize_t size,
    const int64_t[::1] rows=None, const double[::1] factors=None,
):
    """The sum of each cell's rows of `values`, each times its factor. A row in cell -1 counts nowhere."""
    result = np.zeros((size + 1, values.shape[1]))
    cdef double[:, ::1] sums = result
    cdef bint is_subset = rows is not None, has_factors = factors is not None
    cdef Py_ssize_t at, row, k, cell
    cdef double factor
    with nogil:
        for at in range(rows.shape[0] if is_subset else cells.shape[0]):
            row = rows[at] if is_subset else at
            cell, factor = cells[row] + 1, factors[row] if has_factors else 1
            for k in range(values.shape[1]):
                sums[cell, k] += factor * values[row, k]
    return result[1:]


def sum_by_two_cells(const int32_t[:, ::1] cells, const double[:, ::1] values, Py_ssize_t size):
    """For each of a row's cells, and each later one, adds the row of `values` at [the first, the second]."""
    result = np.zeros((size, size, values.shape[1]))
    cdef double[:, :, ::1] sums = result
    cdef Py_ssize_t row, first, second, k, width = values.shape[1]
    cdef double* line
    cdef double* target
    cdef const double* source
    with nogil:
        for row in range(cells.shape[0]):
            source = &values[row, 0]
            for first in range(cells.shape[1] - 1):
                line = &sums[cells[row, first], 0, 0]
                for second in range(first + 1, cells.shape[1]):
                    target = line + cells[row, second] * width
                    for k in range(0, width, 2):  # the width is even
                        target[k], target[k + 1] = target[k] + source[k], target[k + 1] + source[k + 1]
    return result


cdef struct Slot:
    const char* indices
    const char* values
    Py_ssize_t index_step, value_step
    int32_t start


cdef int32_t ZERO = 0
cdef double ONE = 1


cdef class Slots:
    """A slot is (start, indices, values). It gives each row its value at start + its index, unless that is negative.

    None stands for indices of 0, or values of 1.
    """

    cdef Slot* items
    cdef Py_ssize_t count

    def __cinit__(self, list slots, Py_ssize_t rows):
        cdef const int32_t[:] indices
        cdef const double[:] values
        self.items = <Slot*>PyMem_Malloc(len(slots) * sizeof(Slot) + 1)
        if not self.items:
            raise MemoryError
        for start, indices, values in slots if rows else ():
            if (indices is not None and len(indices) != rows) or (values is not None and len(values) != rows):
                raise ValueError("A slot needs an item for each row.")
            self.items[self.count] = Slot(
                <const char*>(&ZERO if indices is None else &indices[0]),
                <const char*>(&ONE if values is None else &values[0]),
                0 if indices is None else indices.strides[0],
                0 if values is None else values.strides[0],
                start,
            )
            self.count += 1

    def __dealloc__(self):
        PyMem_Free(self.items)


cdef inline int32_t index_in(const Slot* slot, Py_ssize_t row) noexcept nogil:
    return (<const int32_t*>(slot.indices + row * slot.index_step))[0]


cdef inline double value_in(const Slot* slot, Py_ssize_t row) noexcept nogil:
    return (<const double*>(slot.values + row * slot.value_step))[0]


def compress_slots(list slots, floating[::1] values, int32_t[::1] indices, int32_t[::1] starts):
    """Writes CSR arrays, without zeros. They must have room for every slot of every row."""
    cdef Py_ssize_t at, row, rows = starts.shape[0] - 1
    cdef Slots held = Slots(slots, rows)
    cdef int32_t index
    cdef Py_ssize_t kept = 0, count = held.count
    cdef const Slot* items = held.items
    cdef floating value
    starts[0] = 0
    with nogil:
        for row in range(rows):
            for at in range(count):
                index, value = index_in(items + at, row), <floating>value_in(items + at, row)
                if index >= 0 and value != 0:  # a branch, or each store's address would wait for the load before it
                    indices[kept], values[kept] = items[at].start + index, value
                    kept += 1
            starts[row + 1] = kept


def scatter_slots(list slots, floating[:, ::1] X):
    cdef Slots held = Slots(slots, X.shape[0])
    cdef Py_ssize_t at, row
    cdef int32_t index
    with nogil:
        for row in range(X.shape[0]):
            for at in range(held.count):
                index = index_in(held.items + at, row)
                if index >= 0:
                    X[row, held.items[at].start + index] = <floating>value_in(held.items + at, row)
