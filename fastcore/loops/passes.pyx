"""Passes over examples: forward, loss and backward on one block of rows after another.

Rows are cut into chunks, each with its own partial sums, which are added in order and in float64. A round is the
chunks that are in flight together. The cut depends on the problem's shape alone, and so do the sums' bits.
"""

from libc.stdint cimport uintptr_t
from libc.string cimport memset

from ..kernels.signatures cimport PADDING
from ..runtime.buffers cimport (
    FLOAT64, INT32, INT64, UINT8, convert, float_dtype, get, put, readable, round_up, writable,
)
from ..runtime.matrix cimport matrix_of
from ..runtime.threadpool cimport parallel_for, tasks_worth, thread_pool

import numpy as np

cdef double LONGEST_CHUNK_WORK = 2e9
cdef enum:
    LOOKAHEAD = 32  # row numbers known beyond a block
    LONGEST_CHUNK = 16384  # rows that may be summed in float32
    PARTIAL_BYTES = 64 << 20
    MOST_CHUNKS = 32
    COLLECTED_SPAN = 8192  # weights whose partial sums one task adds up


cdef Layout layout_of(X, plan, shift=None) except *:
    cdef Layout layout
    cdef Shape* W = &layout.W
    layout.X = matrix_of(X)
    if plan.reads != (layout.X.value_width, layout.X.index_width, layout.X.features):
        raise ValueError(f"{plan} is for another X.")
    W.outputs, W.padded_outputs, W.stride, W.bias, W.size, W.width = plan.geometry
    W.output_stride = W.stride if layout.X.indices == NULL else 1
    W.feature_stride = 1 if layout.X.indices == NULL else W.stride
    layout.shift = readable(shift, float_dtype(W.width), layout.X.features + PADDING)
    return layout


cdef const int64_t* rows_of(rows, int64_t count, int64_t limit) except? NULL:
    """Numbers below `limit`, or NULL for None, which stands for the first `count`."""
    cdef const int64_t* numbers = <int64_t*>readable(rows, INT64, count)
    cdef int64_t i, negative = limit - count if rows is None else 0
    for i in range(0 if rows is None else count):
        negative |= numbers[i] | (limit - 1 - numbers[i])
    if negative < 0:
        raise IndexError(f"Expected row or column numbers from 0 to {limit - 1}.")
    return numbers


cdef Examples examples_of(data) except *:
    cdef Examples examples
    cdef int64_t rows = data.X.shape[0]
    memset(&examples, 0, sizeof(examples))
    examples.count, targets = data.count, data.targets
    examples.rows = rows_of(data.rows, examples.count, rows)
    examples.weights = <double*>readable(data.weights, FLOAT64, examples.count)
    examples.offsets = <double*>readable(data.offsets, FLOAT64, rows * data.outputs)
    if targets.ndim == 1:
        examples.labels = <int32_t*>readable(targets, INT32, rows)
    else:
        examples.soft_bytes = targets.itemsize == 1
        examples.soft = readable(targets, UINT8 if examples.soft_bytes else FLOAT64, rows * data.outputs)
    return examples


cdef Reals weights_of(flat, const Shape* W) except? NULL:
    return writable(flat, float_dtype(W.width), W.size)


cdef void set_weights(const Layout* layout, const Array* coef, Reals weights) noexcept nogil:
    cdef Shape W = layout.W
    cdef Array source = coef[0]
    cdef int64_t j, k, features = layout.X.features
    if W.feature_stride == 1:
        for k in range(W.outputs):
            convert(
                source.start + k * source.row_step, source.dtype, source.column_step, features,
                weights + k * W.output_stride * W.width, W.width,
            )
        return
    for j in range(features):
        for k in range(W.outputs):
            put(
                weights, j * W.stride + k,
                get(source.start + k * source.row_step + j * source.column_step, 0, source.width), W.width,
            )


cdef Block new_block(Arena arena, const Shape* W, int64_t capacity, bint soft, bint curved) except *:
    cdef Block block
    cdef int64_t i
    block.stride = (round_up(capacity, PADDING) + PADDING) | PADDING  # an odd multiple spreads over the cache's sets
    cdef int64_t line = block.stride * W.width, grid = W.padded_outputs * line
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
    for i in range(known, count + PADDING):  # kernels score whole tiles, and a row from elsewhere might overflow
        rows[i] = rows[known - 1]
    if examples.labels != NULL:
        for i in range(count):
            put(block.targets, i, examples.labels[rows[i]], width)
    elif examples.soft != NULL:
        for i in range(count):
            for k in range(W.outputs):
                put(block.targets, k * block.stride + i, target_of(examples, rows[i], k, W.outputs), width)


cdef struct Collection:
    Reals partials
    double* total
    int64_t chunks, size
    int width
    bint overwrites


cdef void collect_span(void* context, int64_t span, int thread) noexcept nogil:
    cdef Collection job = (<Collection*>context)[0]
    cdef int64_t chunk, i, first = span * COLLECTED_SPAN, count = min(COLLECTED_SPAN, job.size - first)
    cdef double* total = job.total + first
    cdef Reals partial
    if job.overwrites:
        memset(total, 0, count * sizeof(double))
    for chunk in range(job.chunks):
        partial = job.partials + (chunk * job.size + first) * job.width
        for i in range(count):
            total[i] += get(partial, i, job.width)
        memset(partial, 0, count * job.width)


