"""The pass of the exact solvers: the loss, its gradient and, on request, its curvature, all in one pass.

Parameters are outputs × columns. The columns are X's, less `centre`, and then a column of ones if there is an
intercept. A Gram matrix is Σ weight · x xᵀ over rows; it may be estimated from rows drawn in proportion to their
leverage, which always includes the few rows that alone carry some column.
"""

from cython cimport floating
from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset
from scipy.linalg.cython_blas cimport dsyrk, ssyrk

from ..kernels.signatures cimport Gram, Outcome, Pack, Product
from ..runtime.buffers cimport FLOAT64, Array, Reals, array_of, float_dtype, get, put, readable, round_up, writable
from ..runtime.matrix cimport Matrix
from ..runtime.threadpool cimport ThreadPool, parallel_for, tasks_worth
from .passes cimport CHUNK_WORK, LOSS, TOTALS, Block, LossGradient, Shape, row_of, score_block, set_weights, weights_of

cpdef enum Form:
    NONE
    DIAGONAL  # of the Hessian, uncentred
    SHARED  # one Gram matrix, weighted by the outputs' mean curvature
    BLOCKS  # one for each output
    PAIRS  # one for each pair k < l of softmax outputs, weighted by p_k p_l: together, the whole Hessian

cdef enum:
    PACKED_ROWS = 256
    FEW_COLUMNS = 128  # up to here our own Gram kernel beats BLAS
    ROUND_ENTRIES = 1 << 20  # of the outputs × rows that wait for the Gram matrices

cdef double LONGEST_GRAM_WORK = 2e10


cdef struct Batch:
    # Rows on their way into a Gram matrix.
    int64_t* rows
    double* factors
    Reals packed
    Reals tiles  # our own kernel's sums


