# Scores, probabilities and choices, block by block, straight into the caller's array.

cpdef enum Answer:
    SCORES
    PROBABILITIES
    CHOICES  # the output with the highest score


cdef struct Prediction:
    Layout layout
    Examples examples
    Answer answer
    Product forward
    LossKernel loss
    Reals weights
    Block* blocks
    double* sums
    int64_t block_size, chunk_size, sums_stride, columns
    char* out
    int out_width
    bint unsound


cdef void write_block(Prediction* job, Block* block, int64_t start, double* sums) noexcept nogil:
    cdef int64_t i, k, best, stride = block.stride, count = block.count, columns = job.columns
    cdef int width = job.layout.W.width, out_width = job.out_width
    cdef Reals scores = block.scores
    cdef char* out = job.out + start * out_width * (1 if job.answer == CHOICES else columns)
    cdef double top, z
    if columns > job.layout.W.outputs:  # a lone score z stands for the pair (0, z)
        memcpy(scores + stride * width, scores, count * width)
        memset(scores, 0, count * width)
    if job.answer == PROBABILITIES:  # they are the loss's gradient where no class is the target
        apply_loss(job.loss, block, columns, scores, 0, count, width, sums)
    if job.answer == CHOICES:
        for i in range(count):
            best, top = 0, get(scores, i, width)
            for k in range(1, columns):
                z = get(scores, k * stride + i, width)
                best += (k - best) * (z > top)
                top = max(top, z)
            (<int64_t*>out)[i] = best
    else:
        for k in range(columns):
            for i in range(count):
                put(out, i * columns + k, get(scores, k * stride + i, width), out_width)


cdef void predict_chunk(void* context, int64_t chunk, int thread) noexcept nogil:
    cdef Prediction* job = <Prediction*>context
    cdef Shape* W = &job.layout.W
    cdef Block block = job.blocks[thread]
    cdef int64_t k, start = chunk * job.chunk_size, stop = min(start + job.chunk_size, job.examples.count)
    while start < stop:
        gather(&block, &job.examples, W, NULL, start, min(job.block_size, stop - start))
        multiply(
            job.forward, &job.layout, 0, job.layout.X.features, block.rows, block.count, block.known,
            job.weights, block.scores, block.stride, 1, job.weights + W.bias * W.width, 1,
        )
        for k in range(W.outputs):
            if not all_finite(block.scores + k * block.stride * W.width, block.count, W.width):
                job.unsound = True
        write_block(job, &block, start, job.sums + thread * job.sums_stride)
        start += block.count


def predict_into(
    out, X, rows, plan, coef, const double[::1] intercept, Answer answer, uintptr_t forward, uintptr_t loss, threads
):
    """Fills `out`, and returns whether every score was finite. `threads` is called only if the job is large."""
    cdef Prediction job
    cdef Arena arena = Arena()
    cdef int64_t i
    memset(&job, 0, sizeof(job))
    job.layout, job.answer = layout_of(X, plan), answer
    job.forward, job.loss = <Product>forward, <LossKernel>loss
    job.examples.count, job.examples.rows = len(out), <int64_t*>address(rows)
    job.out, job.out_width = address(out), out.itemsize

    cdef Shape W = job.layout.W
    job.weights = arena.take(W.size * W.width)
    if coef.itemsize == 4:
        set_weights[float](&job.layout, coef, job.weights)
    else:
        set_weights[double](&job.layout, coef, job.weights)
    for i in range(W.outputs):
        put(job.weights, W.bias + i, intercept[i], W.width)

    job.columns = W.outputs if answer == SCORES else max(W.outputs, 2)
    job.block_size = min(block_rows(&job.layout), job.examples.count)
    cdef double chunk_rows = max(4 * CHUNK_WORK / row_work(&job.layout), job.examples.count / 4096.0)
    job.chunk_size = round_up(<int64_t>chunk_rows + 1, 96)
    cdef int64_t chunks = (job.examples.count + job.chunk_size - 1) // job.chunk_size
    cdef Crew crew = hire(min(threads(), chunks) if chunks > 1 else 1)
    cdef Block* block
    W.padded_outputs = max(W.padded_outputs, 2)
    job.sums_stride = round_up(TOTALS + job.columns, 16)
    job.sums = <double*>arena.take(crew.threads * job.sums_stride * sizeof(double))
    job.blocks = <Block*>arena.take(crew.threads * sizeof(Block))
    for block in job.blocks[: crew.threads]:
        block[0] = new_block(arena, &W, job.block_size, False, False)
        for i in range(block.stride):
            put(block.targets, i, -1, W.width)
    with nogil:
        share(&crew, predict_chunk, &job, chunks)
    return not job.unsound
