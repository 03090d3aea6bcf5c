# The minimum of a quadratic plus an L1 penalty. Coordinate descent finds which weights are zero. Where correlated
# columns make it crawl, a direct solve finishes the others.

from scipy.linalg.cython_blas cimport daxpy
from scipy.linalg.cython_lapack cimport dgesv, dposv

cdef enum:
    MOST_ROUNDS = 20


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
    cdef double* block = <double*>address(result)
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
    """`count` is even."""
    cdef int i
    cdef double first = 0, second = 0
    for i in range(0, count, 2):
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
    cdef double damping  # of a jump, as a fraction of the diagonal
    # Scratch for `jump`
    cdef double* solved  # (1 + rank) × count: the face's solutions for the gradient and for V
    cdef double* face_block
    cdef double* face_sides
    cdef double* inner
    cdef double* gradient
    cdef double* move
    cdef double* pushed
    cdef int* face
    cdef int* pivots

    def __init__(self, x, slope, thresholds, diagonal, blocks, bounds, U, V):
        cdef int64_t b
        self.arena, self.held = Arena(), (x, slope, thresholds, diagonal, blocks, bounds, U, V)
        self.x, self.slope, self.thresholds = <double*>address(x), <double*>address(slope), <double*>address(thresholds)
        self.diagonal, self.blocks, self.bounds = <double*>address(diagonal), <double*>address(blocks), <int64_t*>address(bounds)
        self.U, self.V, self.rank = <double*>address(U), <double*>address(V), 0 if U is None else U.shape[1]
        self.count, self.block_count = len(x), len(bounds) - 1
        for b in range(self.block_count):
            self.largest = max(self.largest, self.bounds[b + 1] - self.bounds[b])
        cdef int64_t sides = 1 + self.rank
        self.echo, self.inner = self.doubles(2 * sides), self.doubles(sides * sides)
        self.solved, self.gradient = self.doubles(sides * self.count), self.doubles(3 * self.count)
        self.move, self.pushed = self.gradient + self.count, self.gradient + 2 * self.count
        self.face_block, self.face_sides = self.doubles(self.largest * self.largest), self.doubles(sides * self.largest)
        self.face, self.pivots = <int*>self.doubles(self.largest), <int*>self.doubles(sides)

    cdef double* doubles(self, int64_t count) except NULL:
        return <double*>self.arena.take(count * sizeof(double))

    def minimise(self, double accuracy, double doubt):
        """Stops once it seems to lack less than the fraction `accuracy` of its gain. Descent that crawls looks finished,
        so a total gain below `doubt` is believed only after a direct solve with next to no damping.
        """
        cdef Crew crew = hire(1)
        cdef double gain = 0, gained = 0, length
        cdef bint settled = False, proven = False
        cdef int64_t _, sweeps = 3 + self.rank // 2 + self.largest // 40  # they cost about as much as a jump
        self.damping = 1e-4
        with nogil:
            for _ in range(MOST_ROUNDS):
                for _ in range(sweeps):
                    gain = self.sweep()
                    gained += gain
                    settled = not gain > 0.03 * accuracy * gained
                    if settled:
                        break
                if settled and (proven or gained >= doubt):
                    break
                if gained < doubt and settled:
                    self.damping = 0
                gain = self.jump(&length)
                gained += gain
                proven = self.damping < 1e-9 and (length == 1 or gain <= accuracy * gained)
                if gain <= accuracy * gained and (proven or gained >= doubt):
                    break
                # Along a nearly flat direction, an undamped jump is cut short by the first weight to reach zero.
                self.damping = 1e-3 * self.damping if length == 1 else min(max(30 * self.damping, 1e-5), 1e-2)
                look_for_signals(&crew)

    cdef double sweep(self) noexcept nogil:
        cdef int64_t b, i, first, size
        cdef const double* line = self.blocks
        cdef double g, target, move, threshold, gain = 0
        for b in range(self.block_count):
            first, size = self.bounds[b], self.bounds[b + 1] - self.bounds[b]
            for i in range(first, first + size):
                g, threshold = self.slope[i] + paired_dot(self.V + i * self.rank, self.echo, self.rank), self.thresholds[i]
                target = self.x[i] * self.diagonal[i] - g
                target = (target - min(max(target, -threshold), threshold)) / self.diagonal[i]
                move = target - self.x[i]
                if move != 0:
                    gain -= move * (g + 0.5 * self.diagonal[i] * move) + threshold * (fabs(target) - fabs(self.x[i]))
                    self.x[i] = target
                    add_multiple(self.slope + first, move, line, size)
                    add_multiple(self.echo, move, self.U + i * self.rank, self.rank)
                line += size
        return gain

    cdef double jump(self, double* reached) noexcept nogil:
        """Moves towards the minimum with x's signs. Returns the gain, and tells the part of the way that it `reached`."""
        cdef int64_t i
        cdef double gain, nearest = 1, length = 1
        cdef double* direction = self.solved
        self.solve_face()
        for i in range(self.count):
            if self.thresholds[i] > 0 and direction[i] * self.x[i] < 0:
                nearest = min(nearest, -self.x[i] / direction[i])
        while not (gain := self.try_move(length)) > 0 and length > nearest:  # up to the nearest zero, it is sure to gain
            length = nearest if length < 0.01 else max(nearest, 0.4 * length)
        reached[0] = length
        if not gain > 0:
            return 0
        add_multiple(self.x, 1, self.move, self.count)
        add_multiple(self.slope, 1, self.pushed, self.count)
        add_multiple(self.echo, 1, self.echo + self.rank, self.rank)
        return gain

    cdef double try_move(self, double length) noexcept nogil:
        """The gain from a step along the direction, on which weights stop at zero."""
        cdef int64_t b, i, first, size
        cdef const double* line = self.blocks
        cdef double* echoed = self.echo + self.rank
        cdef double x, move, bent, gain = 0
        memset(self.pushed, 0, self.count * sizeof(double))
        memset(echoed, 0, self.rank * sizeof(double))
        for b in range(self.block_count):
            first, size = self.bounds[b], self.bounds[b + 1] - self.bounds[b]
            for i in range(first, first + size):
                x, move = self.x[i], length * self.solved[i]
                if self.thresholds[i] > 0 and move * x < 0 and fabs(move) >= fabs(x) * (1 - 1e-12):
                    move = -x
                self.move[i] = move
                if move != 0:
                    add_multiple(self.pushed + first, move, line, size)
                    add_multiple(echoed, move, self.U + i * self.rank, self.rank)
                line += size
        for i in range(self.count):
            x, move = self.x[i], self.move[i]
            bent = self.pushed[i] + paired_dot(self.V + i * self.rank, echoed, self.rank)
            gain -= move * (self.gradient[i] + 0.5 * bent) + self.thresholds[i] * (fabs(x + move) - fabs(x))
        return gain

    cdef void solve_face(self) noexcept nogil:
        """Puts the Newton direction on the weights that are not zero into `solved`, by Woodbury's identity."""
        cdef int64_t b, i, side
        cdef const double* block = self.blocks
        cdef int info, one = 1, rank = self.rank
        for i in range(self.count):
            self.gradient[i] = self.slope[i] + paired_dot(self.V + i * rank, self.echo, rank)
        memset(self.solved, 0, (1 + rank) * self.count * sizeof(double))
        for b in range(self.block_count):
            self.solve_block(block, self.bounds[b], self.bounds[b + 1] - self.bounds[b])
            block += (self.bounds[b + 1] - self.bounds[b]) * (self.bounds[b + 1] - self.bounds[b])
        if not rank:
            return
        memset(self.inner, 0, (1 + rank) * rank * sizeof(double))  # Uᵀ solved, by columns
        for side in range(1 + rank):
            for i in range(self.count):
                if self.solved[side * self.count + i] != 0:
                    add_multiple(self.inner + side * rank, self.solved[side * self.count + i], self.U + i * rank, rank)
        for i in range(rank):
            self.inner[(1 + i) * rank + i] += 1
        dgesv(&rank, &one, self.inner + rank, &rank, self.pivots, self.inner, &rank, &info)
        for side in range(0 if info else rank):
            add_multiple(self.solved, -self.inner[side], self.solved + (1 + side) * self.count, self.count)

    cdef void solve_block(self, const double* block, int64_t first, int64_t size) noexcept nogil:
        cdef int i, j, side, info = 0, count = 0, sides = 1 + self.rank
        cdef int64_t at
        for i in range(size):
            self.face[count] = i
            count += self.x[first + i] != 0 or self.thresholds[first + i] == 0
        for i in range(count):
            at = first + self.face[i]
            for j in range(i, count):
                self.face_block[i * count + j] = block[self.face[i] * size + self.face[j]]
            self.face_block[i * count + i] *= 1 + self.damping
            self.face_sides[i] = -self.gradient[at] - copysign(self.thresholds[at], self.x[at])
            for side in range(1, sides):
                self.face_sides[side * count + i] = self.V[at * self.rank + side - 1]
        if count == 1:
            for side in range(sides):
                self.face_sides[side] /= self.face_block[0]
        elif count:
            dposv(b"L", &count, &sides, self.face_block, &count, self.face_sides, &count, &info)
        for side in range(0 if info else sides):
            for i in range(count):
                self.solved[side * self.count + first + self.face[i]] = self.face_sides[side * count + i]
