# The one table of the kernels' signatures. Cython calls through these types, and `signatures.py` reads them for Numba.

from libc.stdint cimport int64_t

# Each kernel is specialised on these. To its callers they are bytes.
ctypedef char Stored  # an entry of X
ctypedef char Index  # an index or row start of a CSR X
ctypedef char Real  # what the kernel computes in
ctypedef char Extra  # a Real, unless the kernel says otherwise

# Numba's calling convention starts with a place for the result and one for an exception. Kernels give neither.
ctypedef void* Outcome

cdef enum:
    PADDING = 16  # A kernel reads and writes scores up to the next multiple of this many rows, and never beyond.

# Forward and backward, in every layout. Each ignores what it has no use for. `known` row numbers may be read, for
# prefetching. Sparse kernels have other uses for `shift`, `bias` and `decay`.
ctypedef int (*Product)(
    Outcome*, Outcome*,
    const Stored* X, const Index* indices, const Index* starts, const Real* shift, int64_t stride, int64_t features,
    const int64_t* rows, int64_t count, int64_t known, Real* W, int64_t w_stride, int64_t outputs,
    Real* scores, int64_t z_stride, double scale, const Extra* bias, double decay,
) noexcept nogil

ctypedef int (*LossKernel)(
    Outcome*, Outcome*, Real* scores, int64_t stride, int64_t outputs, int64_t count,
    const Real* targets, const Real* weights, Real* curvature, double* sums,
) noexcept nogil

ctypedef int (*DualStep)(
    Outcome*, Outcome*, Real* scores, int64_t outputs, const Real* targets, const double* duals, double effect,
    double* notes,
) noexcept nogil

ctypedef int (*Link)(Outcome*, Outcome*, Real* scores, int64_t stride, int64_t outputs, int64_t count) noexcept nogil

ctypedef int (*Pack)(
    Outcome*, Outcome*,
    const Stored* X, const Index* indices, const Index* starts, int64_t stride, int64_t features,
    const int64_t* rows, int64_t count, const Real* centre, const double* factors, Real* out, int64_t out_stride,
) noexcept nogil

ctypedef int (*Tally)(
    Outcome*, Outcome*,
    const Stored* X, const Index* indices, const Index* starts, int64_t stride, int64_t features,
    const int64_t* rows, int64_t count, double* table,
) noexcept nogil

ctypedef int (*Gram)(
    Outcome*, Outcome*, const Real* packed, int64_t count, int64_t columns, int64_t stride, Real* out
) noexcept nogil

ctypedef int (*Penalise)(Outcome*, Outcome*, Real* W, int64_t count, double decay, double shrink) noexcept nogil

cdef struct Step:
    double rate
    double mean  # 1 / the batch's rows
    double l2, l1, momentum, second_momentum, first_debias, second_debias
    double scale  # that all features but the adjusted share
    double carry, shrink, next_shrink  # for sparse SGD: it multiplies the weights by the first, and see `LazyPenalty`
    double blank  # what the update leaves in dW. A sparse backward kernel lists the features where it finds −0

ctypedef int (*Update)(
    Outcome*, Outcome*, Real* W, Real* dW, Real* first, Real* second,
    const int64_t* lines, int64_t count, int64_t stride, int64_t length,
    int64_t vary, const Real* scale, const Real* shift, const Real* factor, const double* totals, Real* drift,
    const Step* step,
) noexcept nogil
