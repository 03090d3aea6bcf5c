"""The pass of the proximal Newton solver: the loss, its gradient and, on request, its curvature, all in one pass.

A Gram matrix is Σ weight · x xᵀ over rows. It may be estimated from rows drawn in proportion to their leverage, which
always includes the few rows that alone carry some column.
"""

from cython cimport floating
from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset
from scipy.linalg.cython_blas cimport dsyrk, ssyrk

from ..kernels.signatures cimport Gram, Outcome, Pack, Product
from ..runtime.buffers cimport FLOAT64, Reals, float_dtype, get, put, round_up, writable
from ..runtime.matrix cimport Matrix
from ..runtime.threadpool cimport ThreadPool, parallel_for, tasks_worth
from .centred cimport CentredPass
from .hessian cimport SelectedHessian
from .passes cimport CHUNK_WORK, LOSS, TOTALS, Block, Shape, row_of, score_block, soften, weights_of

cpdef enum Form:
    NONE
    DIAGONAL  # of the Hessian, uncentred
    SHARED  # one Gram matrix, weighted by the outputs' mean curvature
    BLOCKS  # one for each output
    PAIRS  # one for each pair k < l of softmax outputs, weighted by p_k p_l: together, the whole Hessian
    EXACT  # nothing but a `SelectedHessian`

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