cdef class LossCurvature(LossGradient):
    cdef object plan
    cdef const double* centre
    cdef bint coupled, shifted
    cdef int64_t columns, plain_round_size
    cdef Reals own_weights
    # The request in flight
    cdef Form form
    cdef double blend
    cdef Product squared
    cdef Pack pack
    cdef Gram gram  # NULL for BLAS
    cdef Reals reach  # a row's leverage on output k is its curvature times Σ_j reach[k, j] x_j². NULL takes all.
    cdef Reals partial_diagonals, rounded_centre, grams
    cdef double* diagonal
    cdef double* bends  # outputs × the round's rows: their weights in the Gram matrices,
    cdef float* reaches  # and their leverages for each unit of weight
    cdef Batch* batches  # one for each thread
    cdef int64_t gram_round_size, gram_count, parts, packed_stride, packed_rows

    def __init__(self, data, plan, loss, centre, bint fit_intercept, int threads):
        kernel = plan.loss(loss.name, soft=data.soft, curved=True)
        shift = plan.per_feature(centre)
        LossGradient.__init__(self, data, plan, kernel, threads, shift=shift)
        self.plan, self.held = plan, (self.held, centre)
        self.centre, self.rounded_centre = <double*>readable(centre, FLOAT64, plan.features), <Reals>self.layout.shift
        self.coupled, self.shifted = loss.coupled, plan.shifted
        self.columns, self.plain_round_size = self.layout.X.features + fit_intercept, self.round_size
        self.own_weights = self.arena.take(self.layout.W.size * self.layout.W.width)

    cdef bint is_curved(self) noexcept:
        return True

    def evaluate(
        self, const double[:, ::1] parameters, double[:, ::1] gradient, Form form, double blend, reach, out, bends
    ):
        """Returns the weighted sum of losses, and fills `gradient`. Unless `form` is NONE, it also fills `bends` with
        each output's summed curvature, and `out`: outputs × features for a diagonal, else parts × matrices × columns
        × columns. That must come zeroed, and gets upper triangles, to be summed over the parts.
        """
        cdef int64_t k
        self.prepare(form, reach, out)
        self.blend = blend
        cdef Array coef = array_of(parameters)
        if (coef.rows, coef.columns) != (self.layout.W.outputs, self.columns):
            raise ValueError(f"Expected {self.layout.W.outputs} × {self.columns} parameters.")
        with nogil:
            set_weights(&self.layout, &coef, self.own_weights)
            self.load_intercepts(parameters)
            self.run(self.own_weights, NULL, 0, self.examples.count)
            self.unload(self.gradient, gradient, not self.shifted)
            if self.columns > self.layout.X.features:
                for k in range(self.layout.W.outputs):
                    gradient[k, self.columns - 1] = self.sums[TOTALS + k]
        if form == DIAGONAL:
            self.unload(self.diagonal, out, False)
        if form != NONE:
            k = self.layout.W.outputs
            memcpy(writable(bends, FLOAT64, k), self.sums + TOTALS + k, k * sizeof(double))
        return self.sums[LOSS]

    cdef void load_intercepts(self, const double[:, ::1] parameters) noexcept nogil:
        cdef Shape* W = &self.layout.W
        cdef int64_t j, k, features = self.layout.X.features
        cdef double bias
        if self.columns > features:
            for k in range(W.outputs):
                bias = parameters[k, features]
                if not self.shifted:
                    for j in range(features):
                        bias -= parameters[k, j] * self.centre[j]
                put(self.own_weights, W.bias + k, bias, W.width)

    cdef void unload(self, const double* flat, double[:, ::1] out, bint centring) noexcept nogil:
        cdef Shape W = self.layout.W
        cdef int64_t j, k, first, features = self.layout.X.features
        cdef double total
        for first in range(0, features, 256):  # in strips, since for CSR this transposes
            for k in range(W.outputs):
                total = self.sums[TOTALS + k] if centring else 0
                for j in range(first, min(first + 256, features)):
                    out[k, j] = flat[k * W.output_stride + j * W.feature_stride] - total * self.centre[j]

    cdef int prepare(self, Form form, reach, out) except -1:
        cdef Shape* W = &self.layout.W
        self.form, self.reach, self.round_size = form, weights_of(reach, W), self.plain_round_size
        if form == DIAGONAL:
            self.squared = <Product><uintptr_t>self.plan.backward_squared
            if self.diagonal == NULL:
                self.partial_diagonals = self.arena.take(self.chunks * W.size * W.width)
                self.diagonal = <double*>self.arena.take(W.size * sizeof(double))
        elif form != NONE:
            if self.batches == NULL:
                self.prepare_grams()
            if reach is not None:
                self.squared = <Product><uintptr_t>self.plan.forward_squared
            self.parts, self.gram_count = out.shape[:2]
            self.grams = writable(out, float_dtype(W.width), self.parts * self.gram_count * self.columns * self.columns)
            self.round_size = self.gram_round_size
        return 0

    cdef int prepare_grams(self) except -1:
        cdef Shape* W = &self.layout.W
        cdef Batch* batch
        cdef int64_t rows = PACKED_ROWS
        self.pack, self.packed_stride = <Pack><uintptr_t>self.plan.pack, round_up(self.columns, 16) | 16
        if self.columns <= FEW_COLUMNS:
            self.gram, self.packed_stride = <Gram><uintptr_t>self.plan.gram, round_up(self.columns + 16, 16) | 16
            rows = max(32, 24576 // (self.packed_stride * W.width))  # they stay in L1
        self.packed_rows = rows = min(rows, self.examples.count)
        self.gram_round_size = min(
            self.examples.count, self.plain_round_size, 65536, max(ROUND_ENTRIES // W.outputs, 4096),
            <int64_t>(LONGEST_GRAM_WORK / (self.columns * self.columns)) + PACKED_ROWS,
        )
        self.bends = <double*>self.arena.take(W.outputs * self.gram_round_size * sizeof(double))
        self.reaches = <float*>self.arena.take(W.outputs * self.gram_round_size * sizeof(float))
        self.batches = <Batch*>self.arena.take(self.pool.threads * sizeof(Batch))
        for batch in self.batches[: self.pool.threads]:
            batch.rows = <int64_t*>self.arena.take((rows + 1) * sizeof(int64_t))
            batch.factors = <double*>self.arena.take((rows + 1) * sizeof(double))
            batch.packed = self.arena.take(rows * self.packed_stride * W.width)
            if self.gram != NULL:
                batch.tiles = self.arena.take((self.columns + 8) * self.packed_stride * W.width)
        return 0

    cdef void after_block(self, Block* block, int64_t start, int64_t chunk) noexcept nogil:
        if self.form == NONE:
            return
        if self.blend and self.layout.W.width == 4:
            blend_curvature(self, block, <float*>block.curvature)
        elif self.blend:
            blend_curvature(self, block, <double*>block.curvature)
        if self.reach != NULL:
            score_block(self.squared, &self.layout, block, self.reach)
        if self.layout.W.width == 4:
            note_curvature(self, block, <float*>block.curvature, start - self.start, chunk)
        else:
            note_curvature(self, block, <double*>block.curvature, start - self.start, chunk)
        if self.reach != NULL:  # a huge leverage, left in the padding of a shorter block, would overflow its loss
            memset(block.scores, 0, self.layout.W.outputs * block.stride * self.layout.W.width)
        if self.form == DIAGONAL:
            self.add(self.squared, block, self.partial_diagonals, chunk, block.curvature)

    cdef int after_round(self) except -1 nogil:
        cdef ThreadPool alone = self.pool
        cdef double work = <double>(self.stop - self.start) * self.gram_count * self.columns * (self.columns + 30)
        alone.threads = 1
        if self.form == DIAGONAL:
            self.collect(self.partial_diagonals, self.diagonal)
        elif self.form != NONE:
            parallel_for(&self.pool if tasks_worth(work, 4 * CHUNK_WORK) > 1 else &alone, add_gram, <void*>self, self.parts * self.gram_count)
        return 0

    cdef void add_gram(self, int64_t task, Batch* batch) noexcept nogil:
        cdef int64_t i, count = 0, rows = self.stop - self.start, part = task // self.gram_count
        cdef int64_t k = task % self.gram_count, l = k
        if self.form == PAIRS:  # pairs are numbered (0, 1), (0, 2), (1, 2), (0, 3), …
            l = 1
            while k >= l:
                k, l = k - l, l + 1
        cdef const double* bends = self.bends + k * self.gram_round_size
        cdef const double* other_bends = self.bends + l * self.gram_round_size
        cdef const float* reaches = self.reaches + k * self.gram_round_size
        cdef const float* other_reaches = self.reaches + l * self.gram_round_size
        cdef Reals gram = self.grams + task * self.columns * self.columns * self.layout.W.width
        cdef bint paired = self.form == PAIRS, sampled = self.reach != NULL
        cdef double weight, chance = 1
        cdef uint64_t random = task + (self.start << 24)
        for i in range(rows * part // self.parts, rows * (part + 1) // self.parts):
            weight = bends[i] * other_bends[i] if paired else bends[i]
            if sampled:
                chance = weight * (reaches[i] + other_reaches[i] if paired else reaches[i])
                random = random * 6364136223846793005ULL + 1442695040888963407ULL
                if chance * 4294967296.0 <= <int64_t>(random >> 32):
                    continue
            if weight > 0:
                batch.rows[count] = row_of(&self.examples, self.start + i)
                batch.factors[count] = sqrt(weight / chance if chance < 1 else weight)
                count += 1
                if count == self.packed_rows:
                    self.add_batch(gram, batch, count)
                    count = 0
        if count:
            self.add_batch(gram, batch, count)
        if self.gram != NULL:
            self.move_tiles(batch.tiles, gram)

    cdef void move_tiles(self, Reals tiles, Reals gram) noexcept nogil:
        cdef int64_t i, j, size = self.columns, stride = self.packed_stride
        cdef int width = self.layout.W.width
        for i in range(size):
            for j in range(i, size):
                put(gram, i * size + j, get(gram, i * size + j, width) + get(tiles, i * stride + j, width), width)
        memset(tiles, 0, (size + 8) * stride * width)

    cdef void add_batch(self, Reals gram, Batch* batch, int count) noexcept nogil:
        cdef Matrix* X = &self.layout.X
        cdef int i, size = self.columns, stride = self.packed_stride, width = self.layout.W.width
        cdef float unit = 1
        cdef double one = 1
        cdef Outcome unused
        self.pack(
            &unused, &unused, X.values, X.indices, X.starts, X.stride, X.features, batch.rows, count,
            self.rounded_centre, batch.factors, batch.packed, stride,
        )
        if size > X.features:
            for i in range(count):
                put(batch.packed, i * stride + X.features, batch.factors[i], width)
        if self.gram != NULL:
            self.gram(&unused, &unused, batch.packed, count, size, stride, batch.tiles)
        elif width == 4:
            ssyrk(b"L", b"N", &size, &count, &unit, <float*>batch.packed, &stride, &unit, <float*>gram, &size)
        else:
            dsyrk(b"L", b"N", &size, &count, &one, <double*>batch.packed, &stride, &one, <double*>gram, &size)


cdef void add_gram(void* sweep, int64_t task, int thread) noexcept nogil:
    (<LossCurvature>sweep).add_gram(task, (<LossCurvature>sweep).batches + thread)


cdef void blend_curvature(LossCurvature sweep, Block* block, floating* curvature) noexcept nogil:
    """Takes the curvature at probabilities that are moved part of the way to their targets.

    A row that is confidently wrong has almost no curvature, so Newton's step would overshoot, and one that is right
    loses curvature along the step, which falls short. Blending mends both, and near the optimum nearly cancels out.
    """
    cdef int64_t i, k
    cdef floating* line
    cdef floating* slopes
    cdef floating* weights = <floating*>block.weights
    cdef floating blend = sweep.blend, kept = 1 - sweep.blend, tiny = 1e-37
    for k in range(sweep.layout.W.outputs):
        line, slopes = curvature + k * block.stride, <floating*>block.scores + k * block.stride
        if sweep.examples.weights != NULL:
            for i in range(block.count):
                slopes[i] /= weights[i] + tiny
        if sweep.coupled:
            for i in range(block.count):
                line[i] -= blend * slopes[i]
        else:
            for i in range(block.count):
                line[i] = kept * (line[i] + blend * slopes[i] * slopes[i])


cdef void note_curvature(
    LossCurvature sweep, Block* block, floating* curvature, int64_t place, int64_t chunk
) noexcept nogil:
    """Turns the loss kernel's curvature into weighted second derivatives, and keeps what the Gram matrices need."""
    cdef int64_t i, k, count = block.count, outputs = sweep.layout.W.outputs
    cdef const floating* weights = <floating*>block.weights
    cdef floating* line
    cdef const floating* reach
    cdef double* totals = sweep.partial_sums + chunk * sweep.sums_stride + TOTALS + outputs
    cdef double* bends = sweep.bends + place
    cdef float* reaches = sweep.reaches + place
    cdef floating coupled = sweep.coupled
    cdef double total, other_total, share = 1.0 / outputs
    cdef bint sampled = sweep.reach != NULL
    if sweep.form == SHARED:
        for i in range(count):
            bends[i], reaches[i] = 0, 0
    for k in range(outputs):
        line, reach = curvature + k * block.stride, <floating*>block.scores + k * block.stride
        if sweep.form == PAIRS:
            for i in range(count):
                bends[i] = line[i]
            if sweep.examples.weights != NULL:
                for i in range(count):
                    bends[i] *= sqrt(weights[i])
        for i in range(count):
            line[i] *= weights[i] * fabs(1 - coupled * line[i])
        total = other_total = 0
        for i in range(0, count - 1, 2):
            total += line[i]
            other_total += line[i + 1]
        totals[k] += total + other_total + (line[count - 1] if count & 1 else 0)
        if sweep.form == SHARED:
            for i in range(count):
                bends[i] += share * line[i]
                reaches[i] += <float>(share * line[i] * reach[i])
        elif sweep.form != DIAGONAL:
            if sweep.form == BLOCKS:
                for i in range(count):
                    bends[i] = line[i]
            if sampled:
                for i in range(count):
                    reaches[i] = <float>reach[i]
            bends += sweep.gram_round_size
            reaches += sweep.gram_round_size
    if sweep.form == SHARED and sampled:
        for i in range(count):
            reaches[i] /= <float>bends[i]


def add_penalty(double[:, ::1] gradient, double weight, const double[:, ::1] parameters, const double[::1] l2, l1):
    """Turns a summed gradient into that of the mean plus the L2 penalty. Returns the whole penalty."""
    cdef int64_t j, k
    cdef const double* thresholds = <double*>readable(l1, FLOAT64, parameters.shape[1])
    cdef double pull, share = 1 / weight, squares = 0, sizes = 0
    for k in range(parameters.shape[0]):
        for j in range(parameters.shape[1]):
            pull = l2[j] * parameters[k, j]
            gradient[k, j] = share * gradient[k, j] + pull
            squares += pull * parameters[k, j]
            if thresholds != NULL:
                sizes += thresholds[j] * fabs(parameters[k, j])
    return 0.5 * squares + sizes
