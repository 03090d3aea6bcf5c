"""One minibatch step: forward, loss, backward, update.

Plain SGD is fused: backward writes straight into the weights. Every other rule goes through dW and its update kernel.
Threads share a step by slices of features, so that each keeps its part of W and of the batch in its own cache.
A CSR batch has two: each row is cut at one feature, so that two threads never touch the same weight.
Where scores outnumber dense features, the forward half is shared by strips of rows instead.
A dense batch too large for the cache is summed by a `LossGradient` instead.
"""

from libc.math cimport pow
from libc.stdint cimport uintptr_t

from ..kernels.signatures cimport PADDING, Outcome
from ..runtime.buffers cimport FLOAT64, float_dtype, get, put, readable, round_up, writable
from ..runtime.matrix cimport halved_starts, row_start
from ..runtime.threadpool cimport parallel_for, tasks_worth, thread_pool
from .lazy_penalty cimport SETTLED_AT_ONCE, Pending
from .passes cimport (
    MAGNITUDE, TOTALS, WINDOW, Shape, add_products, apply_loss, examples_of, gather, layout_of, multiply, new_block,
    row_work, rows_of, weights_of,
)

import numpy as np

cdef enum:
    LARGEST_CACHED_BATCH = 512

cdef double SLICE_WORK = 6e4  # the least worth a thread, in multiplications

cdef double SECOND_MOMENTUM = 0.999  # Adam's β₂


cdef class Stepper:
    def __init__(self, data, trainer, int threads):
        plan, settings, columns = trainer.plan, trainer.settings, trainer.columns
        self.arena, self.held = Arena(), (data, trainer)
        self.layout, self.examples = layout_of(data.X, plan), examples_of(data)
        self.sparse = self.layout.X.indices != NULL
        self.batch_size = min(settings.batch_size, self.examples.count)
        self.large = not self.sparse and self.batch_size > LARGEST_CACHED_BATCH
        self.fused = trainer.fused and not self.large
        self.steps, self.seen, self.averaged = trainer.steps, trainer.seen, trainer.averaged
        self.average_from, self.fit_intercept = settings.average_from, settings.fit_intercept
        self.step.l2, self.step.l1, self.step.momentum = settings.l2, settings.l1, settings.momentum
        self.penalises_idle, self.debiases = settings.rule == "sgd", settings.rule == "adam"
        self.step.second_momentum, self.step.scale, self.step.carry = SECOND_MOMENTUM, columns.common_scale, 1
        cdef Shape* W = &self.layout.W
        self.weights, self.summed = weights_of(trainer.weights, W), <double*>writable(trainer.summed, FLOAT64, W.size)
        loss = plan.loss(trainer.loss.name, soft=self.examples.soft != NULL)
        self.forward, self.backward = <Product><uintptr_t>plan.forward, <Product><uintptr_t>plan.backward
        self.loss = <LossKernel><uintptr_t>loss

        cut(self, data.X, columns.adjusted, threads)
        if self.large:
            self.whole_batch = LossGradient(data, plan, loss, threads, span=self.batch_size)
            self.window, self.sums = self.batch_size, self.whole_batch.sums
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
        self.updates = not self.fused or self.whole.adjusted_count > 0
        if self.updates:
            prepare_update(self, trainer)
        if self.sparse:
            prepare_lazy_penalty(self, plan, per_feature(self, columns.defers))

    cdef int take(self, const int64_t* order, int64_t start, double rate) except -1 nogil:
        """Steps on the batch at place `start` of `order`. Batches must come in sequence."""
        cdef int64_t i
        self.count = min(self.batch_size, self.examples.count - start)
        self.steps += 1
        self.seen += self.count
        self.step.rate, self.step.mean = rate, 1.0 / self.count
        if self.debiases:
            self.step.first_debias = 1 / (1 - pow(self.step.momentum, self.steps))
            self.step.second_debias = 1 / (1 - pow(SECOND_MOMENTUM, self.steps))
        if self.large:
            take_large(self, order, start)
        else:
            self.offset += self.batch_size
            if start == 0 or self.offset >= self.block.count:
                fill_window(self, order, start)
            take_cached(self)
        if self.fit_intercept and (self.sums[MAGNITUDE] != 0 or self.updates):
            update_intercepts(self)

        cdef bint averaged = self.summed != NULL and self.seen >= self.average_from
        if averaged:
            self.averaged += 1
            for i in range(self.layout.W.bias if self.sparse else 0, self.layout.W.size):
                self.summed[i] += get(self.weights, i, self.layout.W.width)
        if self.sparse:
            self.lazy.defer_threshold(pace(self) * self.step.l1 if self.penalises_idle else 0, averaged)
        return 0

    cdef int settle(self) except -1 nogil:
        """Brings every weight up to date."""
        return self.lazy.settle(&self.pool, 1) if self.sparse else 0


