from libc.stdint cimport int32_t, int64_t

from ..runtime.buffers cimport Arena
from ..runtime.matrix cimport Matrix
from ..runtime.threadpool cimport ThreadPool
from .column_store cimport Column, ColumnStore
from .passes cimport Examples


cdef struct Part:
    # What one task owns.
    double* own  # each output's block, one after another
    double* cross  # for softmax, count × count: minus the rest of the Hessian
    double* values  # for each weight: a strip of its column or, in a sparse row, its entry
    double* scaled
    double* factors  # outputs × a strip
    int32_t* present  # a sparse row's weights, listed from each output's first place on
    int32_t* places  # each weight's place among them, or -1
    int64_t* ends  # of each output's list


cdef class SelectedHessian:
    cdef Arena arena
    cdef object held, sums
    cdef Matrix X
    cdef Examples examples
    cdef ThreadPool pool
    cdef bint coupled
    cdef int64_t count, outputs, own_entries, part_count, strip
    cdef const int64_t* output_of
    cdef const int64_t* column_of
    cdef const double* centres
    cdef int64_t* firsts  # each output's first weight
    cdef int64_t* corners  # where its block starts in `own`
    cdef const Column* stored  # dense copies of the columns, or NULL
    cdef int32_t* heads  # for CSR: 1 + each feature's first weight, or 0,
    cdef int32_t* links  # and the same for each weight's next
    cdef int32_t* everywhere  # the weights whose columns have a centre, and so an entry in every row. Ends with -1
    cdef Part* parts
    cdef const double* blocks  # as `finish` last left them
    cdef const int64_t* bounds  # block b has the weights bounds[b] to bounds[b + 1] - 1
    cdef readonly int64_t block_count
    # The rows in flight
    cdef int64_t start, stop, stride
    cdef const double* curvature
    cdef const double* multiples

    cdef int lay_out(
        self, int64_t outputs, int64_t count, const int64_t* output_of, const int64_t* column_of, const double* centres,
        bint coupled,
    ) except -1
    # Adds examples start to stop - 1, given the loss kernel's `curvature` for them: outputs × `stride`.
    # `multiples` of their weights may be given: a sparse row with 0 costs nothing.
    cdef int add(
        self, int64_t start, int64_t stop, const double* curvature, int64_t stride, const double* multiples=*
    ) except -1 nogil
    cpdef begin(self)
    cpdef finish(self)


# On columns that the store holds, with its centres.
cdef SelectedHessian stored_hessian(
    ColumnStore store, int64_t outputs, int64_t count, const int64_t* output_of, const int64_t* column_of,
    const double* centres, bint coupled,
)