cdef class LossGradient:
    """The weighted sums of the loss and, if it is to `differentiate`, of its gradient."""

    def __init__(self, data, plan, loss, int threads, *, shift=None, Py_ssize_t span=0, bint differentiate=True):
        """`span` is the most examples that one call will cover, if that is fewer than all."""
        self.arena, self.held, self.differentiate = Arena(), (data, shift), differentiate
        self.layout, self.examples = layout_of(data.X, plan, shift), examples_of(data)
        self.forward, self.loss = <Product><uintptr_t>plan.forward, <LossKernel><uintptr_t>loss
        if differentiate:
            self.backward = <Product><uintptr_t>plan.backward
        cut(self, span or self.examples.count)
        self.pool = thread_pool(threads)

        cdef Shape* W = &self.layout.W
        cdef int thread, busy = <int>min(self.pool.threads, self.chunks)
        self.blocks = <Block*>self.arena.take(busy * sizeof(Block))
        for thread in range(busy):
            self.blocks[thread] = new_block(self.arena, W, self.block_size, data.soft, self.is_curved())
        self.sums_stride = round_up(TOTALS + 2 * W.outputs, 16)
        self.sums = <double*>self.arena.take((1 + self.chunks) * self.sums_stride * sizeof(double))
        self.partial_sums = self.sums + self.sums_stride
        if differentiate:
            self.partials = self.arena.take(self.chunks * W.size * W.width)
            self.gradient = <double*>self.arena.take(W.size * sizeof(double))

    cdef bint is_curved(self) noexcept:
        return False

    cdef int run(self, Reals weights, const int64_t* order, int64_t start, int64_t stop) except -1 nogil:
        cdef int64_t chunk, i
        self.weights, self.order, self.stop = weights, order, start
        memset(self.sums, 0, self.sums_stride * sizeof(double))
        while self.stop < stop:
            self.first_round = self.stop == start
            self.start, self.stop = self.stop, min(self.stop + self.round_size, stop)
            self.chunk_size = round_up((self.stop - self.start + self.chunks - 1) // self.chunks, self.block_size)
            self.used = (self.stop - self.start + self.chunk_size - 1) // self.chunk_size
            parallel_for(&self.pool, sum_chunk, <void*>self, self.used)
            for chunk in range(self.used):
                for i in range(self.sums_stride):
                    self.sums[i] += self.partial_sums[chunk * self.sums_stride + i]
            if self.differentiate:
                self.collect(self.partials, self.gradient)
            self.after_round()
        return 0

    cdef int collect(self, Reals partials, double* total) except -1 nogil:
        """Moves the chunks' partial sums into `total`, which the first round overwrites."""
        cdef Shape* W = &self.layout.W
        cdef Collection job = Collection(partials, total, self.used, W.size, W.width, self.first_round)
        return parallel_for(&self.pool, collect_span, &job, (W.size + COLLECTED_SPAN - 1) // COLLECTED_SPAN)

    cdef void add(self, Product backward, Block* block, Reals partials, int64_t chunk, Reals factors) noexcept nogil:
        add_products(
            backward, &self.layout, 0, self.layout.X.features, block.rows, block.count,
            partials + chunk * self.layout.W.size * self.layout.W.width, factors, block.stride, 1, 1,
        )

    cdef void before_block(self, Block* block, int64_t start) noexcept nogil:
        pass

    cdef void after_block(self, Block* block, int64_t start, int64_t chunk) noexcept nogil:
        pass

    cdef int after_round(self) except -1 nogil:
        return 0

    def total_loss(self, weights):
        """The weighted sum of losses at weights laid out by the plan."""
        cdef Reals start = weights_of(weights, &self.layout.W)
        with nogil:
            self.run(start, NULL, 0, self.examples.count)
        return self.sums[LOSS]

    def total_gradients(self):
        """Each output's weighted sum of d loss / d score in the last pass."""
        return np.array([self.sums[TOTALS + k] for k in range(self.layout.W.outputs)])


cdef void cut(LossGradient job, int64_t span) noexcept:
    cdef double work = row_work(&job.layout)
    cdef int64_t size = job.layout.W.size if job.differentiate else 1
    # A chunk must outweigh the clearing and adding of its partial sums.
    cdef double worthwhile = tasks_worth(span * work, max(CHUNK_WORK, 150.0 * size))
    job.block_size = min(block_rows(&job.layout), span)
    job.chunks = 2 if span * work > 2 * max(CHUNK_WORK, 20.0 * size) else 1
    while 2 * job.chunks <= min(worthwhile, MOST_CHUNKS, PARTIAL_BYTES // (size * job.layout.W.width)):
        job.chunks *= 2
    cdef double longest = min(max(LONGEST_CHUNK, 150.0 * size / work), LONGEST_CHUNK_WORK / work)
    job.round_size = job.chunks * max(<int64_t>longest, job.block_size)


cdef void add_chunk(LossGradient job, int64_t chunk, int thread) noexcept nogil:
    cdef Block block = job.blocks[thread]
    cdef Layout* layout = &job.layout
    cdef Shape* W = &layout.W
    cdef double* sums = job.partial_sums + chunk * job.sums_stride
    cdef int64_t start = job.start + chunk * job.chunk_size, stop = min(start + job.chunk_size, job.stop)
    memset(sums, 0, job.sums_stride * sizeof(double))
    while start < stop:
        gather(&block, &job.examples, W, job.order, start, min(job.block_size, stop - start))
        job.before_block(&block, start)
        score_block(job.forward, layout, &block, job.weights)
        add_offsets(&job.examples, W, block.rows, block.count, block.scores, block.stride)
        apply_loss(job.loss, &block, W.outputs, block.scores, 0, block.count, W.width, sums)
        if job.differentiate:
            job.add(job.backward, &block, job.partials, chunk, block.scores)
        job.after_block(&block, start, chunk)
        start += block.count


cdef void sum_chunk(void* job, int64_t chunk, int thread) noexcept nogil:
    add_chunk(<LossGradient>job, chunk, thread)
