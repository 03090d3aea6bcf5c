"""The subproblem of a proximal Newton step: the minimum of a quadratic plus the penalty.

Coordinate descent finds which weights rest at a kink or a bound (Friedman, Hastie and Tibshirani 2010). Correlated
columns make it crawl, the more so in a fixed order. So the order is random, and now and then the weights that are free
jump to their joint minimum.
"""

from libc.math cimport fabs, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memmove
from scipy.linalg.cython_blas cimport daxpy, dgemm, drot, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf

from ..runtime.buffers cimport FLOAT64, INT64, readable, writable
from ..runtime.threadpool cimport ThreadPool, check_signals, thread_pool
from .shuffling cimport shuffle
from .penalty_table cimport Term
from .terms cimport growth, highest, is_free, lowest, prox

import numpy as np

cdef enum:
    MOST_JUMPS = 30


cdef class Quadratic:
    cdef int prepare(self, Terms terms, const double* start, const double* gradient, int64_t extra_state) except -1:
        cdef int64_t a, group
        self.arena, self.terms, self.count = Arena(), terms, terms.count
        self.start, self.gradient, self.state_size = start, gradient, self.count + extra_state
        self.x = <double*>self.arena.take((self.state_size + self.count + terms.groups) * sizeof(double))
        self.diagonal, self.stiffness = self.x + self.state_size, self.x + self.state_size + self.count
        memcpy(self.x, self.start, self.count * sizeof(double))
        self.order = <int64_t*>self.arena.take(self.count * sizeof(int64_t))
        for a in range(self.count):
            self.order[a] = a
        for group in range(terms.groups):
            self.stiffness[group] = 1
        return 0

    cdef double solve(self, double accuracy, int64_t most_sweeps) except? -1:
        cdef ThreadPool pool = thread_pool(1)
        cdef double gain, gained = 0, earlier = 0
        cdef int64_t waited = 0, jumps = 0
        cdef uint64_t random = 0
        cdef bint crawls
        with nogil:
            while self.sweeps < most_sweeps and jumps < MOST_JUMPS:
                shuffle(self.order, self.count, &random)
                gain = sweep(self)
                gained, waited, self.sweeps = gained + gain, waited + 1, self.sweeps + 1
                # Were the gains a geometric series, gain² / (earlier − gain) would be left.
                if not gain > 0 or (waited > 1 and gain * gain < accuracy * gained * (earlier - gain)):
                    break
                if waited == 1 and jumps and gain < 0.01 * accuracy * gained:
                    break
                crawls, earlier = gain >= self.crawl * earlier, gain
                if crawls and 0 < self.sweeps_per_jump <= waited:
                    self.jump(accuracy * gained, most_sweeps)
                    gained, waited, jumps = -value(self), 0, jumps + 1
                check_signals(&pool)
        cdef double decrease = -linear_value(self)
        return decrease + self.finish()

    def minimise(self, double accuracy, int64_t most_sweeps=1000):
        """The weights that `solve` finds, and its decrease."""
        decrease, weights = self.solve(accuracy, most_sweeps), np.empty(self.count)
        memcpy(writable(weights, FLOAT64, self.count), self.x, self.count * sizeof(double))
        return weights, decrease

    cdef double slope(self, int64_t a) noexcept nogil:
        return 0

    cdef void note_move(self, int64_t a, double move) noexcept nogil:
        pass

    cdef double curvature(self) noexcept nogil:
        return 0

    cdef int jump(self, double negligible, int64_t most_sweeps) except -1 nogil:
        return 0

    cdef double finish(self) noexcept nogil:
        return 0


cdef double sweep(Quadratic model) noexcept nogil:
    """Minimises over each lone weight and each group in turn. Returns the gain."""
    cdef int64_t a
    cdef Term* term
    cdef double x, slope, target, d, gain = 0
    for a in model.order[: model.count]:
        term = model.terms.terms + a
        if term.group < 0:
            x, slope, d = model.x[a], model.slope(a), model.diagonal[a]
            target = prox(term, d * x - slope, d)
            gain -= (target - x) * (slope + 0.5 * d * (target - x)) + growth(term, target, x)
            set_weight(model, a, target)
    for a in range(model.terms.groups):
        gain += step_group(model, a)
    return gain


