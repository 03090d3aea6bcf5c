"""Passes in the exact solver's coordinates, and the pass of its certificate.

Parameters are outputs × columns. The columns are X's, less `centre`, and then one of ones if there is an intercept.
"""

from libc.stdint cimport uintptr_t
from libc.string cimport memcpy

from ..kernels.signatures cimport LossKernel
from ..runtime.buffers cimport FLOAT64, Arena, Array, array_of, put, readable, writable
from .passes cimport (
    LOSS, MAGNITUDE, TOTALS, WINDOW, Examples, Layout, Shape, apply_loss, examples_of, gather, layout_of, new_block,
    score_block, set_weights, weights_of,
)


cdef class CentredPass(LossGradient):
    def __init__(self, data, plan, kernel, centre, bint fit_intercept, int threads):
        LossGradient.__init__(self, data, plan, kernel, threads, shift=plan.per_feature(centre))
        self.plan, self.held, self.shifted = plan, (self.held, centre), plan.shifted
        self.centre = <double*>readable(centre, FLOAT64, plan.features)
        self.columns = self.layout.X.features + fit_intercept
        self.own_weights = self.arena.take(self.layout.W.size * self.layout.W.width)

    cdef bint is_curved(self) noexcept:
        return True

    cdef int load(self, parameters, Reals weights) except -1:
        cdef Shape* W = &self.layout.W
        cdef int64_t j, k, features = self.layout.X.features
        cdef Array coef = array_of(parameters)
        if (coef.rows, coef.columns) != (W.outputs, self.columns):
            raise ValueError(f"Expected {W.outputs} × {self.columns} parameters.")
        cdef const double* line = <double*>readable(parameters, FLOAT64, W.outputs * self.columns)
        cdef double bias
        with nogil:
            set_weights(&self.layout, &coef, weights)
            for k in range(W.outputs if self.columns > features else 0):
                bias = line[features]
                for j in range(0 if self.shifted else features):
                    bias -= line[j] * self.centre[j]
                put(weights, W.bias + k, bias, W.width)
                line += self.columns
        return 0

    cdef int sum_at(self, parameters, double[:, ::1] gradient) except -1:
        cdef int64_t k
        if gradient.shape[0] != self.layout.W.outputs or gradient.shape[1] != self.columns:
            raise ValueError("The gradient must have the parameters' shape.")
        self.load(parameters, self.own_weights)
        with nogil:
            self.run(self.own_weights, NULL, 0, self.examples.count)
            self.unload(self.gradient, gradient, not self.shifted)
            for k in range(self.layout.W.outputs if self.columns > self.layout.X.features else 0):
                gradient[k, self.columns - 1] = self.sums[TOTALS + k]
        return 0

    cdef void unload(self, const double* flat, double[:, ::1] out, bint centring) noexcept nogil:
        cdef Shape W = self.layout.W
        cdef int64_t j, k, first, features = self.layout.X.features
        cdef double total
        for first in range(0, features, 256):  # in strips, since for CSR this transposes
            for k in range(W.outputs):
                total = self.sums[TOTALS + k] if centring else 0
                for j in range(first, min(first + 256, features)):
                    out[k, j] = flat[k * W.output_stride + j * W.feature_stride] - total * self.centre[j]

    cdef int prepare_squares(self) except -1:
        if self.squares == NULL:
            self.backward_squared = <Product><uintptr_t>self.plan.backward_squared
            self.partial_squares = self.arena.take(self.chunks * self.layout.W.size * self.layout.W.width)
            self.squares = <double*>self.arena.take(self.layout.W.size * sizeof(double))
        return 0

    cdef void add_squares(self, Block* block, int64_t chunk, Reals factors) noexcept nogil:
        self.add(self.backward_squared, block, self.partial_squares, chunk, factors)

    cdef int collect_squares(self) except -1 nogil:
        return self.collect(self.partial_squares, self.squares)

    cdef int unload_squares(self, double[:, ::1] out) except -1:
        if out.shape[0] != self.layout.W.outputs or out.shape[1] != self.layout.X.features:
            raise ValueError("Expected room for outputs × features.")
        self.unload(self.squares, out, False)
        return 0


