from libc.stdint cimport int32_t, int64_t, uint16_t

from ..runtime.buffers cimport Arena
from ..runtime.matrix cimport Matrix
from ..runtime.threadpool cimport ThreadPool
from .passes cimport Examples

cdef struct Column:
    # Dense, in float64, or with an entry for each of the ascending `rows`. Sweeps wait for memory, so those are narrow.
    double* values  # NULL until it is fetched
    char* rows  # NULL if dense
    int64_t count
    double centre  # which has been subtracted
    bint single, short_rows  # the values are float32; the rows are uint16 and not int32


cdef inline double value_at(const Column* column, int64_t at) noexcept nogil:
    return (<float*>column.values)[at] if column.single else column.values[at]


cdef inline int64_t row_in(const Column* column, int64_t at) noexcept nogil:
    """Of a sparse column."""
    return (<uint16_t*>column.rows)[at] if column.short_rows else (<int32_t*>column.rows)[at]


cdef inline Column tail(Column column, int64_t at) noexcept nogil:
    column.values = <double*>(<char*>column.values + at * (4 if column.single else 8))
    column.rows += at * (2 if column.short_rows else 4) if column.rows else 0
    column.count -= at
    return column


cdef class ColumnStore:
    cdef Arena arena
    cdef object held
    cdef Matrix X
    cdef Examples examples
    cdef ThreadPool pool
    cdef bint centres
    cdef Column* columns  # one for each feature, and the intercept's, which is 0 less a centre of −1
    cdef int64_t parts  # of the examples, for a CSR matrix
    cdef int32_t* counts  # parts × features: their entries
    cdef int64_t entries  # that it holds

    cdef int fetch(self, const int64_t* columns, int64_t count) except -1


cdef void add_column(Column column, double factor, double* line) noexcept nogil
cdef double column_dot(Column column, const double* line) noexcept nogil
