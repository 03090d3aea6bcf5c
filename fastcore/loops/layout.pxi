# X as the kernels see it, and where the weights sit in memory. `kernels/jit.py` explains the arguments.

# Numba's calling convention starts with a place for the result and one for an exception. Kernels give neither.
ctypedef void* Outcome

ctypedef int (*Product)(
    Outcome*, Outcome*,
    const char*, const char*, const char*, const char*, int64_t, int64_t, const int64_t*, int64_t, int64_t,
    Reals, int64_t, int64_t, Reals, int64_t, double, const char*, double,
) noexcept nogil
ctypedef int (*LossKernel)(
    Outcome*, Outcome*, Reals, int64_t, int64_t, int64_t, const char*, const char*, Reals, double*
) noexcept nogil
ctypedef int (*Pack)(
    Outcome*, Outcome*, const char*, const char*, const char*, int64_t, int64_t, const int64_t*, int64_t,
    const char*, const double*, Reals, int64_t,
) noexcept nogil
ctypedef int (*Tally)(
    Outcome*, Outcome*, const char*, const char*, const char*, int64_t, int64_t, const int64_t*, int64_t, double*
) noexcept nogil
ctypedef int (*Gram)(Outcome*, Outcome*, const char*, int64_t, int64_t, int64_t, Reals) noexcept nogil
ctypedef int (*Penalise)(Outcome*, Outcome*, Reals, int64_t, double, double) noexcept nogil
ctypedef int (*Update)(
    Outcome*, Outcome*, Reals, Reals, Reals, Reals, const int64_t*, int64_t, int64_t, int64_t,
    int64_t, const char*, const char*, const char*, const double*, Reals, const void*,
) noexcept nogil


cdef struct Matrix:
    const char* values
    const char* indices  # NULL if dense
    const char* starts
    int64_t rows, features, stride
    int value_width, index_width
    double row_entries  # on average


cdef struct Shape:
    # A flat buffer of weights: W[k, j] at k * output_stride + j * feature_stride, then the intercepts at `bias`.
    int64_t outputs, padded_outputs, output_stride, feature_stride, stride, bias, size
    int width


cdef struct Layout:
    Matrix X
    Shape W
    const char* shift  # what a shifted plan's kernels subtract from each row, else NULL


cdef Matrix matrix_of(X) except *:
    """X is a CSR matrix, or an array whose rows are contiguous."""
    cdef Matrix matrix
    memset(&matrix, 0, sizeof(matrix))
    matrix.rows, matrix.features = X.shape
    if isinstance(X, np.ndarray):
        matrix.values, matrix.value_width = address(X), X.itemsize
        matrix.stride, matrix.row_entries = X.strides[0] // matrix.value_width, matrix.features
    else:
        matrix.values, matrix.indices, matrix.starts = address(X.data), address(X.indices), address(X.indptr)
        matrix.value_width, matrix.index_width = X.data.itemsize, X.indices.itemsize
        matrix.row_entries = index_at(matrix.starts, matrix.rows, matrix.index_width) / <double>max(matrix.rows, 1)
    return matrix


cdef inline int64_t row_start(const Matrix* X, int64_t row) noexcept nogil:
    return index_at(X.starts, row, X.index_width)


cdef Layout layout_of(X, plan, shift=None) except *:
    cdef Layout layout
    cdef Shape* W = &layout.W
    layout.X, layout.shift = matrix_of(X), address(shift)
    W.outputs, W.padded_outputs, W.stride, W.bias, W.size, W.width = plan.geometry
    W.output_stride = W.stride if layout.X.indices == NULL else 1
    W.feature_stride = 1 if layout.X.indices == NULL else W.stride
    return layout


cdef inline void multiply(
    Product kernel, const Layout* layout, int64_t first, int64_t last, const int64_t* rows, int64_t count,
    int64_t known, Reals weights, Reals scores, int64_t stride, double scale, const char* bias, double decay,
) noexcept nogil:
    """Calls a forward or backward kernel on features first to last - 1. A CSR X is never cut: its `first` is 0."""
    cdef Outcome unused
    kernel(
        &unused, &unused,
        layout.X.values + first * layout.X.value_width, layout.X.indices, layout.X.starts,
        layout.shift + first * layout.W.width, layout.X.stride, last - first, rows, count, known,
        weights + first * layout.W.width, layout.W.stride, layout.W.outputs, scores, stride, scale, bias, decay,
    )


cdef inline void add_products(
    Product backward, const Layout* layout, int64_t first, int64_t last, const int64_t* rows, int64_t count,
    Reals weights, Reals gradients, int64_t stride, double scale, double decay,
) noexcept nogil:
    """Calls a backward kernel on a few rows at a time. It reads them again for each tile, so they must stay in L1."""
    cdef int64_t some, done = 0, most = 128
    if layout.X.indices == NULL and last - first > 64 and layout.W.outputs < 24 and layout.W.size * layout.W.width < 1 << 19:
        most = 32  # but each call passes over the weights, so only while they stay in L2
    while done < count:
        some = count - done if 4 * (count - done) <= 5 * most else most
        multiply(
            backward, layout, first, last, rows + done, some, some,
            weights, gradients + done * layout.W.width, stride, scale, NULL, decay,
        )
        done, decay = done + some, 1


cdef void set_weights(const Layout* layout, const floating[:, :] coef, Reals weights) noexcept nogil:
    """Copies outputs × features into the kernels' order."""
    cdef Shape W = layout.W
    cdef int64_t j, k
    if layout.X.indices == NULL or W.outputs == 1:
        for k in range(W.outputs):
            for j in range(layout.X.features):
                put(weights, k * W.output_stride + j, coef[k, j], W.width)
    else:
        for j in range(layout.X.features):
            for k in range(W.outputs):
                put(weights, j * W.stride + k, coef[k, j], W.width)