cdef class LossCurvature(CentredPass):
    cdef bint coupled
    cdef int64_t plain_round_size, short_round_size  # the second is for rounds whose rows' curvature is kept
    # The request in flight
    cdef Form form
    cdef double blend
    cdef SelectedHessian selected
    cdef double* kept  # outputs × the round's rows: the loss kernel's curvature, for `selected`
    cdef double* factors  # and what multiplies each row there
    cdef Product squared
    cdef Pack pack
    cdef Gram gram  # NULL for BLAS
    cdef Reals reach  # a row's leverage on output k is its curvature times Σ_j reach[k, j] x_j². NULL takes all.
    cdef Reals grams
    cdef double* row_weights  # outputs × the round's rows: their weights in the Gram matrices,
    cdef float* reaches  # and their leverages for each unit of weight
    cdef Batch* batches  # one for each thread
    cdef int64_t gram_count, parts, packed_stride, packed_rows

    def __init__(self, data, plan, loss, centre, bint fit_intercept, int threads):
        kernel = plan.loss(loss.name, soft=data.soft, curved=True)
        CentredPass.__init__(self, data, plan, kernel, centre, fit_intercept, threads)
        self.coupled, self.plain_round_size = loss.coupled, self.round_size
        self.short_round_size = min(
            self.examples.count, self.round_size, 65536, max(ROUND_ENTRIES // self.layout.W.outputs, 1024)
        )

    def evaluate(self, parameters, gradient, Form form=NONE, totals=None, out=None, reach=None, selected=None, blend=0):
        """Returns the weighted sum of losses, and fills `gradient`. Unless `form` is NONE, it also fills `totals` with
        each output's summed curvature, and `out`: outputs × features for a diagonal, else parts × matrices × columns
        × columns. That must come zeroed, and gets upper triangles, to be summed over the parts.
        """
        cdef int64_t outputs = self.layout.W.outputs
        self.prepare(form, reach, out, selected)
        self.blend = blend
        self.sum_at(parameters, gradient)
        if form == DIAGONAL:
            self.unload_squares(out)
        if form != NONE:
            memcpy(writable(totals, FLOAT64, outputs), self.sums + TOTALS + outputs, outputs * sizeof(double))
        self.selected = None
        return self.sums[LOSS]

    cdef int prepare(self, Form form, reach, out, SelectedHessian selected) except -1:
        cdef Shape* W = &self.layout.W
        self.form, self.reach, self.round_size = form, weights_of(reach, W), self.plain_round_size
        self.selected = selected
        if selected is not None:
            self.round_size = self.short_round_size
            if self.kept == NULL:
                self.kept = <double*>self.arena.take((W.outputs + 1) * self.short_round_size * sizeof(double))
                self.factors = self.kept + W.outputs * self.short_round_size
        if reach is not None:
            self.squared = <Product><uintptr_t>self.plan.forward_squared
        if form == DIAGONAL:
            self.prepare_squares()
        elif SHARED <= form <= PAIRS:
            if self.batches == NULL:
                self.prepare_grams()
            self.parts, self.gram_count = out.shape[0], out.shape[1]
            self.grams = writable(out, float_dtype(W.width), self.parts * self.gram_count * self.columns * self.columns)
            self.round_size = min(
                self.short_round_size, <int64_t>(LONGEST_GRAM_WORK / (self.columns * self.columns)) + PACKED_ROWS
            )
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
        self.row_weights = <double*>self.arena.take(W.outputs * self.short_round_size * sizeof(double))
        self.reaches = <float*>self.arena.take(W.outputs * self.short_round_size * sizeof(float))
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
        cdef int64_t k, i, place = start - self.start
        if self.layout.W.width == 4:
            soften(block, <float*>block.curvature, self.layout.W.outputs, self.blend, self.coupled)
        else:
            soften(block, <double*>block.curvature, self.layout.W.outputs, self.blend, self.coupled)
        for k in range(self.layout.W.outputs if self.selected is not None else 0):
            for i in range(block.count):
                self.kept[k * self.short_round_size + place + i] = get(
                    block.curvature, k * block.stride + i, self.layout.W.width
                )
        if self.reach != NULL:
            score_block(self.squared, &self.layout, block, self.reach)
        if self.layout.W.width == 4:
            note_curvature(self, block, <float*>block.curvature, place, chunk)
        else:
            note_curvature(self, block, <double*>block.curvature, place, chunk)
        if self.reach != NULL and self.form == EXACT:
            self.draw(block, start)
        if self.reach != NULL:  # a huge leverage, left in the padding of a shorter block, would overflow its loss
            memset(block.scores, 0, self.layout.W.outputs * block.stride * self.layout.W.width)
        if self.form == DIAGONAL:
            self.add_squares(block, chunk, block.curvature)

    cdef void draw(self, Block* block, int64_t start) noexcept nogil:
        """For `selected`: each row's factor is 1 / its chance of being drawn, or 0 if it is not."""
        cdef int64_t i, k, at
        cdef int width = self.layout.W.width
        cdef uint64_t random = start * 0x9E3779B97F4A7C15ULL
        cdef double chance
        for i in range(block.count):
            chance = 0
            for k in range(self.layout.W.outputs):
                at = k * block.stride + i
                chance += get(block.curvature, at, width) * get(block.scores, at, width)
            self.factors[start - self.start + i] = is_drawn(chance, &random) / min(chance + 1e-300, 1)

    cdef int after_round(self) except -1 nogil:
        cdef ThreadPool alone = self.pool
        cdef double work = <double>(self.stop - self.start) * self.gram_count * self.columns * (self.columns + 30)
        cdef bint shared
        alone.threads = 1
        if self.selected is not None:
            self.selected.add(
                self.start, self.stop, self.kept, self.short_round_size, self.factors if self.reach else NULL
            )
        if self.form == DIAGONAL:
            self.collect_squares()
        elif SHARED <= self.form <= PAIRS:
            shared = tasks_worth(work, 4 * CHUNK_WORK) > 1
            parallel_for(&self.pool if shared else &alone, add_gram, <void*>self, self.parts * self.gram_count)
        return 0

    cdef void add_gram(self, int64_t task, Batch* batch) noexcept nogil:
        cdef int64_t i, count = 0, rows = self.stop - self.start, part = task // self.gram_count
        cdef int64_t k = task % self.gram_count, l = k
        if self.form == PAIRS:  # pairs are numbered (0, 1), (0, 2), (1, 2), (0, 3), …
            l = 1
            while k >= l:
                k, l = k - l, l + 1
        cdef const double* row_weights = self.row_weights + k * self.short_round_size
        cdef const double* other_weights = self.row_weights + l * self.short_round_size
        cdef const float* reaches = self.reaches + k * self.short_round_size
        cdef const float* other_reaches = self.reaches + l * self.short_round_size
        cdef Reals gram = self.grams + task * self.columns * self.columns * self.layout.W.width
        cdef bint paired = self.form == PAIRS, sampled = self.reach != NULL
        cdef double weight, chance = 1
        cdef uint64_t random = task + (self.start << 24)
        for i in range(rows * part // self.parts, rows * (part + 1) // self.parts):
            weight = row_weights[i] * other_weights[i] if paired else row_weights[i]
            if sampled:
                chance = weight * (reaches[i] + other_reaches[i] if paired else reaches[i])
                if not is_drawn(chance, &random):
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
            self.layout.shift, batch.factors, batch.packed, stride,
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


cdef inline bint is_drawn(double chance, uint64_t* random) noexcept nogil:
    random[0] = random[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return not chance * 4294967296.0 <= <int64_t>(random[0] >> 32)


cdef void add_gram(void* job, int64_t task, int thread) noexcept nogil:
    (<LossCurvature>job).add_gram(task, (<LossCurvature>job).batches + thread)


cdef void note_curvature(
    LossCurvature job, Block* block, floating* curvature, int64_t place, int64_t chunk
) noexcept nogil:
    """Turns the loss kernel's curvature into weighted second derivatives, and keeps what the Gram matrices need."""
    cdef int64_t i, k, count = block.count, outputs = job.layout.W.outputs
    cdef const floating* weights = <floating*>block.weights
    cdef floating* line
    cdef const floating* reach
    cdef double* totals = job.partial_sums + chunk * job.sums_stride + TOTALS + outputs
    cdef double* row_weights = job.row_weights + place
    cdef float* reaches = job.reaches + place
    cdef floating coupled = job.coupled
    cdef double total, other_total, share = 1.0 / outputs
    cdef bint sampled = job.reach != NULL
    if job.form == SHARED:
        for i in range(count):
            row_weights[i], reaches[i] = 0, 0
    for k in range(outputs):
        line, reach = curvature + k * block.stride, <floating*>block.scores + k * block.stride
        if job.form == PAIRS:
            for i in range(count):
                row_weights[i] = line[i]
            if job.examples.weights != NULL:
                for i in range(count):
                    row_weights[i] *= sqrt(weights[i])
        for i in range(count):
            line[i] *= weights[i] * fabs(1 - coupled * line[i])
        total = other_total = 0
        for i in range(0, count - 1, 2):
            total += line[i]
            other_total += line[i + 1]
        totals[k] += total + other_total + (line[count - 1] if count & 1 else 0)
        if job.form == SHARED:
            for i in range(count):
                row_weights[i] += share * line[i]
                reaches[i] += <float>(share * line[i] * reach[i])
        elif job.form == BLOCKS or job.form == PAIRS:
            if job.form == BLOCKS:
                for i in range(count):
                    row_weights[i] = line[i]
            if sampled:
                for i in range(count):
                    reaches[i] = <float>reach[i]
            row_weights += job.short_round_size
            reaches += job.short_round_size
    if job.form == SHARED and sampled:
        for i in range(count):
            reaches[i] /= <float>row_weights[i]