cdef Reals per_feature(Stepper self, values) except? NULL:
    return readable(values, float_dtype(self.layout.W.width), self.layout.X.features + PADDING)


cdef int prepare_update(Stepper self, trainer) except -1:
    cdef Shape* W = &self.layout.W
    cdef int64_t k
    self.update = <Update><uintptr_t>trainer.plan.update(trainer.settings.rule)
    self.dW = self.arena.take(W.size * W.width) if trainer.gradient is None else weights_of(trainer.gradient, W)
    self.first, self.second = weights_of(trainer.first, W), weights_of(trainer.second, W)
    columns = trainer.columns
    self.scale, self.shift = per_feature(self, columns.scale), per_feature(self, columns.shift)
    self.factor = per_feature(self, columns.factor)
    self.has_factors = trainer.settings.factor is not None and not self.penalises_idle
    self.numbers = <int64_t*>self.arena.take(self.layout.W.outputs * sizeof(int64_t))
    for k in range(self.layout.W.outputs):
        self.numbers[k] = k
    return 0


cdef int prepare_lazy_penalty(Stepper self, plan, const char* defers) except -1:
    cdef bint shrinks = self.penalises_idle and self.step.l1 != 0
    cdef int64_t part, most = min(self.layout.X.features, row_start(&self.layout.X, self.layout.X.rows))
    among = "some" if defers else "all"
    self.lazy = LazyPenalty()
    self.lazy.prepare(plan, &self.layout, self.weights, self.summed, defers, self.batch_size, shrinks)
    if shrinks:
        self.forward = <Product><uintptr_t>plan.sparse_product("forward", False, among)
    if shrinks or self.summed != NULL or not self.fused:
        also = "list" if not self.fused else "shrink" if shrinks else "average"
        self.backward = <Product><uintptr_t>plan.sparse_product("backward", False, also, among if self.fused else "all")
    for part in range(self.slices):
        self.parts[part].layout.shift = defers
        if not self.fused:
            self.parts[part].listed = <int64_t*>self.arena.take((most + 2) * sizeof(int64_t))
    return 0


