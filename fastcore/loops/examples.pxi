# Targets and weights, and the blocks in which rows pass through the kernels.

cdef enum:
    LOOKAHEAD = 32  # row numbers known beyond a block, for prefetching
    PADDING = 16  # rows that a kernel may touch beyond a block
    LOSS = 0  # the loss kernel's sums
    MAGNITUDE = 1
    TOTALS = 2


cdef struct Examples:
    # Example i is row rows[i] of X and of the targets, and has weights[i]. NULL means row i, and weight 1.
    int64_t count
    const int64_t* rows
    const double* weights
    const int32_t* labels  # either a class for each row,
    const char* soft  # or rows × outputs, as float64 or as bytes
    bint soft_bytes


cdef Examples examples_of(data) except *:
    cdef Examples examples
    memset(&examples, 0, sizeof(examples))
    examples.count = data.count
    examples.rows, examples.weights = <int64_t*>address(data.rows), <double*>address(data.weights)
    if data.targets.ndim == 1:
        examples.labels = <int32_t*>address(data.targets)
    else:
        examples.soft, examples.soft_bytes = address(data.targets), data.targets.itemsize == 1
    return examples


cdef inline int64_t row_of(const Examples* examples, int64_t example) noexcept nogil:
    return example if examples.rows == NULL else examples.rows[example]


cdef inline double target_of(const Examples* examples, int64_t row, int64_t k, int64_t outputs) noexcept nogil:
    if examples.labels != NULL:
        return examples.labels[row] == k + (outputs == 1)
    if examples.soft_bytes:
        return (<uint8_t*>examples.soft)[row * outputs + k]
    return (<double*>examples.soft)[row * outputs + k]


cdef struct Block:
    int64_t count, known
    int64_t stride  # of every outputs × rows buffer
    int64_t* rows
    Reals targets, weights, scores, curvature


cdef Block new_block(Arena arena, const Shape* W, int64_t capacity, bint soft, bint curved) except *:
    cdef Block block
    cdef int64_t i
    block.stride = (round_up(capacity, PADDING) + PADDING) | PADDING  # an odd multiple spreads over the cache's sets
    cdef int64_t line = block.stride * W.width, grid = W.padded_outputs * line
    # Kernels read a tile's worth of row numbers beyond the last. Those are 0, or left from an earlier block.
    block.rows = <int64_t*>arena.take((capacity + LOOKAHEAD + PADDING) * sizeof(int64_t))
    block.targets, block.weights = arena.take(grid if soft else line), arena.take(line)
    block.scores = arena.take(grid)
    block.curvature = arena.take(grid) if curved else NULL
    for i in range(block.stride):
        put(block.weights, i, 1, W.width)
    return block


cdef void gather(
    Block* block, const Examples* examples, const Shape* W, const int64_t* order, int64_t start, int64_t count
) noexcept nogil:
    """Fills the block with `count` examples from place `start` of `order`, or of their own order if that is NULL."""
    cdef int64_t i, k, known = min(count + LOOKAHEAD, examples.count - start)
    cdef int64_t* rows = block.rows
    cdef int width = W.width
    block.count, block.known = count, known
    for i in range(known):
        rows[i] = start + i if order == NULL else order[start + i]
    if examples.weights != NULL:
        for i in range(count):
            put(block.weights, i, examples.weights[rows[i]], width)
    if examples.rows != NULL:
        for i in range(known):
            rows[i] = examples.rows[rows[i]]
    if examples.labels != NULL:
        for i in range(count):
            put(block.targets, i, examples.labels[rows[i]], width)
    elif examples.soft != NULL:
        for i in range(count):
            for k in range(W.outputs):
                put(block.targets, k * block.stride + i, target_of(examples, rows[i], k, W.outputs), width)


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
