"""Memory: arrays that are checked as they cross from Python, and scratch space for the loops."""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport fabs
from libc.stdint cimport int8_t, int16_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, strchr

from contextlib import contextmanager

import numpy as np

PLAIN_TYPES = tuple(map(np.dtype, "bBhHiIqQefd?"))  # in the order of `Dtype`

cdef enum:
    LINE_BYTES = 64
    HUGE_PAGE_BYTES = 4 << 20
    GUARD_BYTES = 1024
    GUARD = 0xFF  # NaN as a float and −1 as an index, so that a stray read shows too

cdef list guarded = None  # the guards of each buffer, while `guards` is in force

ctypedef fused Number:
    int8_t
    uint8_t
    int16_t
    uint16_t
    int32_t
    uint32_t
    int64_t
    uint64_t
    float
    double


cdef int inspect(array, Py_buffer* view, Array* found) except -1:
    """Describes the array, and returns whether it is C-contiguous."""
    PyObject_GetBuffer(array, view, PyBUF_RECORDS_RO)
    cdef int width = view.itemsize, size_rank = (width > 1) + (width > 2) + (width > 4)
    cdef char code = view.format[0]  # a prefix would mean another byte order, or no alignment
    cdef bint contiguous = PyBuffer_IsContiguous(view, b"C")
    found.start, found.width = <char*>view.buf, width
    found.rows, found.row_step, found.columns, found.column_step = 1, 0, 1, 0
    if view.ndim > 0:
        found.rows, found.row_step = view.shape[0], view.strides[0]
    if view.ndim > 1:
        found.columns, found.column_step = view.shape[1], view.strides[1]
    PyBuffer_Release(view)
    if strchr(b"bhilq", code) or strchr(b"BHILQ", code):
        found.dtype = <Dtype>(2 * size_rank + (code < c"a"))
    elif strchr(b"efd?", code):
        found.dtype = BOOL if code == c"?" else float_dtype(width)
    else:
        raise TypeError(f"Expected aligned, plain numbers in this machine's byte order, not {array.dtype}.")
    return contiguous


cdef Array array_of(array) except *:
    cdef Py_buffer view
    cdef Array found
    inspect(array, &view, &found)
    if view.ndim > 2:
        raise ValueError(f"Expected up to two dimensions, not {view.ndim}.")
    return found


cdef char* checked(array, Dtype dtype, int64_t count, bint writes) except? NULL:
    cdef Py_buffer view
    cdef Array found
    if array is None:
        return NULL
    cdef bint contiguous = inspect(array, &view, &found)
    if found.dtype != dtype:
        raise TypeError(f"Expected an array of {PLAIN_TYPES[dtype]}, not of {array.dtype}.")
    if not contiguous or view.len < count * found.width:
        raise ValueError(f"Expected {count} contiguous entries, not shape {array.shape} with strides {array.strides}.")
    if writes and view.readonly:
        raise ValueError("Expected an array that can be written to.")
    return found.start


cdef char* readable(array, Dtype dtype, int64_t count) except? NULL:
    return checked(array, dtype, count, False)


cdef char* writable(array, Dtype dtype, int64_t count) except? NULL:
    return checked(array, dtype, count, True)


cdef class Arena:
    cdef char* take(self, int64_t size) except NULL:
        if size >= HUGE_PAGE_BYTES or guarded is not None:  # NumPy asks for huge pages, which spare most faults
            self.large = aligned_zeros(max(size, 1), np.uint8), self.large
            return writable(self.large[0], UINT8, size)
        cdef void** piece = <void**>calloc(size + 3 * LINE_BYTES, 1)
        if piece == NULL:
            raise MemoryError(f"Could not allocate {size:,} bytes.")
        piece[0], self.newest = self.newest, piece
        return <char*>round_up(<uintptr_t>(piece + 1), LINE_BYTES)

    def __dealloc__(self):
        cdef void** piece
        while self.newest != NULL:
            piece, self.newest = self.newest, <void**>self.newest[0]
            free(piece)


