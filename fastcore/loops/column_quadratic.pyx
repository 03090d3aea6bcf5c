"""The quadratic model of a working set, where its Hessian would cost too much."""

from libc.string cimport memcpy, memset

from .column_store cimport Column, add_column, row_in, value_at
from .quadratic cimport dot, set_weight, value
from .scores cimport line_of
from .terms cimport confined, is_free

cdef double CRAWL = 0.3  # of centred sweeps: until they gain this share of the last one's gain, they beat a jump


cdef ColumnQuadratic column_quadratic(Terms terms, const double* start, const double* gradient, Scores scores):
    cdef ColumnQuadratic model = ColumnQuadratic.__new__(ColumnQuadratic)
    model.lay_out(terms, start, gradient, scores)
    return model


cdef class ColumnQuadratic(Quadratic):
    """The loss's own Hessian, known only through the columns: a coordinate costs as much as its column has entries.

    Its state holds the move U of the scores and, for softmax, each row's mean move under its probabilities.

    Otherwise each intercept is kept at its best for the other weights, as in glmnet. That centres the columns under
    the rows' curvature, and leaves them sparse: the state holds each output's mean move, for the intercept to undo.
    """

    cdef int lay_out(self, Terms terms, const double* start, const double* gradient, Scores scores) except -1:
        cdef int64_t a, stride = scores.block.stride, outputs = scores.layout.W.outputs, count = scores.count
        self.prepare(terms, start, gradient, outputs * stride + (stride if scores.coupled else outputs))
        self.scores, self.U, self.mean = scores, self.x + count, self.x + count + outputs * stride
        with nogil:
            scores.find_diagonal()
        memcpy(self.diagonal, scores.diagonal, count * sizeof(double))
        cdef const double* overlaps = scores.overlaps
        self.centres = <double*>self.arena.take(3 * (count + outputs) * sizeof(double))
        self.spreads, self.masses = self.centres + count, self.centres + 2 * count
        memcpy(self.masses, scores.masses, outputs * sizeof(double))
        for a in range(count):
            self.centres[a] = overlaps[a] / self.masses[scores.weights.output_of[a]]
            self.spreads[a] = max(self.diagonal[a] - self.centres[a] * overlaps[a], 1e-7 * self.diagonal[a])
        self.sweeps_per_jump = 2
        if not scores.coupled and count and scores.weights.column_of[count - 1] == scores.layout.X.features:
            self.centre()
        return 0

    cdef int centre(self) except -1:
        cdef const int64_t* output_of = self.scores.weights.output_of
        cdef double* gradient = <double*>self.arena.take(self.count * sizeof(double))
        cdef int64_t a, intercept
        self.intercepts = <int64_t*>self.arena.take(self.scores.layout.W.outputs * sizeof(int64_t))
        for a in range(self.count):  # it is the last of its output's
            self.intercepts[output_of[a]] = a
        for a in range(self.count):
            intercept = self.intercepts[output_of[a]]
            if a != intercept:
                gradient[a] = self.gradient[a] - self.centres[a] * self.gradient[intercept]
                self.diagonal[a] = self.spreads[a]
        self.given, self.gradient, self.crawl = self.gradient, gradient, CRAWL
        return 0

    cdef double finish(self) noexcept nogil:
        cdef int64_t a, k
        cdef double own, decrease = 0
        for k in range(self.scores.layout.W.outputs if self.intercepts else 0):
            a = self.intercepts[k]
            own = self.given[a] / self.masses[k]
            set_weight(self, a, self.x[a] - self.mean[k] - own)
            decrease += self.given[a] * own
        return decrease

    cdef bint follows(self, int64_t a) noexcept nogil:
        return self.intercepts != NULL and self.intercepts[self.scores.weights.output_of[a]] == a

    cdef double precondition(self, const double* inverse, const double* residual, double* out) noexcept nogil:
        """Solves with the centred diagonal plus, for each output, mass · centres centresᵀ (Sherman and Morrison).

        Columns of one sign, such as common words, share a direction that dwarfs all others. Returns out · residual.
        """
        cdef int64_t a, k, outputs = self.scores.layout.W.outputs
        cdef const int64_t* output_of = self.scores.weights.output_of
        cdef double* along = self.masses + outputs
        cdef double* length = along + outputs
        for k in range(outputs):
            along[k], length[k] = 0, 1 / self.masses[k]
        for a in range(0 if self.intercepts else self.count):
            along[output_of[a]] += self.centres[a] * inverse[a] * residual[a]
            length[output_of[a]] += self.centres[a] * inverse[a] * self.centres[a]
        for k in range(outputs):
            along[k] /= length[k]
        for a in range(self.count):
            out[a] = inverse[a] * (residual[a] - self.centres[a] * along[output_of[a]])
        return dot(out, residual, self.count)

    cdef void aim(self, bint further) noexcept nogil:
        cdef int64_t i
        for i in range(self.scores.layout.W.outputs * self.scores.block.stride):
            self.scores.U[i] = self.U[i] + (self.scores.U[i] if further else 0)

    cdef int jump(self, double negligible, int64_t most_sweeps) except -1 nogil:
        """Conjugate gradients on the free weights, until too many have passed a kink. Those are then put back on it."""
        cdef int64_t a, count = self.count, size = self.state_size, began = self.sweeps
        if self.scratch == NULL:
            with gil:
                self.scratch = <double*>self.arena.take((3 * size + 3 * count) * sizeof(double))
                self.blocked = <char*>self.arena.take(count)
        # These three are laid out as the state is.
        cdef double* step = self.scratch
        cdef double* direction = step + size
        cdef double* saved = direction + size
        cdef double* residual = saved + size
        cdef double* product = residual + count
        cdef double* inverse = product + count  # of the diagonal, or 0 for a weight that is not free
        cdef double length, overshoot, x, earlier, norm, gained = 0
        memset(step, 0, 2 * size * sizeof(double))
        self.terms.measure(self.x)
        for a in range(count):
            inverse[a] = is_free(self.terms, a, self.x[a]) and not (self.follows(a) or self.blocked[a])
            inverse[a] /= self.spreads[a] + self.terms.terms[a].l2
            product[a] = 0
        self.multiply(self.U, inverse, product)
        for a in range(count):
            residual[a] = -(self.gradient[a] + product[a] + self.terms.slope(a, self.x[a]))
        norm = self.precondition(inverse, residual, direction)
        while norm > 0 and self.sweeps < most_sweeps:
            self.sweeps += 1
            self.find_moves(direction)
            self.multiply(direction + count, inverse, product)
            self.terms.add_product(self.x, direction, product)
            length = norm / dot(direction, product, count)
            if not 0 < length < 1e12:
                break
            for a in range(size):
                step[a] += length * direction[a]
            earlier, overshoot, gained = norm, 0, gained + 0.5 * length * norm
            for a in range(count):
                residual[a] -= length * product[a]
                x = self.x[a] + step[a]
                overshoot += self.diagonal[a] * (x - confined(self.terms.terms + a, x, self.x[a])) ** 2
            norm = self.precondition(inverse, residual, product)
            if overshoot > gained or 0.5 * length * earlier * (1 + self.sweeps - began) < negligible:
                break
            for a in range(count):
                direction[a], product[a] = product[a] + norm / earlier * direction[a], 0
        earlier, length = value(self), 1
        memcpy(saved, self.x, size * sizeof(double))
        while length > 0.01:
            for a in range(size):
                self.x[a] += length * step[a]
            for a in range(count):
                x = confined(self.terms.terms + a, self.x[a], saved[a])
                self.blocked[a] |= x != self.x[a]
                set_weight(self, a, x)
            if value(self) < earlier:
                break
            memcpy(self.x, saved, size * sizeof(double))
            length *= 0.3
        return 0

    cdef int find_moves(self, double* state) except -1 nogil:
        """Completes a state from its weights."""
        cdef int64_t i, k, stride = self.scores.block.stride, outputs = self.scores.layout.W.outputs
        cdef double* U = state + self.count
        cdef const double* p = <double*>self.scores.block.curvature
        memset(U, 0, (self.state_size - self.count) * sizeof(double))
        self.scores.combine(state, U)
        for i in range(self.count if self.intercepts else 0):
            U[outputs * stride + self.scores.weights.output_of[i]] += self.centres[i] * state[i]
        for k in range(outputs if self.scores.coupled else 0):
            for i in range(self.scores.examples.count):
                U[outputs * stride + i] += p[k * stride + i] * U[k * stride + i]
        return 0

    cdef int multiply(self, const double* U, const double* wanted, double* out) except -1 nogil:
        """The Hessian times the step that has these moves."""
        cdef int64_t i, k, stride = self.scores.block.stride, outputs = self.scores.layout.W.outputs
        cdef const double* mean = U + outputs * stride
        cdef bint coupled = self.scores.coupled
        cdef const double* weighted = self.scores.weighted
        cdef double* G = self.scores.spare
        for k in range(outputs):
            for i in range(k * stride, k * stride + self.scores.examples.count):
                G[i] = weighted[i] * (U[i] - mean[i - k * stride if coupled else k])
        return self.scores.multiply(G, wanted, out)

    cdef double slope(self, int64_t a) noexcept nogil:
        cdef Column column = self.scores.store.columns[self.scores.weights.column_of[a]]
        cdef const double* weighted = line_of(self.scores, self.scores.weighted, a)
        cdef const double* U = line_of(self.scores, self.U, a)
        cdef int64_t k = self.scores.weights.output_of[a]
        if self.scores.coupled:
            return self.gradient[a] + weighted_dot(column, weighted, U, self.mean)
        if self.follows(a):
            return 0
        cdef double centring = self.centres[a] * self.masses[k] * self.mean[k]
        return self.gradient[a] + weighted_dot(column, weighted, U, NULL) - centring

    cdef void note_move(self, int64_t a, double move) noexcept nogil:
        cdef Column column = self.scores.store.columns[self.scores.weights.column_of[a]]
        cdef const double* p = line_of(self.scores, self.scores.block.curvature, a)
        cdef double* mean = self.mean
        cdef int64_t at, i
        add_column(column, move, line_of(self.scores, self.U, a))
        if self.intercepts:
            mean[self.scores.weights.output_of[a]] += move * self.centres[a]
        for at in range(column.count if self.scores.coupled else 0):
            i = row_in(&column, at) if column.rows else at
            mean[i] += move * value_at(&column, at) * p[i]

    cdef double curvature(self) noexcept nogil:
        cdef int64_t i, k, stride = self.scores.block.stride
        cdef double move, total = 0
        for k in range(self.scores.layout.W.outputs):
            for i in range(self.scores.examples.count):
                move = self.U[k * stride + i] - self.mean[i if self.scores.coupled else k]
                total += self.scores.weighted[k * stride + i] * move * move
        return total


cdef inline double weighted_dot(
    Column column, const double* weights, const double* U, const double* mean
) noexcept nogil:
    """Σ x · weight · (U − mean), where NULL is a mean of 0."""
    cdef double first = 0, second = 0
    cdef int64_t at, i, j
    for at in range(0, column.count - 1 if column.rows else 0, 2):
        i, j = row_in(&column, at), row_in(&column, at + 1)
        first += value_at(&column, at) * weights[i] * (U[i] - mean[i] if mean else U[i])
        second += value_at(&column, at + 1) * weights[j] * (U[j] - mean[j] if mean else U[j])
    for i in range(0, 0 if column.rows else column.count - 1, 2):
        first += column.values[i] * weights[i] * (U[i] - mean[i] if mean else U[i])
        second += column.values[i + 1] * weights[i + 1] * (U[i + 1] - mean[i + 1] if mean else U[i + 1])
    if column.count & 1:
        i = row_in(&column, column.count - 1) if column.rows else column.count - 1
        first += value_at(&column, column.count - 1) * weights[i] * (U[i] - mean[i] if mean else U[i])
    return first + second