cdef int cut(Stepper self, X, adjusted, int threads) except -1:
    cdef int64_t part, features = self.layout.X.features, outputs = self.layout.W.outputs, rows = self.batch_size
    cdef double worthwhile = tasks_worth(rows * row_work(&self.layout), SLICE_WORK)
    cdef char* halves = NULL
    cdef const int64_t* own = rows_of(adjusted, len(adjusted), features)
    self.whole = self.parts[0] = Slice(self.layout, 0, features, NULL, own, len(adjusted))
    self.slices = 1
    if self.sparse and not self.fused:
        worthwhile *= 2
    self.pool = thread_pool(threads if worthwhile >= 0.5 or self.layout.W.bias >= SETTLED_AT_ONCE else 1)
    if self.sparse:
        if worthwhile >= 0.5 and self.layout.X.row_entries >= 32 and tasks_worth(self.examples.count, 1024) >= 1:
            middle = int(np.median(X.indices[: X.nnz : X.nnz // 512 | 1]))
            halves = halved_starts(&self.layout.X, middle, self.arena, &self.pool)
        if halves != NULL:
            self.slices, self.parts[1] = 2, self.whole
            for part in range(2):
                self.parts[part].layout.X.starts = halves + part * self.layout.X.index_width
            self.parts[0].adjusted_count = adjusted.searchsorted(middle)
            self.parts[1].adjusted += self.parts[0].adjusted_count
            self.parts[1].adjusted_count -= self.parts[0].adjusted_count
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


cdef inline void score(Stepper self, const Slice* part, int64_t row, int64_t count, Reals scores) noexcept nogil:
    """What a slice adds to the scores of some of the batch's rows. The one that fills the block's adds the bias."""
    cdef Shape* W = &self.layout.W
    cdef Pending pending = self.lazy.pending if self.sparse else Pending(1, 0, 0, 0)
    multiply(
        self.forward, &part.layout, part.first, part.last, self.block.rows + self.offset + row, count,
        self.block.known - self.offset - row, self.weights, scores + row * W.width, self.block.stride, pending.decay,
        self.weights + W.bias * W.width if scores == self.block.scores else self.nothing, pending.shrink,
    )


cdef inline void take_loss(Stepper self, int64_t row, int64_t count, double* sums) noexcept nogil:
    """Turns these rows' scores into gradients."""
    cdef Shape* W = &self.layout.W
    cdef int64_t k
    for k in range(TOTALS + W.outputs):
        sums[k] = 0
    cdef Reals scores = self.block.scores + row * W.width
    apply_loss(self.loss, &self.block, W.outputs, scores, self.offset + row, count, W.width, sums)


cdef void forward_slice(Stepper self, int64_t part) noexcept nogil:
    cdef int64_t start = part * self.layout.W.padded_outputs * self.block.stride * self.layout.W.width
    score(self, &self.parts[part], 0, self.count, self.slice_scores + start if part else self.block.scores)


cdef void forward_strip(Stepper self, int64_t part) noexcept nogil:
    cdef int64_t row = part * self.strip_size, count = min(self.strip_size, self.count - row)
    score(self, &self.whole, row, count, self.block.scores)
    take_loss(self, row, count, self.sums + part * self.sums_stride)


cdef inline int find_gradients(Stepper self) except -1 nogil:
    cdef int64_t part, k, strips
    if self.strip_size:
        strips = (self.count + self.strip_size - 1) // self.strip_size
        parallel_for(&self.pool, forward_strip_task, <void*>self, strips)
        for part in range(1, strips):
            for k in range(TOTALS + self.layout.W.outputs):
                self.sums[k] += self.sums[part * self.sums_stride + k]
        return 0
    if self.slices == 1:
        score(self, &self.parts[0], 0, self.count, self.block.scores)
    else:
        parallel_for(&self.pool, forward_slice_task, <void*>self, self.slices)
        add_slices(self)
    take_loss(self, 0, self.count, self.sums)
    return 0


cdef void add_slices(Stepper self) noexcept nogil:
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


cdef inline double pace(Stepper self) noexcept nogil:
    """The rate of a plain SGD step, for all features but the adjusted."""
    return self.step.rate * self.step.scale * self.step.scale


cdef inline double decay(Stepper self) noexcept nogil:
    return 1 - pace(self) * self.step.l2 if self.penalises_idle else 1


cdef inline double push(Stepper self) noexcept nogil:
    """A fused step is W = decay · W + push · Σ gradient."""
    return -pace(self) * self.step.mean


cdef inline void backward_slice(Stepper self, int64_t part) noexcept nogil:
    cdef Slice* own = &self.parts[part]
    if self.sparse:
        scatter(self, part)
        return
    add_products(
        self.backward, &own.layout, own.first, own.last, self.block.rows + self.offset, self.count,
        self.weights if self.fused else self.dW, self.block.scores, self.block.stride,
        push(self) if self.fused else 1, decay(self) if self.fused else 1,
    )
    if not self.fused:
        update_dense(self, part)


cdef inline void scatter(Stepper self, int64_t part) noexcept nogil:
    cdef Slice* own = &self.parts[part]
    cdef Pending* pending = &self.lazy.pending
    cdef double scale = push(self) / pending.decay if self.fused else 1
    if not self.fused:
        own.listed[0] = 0
    elif self.updates:
        exchange_adjusted(self, own, 1)
    multiply(
        self.backward, &own.layout, 0, own.last, self.block.rows + self.offset, self.count,
        self.block.known - self.offset, self.weights if self.fused else self.dW, self.block.scores,
        self.block.stride, scale,
        <char*>self.summed if self.fused else <char*>own.listed, pending.shrink if self.step.l1 else pending.decays,
    )
    if self.updates:
        if self.fused:
            exchange_adjusted(self, own, 1 / scale if scale else 0)
        update_sparse(self, own, self.drift + part * self.drift_stride)


cdef void exchange_adjusted(Stepper self, const Slice* own, double factor) noexcept nogil:
    """W, dW = dW, factor · W for the adjusted features. Done round a fused step, it leaves their gradient in dW."""
    cdef Shape W = self.layout.W
    cdef int64_t i, at
    cdef double held
    for i in range(own.adjusted_count):
        for at in range(own.adjusted[i] * W.stride, own.adjusted[i] * W.stride + W.outputs):
            held = get(self.dW, at, W.width)
            put(self.dW, at, get(self.weights, at, W.width) * factor, W.width)
            put(self.weights, at, held, W.width)


cdef void update_dense(Stepper self, int64_t part) noexcept nogil:
    cdef Slice* own = &self.parts[part]
    update_lines(
        self, &self.step, own.first, own.first, self.numbers, self.layout.W.outputs, own.last - own.first,
        self.scale != NULL, self.drift + part * self.drift_stride,
    )


cdef void update_sparse(Stepper self, const Slice* own, Reals drift) noexcept nogil:
    """Steps in the lazy penalty's units. The listed features defer their decay, and the adjusted undo it."""
    cdef Pending pending = self.lazy.pending
    cdef Step listed = self.step, adjusted = self.step
    listed.blank = -0.0
    if self.penalises_idle:
        listed.rate = adjusted.rate = self.step.rate / pending.decay
        listed.l2, listed.shrink = 0, pending.shrink
        listed.next_shrink = pending.shrink + pace(self) * self.step.l1 / pending.decay
        adjusted.l2, adjusted.carry = self.step.l2 * pending.decay, 1 / self.deferred_decay
    if not self.fused:
        update_features(self, &listed, own.listed + 1, own.listed[0], self.has_factors, drift)
    update_features(self, &adjusted, own.adjusted, own.adjusted_count, True, drift)


cdef inline void update_features(
    Stepper self, const Step* step, const int64_t* features, int64_t count, bint vary, Reals drift
) noexcept nogil:
    self.lazy.credit(features, count, 1)
    update_lines(self, step, 0, 0, features, count, self.layout.W.outputs, vary, drift)
    self.lazy.credit(features, count, -1)


cdef inline void update_lines(
    Stepper self, const Step* step, int64_t start, int64_t feature, const int64_t* lines, int64_t count, int64_t length,
    bint vary, Reals drift,
) noexcept nogil:
    cdef int64_t at = start * self.layout.W.width, j = feature * self.layout.W.width
    cdef Outcome unused
    self.update(
        &unused, &unused,
        self.weights + at, self.dW + at, self.first + at, self.second + at,
        lines, count, self.layout.W.stride, length,
        vary, self.scale + j, self.shift + j, self.factor + j, self.sums + TOTALS, drift, step,
    )


cdef inline void update_intercepts(Stepper self) noexcept nogil:
    cdef Shape W = self.layout.W
    cdef int64_t k, part
    cdef double moved
    cdef Step plain
    for k in range(W.outputs):
        if not self.updates:
            moved = -self.step.rate * self.step.mean * self.sums[TOTALS + k]
        else:
            put(self.dW, W.bias + k, self.sums[TOTALS + k], W.width)
            moved = 0
            for part in range(self.slices):
                moved += get(self.drift + part * self.drift_stride, k, W.width)
                put(self.drift + part * self.drift_stride, k, 0, W.width)
            if self.sparse:
                moved *= self.lazy.pending.decay
        put(self.weights, W.bias + k, get(self.weights, W.bias + k, W.width) + moved, W.width)
    if self.updates:  # they are one more line, whose columns have no shift, scale or penalty
        plain = self.step
        plain.scale, plain.l2, plain.l1 = 1, 0, 0
        update_lines(self, &plain, W.bias, 0, self.numbers, 1, W.outputs, False, self.drift)


cdef inline int take_cached(Stepper self) except -1 nogil:
    find_gradients(self)
    if self.sparse:
        self.deferred_decay = self.lazy.defer_decay(&self.pool, decay(self))
    if not self.updates and self.sums[MAGNITUDE] == 0 and (self.sparse or self.step.l2 == 0):
        return 0
    if self.slices == 1:
        backward_slice(self, 0)
    else:
        parallel_for(&self.pool, backward_slice_task, <void*>self, self.slices)
    return 0


cdef void fill_window(Stepper self, const int64_t* order, int64_t start) noexcept nogil:
    cdef int64_t i
    gather(&self.block, &self.examples, &self.layout.W, order, start, min(self.window, self.examples.count - start))
    self.offset = 0
    if self.sparse and self.slices > 1:
        for i in range(self.block.known):
            self.block.rows[i] *= 2


cdef int take_large(Stepper self, const int64_t* order, int64_t start) except -1 nogil:
    cdef int64_t i
    cdef int width = self.layout.W.width
    self.whole_batch.run(self.weights, order, start, start + self.count)
    for i in range(self.layout.W.bias):
        put(self.dW, i, self.whole_batch.gradient[i], width)
    update_dense(self, 0)
    return 0


cdef void forward_strip_task(void* stepper, int64_t part, int thread) noexcept nogil:
    forward_strip(<Stepper>stepper, part)


cdef void forward_slice_task(void* stepper, int64_t part, int thread) noexcept nogil:
    forward_slice(<Stepper>stepper, part)


cdef void backward_slice_task(void* stepper, int64_t part, int thread) noexcept nogil:
    backward_slice(<Stepper>stepper, part)
