from libc.stdint cimport int32_t, int64_t

from ..runtime.buffers cimport Arena
from ..runtime.matrix cimport Matrix
from ..runtime.threadpool cimport ThreadPool
from .passes cimport Examples

cdef struct Column:
    # In float64, with an entry for each example, or for the ascending `rows`.
    double* values  # NULL until it is fetched
    int32_t* rows  # NULL if dense
    int64_t count
    double centre  # which has been subtracted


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
    cdef readonly int64_t entries  # that it holds
