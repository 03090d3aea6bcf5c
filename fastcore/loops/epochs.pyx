"""The epoch loop: shuffling, the schedule, the history, and when to stop."""

cimport cython
from cpython.time cimport monotonic
from libc.math cimport INFINITY, M_PI, cos, fabs, isfinite, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from ..kernels.signatures cimport Step
from ..runtime.buffers cimport Arena, Reals, all_finite, get, index_at, put
from ..runtime.matrix cimport Matrix, row_start
from ..runtime.threadpool cimport Pacer, check_signals, end_lap
from .columns cimport elastic_net
from .lazy_penalty cimport SHORTEST_DEFERRAL
from .passes cimport LOSS, MAGNITUDE, LossGradient, Shape, row_work, weights_of
from .shuffling cimport order_epoch
from .steps cimport Stepper

cdef enum Schedule:
    CONSTANT
    INVERSE_ROOT
    COSINE

cdef enum:
    SHORTEST_PERIOD = 1000  # rows: the least that the inverse-root schedule counts as an epoch
    HISTORY_ROOM = 4096

cdef double REPORT_SECONDS = 0.1
cdef dict SCHEDULES = {"constant": CONSTANT, "invsqrt": INVERSE_ROOT, "cosine": COSINE}


@cython.final
cdef class Epochs:
    """Runs a `minibatch.Trainer` on its data. `run` may be called again, to go on."""

    cdef Arena arena
    cdef object trainer
    cdef Stepper stepper
    cdef LossGradient validation
    cdef Pacer pacer
    cdef Schedule schedule
    cdef int64_t* order
    cdef uint64_t seed
    cdef int64_t first_epoch, limit, run_length, patience, stale, steps_between_checks, lap_steps
    cdef double rate, weight, validation_weight, tolerance, best
    cdef bint validates, keeps_best, stops_when_right
    cdef double loss  # of the last epoch
    cdef bint erred  # whether any of its gradients was not 0
    cdef Reals model, best_model
    cdef readonly int64_t epoch
    cdef readonly bint converged, finite
    cdef double[HISTORY_ROOM] losses, validation_losses

    def __init__(self, trainer, data, stopping, validation, double rate, int threads):
        settings = trainer.settings
        self.arena, self.trainer, self.finite = Arena(), trainer, True
        self.stepper = Stepper(data, trainer, threads)
        self.pacer.threads = self.stepper.pool.threads
        self.schedule, self.rate, self.weight = SCHEDULES[settings.schedule], rate, data.total_weight
        self.seed, self.first_epoch, self.run_length = trainer.seed, trainer.epochs, data.run_length
        self.limit, self.patience, self.best = stopping.epochs, stopping.patience, INFINITY
        self.tolerance = -1 if stopping.tolerance is None else stopping.tolerance
        self.keeps_best, self.stops_when_right = stopping.keeps_best, trainer.loss.mistake_driven
        self.model = weights_of(trainer.model, &self.stepper.layout.W)
        cdef double step_work = self.stepper.batch_size * (row_work(&self.stepper.layout) + 500)
        self.steps_between_checks = <int64_t>(1e7 / step_work) + 1
        self.lap_steps = min(2 * self.steps_between_checks, 16)  # a lap that tries the slower way should cost little
        if settings.shuffle and self.stepper.batch_size < data.count:
            self.order = <int64_t*>self.arena.take(data.count * sizeof(int64_t))
        if validation is not None:
            self.validation, self.validates = trainer.loss_pass(validation, threads), True
            self.validation_weight = validation.total_weight
        if self.keeps_best:
            self.best_model = self.arena.take(trainer.model.nbytes)

    def run(self, list losses, list validation_losses, bint one_epoch=False):
        """Trains for a moment or `one_epoch`, adds to the lists, and returns whether there is more to do."""
        cdef int64_t i, done = 0
        cdef double pause = monotonic() + REPORT_SECONDS
        with nogil:
            while self.goes_on() and done < HISTORY_ROOM:
                self.run_epoch(done)
                done += 1
                if one_epoch or monotonic() > pause:
                    break
        losses += [self.losses[i] for i in range(done)]
        if self.validates:
            validation_losses += [self.validation_losses[i] for i in range(done)]
        self.report_counts()
        if self.goes_on():
            if one_epoch:
                self.publish()
            return True
        if self.keeps_best and self.finite:
            memcpy(self.model, self.best_model, self.trainer.model.nbytes)
        else:
            self.publish()
        return False

    def cut_short(self):
        """Makes the next `run` end the fit."""
        self.limit = self.epoch

    def take_steps(self):
        """The steps of one epoch, and its loss. The weights mean nothing until `finish` is called."""
        with nogil:
            self.step_through()
        return self.loss

    def finish(self):
        with nogil:
            self.stepper.settle()
            self.publish()
        self.report_counts()

    def backup(self):
        return Backup(self.stepper, self.rate)

    cdef int report_counts(self) except -1:
        trainer = self.trainer
        trainer.epochs = self.first_epoch + self.epoch
        trainer.steps, trainer.seen, trainer.averaged = self.stepper.steps, self.stepper.seen, self.stepper.averaged
        return 0

    cdef inline bint goes_on(self) noexcept nogil:
        return self.epoch < self.limit and self.finite and not self.converged

    cdef inline double rate_at(self, int64_t start) noexcept nogil:
        cdef int64_t count = self.stepper.examples.count
        if self.schedule == INVERSE_ROOT:
            return self.rate / sqrt(1 + self.stepper.seen / <double>max(count, SHORTEST_PERIOD))
        if self.schedule == COSINE:
            return self.rate * 0.5 * (1 + cos(M_PI * (self.epoch + start / <double>count) / self.limit))
        return self.rate

    cdef int step_through(self) except -1 nogil:
        cdef int64_t start = 0, countdown = self.steps_between_checks, count = self.stepper.examples.count
        cdef double loss = 0, magnitude = 0
        if self.order != NULL:
            order_epoch(self.order, count, self.seed, self.first_epoch + self.epoch, self.run_length)
        while start < count and isfinite(loss):
            self.stepper.take(self.order, start, self.rate_at(start))
            loss += self.stepper.sums[LOSS]
            magnitude += self.stepper.sums[MAGNITUDE]
            start += self.stepper.batch_size
            if self.stepper.slices > 1 and self.stepper.steps % self.lap_steps == 0:
                end_lap(&self.pacer, &self.stepper.pool)
            countdown -= 1
            if countdown == 0:
                countdown = self.steps_between_checks
                check_signals(&self.stepper.pool)
        self.epoch += 1
        self.finite, self.erred = isfinite(loss), magnitude != 0
        self.loss = loss / self.weight if self.weight else 0
        return 0

    cdef int run_epoch(self, int64_t entry) except -1 nogil:
        self.step_through()
        self.stepper.settle()
        self.losses[entry] = self.loss
        if self.validates:
            self.publish()
            self.validation.run(self.model, NULL, 0, self.validation.examples.count)
            self.validation_losses[entry] = self.validation.sums[LOSS] / self.validation_weight
            self.finite &= isfinite(self.validation_losses[entry])
        if self.keeps_best:
            self.check_stopping(self.validation_losses[entry])
        elif self.tolerance >= 0 and (self.loss > 0 or not self.erred):  # a perceptron's zero weights err with no loss
            self.check_stopping(self.losses[entry] + self.penalty())
        if self.tolerance >= 0 and self.stops_when_right and not self.erred:
            self.converged = True
        return 0

    cdef void check_stopping(self, double score) noexcept nogil:
        cdef Shape* W = &self.stepper.layout.W
        self.stale = 0 if score < self.best * (1 - max(self.tolerance, 0)) or self.epoch == 1 else self.stale + 1
        self.converged = self.tolerance >= 0 and self.stale >= self.patience
        if score < self.best:
            self.best = score
            if self.keeps_best:
                memcpy(self.best_model, self.model, W.size * W.width)

    cdef double penalty(self) noexcept nogil:
        cdef Shape W = self.stepper.layout.W
        cdef Step step = self.stepper.step
        cdef Reals weights = self.stepper.weights
        cdef int64_t j, k
        cdef double w, line, total = 0
        if step.l1 == 0 and step.l2 == 0:
            return 0
        if self.stepper.factor == NULL:  # the padding is 0
            return elastic_net(weights, W.bias, W.width, step.l1, step.l2)
        for j in range(self.stepper.layout.X.features):
            line = 0
            for k in range(W.outputs):
                w = get(weights, k * W.output_stride + j * W.feature_stride, W.width)
                line += step.l1 * fabs(w) + 0.5 * step.l2 * w * w
            total += line * get(self.stepper.factor, j, W.width)
        return total

    cdef void publish(self) noexcept nogil:
        """Updates the model that users see. Without averaging, it is the weights themselves."""
        cdef Shape W = self.stepper.layout.W
        cdef int64_t i
        if self.stepper.averaged:
            for i in range(W.size):
                put(self.model, i, self.stepper.summed[i] / self.stepper.averaged, W.width)
        elif self.model != self.stepper.weights:
            memcpy(self.model, self.stepper.weights, W.size * W.width)