cdef double step_group(Quadratic model, int64_t group) noexcept nogil:
    """A proximal step that takes the group's Hessian for a multiple of its diagonal, and learns which multiple."""
    cdef const int64_t* members = model.terms.members + model.terms.starts[group]
    cdef int64_t i, a, size = model.terms.starts[group + 1] - model.terms.starts[group]
    cdef double* b = model.terms.scratch
    cdef double* d = b + size
    cdef double* target = d + size
    cdef double move, earlier, assumed = 0, found = 0, stiffness = model.stiffness[group]
    for i in range(size):
        a = members[i]
        d[i] = stiffness * model.diagonal[a]
        b[i] = d[i] * model.x[a] - model.slope(a)
    model.terms.group_prox(group, b, d, target)
    for i in range(size):
        a = members[i]
        earlier, move = model.x[a], target[i] - model.x[a]
        if move:  # its slope has changed by what the members before it did
            found += move * (2 * (model.slope(a) - (d[i] * earlier - b[i])) + model.diagonal[a] * move)
            assumed += d[i] * move * move
            set_weight(model, a, target[i])
        b[i] = earlier
    if assumed > 0:
        model.stiffness[group] = min(max(stiffness * found / assumed, 0.8 * stiffness, 1), size)
    if found <= 1.8 * assumed or stiffness >= size:
        return assumed - 0.5 * found  # at least
    for i in range(size):
        set_weight(model, members[i], b[i])
    return step_group(model, group)


cdef inline void add_multiple(double* total, double factor, const double* values, int count) noexcept nogil:
    cdef int i, one = 1
    if count > 24:  # BLAS has the CPU's widest vectors, but costs a call
        daxpy(&count, &factor, <double*>values, &one, total, &one)
    else:
        for i in range(count):
            total[i] += factor * values[i]


