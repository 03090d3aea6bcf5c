from libc.stdint cimport int64_t, uint16_t

from .buffers cimport Arena, from_half, get, index_at
from .threadpool cimport ThreadPool

cdef struct Matrix:
    # X as the kernels see it: CSR, or dense with contiguous rows that lie `stride` entries apart.
    const char* values
    const char* indices  # NULL if dense
    const char* starts
    int64_t rows, features, stride
    int value_width, index_width
    double row_entries  # on average

# Checks the dtypes, contiguity and sizes, but not each index: that is `is_sound`. The caller keeps X alive.
cdef Matrix matrix_of(X) except *

# The first row of a CSR matrix that starts at or after an entry.
cdef int64_t row_at(const Matrix* X, int64_t entry) noexcept nogil

# Row starts that cut each CSR row in two at a feature: row r's halves are rows 2r and 2r + 1. NULL if some row's
# indices are out of order at the cut.
cdef char* halved_starts(const Matrix* X, int64_t middle, Arena arena, ThreadPool* pool) except? NULL


cdef inline int64_t row_start(const Matrix* X, int64_t row) noexcept nogil:
    return index_at(X.starts, row, X.index_width)


cdef inline double entry(const Matrix* X, int64_t at) noexcept nogil:
    return from_half((<uint16_t*>X.values)[at]) if X.value_width == 2 else get(X.values, at, X.value_width)
