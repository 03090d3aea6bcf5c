from libc.stdint cimport int64_t

from .buffers cimport Arena, Array, Reals

cdef struct Grid:
    Array whole  # the one array. If there are `columns` instead, only its shape counts
    Array* columns
    int width  # of the floats that it becomes


cdef class Table:
    cdef Grid grid
    cdef Arena arena
    cdef object source
    cdef readonly object shape, dtype
    cdef readonly bint by_columns  # whether neighbours in a column are nearer than those in a row

# Some rows of a column as contiguous floats: where they lie if they are such, or else in `spare`.
cdef const char* read_column(const Grid* grid, int64_t j, int64_t start, int64_t count, Reals spare) noexcept nogil

# Converts some rows of one array into C order.
cdef void read_rows(const Grid* grid, int64_t start, int64_t count, Reals out) noexcept nogil
