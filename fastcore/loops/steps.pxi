# One minibatch step: forward, loss, backward, update.
#
# Plain SGD is fused: backward writes straight into the weights. Every other rule goes through dW and its update kernel.
# Threads share a step by slices of features, so that each keeps its part of W and of the batch in its own cache.
# Where scores outnumber dense features, the forward half is shared by strips of rows instead.
# A dense batch too large for the cache is summed by a `Sweep` instead.

cdef enum:
    LARGEST_CACHED_BATCH = 512
    MOST_SLICES = 8
    WINDOW = 256  # small batches are gathered many at a time, so that their cache misses overlap

cdef double SLICE_WORK = 6e4  # the least worth a thread, in multiplications


cdef struct Step:
    # What the update kernel reads, as an array of doubles.
    double rate, mean, l2, l1, momentum, first_debias, second_debias


cdef struct Slice:
    Layout layout
    int64_t first, last  # features of a dense X. A sparse slice has row starts of its own instead.


cdef class Stepper:
    cdef Arena arena
    cdef object held
    cdef Layout layout
    cdef Examples examples
    cdef Crew crew
    cdef Product forward, backward
    cdef LossKernel loss
    cdef Update update
    cdef Sweep sweep  # None unless batches are large
    cdef Backlog backlog  # None unless X is sparse and the rule is not fused
    cdef int64_t batch_size, window, steps, seen, averaged, average_from
    cdef bint fused, sparse, large, fit_intercept, penalises_idle, debiases
    cdef Step step
    cdef double common_rate  # the square of the scale that all features but those in `adjusted` share
    cdef const int64_t* adjusted
    cdef int64_t adjusted_count
    cdef Reals weights, dW, first, second, scale, shift, factor
    cdef double* summed
    cdef double owed_decay  # the fused sparse step keeps W / owed_decay
    cdef Block block
    cdef double* sums
    cdef Slice whole
    cdef Slice[MOST_SLICES] parts
    cdef int64_t slices, strip_size, drift_stride, sums_stride
    cdef Reals slice_scores, drift, nothing
    cdef int64_t* numbers  # 0, 1, 2, …
    cdef int64_t offset, count  # the batch within the block

    def __init__(self, data, trainer, int threads):
        plan, settings, columns = trainer.plan, trainer.settings, trainer.columns
        self.arena, self.held = Arena(), (data, trainer)
        self.layout, self.examples = layout_of(data.X, plan), examples_of(data)
        self.sparse, self.fused = self.layout.X.indices != NULL, trainer.gradient is None
        self.batch_size = min(settings.batch_size, self.examples.count)
        self.large = not self.sparse and self.batch_size > LARGEST_CACHED_BATCH
        self.steps, self.seen, self.averaged = trainer.steps, trainer.seen, trainer.averaged
        self.average_from, self.fit_intercept = settings.average_from, settings.fit_intercept
        self.step.l2, self.step.l1, self.step.momentum = settings.l2, settings.l1, settings.momentum
        self.penalises_idle, self.debiases = settings.rule == "sgd", settings.rule == "adam"
        self.weights, self.summed, self.owed_decay = address(trainer.weights), <double*>address(trainer.summed), 1
        self.common_rate = columns.common_scale**2
        loss = plan.loss(trainer.loss.name, soft=self.examples.soft != NULL)
        self.forward, self.backward = <Product><uintptr_t>plan.forward, <Product><uintptr_t>plan.backward
        self.loss = <LossKernel><uintptr_t>loss

        cdef Shape* W = &self.layout.W
        self.cut(data.X, threads)
        if self.large:
            self.sweep = Sweep(data, plan, loss, threads, span=self.batch_size)
            self.window, self.sums = self.batch_size, self.sweep.sums
        else:
            self.window = min(self.batch_size * max(WINDOW // self.batch_size, 1), self.examples.count)
            self.block = new_block(self.arena, W, self.window, self.examples.soft != NULL, False)
            self.sums_stride = round_up(TOTALS + W.size - W.bias, 16)
            self.sums = <double*>self.arena.take(MOST_SLICES * self.sums_stride * sizeof(double))
        self.drift_stride = round_up(W.size - W.bias, 16) * W.width
        self.nothing = self.arena.take((self.slices + 1) * self.drift_stride)
        self.drift = self.nothing + self.drift_stride
        if self.slices > 1:
            self.slice_scores = self.arena.take(self.slices * W.padded_outputs * self.block.stride * W.width)
        if not self.fused:
            self.prepare_update(trainer)

    cdef int prepare_update(self, trainer) except -1:
        cdef int64_t k
        self.update = <Update><uintptr_t>trainer.plan.update(trainer.settings.rule)
        self.dW, self.first, self.second = address(trainer.gradient), address(trainer.first), address(trainer.second)
        columns = trainer.columns
        self.scale, self.shift, self.factor = address(columns.scale), address(columns.shift), address(columns.factor)
        self.adjusted, self.adjusted_count = <int64_t*>address(columns.adjusted), len(columns.adjusted)
        self.numbers = <int64_t*>self.arena.take(self.layout.W.outputs * sizeof(int64_t))
        for k in range(self.layout.W.outputs):
            self.numbers[k] = k
        if self.sparse:
            self.backlog = Backlog()
            self.backlog.prepare(&self.layout, self.weights, self.summed, self.examples.count // self.batch_size + 1)
        return 0

    cdef int cut(self, X, int threads) except -1:
        cdef int64_t part, features = self.layout.X.features, outputs = self.layout.W.outputs, rows = self.batch_size
        cdef double worthwhile = rows * row_work(&self.layout) / SLICE_WORK
        cdef char* halves = NULL
        self.whole = self.parts[0] = Slice(self.layout, 0, features)
        self.slices = 1
        self.crew = hire(threads if worthwhile >= 0.5 else 1)
        if self.sparse:
            if self.fused and worthwhile >= 0.5 and self.layout.X.row_entries >= 32 and self.examples.count >= 1024:
                halves = halved_starts(X, self.arena, &self.crew)
            if halves != NULL:
                self.slices, self.parts[1] = 2, self.whole
                for part in range(2):
                    self.parts[part].layout.X.starts = halves + part * self.layout.X.index_width
        elif not self.large and features >= 32:
            while 2 * self.slices <= min(max(features // 384, 2), MOST_SLICES, worthwhile):
                self.slices *= 2
            for part in range(1, self.slices):
                self.parts[part] = self.whole
                self.parts[part - 1].last = self.parts[part].first = part * (features // self.slices // 16 * 16)
            # Strips pass X and W between cores, and slices pass the scores.
            if self.slices > 1 and 16 * outputs * rows > features * (2 * outputs + rows) and rows > PADDING:
                self.strip_size = round_up((rows + self.slices - 1) // self.slices, PADDING)
        return 0

    cdef inline void score(self, const Slice* part, int64_t row, int64_t count, Reals scores) noexcept nogil:
        """What a slice adds to the scores of some of the batch's rows. The one that fills the block's adds the bias."""
        cdef Shape* W = &self.layout.W
        multiply(
            self.forward, &part.layout, part.first, part.last, self.block.rows + self.offset + row, count,
            self.block.known - self.offset - row, self.weights, scores + row * W.width, self.block.stride,
            self.owed_decay, self.weights + W.bias * W.width if scores == self.block.scores else self.nothing, 1,
        )

    cdef inline void judge(self, int64_t row, int64_t count, double* sums) noexcept nogil:
        """Turns these rows' scores into gradients."""
        cdef Shape* W = &self.layout.W
        cdef int64_t k
        for k in range(TOTALS + W.outputs):
            sums[k] = 0
        cdef Reals scores = self.block.scores + row * W.width
        apply_loss(self.loss, &self.block, W.outputs, scores, self.offset + row, count, W.width, sums)

    cdef void forward_slice(self, int64_t part) noexcept nogil:
        cdef int64_t start = part * self.layout.W.padded_outputs * self.block.stride * self.layout.W.width
        self.score(&self.parts[part], 0, self.count, self.slice_scores + start if part else self.block.scores)

    cdef void forward_strip(self, int64_t part) noexcept nogil:
        cdef int64_t row = part * self.strip_size, count = min(self.strip_size, self.count - row)
        self.score(&self.whole, row, count, self.block.scores)
        self.judge(row, count, self.sums + part * self.sums_stride)

    cdef inline int find_gradients(self) except -1 nogil:
        cdef int64_t part, k, strips
        if self.strip_size:
            strips = (self.count + self.strip_size - 1) // self.strip_size
            share(&self.crew, forward_strip, <void*>self, strips)
            for part in range(1, strips):
                for k in range(TOTALS + self.layout.W.outputs):
                    self.sums[k] += self.sums[part * self.sums_stride + k]
            return 0
        if self.slices == 1:
            self.score(&self.whole, 0, self.count, self.block.scores)
        else:
            share(&self.crew, forward_slice, <void*>self, self.slices)
            self.add_slices()
        self.judge(0, self.count, self.sums)
        return 0

    cdef void add_slices(self) noexcept nogil:
        cdef int64_t part, k, i, start, stride = self.block.stride, count = self.count
        cdef int width = self.layout.W.width
        cdef Reals scores = self.block.scores
        cdef Reals more
        for part in range(1, self.slices):
            more = self.slice_scores + part * self.layout.W.padded_outputs * stride * width
            for k in range(self.layout.W.outputs):
                if width == 4:
                    for i in range(k * stride, k * stride + count):
                        (<float*>scores)[i] += (<float*>more)[i]
                else:
                    for i in range(k * stride, k * stride + count):
                        (<double*>scores)[i] += (<double*>more)[i]

    cdef inline void backward_slice(self, int64_t part) noexcept nogil:
        cdef Block* block = &self.block
        cdef Slice* own = &self.parts[part]
        cdef double scale = 1, decay = 1
        if self.fused:
            scale = -self.step.rate * self.common_rate * self.step.mean
            if self.sparse:
                scale /= self.owed_decay
            else:
                decay = self.decay()
        add_products(
            self.backward, &own.layout, own.first, own.last, block.rows + self.offset, self.count,
            self.weights if self.fused else self.dW, block.scores, block.stride, scale, decay,
        )
        if not self.fused:
            self.update_slice(part)

    cdef inline double decay(self) noexcept nogil:
        return 1 - self.step.rate * self.common_rate * self.step.l2

    cdef void update_slice(self, int64_t part) noexcept nogil:
        cdef int64_t first = self.parts[part].first
        cdef Reals drift = self.drift + part * self.drift_stride
        if self.sparse:
            self.update_lines(0, 0, self.backlog.touched, self.backlog.count, self.layout.W.outputs, drift)
        else:
            self.update_lines(first, first, self.numbers, self.layout.W.outputs, self.parts[part].last - first, drift)

    cdef inline void update_lines(
        self, int64_t start, int64_t feature, const int64_t* lines, int64_t count, int64_t length, Reals drift
    ) noexcept nogil:
        cdef int64_t at = start * self.layout.W.width, j = feature * self.layout.W.width
        cdef Outcome unused
        self.update(
            &unused, &unused,
            self.weights + at, self.dW + at, self.first + at, self.second + at,
            lines, count, self.layout.W.stride, length,
            self.scale + j, self.shift + j, self.factor + j, self.sums + TOTALS, drift, &self.step,
        )

    cdef inline void update_intercepts(self) noexcept nogil:
        cdef Shape W = self.layout.W
        cdef int64_t k, part
        cdef double moved
        for k in range(W.outputs):
            if self.fused:
                moved = -self.step.rate * self.step.mean * self.sums[TOTALS + k]
            else:
                put(self.dW, W.bias + k, self.sums[TOTALS + k], W.width)
                moved = 0
                for part in range(self.slices):
                    moved += get(self.drift + part * self.drift_stride, k, W.width)
                    put(self.drift + part * self.drift_stride, k, 0, W.width)
            put(self.weights, W.bias + k, get(self.weights, W.bias + k, W.width) + moved, W.width)
        if not self.fused:  # they are one more line, whose columns have no shift, scale or penalty
            self.update_lines(
                W.bias, self.layout.X.features if self.sparse else W.stride, self.numbers, 1, W.outputs, self.drift
            )

    cdef void apply_decay(self) noexcept nogil:
        cdef int64_t i
        cdef int width = self.layout.W.width
        cdef double decay = self.owed_decay
        cdef Reals weights = self.weights
        if decay != 1:
            for i in range(self.layout.W.bias):
                put(weights, i, get(weights, i, width) * decay, width)
        self.owed_decay = 1

    cdef inline int take_cached(self) except -1 nogil:
        cdef Block* block = &self.block
        if self.sparse and not self.fused:
            if self.penalises_idle and self.decay() < LEAST_DECAY:
                self.backlog.visit_all()
            else:
                self.backlog.visit(
                    &self.layout.X, block.rows + self.offset, self.count, self.adjusted, self.adjusted_count
                )
        self.find_gradients()
        if self.fused and self.step.l2 == 0 and self.sums[MAGNITUDE] == 0:
            return 0
        if self.fused and self.sparse:
            self.owed_decay *= self.decay()
            if not LEAST_DECAY < self.owed_decay <= 1:
                self.apply_decay()
        if self.slices == 1:
            self.backward_slice(0)
        else:
            share(&self.crew, backward_slice, <void*>self, self.slices)
        return 0

    cdef void fill_window(self, const int64_t* order, int64_t start) noexcept nogil:
        cdef int64_t i
        gather(&self.block, &self.examples, &self.layout.W, order, start, min(self.window, self.examples.count - start))
        self.offset = 0
        if self.sparse and self.slices > 1:
            for i in range(self.block.known):
                self.block.rows[i] *= 2

    cdef int take_large(self, const int64_t* order, int64_t start) except -1 nogil:
        cdef int64_t i
        cdef int width = self.layout.W.width
        cdef double decay = self.decay(), scale = self.step.rate * self.common_rate * self.step.mean
        self.sweep.run(self.weights, order, start, start + self.count)
        for i in range(self.layout.W.bias):
            if self.fused:
                put(self.weights, i, get(self.weights, i, width) * decay - scale * self.sweep.gradient[i], width)
            else:
                put(self.dW, i, self.sweep.gradient[i], width)
        if not self.fused:
            self.update_slice(0)
        return 0

    cdef inline int take(self, const int64_t* order, int64_t start, double rate) except -1 nogil:
        """Steps on the batch at place `start` of `order`. Batches must come in sequence."""
        cdef int64_t i
        self.count = min(self.batch_size, self.examples.count - start)
        self.steps += 1
        self.seen += self.count
        self.step.rate, self.step.mean = rate, 1.0 / self.count
        if self.debiases:
            self.step.first_debias = 1 / (1 - pow(self.step.momentum, self.steps))
            self.step.second_debias = 1 / (1 - pow(0.999, self.steps))
        if self.large:
            self.take_large(order, start)
        else:
            self.offset += self.batch_size
            if start == 0 or self.offset >= self.block.count:
                self.fill_window(order, start)
            self.take_cached()
        if self.fit_intercept and (self.sums[MAGNITUDE] != 0 or not self.fused):
            self.update_intercepts()

        cdef bint averaged = self.summed != NULL and self.seen >= self.average_from
        if averaged:
            self.averaged += 1
            for i in range(self.layout.W.bias if self.sparse else 0, self.layout.W.size):
                self.summed[i] += get(self.weights, i, self.layout.W.width)
        if self.sparse and not self.fused:
            if self.penalises_idle and self.decay() >= LEAST_DECAY:
                self.backlog.record(self.decay(), rate * self.common_rate * self.step.l1, averaged)
            else:
                self.backlog.record(1, 0, averaged)
        return 0

    cdef void settle(self) noexcept nogil:
        """Brings every weight up to date."""
        self.apply_decay()
        if self.sparse and not self.fused:
            self.backlog.settle()


cdef void forward_strip(void* stepper, int64_t part, int thread) noexcept nogil:
    (<Stepper>stepper).forward_strip(part)


cdef void forward_slice(void* stepper, int64_t part, int thread) noexcept nogil:
    (<Stepper>stepper).forward_slice(part)


cdef void backward_slice(void* stepper, int64_t part, int thread) noexcept nogil:
    (<Stepper>stepper).backward_slice(part)
