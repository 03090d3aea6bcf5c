# Scores, probabilities and choices, block by block, straight into the caller's array.

cpdef enum Answer:
    SCORES
    PROBABILITIES
    CHOICES  # the output with the highest score
    LOG_PROBABILITIES

ctypedef int (*Link)(Outcome*, Outcome*, Reals, int64_t, int64_t, int64_t) noexcept nogil

cdef enum:
    MOST_COLUMNS = 32  # of a table, in one call of the kernel


cdef struct Prediction:
    Layout layout
    Examples examples
    Grid* grid  # the input, if it is a table
    bint by_columns
    Answer answer
    Product product
    Link link
    Reals weights, bias
    Block* blocks
    Reals* spares  # for each thread's converted numbers
    int64_t block_size, chunks, columns, group
    char* out
    int out_width
    bint unsound


cdef void score_rows(Prediction* job, Block* block, int64_t start, Reals spare) noexcept nogil:
    cdef Layout layout = job.layout
    cdef Examples examples = job.examples
    if job.grid != NULL:
        read_rows(job.grid, start, block.count, spare)
        layout.X.values, layout.X.stride, examples.count, start = spare, layout.X.features, block.count, 0
    gather(block, &examples, &layout.W, NULL, start, block.count)
    multiply(
        job.product, &layout, 0, layout.X.features, block.rows, block.count, block.known,
        job.weights, block.scores, block.stride, 1, job.bias, 1,
    )


cdef void score_columns(Prediction* job, Block* block, int64_t start, Reals spare) noexcept nogil:
    """The backward kernel adds up multiples of rows. Given columns as its rows, it makes scores with no transposing."""
    cdef Shape W = job.layout.W
    cdef Outcome unused
    cdef int64_t[MOST_COLUMNS] places
    cdef int64_t i, j, k, some, first = 0, width = job.grid.width
    for k in range(W.outputs):
        for i in range(block.count):
            put(block.scores, k * block.stride + i, get(job.bias, k, W.width), W.width)
    while first < job.grid.features:
        some = min(job.group, job.grid.features - first)
        for j in range(some):
            places[j] = read_column(job.grid, first + j, start, block.count, spare + j * block.stride * width) - spare
            places[j] //= width
        job.product(
            &unused, &unused, spare, NULL, NULL, NULL, 1, block.count, places, some, some,
            block.scores, block.stride, W.outputs, job.weights + first * W.width, W.stride, 1, NULL, 1,
        )
        first += some


cdef void write_choices(Block* block, int64_t outputs, floating* top, int64_t* out) noexcept nogil:
    """The number of each row's highest score, the first of equals. `top` is the block's scores."""
    cdef floating* best = <floating*>block.weights  # of the scores' type, so that the loop is vectorised
    cdef floating z, number, challenger
    cdef int64_t i, k, count = block.count, stride = block.stride
    if outputs == 1:
        for i in range(count):
            out[i] = top[i] > 0
        return
    memset(best, 0, count * sizeof(floating))
    for k in range(1, outputs):
        number = k
        for i in range(count):
            z = top[k * stride + i]
            challenger = number if z > top[i] else 0
            best[i], top[i] = max(best[i], challenger), max(top[i], z)
    for i in range(count):
        out[i] = <int64_t>best[i]


cdef void write_numbers(Prediction* job, Block* block, int64_t start) noexcept nogil:
    cdef int64_t i, k, stride = block.stride, count = block.count, columns = job.columns
    cdef int width = job.layout.W.width, out_width = job.out_width
    cdef Reals scores = block.scores
    cdef char* out = job.out + start * out_width * columns
    cdef Outcome unused
    if job.link != NULL:
        job.link(&unused, &unused, scores, stride, columns, count)
    if columns == 2:  # apart, so that it is vectorised
        for i in range(count):
            for k in range(2):
                put(out, 2 * i + k, get(scores, k * stride + i, width), out_width)
    elif columns < 8:
        for k in range(columns):
            for i in range(count):
                put(out, i * columns + k, get(scores, k * stride + i, width), out_width)
    else:
        for i in range(count):
            for k in range(columns):
                put(out, i * columns + k, get(scores, k * stride + i, width), out_width)


cdef void predict_chunk(void* context, int64_t chunk, int thread) noexcept nogil:
    cdef Prediction* job = <Prediction*>context
    cdef Shape* W = &job.layout.W
    cdef Block block = job.blocks[thread]
    cdef int64_t k
    cdef int64_t start = job.examples.count * chunk // job.chunks, stop = job.examples.count * (chunk + 1) // job.chunks
    while start < stop:
        block.count = min(job.block_size, stop - start)
        if job.by_columns:
            if 0 < stop - start - block.count < PADDING:  # the last block needs a whole vector
                block.count -= PADDING
            score_columns(job, &block, start, job.spares[thread])
        else:
            score_rows(job, &block, start, job.spares[thread])
        for k in range(W.outputs):
            if not all_finite(block.scores + k * block.stride * W.width, block.count, W.width):
                job.unsound = True
        if job.answer != CHOICES:
            write_numbers(job, &block, start)
        elif W.width == 4:
            write_choices(&block, W.outputs, <float*>block.scores, <int64_t*>job.out + start)
        else:
            write_choices(&block, W.outputs, <double*>block.scores, <int64_t*>job.out + start)
        start += block.count


