from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint8_t

from ..kernels.signatures cimport LossKernel, Outcome, Product
from ..runtime.buffers cimport Arena, Array, Reals, get, put
from ..runtime.matrix cimport Matrix
from ..runtime.threadpool cimport ThreadPool

cdef enum:
    LOSS, MAGNITUDE, TOTALS  # places in the loss kernel's sums. Each output has a total

cdef enum:
    CHUNK_WORK = 600000  # the least worth handing to another thread, in multiplications
    WINDOW = 256  # rows that are visited a few at a time are gathered this many at once, so that cache misses overlap


cdef struct Shape:
    # A flat buffer of weights: W[k, j] at k * output_stride + j * feature_stride, then the intercepts at `bias`.
    int64_t outputs, padded_outputs, output_stride, feature_stride, stride, bias, size
    int width


cdef struct Layout:
    Matrix X
    Shape W
    const char* shift  # what a shifted plan's kernels subtract from each row, else NULL


cdef struct Examples:
    # Example i is row rows[i] of X and of the targets, and has weights[i]. NULL means row i, and weight 1.
    int64_t count
    const int64_t* rows
    const double* weights
    const int32_t* labels  # either a class for each row,
    const char* soft  # or rows × outputs, as float64 or as bytes
    bint soft_bytes
    const double* offsets  # rows × outputs, or NULL


cdef struct Block:
    # Rows on their way through the kernels.
    int64_t count
    int64_t known  # row numbers, which run on beyond the block, for prefetching
    int64_t stride  # of every outputs × rows buffer
    int64_t* rows
    Reals targets, weights, scores, curvature


# From Python, with checks. The caller keeps the arrays alive.
cdef Layout layout_of(X, plan, shift=*) except *
cdef Examples examples_of(data) except *
cdef const int64_t* rows_of(rows, int64_t count, int64_t limit) except? NULL
cdef Reals weights_of(flat, const Shape* W) except? NULL

# Copies the first columns of outputs × columns into the kernels' order.
cdef void set_weights(const Layout* layout, const Array* coef, Reals weights) noexcept nogil

cdef Block new_block(Arena arena, const Shape* W, int64_t capacity, bint soft, bint curved) except *

# Fills the block with `count` examples from place `start` of `order`, or of their own order if that is NULL.
cdef void gather(
    Block* block, const Examples* examples, const Shape* W, const int64_t* order, int64_t start, int64_t count
) noexcept nogil


cdef class LossGradient:
    cdef Arena arena
    cdef object held  # the arrays that the pointers point into
    cdef Layout layout
    cdef Examples examples
    cdef ThreadPool pool
    cdef Product forward, backward
    cdef LossKernel loss
    cdef Block* blocks  # one for each thread
    cdef int64_t block_size, chunks, round_size
    cdef Reals partials  # for each chunk
    cdef double* partial_sums
    cdef int64_t sums_stride
    cdef double* sums  # the results: the loss kernel's sums, with room for one more for each output,
    cdef double* gradient  # and the gradient, laid out as the weights are
    # The round in flight
    cdef Reals weights
    cdef const int64_t* order
    cdef int64_t start, stop, chunk_size, used
    cdef bint differentiate, first_round

    # Sums over places start to stop - 1 of `order`.
    cdef int run(self, Reals weights, const int64_t* order, int64_t start, int64_t stop) except -1 nogil

    # For a subclass that sums more. `after_block` finds the weighted gradients in `block.scores`.
    cdef void before_block(self, Block* block, int64_t start) noexcept nogil
    cdef bint is_curved(self) noexcept
    cdef void after_block(self, Block* block, int64_t start, int64_t chunk) noexcept nogil
    cdef int after_round(self) except -1 nogil
    cdef void add(self, Product backward, Block* block, Reals partials, int64_t chunk, Reals factors) noexcept nogil
    cdef int collect(self, Reals partials, double* total) except -1 nogil


cdef inline int64_t row_of(const Examples* examples, int64_t example) noexcept nogil:
    return example if examples.rows == NULL else examples.rows[example]


cdef inline double target_of(const Examples* examples, int64_t row, int64_t k, int64_t outputs) noexcept nogil:
    if examples.labels != NULL:
        return examples.labels[row] == k + (outputs == 1)
    if examples.soft_bytes:
        return (<uint8_t*>examples.soft)[row * outputs + k]
    return (<double*>examples.soft)[row * outputs + k]


cdef inline int64_t block_rows(const Layout* layout) noexcept nogil:
    """Enough rows to spread the cost of a call, and few enough to stay in cache from forward to backward."""
    return 32 if layout.X.row_entries * layout.X.value_width > 4096 and layout.W.outputs < 16 else 96


cdef inline double row_work(const Layout* layout) noexcept nogil:
    """The cost model: roughly the time that a row takes, in multiplications of a dense kernel."""
    cdef double per_entry = max(layout.W.padded_outputs, 4) if layout.X.indices == NULL else 8 + 2 * layout.W.outputs
    return (layout.X.row_entries * per_entry + 40 * layout.W.outputs) * layout.W.width / 4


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
    cdef bint cached = layout.W.size * layout.W.width < 1 << 19
    if layout.X.indices == NULL and last - first > 64 and layout.W.outputs < 24 and cached:
        most = 32  # but each call passes over the weights, so only while they stay in L2
    while done < count:
        some = count - done if 4 * (count - done) <= 5 * most else most
        multiply(
            backward, layout, first, last, rows + done, some, some,
            weights, gradients + done * layout.W.width, stride, scale, NULL, decay,
        )
        done, decay = done + some, 1


cdef inline void score_block(Product forward, const Layout* layout, Block* block, Reals weights) noexcept nogil:
    """block.scores = W X[block.rows]ᵀ + the intercepts."""
    multiply(
        forward, layout, 0, layout.X.features, block.rows, block.count, block.known,
        weights, block.scores, block.stride, 1, weights + layout.W.bias * layout.W.width, 1,
    )


cdef inline void add_offsets(
    const Examples* examples, const Shape* W, const int64_t* rows, int64_t count, Reals scores, int64_t stride
) noexcept nogil:
    cdef int64_t i, k
    cdef double score
    for i in range(count if examples.offsets != NULL else 0):
        for k in range(W.outputs):
            score = get(scores, k * stride + i, W.width) + examples.offsets[rows[i] * W.outputs + k]
            put(scores, k * stride + i, score, W.width)


cdef inline void apply_loss(
    LossKernel loss, const Block* block, int64_t outputs, Reals scores, int64_t first, int64_t count, int width,
    double* sums,
) noexcept nogil:
    """Turns the scores of some of the block's rows into weighted gradients, and adds to the loss kernel's sums."""
    cdef Outcome unused
    loss(
        &unused, &unused, scores, block.stride, outputs, count,
        block.targets + first * width, block.weights + first * width, block.curvature, sums,
    )


cdef inline void soften(Block* block, floating* curvature, int64_t outputs, double blend, bint coupled) noexcept nogil:
    """Raises the loss kernel's curvature, by the weighted gradients in `block.scores`: see `policy.blend_for`."""
    cdef int64_t i, k
    cdef const floating* weights = <floating*>block.weights
    cdef const floating* gradients = <floating*>block.scores
    cdef floating error, share = <floating>blend
    for k in range(outputs if blend else 0):
        for i in range(block.count):
            error = share * gradients[i] / weights[i]
            curvature[i] = curvature[i] - error if coupled else max(curvature[i], error, -error)
        curvature, gradients = curvature + block.stride, gradients + block.stride
