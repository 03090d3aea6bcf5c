"""The minimum of a quadratic plus an L1 penalty. Coordinate descent finds which weights are zero. Correlated columns
make it crawl, so a direct solve finishes the others, one block at a time.
"""

from cython cimport floating
from libc.math cimport copysign, fabs, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memmove
from scipy.linalg.cython_blas cimport daxpy, dgemm, drot, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf

from ..runtime.buffers cimport FLOAT64, Arena, readable, writable
from ..runtime.threadpool cimport ThreadPool, check_signals, thread_pool
from .passes cimport rows_of

import numpy as np

cdef enum:
    MOST_ROUNDS = 30


def gather_blocks(
    const floating[:, :, ::1] matrices, const double[::1] scales, const int64_t[::1] chosen, const double[::1] diagonal
):
    """Some rows and columns of a block-diagonal matrix, with another diagonal: its blocks as one flat array, and the
    places in `chosen` where they start. Block b is scales[b] times the symmetric matrices[b % len(matrices)].
    """
    cdef int64_t b, i, j, first, size, at = 0, side = matrices.shape[1]
    cdef const floating* line
    cdef const int64_t* own
    starts = np.searchsorted(chosen, np.arange(0, len(scales) * side + 1, side))
    cdef const int64_t[::1] bounds = starts
    for b in range(len(scales)):
        at += (bounds[b + 1] - bounds[b]) * (bounds[b + 1] - bounds[b])
    result = np.empty(at)
    cdef double* block = <double*>writable(result, FLOAT64, at)
    for b in range(len(scales)):
        first, size = bounds[b], bounds[b + 1] - bounds[b]
        own = &chosen[0] + first
        for i in range(size):
            line = &matrices[b % matrices.shape[0], own[i] - b * side, 0] - b * side
            block[i * size + i] = diagonal[first + i]
            for j in range(i + 1, size):
                block[i * size + j] = block[j * size + i] = scales[b] * line[own[j]]
        block += size * size
    return result, starts


cdef inline void add_multiple(double* total, double factor, const double* values, int count) noexcept nogil:
    cdef int i, one = 1
    if count > 24:  # BLAS has the CPU's widest vectors, but costs a call
        daxpy(&count, &factor, <double*>values, &one, total, &one)
    else:
        for i in range(count):
            total[i] += factor * values[i]


cdef inline double paired_dot(const double* a, const double* b, int count) noexcept nogil:
    cdef int i
    cdef double first = a[count - 1] * b[count - 1] if count & 1 else 0, second = 0
    for i in range(0, count - 1, 2):
        first += a[i] * b[i]
        second += a[i + 1] * b[i + 1]
    return first + second