@cython.final
cdef class Backup:
    """The weights that an epoch may change, so that a failed piece of a stream is undone at the cost of its entries."""

    cdef Arena arena
    cdef Stepper stepper
    cdef int64_t* lines  # of `length` weights each
    cdef int64_t count, length
    cdef Reals saved

    def __init__(self, Stepper stepper, double rate):
        cdef Matrix* X = &stepper.layout.X
        cdef Shape* W = &stepper.layout.W
        cdef int64_t i, steps = stepper.examples.count // stepper.batch_size + 1
        cdef int64_t entries = row_start(X, X.rows) if stepper.sparse else X.features
        # Idle weights stay as they are until the lazy penalty is settled.
        cdef bint settles = steps > SHORTEST_DEFERRAL or steps * rate * stepper.step.scale**2 * stepper.step.l2 > 0.5
        cdef bint whole = settles or 8 * entries > X.features
        self.arena, self.stepper = Arena(), stepper
        self.count = 1 if whole else entries + stepper.whole.adjusted_count + 1
        self.length = W.size if whole else W.stride
        self.lines = <int64_t*>self.arena.take(self.count * sizeof(int64_t))
        self.saved = self.arena.take(self.count * self.length * W.width)
        if not whole:
            for i in range(entries):
                self.lines[i] = index_at(X.indices, i, X.index_width)
            memcpy(self.lines + entries, stepper.whole.adjusted, stepper.whole.adjusted_count * sizeof(int64_t))
            self.lines[self.count - 1] = X.features  # the intercepts
        self.copy(self.saved, False)

    cdef void copy(self, Reals kept, bint back) noexcept:
        cdef int64_t i, size = self.length * self.stepper.layout.W.width
        cdef const int64_t* lines = self.lines
        cdef Reals weights = self.stepper.weights
        for i in range(self.count):
            if back:
                memcpy(weights + lines[i] * size, kept + i * size, size)
            elif size == 4:  # a constant size spares the call
                memcpy(kept + i * 4, weights + lines[i] * 4, 4)
            else:
                memcpy(kept + i * size, weights + lines[i] * size, size)

    def is_finite(self):
        """Whether those weights are all finite now."""
        cdef int width = self.stepper.layout.W.width
        cdef Reals present = self.stepper.weights
        if self.length != self.stepper.layout.W.size:
            present = self.arena.take(self.count * self.length * width)
            self.copy(present, False)
        return all_finite(present, self.count * self.length, width)

    def restore(self):
        self.copy(self.saved, True)
