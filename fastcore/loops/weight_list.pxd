from libc.stdint cimport int64_t, uint8_t

from ..runtime.buffers cimport Arena
from .column_store cimport ColumnStore


cdef class WeightList:
    cdef Arena arena
    cdef int64_t count, outputs, features
    cdef int64_t entries  # in their columns
    cdef int64_t* output_of
    cdef int64_t* column_of  # the intercept's comes after X's
    cdef double* centres  # which the store has taken from those columns

    # So many vectors, one after another. They are zero, and live as long as the list does.
    cdef double* vectors(self, int64_t count) except NULL
    # Copies another list's vector, with 0 for the weights that it lacks.
    cdef void align(self, WeightList other, const double* x, double* out) noexcept nogil
    # The intercepts on X as it is.
    cdef void find_intercepts(self, const double* x, double* out) noexcept nogil
    cdef tuple model(self, const double* x)
    cdef int load(self, coef, intercept, double* x) except -1


# The weights that are marked in outputs × (features + 1). The store fetches their columns.
cdef WeightList listed(const uint8_t* marks, int64_t outputs, ColumnStore store)