cdef class Lasso:
    """The quadratic's Hessian is `blocks` (laid out as by `gather_blocks`) + V Uᵀ, and has this `diagonal`.

    Its gradient at x is kept as slope + V echo. `x` and `slope` are changed in place.
    """

    cdef Arena arena
    cdef object held
    cdef int64_t count, block_count, largest
    cdef int rank
    cdef const int64_t* bounds
    cdef const double* blocks
    cdef const double* thresholds
    cdef const double* diagonal
    cdef const double* U
    cdef const double* V
    cdef double* x
    cdef double* slope
    cdef double* echo
    cdef bint changed  # a sweep has changed some weight's sign, or made it zero or not
    # Scratch for `jump`
    cdef int* face  # the block's weights that are free to move
    cdef double* factor
    cdef double* descent
    cdef double* direction
    cdef double* start
    cdef double* gradient
    cdef double* thin  # the face's rows of U, and of V

    def __init__(self, x, slope, thresholds, diagonal, blocks, bounds, U, V):
        cdef int64_t b
        self.arena, self.held = Arena(), (x, slope, thresholds, diagonal, blocks, bounds, U, V)
        self.count, self.block_count, self.rank = len(x), len(bounds) - 1, 0 if U is None else U.shape[1]
        self.x, self.slope = <double*>writable(x, FLOAT64, 0), <double*>writable(slope, FLOAT64, self.count)
        self.thresholds = <double*>readable(thresholds, FLOAT64, self.count)
        self.diagonal = <double*>readable(diagonal, FLOAT64, self.count)
        self.bounds = rows_of(bounds, len(bounds), self.count + 1)
        self.U = <double*>readable(U, FLOAT64, self.count * self.rank)
        self.V = <double*>readable(V, FLOAT64, self.count * self.rank)
        cdef int64_t entries = 0
        for b in range(self.block_count):
            self.largest = max(self.largest, self.bounds[b + 1] - self.bounds[b])
            entries += (self.bounds[b + 1] - self.bounds[b]) * (self.bounds[b + 1] - self.bounds[b])
        self.blocks = <double*>readable(blocks, FLOAT64, entries)
        cdef int64_t size = self.largest
        self.echo, self.factor = self.doubles(self.rank), self.doubles(size * size)
        self.thin = self.doubles(2 * size * self.rank)
        self.descent, self.direction, self.start = self.doubles(size), self.doubles(size), self.doubles(size)
        self.gradient, self.face = self.doubles(size), <int*>self.doubles(size)

    cdef double* doubles(self, int64_t count) except NULL:
        return <double*>self.arena.take(count * sizeof(double))

    def minimise(self, double accuracy):
        """Stops once a round adds less than the fraction `accuracy` to the gain."""
        cdef ThreadPool pool = thread_pool(1)
        cdef double gain, gained = 0, earlier
        cdef int64_t turn, sweep, b, size, sweeps = 4 + self.largest // 50 if self.largest > 1 else 5
        cdef const double* block
        with nogil:
            for turn in range(MOST_ROUNDS):
                earlier, self.changed = gained, False
                for sweep in range(sweeps):
                    gain = self.sweep()
                    gained += gain
                    if not gain > 0.1 * accuracy * gained:
                        break
                if turn and not self.changed and gained - earlier <= accuracy * gained:
                    break
                block = self.blocks
                for b in range(self.block_count if self.largest > 1 else 0):
                    size = self.bounds[b + 1] - self.bounds[b]
                    gained += self.jump(block, self.bounds[b], size)
                    block += size * size
                    check_signals(&pool)
                if not gained - earlier > accuracy * gained:
                    break

    cdef inline double gradient_at(self, int64_t i) noexcept nogil:
        return self.slope[i] + paired_dot(self.V + i * self.rank, self.echo, self.rank)

    cdef void shift(self, int64_t i, double move, const double* line, int64_t first, int64_t size) noexcept nogil:
        """Notes in the gradient that weight i, whose row of its block is `line`, has moved."""
        add_multiple(self.slope + first, move, line, size)
        add_multiple(self.echo, move, self.U + i * self.rank, self.rank)

    cdef double sweep(self) noexcept nogil:
        cdef int64_t b, i, first, size
        cdef const double* line = self.blocks
        cdef double x, g, target, move, threshold, gain = 0
        for b in range(self.block_count):
            first, size = self.bounds[b], self.bounds[b + 1] - self.bounds[b]
            for i in range(first, first + size):
                x, g, threshold = self.x[i], self.gradient_at(i), self.thresholds[i]
                target = x * self.diagonal[i] - g
                target = (target - min(max(target, -threshold), threshold)) / self.diagonal[i]
                move = target - x
                if move != 0:
                    gain -= move * (g + 0.5 * self.diagonal[i] * move) + threshold * (fabs(target) - fabs(x))
                    self.changed |= target * x <= 0
                    self.x[i] = target
                    self.shift(i, move, line, first, size)
                line += size
        return gain

    cdef double jump(self, const double* block, int64_t first, int size) noexcept nogil:
        """Goes to the minimum over a block's non-zero weights, with their signs. One that reaches zero on the way stays
        there, and the rest go on without it. Returns the gain.
        """
        cdef double* x = self.x + first
        cdef const double* thresholds = self.thresholds + first
        cdef int i, j, blocking, one = 1, count = 0
        cdef double length, move, gain = 0
        for i in range(size):
            self.start[i], self.gradient[i], self.face[count] = x[i], self.gradient_at(first + i), i
            self.descent[count] = -self.gradient[i] - copysign(thresholds[i], x[i])
            count += x[i] != 0 or thresholds[i] == 0
        cdef int stride = count
        if count < 2 or not self.factorise(block, first, size, count):
            return 0
        while count:
            memcpy(self.direction, self.descent, count * sizeof(double))
            dtrsv(b"L", b"N", b"N", &count, self.factor, &stride, self.direction, &one)
            dtrsv(b"L", b"T", b"N", &count, self.factor, &stride, self.direction, &one)
            length, blocking = 1, -1
            for j in range(count):
                i = self.face[j]
                if thresholds[i] > 0 and -self.direction[j] * length * copysign(1, self.start[i]) > fabs(x[i]):
                    length, blocking = fabs(x[i] / self.direction[j]), j
            for j in range(count):
                x[self.face[j]] += length * self.direction[j]
                self.descent[j] *= 1 - length
            if blocking < 0:
                break
            x[self.face[blocking]] = 0
            self.drop(blocking, count, stride)
            count -= 1
        for i in range(size):
            if x[i] != self.start[i]:
                self.shift(first + i, x[i] - self.start[i], block + i * size, first, size)
        for i in range(size):
            move = x[i] - self.start[i]
            gain -= 0.5 * move * (self.gradient[i] + self.gradient_at(first + i))
            gain -= thresholds[i] * (fabs(x[i]) - fabs(self.start[i]))
        return gain

    cdef bint factorise(self, const double* block, int64_t first, int size, int count) noexcept nogil:
        cdef int i, j, info, rank = self.rank
        cdef double one = 1, damping = 1e-13
        cdef double* thin_U = self.thin
        cdef double* thin_V = self.thin + count * rank
        for i in range(count):
            memcpy(thin_U + i * rank, self.U + (first + self.face[i]) * rank, rank * sizeof(double))
            memcpy(thin_V + i * rank, self.V + (first + self.face[i]) * rank, rank * sizeof(double))
        while damping < 1:
            for i in range(count):
                for j in range(i, count):
                    self.factor[i * count + j] = block[self.face[i] * size + self.face[j]]
            if rank:
                dgemm(b"T", b"N", &count, &count, &rank, &one, thin_U, &rank, thin_V, &rank, &one, self.factor, &count)
            for i in range(count):
                self.factor[i * count + i] *= 1 + damping
            dpotrf(b"L", &count, self.factor, &count, &info)
            if not info:
                return True
            damping *= 1000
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