def aligned_zeros(Py_ssize_t size, dtype):
    """A flat array that starts on a cache line, so that no vector straddles two."""
    cdef Py_ssize_t margin = 0 if guarded is None else GUARD_BYTES
    spacious = np.zeros(size + 2 * (LINE_BYTES + margin), dtype)
    cdef Array whole = array_of(spacious)
    cdef Py_ssize_t start = (margin + (-<uintptr_t>whole.start & LINE_BYTES - 1)) // whole.width
    if margin:
        for guard in spacious[:start].view(np.uint8), spacious[start + size :].view(np.uint8):
            guard[:] = GUARD
            guarded.append((guard, size * whole.width))
    return spacious[start : start + size]


@contextmanager
def guards():
    """For tests. Puts guard bytes round every buffer that is made within, and raises if one was written to."""
    global guarded
    outer, guarded = guarded, []
    try:
        yield
        for guard, size in guarded:
            if (guard != GUARD).any():
                raise AssertionError(f"Something wrote outside a buffer of {size} bytes.")
    finally:
        guarded = outer


cdef inline void cast(const Number* numbers, int64_t step, int64_t count, Reals out, int width) noexcept nogil:
    cdef int64_t i
    if step == sizeof(Number):  # apart, so that it is vectorised
        for i in range(count):
            put(out, i, numbers[i], width)
    else:
        for i in range(count):
            put(out, i, (<Number*>(<char*>numbers + i * step))[0], width)


cdef void convert(const char* start, Dtype dtype, int64_t step, int64_t count, Reals out, int width) noexcept nogil:
    cdef int64_t i
    if dtype == INT8: cast(<int8_t*>start, step, count, out, width)
    elif dtype == UINT8: cast(<uint8_t*>start, step, count, out, width)
    elif dtype == INT16: cast(<int16_t*>start, step, count, out, width)
    elif dtype == UINT16: cast(<uint16_t*>start, step, count, out, width)
    elif dtype == INT32: cast(<int32_t*>start, step, count, out, width)
    elif dtype == UINT32: cast(<uint32_t*>start, step, count, out, width)
    elif dtype == INT64: cast(<int64_t*>start, step, count, out, width)
    elif dtype == UINT64: cast(<uint64_t*>start, step, count, out, width)
    elif dtype == FLOAT32: cast(<float*>start, step, count, out, width)
    elif dtype == FLOAT64: cast(<double*>start, step, count, out, width)
    elif dtype == FLOAT16:
        for i in range(count):
            put(out, i, from_half((<uint16_t*>(start + i * step))[0]), width)
    else:
        for i in range(count):
            put(out, i, start[i * step] != 0, width)


cdef bint all_finite(const char* reals, int64_t count, int width) noexcept nogil:
    cdef int64_t i
    cdef uint32_t exponent, overflow = 0  # a full exponent carries into the top bit
    cdef uint64_t bits
    if width == 2:
        for i in range(count):
            overflow |= <uint32_t>(((<uint16_t*>reals)[i] & 0x7C00) + 0x0400) << 16
    elif width == 4:
        for i in range(count):
            memcpy(&exponent, reals + 4 * i, 4)
            overflow |= (exponent & 0x7F800000) + 0x00800000
    else:
        for i in range(count):
            memcpy(&bits, reals + 8 * i, 8)
            overflow |= (<uint32_t>(bits >> 32) & 0x7FF00000) + 0x00100000
    return not overflow >> 31


def is_finite(values):
    """Whether a float array holds no NaN or infinity."""
    cdef int width = values.itemsize
    cdef int64_t count = values.size
    return all_finite(readable(values.ravel("K"), float_dtype(width), count), count, width)


def largest_size(const double[:] values):
    """max |x|, without the microseconds of two NumPy calls."""
    cdef Py_ssize_t i
    cdef double largest = 0
    for i in range(values.shape[0]):
        largest = max(largest, fabs(values[i]))
    return largest