cdef int take_parameters(Prediction* job, Arena arena, coef, const double[::1] intercept) except -1:
    cdef Shape W = job.layout.W
    cdef Line line
    cdef int64_t k, step
    job.bias = arena.take((W.padded_outputs + PADDING) * W.width)
    for k in range(W.outputs):
        put(job.bias, k, intercept[k], W.width)
    if job.layout.X.indices != NULL and W.outputs == 1 and coef.itemsize == coef.strides[1] == W.width:
        job.weights = address(coef)  # already as the sparse kernel wants it, and perhaps larger than X
        return 0
    job.weights = arena.take(W.size * W.width)
    if job.layout.X.indices == NULL or W.outputs == 1:  # with no transposing, the copy can be vectorised
        line = Line(address(coef), coef.strides[1], FLOAT32 if coef.itemsize == 4 else FLOAT64)
        step = coef.strides[0]
        for k in range(W.outputs):
            convert(line, job.layout.X.features, job.weights + k * W.output_stride * W.width, W.width)
            line.start += step
    elif coef.itemsize == 4:
        set_weights[float](&job.layout, coef, job.weights)
    else:
        set_weights[double](&job.layout, coef, job.weights)
    return 0


def predict_into(out, X, rows, plan, coef, intercept, Answer answer, uintptr_t product, uintptr_t link, threads):
    """Fills `out`, and returns whether every score was finite. `threads` is called only if the job is large.

    `product` is a forward kernel or, for a `Table` that lies by columns and has at least 16 rows, a backward one.
    `link` is 0, or the kernel that turns scores into probabilities.
    """
    cdef Prediction job
    cdef Arena arena = Arena()
    cdef int64_t thread, spare = 0, count = len(out)
    memset(&job, 0, sizeof(job))
    if isinstance(X, Table):
        job.grid, job.by_columns = &(<Table>X).grid, X.by_columns
    job.layout = layout_of(X if job.grid == NULL else X.blank_row(), plan)
    job.answer, job.product, job.link = answer, <Product>product, <Link>link
    job.examples.count, job.examples.rows = count, <int64_t*>address(rows)
    job.out, job.out_width = address(out), out.itemsize
    take_parameters(&job, arena, coef, intercept)

    cdef Shape W = job.layout.W
    job.columns = W.outputs if answer == SCORES else max(W.outputs, 2)
    job.block_size = block_rows(&job.layout)
    if job.by_columns:  # long runs of a few columns suit the CPU's prefetcher, while the scores stay in cache
        job.block_size = 96 * max(1, (1 << 15) // (96 * W.width * max(W.padded_outputs, 2)))
        job.group = 8 if W.outputs < 4 else MOST_COLUMNS
    elif job.grid != NULL and job.grid.features > 1024:  # the converted rows should stay in cache
        job.block_size = 16
    cdef double chunk_rows = max(4 * CHUNK_WORK / row_work(&job.layout), job.block_size)
    job.chunks = <int64_t>min(1 + count / chunk_rows, 4096)
    job.block_size = min(job.block_size, count)
    cdef Crew crew = hire(min(threads(), job.chunks) if job.chunks > 1 else 1)
    W.padded_outputs = max(W.padded_outputs, 2)
    job.blocks = <Block*>arena.take(crew.threads * sizeof(Block))
    job.spares = <Reals*>arena.take(crew.threads * sizeof(Reals))
    for thread in range(crew.threads):
        job.blocks[thread] = new_block(arena, &W, job.block_size, False, False)
        if job.grid != NULL:
            spare = job.group * job.blocks[thread].stride if job.by_columns else job.block_size * job.grid.features
            job.spares[thread] = arena.take(spare * job.grid.width)
    with nogil:
        share(&crew, predict_chunk, &job, job.chunks)
    return not job.unsound


cdef struct ColumnSums:
    Layout layout
    Product backward
    Reals coef, scores
    int64_t parts


cdef void sum_column_part(void* context, int64_t part, int thread) noexcept nogil:
    cdef ColumnSums* job = <ColumnSums*>context
    cdef Layout* layout = &job.layout
    cdef int64_t[STRIP_ROWS] columns
    cdef int64_t j, some, features = layout.X.rows
    cdef int64_t entries = row_start(&layout.X, features), first = 0, stop = features
    if part:
        first = row_at(&layout.X, entries * part // job.parts)
    if part + 1 < job.parts:
        stop = row_at(&layout.X, entries * (part + 1) // job.parts)
    while first < stop:
        some = min(STRIP_ROWS, stop - first)
        for j in range(some):
            columns[j] = first + j
        multiply(
            job.backward, layout, 0, layout.X.features, columns, some, some,
            job.scores + part * layout.W.size * layout.W.width, job.coef + first * layout.W.width, features, 1, NULL, 1,
        )
        first += some


cdef int64_t row_at(const Matrix* X, int64_t entry) noexcept nogil:
    """The first row that starts at or after an entry."""
    cdef int64_t middle, low = 0, high = X.rows
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if row_start(X, middle) < entry else (low, middle)
    return low


def sum_columns(scores, transposed, plan, coef, threads):
    """Adds a part of coef × transposed (CSR) to each row of `scores`, as the plan lays out weights.

    `coef` is in C order, and has the plan's dtype and padded outputs.
    """
    cdef ColumnSums job = ColumnSums(
        layout_of(transposed, plan), <Product><uintptr_t>plan.backward, address(coef), address(scores), len(scores)
    )
    cdef Crew crew = hire(threads() if job.parts > 1 else 1)
    with nogil:
        share(&crew, sum_column_part, &job, job.parts)
