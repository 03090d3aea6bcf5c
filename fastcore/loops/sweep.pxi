# One pass over examples: the sums of the loss and of its gradient. Rows are cut into chunks, each with its own partial
# sums, which are added in order and in float64. A round is the chunks that are in flight together.

cdef double CHUNK_WORK = 6e5  # the least worth handing to another thread, in multiplications
cdef double LONGEST_CHUNK_WORK = 2e9
cdef enum:
    LONGEST_CHUNK = 16384  # rows that may be summed in float32
    PARTIAL_BYTES = 64 << 20
    MOST_CHUNKS = 32
    COLLECTED_SPAN = 8192  # weights whose partial sums one task adds up


cdef inline int64_t block_rows(const Layout* layout) noexcept nogil:
    """Enough rows to spread the cost of a call, and few enough to stay in cache from forward to backward."""
    return 32 if layout.X.row_entries * layout.X.value_width > 4096 and layout.W.outputs < 16 else 96


cdef inline double row_work(const Layout* layout) noexcept nogil:
    """Roughly the time that a row takes, in multiplications of a dense kernel."""
    cdef double per_entry = (max(layout.W.padded_outputs, 4) if layout.X.indices == NULL else 8 + 2 * layout.W.outputs)
    return (layout.X.row_entries * per_entry + 40 * layout.W.outputs) * layout.W.width / 4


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


cdef class Sweep:
    cdef Arena arena
    cdef object held  # the arrays that the pointers point into
    cdef Layout layout
    cdef Examples examples
    cdef Crew crew
    cdef Product forward, backward
    cdef LossKernel loss
    cdef Block* blocks  # one for each thread
    cdef int64_t block_size, chunks, round_size
    cdef Reals partials  # for each chunk
    cdef double* partial_sums
    cdef int64_t sums_stride
    cdef double* sums  # the results: the loss kernel's sums,
    cdef double* gradient  # and the gradient, laid out as the weights are
    # The round in flight
    cdef Reals weights
    cdef const int64_t* order
    cdef int64_t start, stop, chunk_size, used
    cdef bint differentiate, first_round

    def __init__(self, data, plan, loss, int threads, *, shift=None, Py_ssize_t span=0, bint differentiate=True):
        """`span` is the most examples that one call will cover, if that is fewer than all."""
        self.arena, self.held, self.differentiate = Arena(), (data, shift), differentiate
        self.layout, self.examples = layout_of(data.X, plan, shift), examples_of(data)
        self.forward, self.loss = <Product><uintptr_t>plan.forward, <LossKernel><uintptr_t>loss
        if differentiate:
            self.backward = <Product><uintptr_t>plan.backward
        self.cut(span or self.examples.count)
        self.crew = hire(threads)

        cdef Shape* W = &self.layout.W
        cdef int thread, busy = <int>min(self.crew.threads, self.chunks)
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

    cdef void cut(self, int64_t span) noexcept:
        cdef double work = row_work(&self.layout)
        cdef int64_t size = self.layout.W.size if self.differentiate else 1
        # A chunk must outweigh the clearing and adding of its partial sums.
        cdef double worthwhile = span * work / max(CHUNK_WORK, 150.0 * size)
        self.block_size = min(block_rows(&self.layout), span)
        self.chunks = 2 if span * work > 2 * max(CHUNK_WORK, 20.0 * size) else 1
        while 2 * self.chunks <= min(worthwhile, MOST_CHUNKS, PARTIAL_BYTES // (size * self.layout.W.width)):
            self.chunks *= 2
        cdef double longest = min(max(LONGEST_CHUNK, 150.0 * size / work), LONGEST_CHUNK_WORK / work)
        self.round_size = self.chunks * max(<int64_t>longest, self.block_size)

    cdef int run(self, Reals weights, const int64_t* order, int64_t start, int64_t stop) except -1 nogil:
        """Sums over places start to stop - 1 of `order`."""
        cdef int64_t chunk, i
        self.weights, self.order, self.stop = weights, order, start
        memset(self.sums, 0, self.sums_stride * sizeof(double))
        while self.stop < stop:
            self.first_round = self.stop == start
            self.start, self.stop = self.stop, min(self.stop + self.round_size, stop)
            self.chunk_size = round_up((self.stop - self.start + self.chunks - 1) // self.chunks, self.block_size)
            self.used = (self.stop - self.start + self.chunk_size - 1) // self.chunk_size
            share(&self.crew, sum_chunk, <void*>self, self.used)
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
        return share(&self.crew, collect_span, &job, (W.size + COLLECTED_SPAN - 1) // COLLECTED_SPAN)

    cdef void add_chunk(self, int64_t chunk, int thread) noexcept nogil:
        cdef Block block = self.blocks[thread]
        cdef Layout* layout = &self.layout
        cdef Shape* W = &layout.W
        cdef double* sums = self.partial_sums + chunk * self.sums_stride
        cdef int64_t start = self.start + chunk * self.chunk_size, stop = min(start + self.chunk_size, self.stop)
        memset(sums, 0, self.sums_stride * sizeof(double))
        while start < stop:
            gather(&block, &self.examples, W, self.order, start, min(self.block_size, stop - start))
            self.score(self.forward, &block, self.weights)
            apply_loss(self.loss, &block, W.outputs, block.scores, 0, block.count, W.width, sums)
            if self.differentiate:
                self.add(self.backward, &block, self.partials, chunk, block.scores)
            self.after_block(&block, start, chunk)
            start += block.count

    cdef inline void score(self, Product forward, Block* block, Reals weights) noexcept nogil:
        multiply(
            forward, &self.layout, 0, self.layout.X.features, block.rows, block.count, block.known,
            weights, block.scores, block.stride, 1, weights + self.layout.W.bias * self.layout.W.width, 1,
        )

    cdef void add(self, Product backward, Block* block, Reals partials, int64_t chunk, Reals factors) noexcept nogil:
        add_products(
            backward, &self.layout, 0, self.layout.X.features, block.rows, block.count,
            partials + chunk * self.layout.W.size * self.layout.W.width, factors, block.stride, 1, 1,
        )

    cdef void after_block(self, Block* block, int64_t start, int64_t chunk) noexcept nogil:
        pass

    cdef int after_round(self) except -1 nogil:
        return 0

    def total_loss(self, weights):
        """The weighted sum of losses at weights laid out by the plan."""
        cdef Reals start = address(weights)
        with nogil:
            self.run(start, NULL, 0, self.examples.count)
        return self.sums[LOSS]

    def total_gradients(self):
        """Each output's weighted sum of d loss / d score in the last pass."""
        return np.array([self.sums[TOTALS + k] for k in range(self.layout.W.outputs)])


cdef void sum_chunk(void* sweep, int64_t chunk, int thread) noexcept nogil:
    (<Sweep>sweep).add_chunk(chunk, thread)
