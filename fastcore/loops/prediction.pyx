"""Scores, probabilities and choices, block by block, straight into the caller's array."""

from cython cimport floating
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memset

from ..kernels.signatures cimport PADDING, Link, Outcome, Product
from ..runtime.buffers cimport (
    FLOAT64, INT64, Arena, Array, Reals, all_finite, array_of, float_dtype, get, put, readable, writable,
)
from ..runtime.matrix cimport row_at, row_start
from ..runtime.table cimport Grid, Table, read_column, read_rows
from ..runtime.threadpool cimport ThreadPool, parallel_for, task_count, thread_pool
from .passes cimport (
    CHUNK_WORK, WINDOW, Block, Examples, Layout, Shape, block_rows, gather, layout_of, multiply, new_block, row_work,
    rows_of, set_weights,
)

cpdef enum Answer:
    SCORES
    PROBABILITIES
    CHOICES  # the output with the highest score
    LOG_PROBABILITIES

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
    const double* offsets  # answers × outputs, or NULL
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
    while first < job.layout.X.features:
        some = min(job.group, job.layout.X.features - first)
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
    cdef int64_t i, k, first, stride = block.stride, count = block.count, columns = job.columns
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
        return
    for first in range(0, columns - 15, 16):  # a few columns at a time, whose scores stay in L1
        for i in range(count):
            for k in range(16):
                put(out, i * columns + first + k, get(scores, (first + k) * stride + i, width), out_width)
    for k in range(columns - columns % 16, columns):
        for i in range(count):
            put(out, i * columns + k, get(scores, k * stride + i, width), out_width)


cdef void predict_chunk(void* context, int64_t chunk, int thread) noexcept nogil:
    cdef Prediction* job = <Prediction*>context
    cdef Shape* W = &job.layout.W
    cdef Block block = job.blocks[thread]
    cdef int64_t i, k, at
    cdef double offset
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
            for i in range(block.count if job.offsets != NULL else 0):
                at, offset = k * block.stride + i, job.offsets[(start + i) * W.outputs + k]
                put(block.scores, at, get(block.scores, at, W.width) + offset, W.width)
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
    cdef Array source = array_of(coef)
    cdef int64_t k
    if (source.rows, source.columns, len(intercept)) != (W.outputs, job.layout.X.features, W.outputs):
        raise ValueError(f"Expected {W.outputs} × {job.layout.X.features} weights, and an intercept for each output.")
    if source.dtype != float_dtype(max(source.width, 4)):
        raise TypeError(f"Expected weights in float32 or float64, not {coef.dtype}.")
    job.bias = arena.take((W.padded_outputs + PADDING) * W.width)
    for k in range(W.outputs):
        put(job.bias, k, intercept[k], W.width)
    if job.layout.X.indices != NULL and W.outputs == 1 and source.width == source.column_step == W.width:
        job.weights = source.start  # already as the sparse kernel wants it, and perhaps larger than X
        return 0
    job.weights = arena.take(W.size * W.width)
    set_weights(&job.layout, &source, job.weights)
    return 0


def predict_into(
    out, X, rows, plan, coef, intercept, Answer answer, uintptr_t product, uintptr_t link, threads, offsets=None
):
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
    job.examples.count, job.examples.rows = count, rows_of(rows, count, X.shape[0])
    take_parameters(&job, arena, coef, intercept)

    cdef Shape W = job.layout.W
    job.offsets = <double*>readable(offsets, FLOAT64, count * W.outputs)
    job.columns = W.outputs if answer == SCORES else max(W.outputs, 2)
    job.out_width = max(out.itemsize, 4)
    if answer == CHOICES:
        job.out = writable(out, INT64, count)
    else:
        job.out = writable(out, float_dtype(job.out_width), count * job.columns)
    job.block_size = block_rows(&job.layout)
    if job.by_columns:  # long runs of a few columns suit the CPU's prefetcher, while the scores stay in cache
        job.block_size = 96 * max(1, (1 << 15) // (96 * W.width * max(W.padded_outputs, 2)))
        job.group = 8 if W.outputs < 4 else MOST_COLUMNS
    elif job.grid != NULL and job.layout.X.features > 1024:  # the converted rows should stay in cache
        job.block_size = 16
    job.chunks = task_count(count * row_work(&job.layout), 4 * CHUNK_WORK, min(1 + count // job.block_size, 4096))
    job.block_size = min(job.block_size, count)
    cdef ThreadPool pool = thread_pool(min(threads(), job.chunks) if job.chunks > 1 else 1)
    W.padded_outputs = max(W.padded_outputs, 2)
    job.blocks = <Block*>arena.take(pool.threads * sizeof(Block))
    job.spares = <Reals*>arena.take(pool.threads * sizeof(Reals))
    for thread in range(pool.threads):
        job.blocks[thread] = new_block(arena, &W, job.block_size, False, False)
        if job.grid != NULL:
            spare = job.group * job.blocks[thread].stride if job.by_columns else job.block_size * job.layout.X.features
            job.spares[thread] = arena.take(spare * job.grid.width)
    with nogil:
        parallel_for(&pool, predict_chunk, &job, job.chunks)
    return not job.unsound


cdef struct ColumnSums:
    Layout layout
    Product backward
    Reals coef, scores
    int64_t parts


cdef void sum_column_part(void* context, int64_t part, int thread) noexcept nogil:
    cdef ColumnSums* job = <ColumnSums*>context
    cdef Layout* layout = &job.layout
    cdef int64_t[WINDOW] columns
    cdef int64_t j, some, features = layout.X.rows
    cdef int64_t entries = row_start(&layout.X, features), first = 0, stop = features
    if part:
        first = row_at(&layout.X, entries * part // job.parts)
    if part + 1 < job.parts:
        stop = row_at(&layout.X, entries * (part + 1) // job.parts)
    while first < stop:
        some = min(WINDOW, stop - first)
        for j in range(some):
            columns[j] = first + j
        multiply(
            job.backward, layout, 0, layout.X.features, columns, some, some,
            job.scores + part * layout.W.size * layout.W.width, job.coef + first * layout.W.width, features, 1, NULL, 1,
        )
        first += some


def sum_columns(scores, transposed, plan, coef, threads):
    """Adds a part of coef × transposed (CSR) to each row of `scores`, as the plan lays out weights.

    `coef` is in C order, and has the plan's dtype and padded outputs.
    """
    cdef ColumnSums job
    job.layout, job.backward, job.parts = layout_of(transposed, plan), <Product><uintptr_t>plan.backward, len(scores)
    job.coef = readable(coef, float_dtype(job.layout.W.width), job.layout.W.padded_outputs * job.layout.X.rows)
    job.scores = writable(scores, float_dtype(job.layout.W.width), job.parts * job.layout.W.size)
    cdef ThreadPool pool = thread_pool(threads() if job.parts > 1 else 1)
    with nogil:
        parallel_for(&pool, sum_column_part, &job, job.parts)