cdef class DualPoint(CentredPass):
    """Sums over a dual point G, in float64: see `kernels.duals.dual_point`. Its `duals` are given, as examples ×
    outputs, or else it is the loss's gradient, linearised, after two steps.
    """

    cdef const double* duals
    cdef bint has_second
    cdef Reals first_step, second_step

    def __init__(self, data, plan, loss, centre, bint fit_intercept, int threads, duals=None):
        kernel = plan.dual_point(loss.name, soft=data.soft, given=duals is not None)
        CentredPass.__init__(self, data, plan, kernel, centre, fit_intercept, threads)
        self.held, self.duals = (self.held, duals), <double*>readable(duals, FLOAT64, data.count * data.outputs)
        self.first_step = self.arena.take(self.layout.W.size * sizeof(double))
        self.second_step = self.arena.take(self.layout.W.size * sizeof(double))

    def evaluate(self, parameters, steps, products, squares):
        """Fills `products` with Xᵀ(s · G), and `squares` with the sums of its terms' squares. Returns the loss, its
        Fenchel-Young gap, and the number of scores that the step moves far.
        """
        self.load(steps[0], self.first_step)
        self.load(steps[1], self.second_step)
        self.has_second = steps[1].any()
        self.prepare_squares()
        self.sum_at(parameters, products)
        self.unload_squares(squares)
        return self.sums[LOSS], self.sums[MAGNITUDE], self.sums[TOTALS + self.layout.W.outputs]

    def evaluate_given(self, weights):
        """The loss, its gap and the products, for given duals. The weights and products are laid out by the plan."""
        products = self.plan.zeros()
        self.gradient = <double*>weights_of(products, &self.layout.W)
        return self.total_loss(weights), self.sums[MAGNITUDE], products

    cdef void before_block(self, Block* block, int64_t start) noexcept nogil:
        cdef int64_t i, k, outputs = self.layout.W.outputs
        if self.duals == NULL:
            score_block(self.forward, &self.layout, block, self.first_step)
            memcpy(block.curvature, block.scores, outputs * block.stride * sizeof(double))
            if self.has_second:
                score_block(self.forward, &self.layout, block, self.second_step)
                for i in range(outputs * block.stride):
                    (<double*>block.curvature)[i] += (<double*>block.scores)[i]
            return
        for k in range(outputs):
            for i in range(block.count):
                (<double*>block.curvature)[k * block.stride + i] = self.duals[(start + i) * outputs + k]

    cdef void after_block(self, Block* block, int64_t start, int64_t chunk) noexcept nogil:
        cdef int64_t i
        cdef double* G = <double*>block.scores
        if self.duals == NULL:
            for i in range(self.layout.W.outputs * block.stride):
                (<double*>block.curvature)[i] = G[i] * G[i]
            self.add_squares(block, chunk, block.curvature)

    cdef int after_round(self) except -1 nogil:
        return self.collect_squares() if self.duals == NULL else 0


def make_feasible(data, plan, loss, duals):
    """Moves duals, examples × outputs, into the conjugate's domain. Returns their Fenchel-Young gap at scores of 0."""
    cdef Arena arena = Arena()
    cdef Layout layout = layout_of(data.X, plan)
    cdef Examples examples = examples_of(data)
    cdef Block block = new_block(arena, &layout.W, WINDOW, data.soft, True)
    cdef LossKernel kernel = <LossKernel><uintptr_t>plan.dual_point(loss.name, soft=data.soft, given=True)
    cdef int64_t i, k, start = 0, outputs = layout.W.outputs
    cdef double* own = <double*>writable(duals, FLOAT64, examples.count * outputs)
    cdef double* sums = <double*>arena.take((TOTALS + outputs + 1) * sizeof(double))
    cdef double* scores = <double*>block.scores
    with nogil:
        while start < examples.count:
            gather(&block, &examples, &layout.W, NULL, start, min(WINDOW, examples.count - start))
            for k in range(outputs):
                for i in range(block.count):
                    scores[k * block.stride + i] = 0
                    (<double*>block.curvature)[k * block.stride + i] = own[i * outputs + k]
            apply_loss(kernel, &block, outputs, block.scores, 0, block.count, sizeof(double), sums)
            for i in range(block.count):
                for k in range(outputs):
                    own[i * outputs + k] = scores[k * block.stride + i] / (<double*>block.weights)[i]
            start, own = start + block.count, own + block.count * outputs
    return sums[MAGNITUDE]