cdef class BlockQuadratic(Quadratic):
    """Its Hessian is block-diagonal, plus V Uᵀ if those are given (weights × rank).

    `blocks` holds the symmetric blocks one after another, and block b has the weights bounds[b] to bounds[b + 1] - 1.
    """

    cdef int64_t block_count, largest
    cdef int rank
    cdef const int64_t* bounds
    cdef const double** lines  # each weight's row of its block
    cdef int64_t* block_of
    cdef const double* U
    cdef const double* V
    cdef double* pushed  # blocks · (x − start)
    cdef double* echo  # Uᵀ (x − start)
    # Scratch for a jump
    cdef int64_t* face  # the block's weights that are free to move
    cdef double* factor
    cdef double* descent
    cdef double* direction
    cdef double* target
    cdef double* thin  # the face's rows of U, and of V

    def __init__(self, Terms terms, start, gradient, blocks, const int64_t[::1] bounds, U=None, V=None):
        cdef int64_t b, entries = 0, count = terms.count, block_count = len(bounds) - 1
        for b in range(block_count):
            entries += (bounds[b + 1] - bounds[b]) * (bounds[b + 1] - bounds[b])
            if bounds[b + 1] < bounds[b] or bounds[0] or bounds[block_count] != count:
                raise ValueError(f"The blocks must cover {count} weights.")
        self.held, self.rank = (start, gradient, blocks, bounds, U, V), 0 if U is None else U.shape[1]
        self.U = <double*>readable(U, FLOAT64, count * self.rank)
        self.V = <double*>readable(V, FLOAT64, count * self.rank)
        self.lay_out(
            terms, <double*>readable(start, FLOAT64, count), <double*>readable(gradient, FLOAT64, count),
            <double*>readable(blocks, FLOAT64, entries), &bounds[0], block_count,
        )

    cdef int lay_out(
        self, Terms terms, const double* start, const double* gradient, const double* line, const int64_t* bounds,
        int64_t block_count,
    ) except -1:
        cdef int64_t a, b, size
        self.prepare(terms, start, gradient, terms.count + self.rank)
        self.pushed, self.echo, self.block_count = self.x + self.count, self.x + 2 * self.count, block_count
        self.bounds = bounds if bounds else <int64_t*>self.arena.take((block_count + 1) * sizeof(int64_t))
        for b in range(block_count):
            if bounds == NULL:
                (<int64_t*>self.bounds)[b + 1] = b + 1
            self.largest = max(self.largest, self.bounds[b + 1] - self.bounds[b])
        self.lines = <const double**>self.arena.take(self.count * sizeof(double*))
        self.block_of = <int64_t*>self.arena.take((self.count + self.largest) * sizeof(int64_t))
        for b in range(self.block_count):
            for a in range(self.bounds[b], self.bounds[b + 1]):
                self.lines[a], self.block_of[a] = line, b
                self.diagonal[a] = line[a - self.bounds[b]]
                self.diagonal[a] += dot(self.U + a * self.rank, self.V + a * self.rank, self.rank)
                line += self.bounds[b + 1] - self.bounds[b]
                if not self.diagonal[a] > 0:
                    raise np.linalg.LinAlgError("The Hessian is not positive.")
        size, self.face = self.largest, self.block_of + self.count
        self.descent = <double*>self.arena.take(size * (3 + 2 * self.rank + size) * sizeof(double))
        self.direction, self.target = self.descent + size, self.descent + 2 * size
        self.thin, self.factor = self.descent + 3 * size, self.descent + size * (3 + 2 * self.rank)
        self.sweeps_per_jump = 1 + size // 48 if size > 1 else 0
        return 0

    cdef double slope(self, int64_t a) noexcept nogil:
        return self.gradient[a] + self.pushed[a] + dot(self.V + a * self.rank, self.echo, self.rank)

    cdef void note_move(self, int64_t a, double move) noexcept nogil:
        cdef const int64_t* bounds = self.bounds + self.block_of[a]
        add_multiple(self.pushed + bounds[0], move, self.lines[a], bounds[1] - bounds[0])
        add_multiple(self.echo, move, self.U + a * self.rank, self.rank)

    cdef double curvature(self) noexcept nogil:
        cdef int64_t a
        cdef double total = 0
        for a in range(self.count):
            total += (self.x[a] - self.start[a]) * (self.pushed[a] + dot(self.V + a * self.rank, self.echo, self.rank))
        return total

    cdef int jump(self, double negligible, int64_t most_sweeps) except -1 nogil:
        cdef int64_t b
        for b in range(self.block_count):
            if self.bounds[b + 1] - self.bounds[b] > 1:
                self.jump_within(self.bounds[b], self.bounds[b + 1])
        return 0

    def remainder(self):
        """After `minimise`: Newton's step on the free weights, too small for them to hold, and its decrease."""
        cdef int64_t b
        cdef int i, count
        cdef double decrease = 0
        step = np.zeros(self.count)
        cdef double* out = <double*>writable(step, FLOAT64, self.count)
        self.terms.measure(self.x)
        for b in range(self.block_count):
            count = self.find_face(self.bounds[b], self.bounds[b + 1])
            self.find_direction(count, count)
            for i in range(count):
                out[self.face[i]] = self.direction[i]
            decrease += dot(self.direction, self.descent, count)
        return step, decrease

    cdef int find_face(self, int64_t first, int64_t last) noexcept nogil:
        """Lists a block's weights that are free to move, and factorises their Hessian. Returns their number."""
        cdef int64_t a
        cdef int count = 0
        for a in range(first, last):
            if is_free(self.terms, a, self.x[a]):
                self.face[count], self.descent[count] = a, -self.slope(a) - self.terms.slope(a, self.x[a])
                count += 1
        return count if count and self.factorise(first, count) else 0

    cdef void find_direction(self, int count, int stride) noexcept nogil:
        cdef int one = 1
        if count:
            memcpy(self.direction, self.descent, count * sizeof(double))
            dtrsv(b"L", b"N", b"N", &count, self.factor, &stride, self.direction, &one)
            dtrsv(b"L", b"T", b"N", &count, self.factor, &stride, self.direction, &one)

    cdef void jump_within(self, int64_t first, int64_t last) noexcept nogil:
        """Newton's step on a block's free weights. One that meets a kink stays there, and the rest go on without it."""
        cdef int64_t a
        cdef int i, blocking
        cdef double length, limit, stop = 0, before
        cdef double* target = self.target - first
        cdef Term* term
        self.terms.measure(self.x)
        cdef int count = self.find_face(first, last), stride = count
        memcpy(self.target, self.x + first, (last - first) * sizeof(double))
        while count:
            self.find_direction(count, stride)
            length, blocking = 1, -1
            for i in range(count):
                a = self.face[i]
                term = self.terms.terms + a
                limit = highest(term, self.x[a]) if self.direction[i] > 0 else lowest(term, self.x[a])
                if fabs(self.direction[i]) * length > fabs(limit - target[a]):
                    length, blocking, stop = fabs((limit - target[a]) / self.direction[i]), i, limit
            for i in range(count):
                target[self.face[i]] += length * self.direction[i]
                self.descent[i] *= 1 - length
            if blocking < 0:
                break
            target[self.face[blocking]] = stop
            self.drop(blocking, count, stride)
            count -= 1
        before = value(self) if self.terms.groups else 0
        for a in range(first, last):
            self.direction[a - first] = self.x[a]
            set_weight(self, a, min(max(target[a], self.terms.terms[a].lower), self.terms.terms[a].upper))
        for i in range(8 if self.terms.groups else 0):  # a norm is no parabola, so the step may be too long
            if value(self) <= before:
                break
            for a in range(first, last):
                set_weight(self, a, self.direction[a - first] + (i < 7) * 0.4 * (self.x[a] - self.direction[a - first]))

    cdef bint factorise(self, int64_t first, int count) noexcept nogil:
        cdef int i, j, info, rank = self.rank
        cdef double one = 1, damping = 4e-15
        cdef double* thin_U = self.thin
        cdef double* thin_V = self.thin + count * rank
        for i in range(count if rank else 0):
            memcpy(thin_U + i * rank, self.U + self.face[i] * rank, rank * sizeof(double))
            memcpy(thin_V + i * rank, self.V + self.face[i] * rank, rank * sizeof(double))
        while damping < 1:
            for i in range(count):
                for j in range(i, count):
                    self.factor[i * count + j] = self.lines[self.face[i]][self.face[j] - first]
            if rank:
                dgemm(b"T", b"N", &count, &count, &rank, &one, thin_U, &rank, thin_V, &rank, &one, self.factor, &count)
            self.terms.add_curvature(self.x, self.face, count, self.factor)
            for i in range(count):
                self.direction[i] = self.factor[i * count + i] * damping
                self.factor[i * count + i] += self.direction[i]
            dpotrf(b"L", &count, self.factor, &count, &info)
            for i in range(count):
                info = info or self.factor[i * count + i] * self.factor[i * count + i] < 0.3 * self.direction[i]
            if not info:
                return True
            damping *= 100
        return False

    cdef void drop(self, int place, int count, int stride) noexcept nogil:
        """Takes a weight off the face, and its row and column out of the factor, by plane rotations."""
        cdef double* L = self.factor
        cdef double* spill = L + place * stride  # its column, which the later ones absorb
        cdef double* column
        cdef double norm, cosine, sine
        cdef int j, rest, one = 1
        for j in range(place + 1, count):
            column, rest = L + j * stride, count - j
            norm = sqrt(column[j] * column[j] + spill[j] * spill[j])
            cosine, sine = column[j] / norm, spill[j] / norm
            drot(&rest, column + j, &one, spill + j, &one, &cosine, &sine)
        for j in range(place):
            memmove(L + j * stride + place, L + j * stride + place + 1, (count - 1 - place) * sizeof(double))
        for j in range(place, count - 1):
            memcpy(L + j * stride + j, L + (j + 1) * stride + j + 1, (count - 1 - j) * sizeof(double))
            self.face[j], self.descent[j] = self.face[j + 1], self.descent[j + 1]


cdef Quadratic block_quadratic(
    Terms terms, const double* start, const double* gradient, const double* blocks, const int64_t* bounds, int64_t count
):
    cdef BlockQuadratic model = BlockQuadratic.__new__(BlockQuadratic)
    model.lay_out(terms, start, gradient, blocks, bounds, count)
    return model
