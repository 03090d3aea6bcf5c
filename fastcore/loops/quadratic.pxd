from libc.stdint cimport int64_t

from ..runtime.buffers cimport Arena
from .terms cimport Terms


cdef class Quadratic:
    cdef Arena arena
    cdef object held
    cdef Terms terms
    cdef int64_t count
    cdef const double* start
    cdef const double* gradient  # at the start
    cdef double* diagonal  # of the Hessian, and above 0
    cdef double* x  # the weights, and after them whatever else moves with them linearly,
    cdef int64_t state_size  # so many numbers in all
    cdef double* stiffness  # of each group, beside its diagonal
    cdef int64_t* order  # of a sweep
    cdef int64_t sweeps_per_jump  # that cost as much. 0 if it can't jump
    cdef double crawl  # it jumps only once a sweep gains this share of what the last did
    cdef int64_t sweeps  # taken so far

    cdef int prepare(self, Terms terms, const double* start, const double* gradient, int64_t extra_state) except -1
    # Moves x until what is left seems less than the fraction `accuracy` of the gain. Returns the decrease that it would
    # bring if the quadratic were linear.
    cdef double solve(self, double accuracy, int64_t most_sweeps) except? -1

    # For a subclass to define:
    cdef double slope(self, int64_t a) noexcept nogil  # of the quadratic, at x
    cdef void note_move(self, int64_t a, double move) noexcept nogil
    cdef double curvature(self) noexcept nogil  # (x − start)ᵀ H (x − start)
    cdef int jump(self, double negligible, int64_t most_sweeps) except -1 nogil  # it may forgo a `negligible` gain
    cdef double finish(self) noexcept nogil  # moves the weights that it left out. Returns the linear decrease


# With `count` symmetric blocks: see `BlockQuadratic`. NULL for `bounds` gives each weight its own.
cdef Quadratic block_quadratic(
    Terms terms, const double* start, const double* gradient, const double* blocks, const int64_t* bounds, int64_t count
)


cdef inline double linear_value(Quadratic model) noexcept nogil:
    cdef int64_t a
    cdef double total = model.terms.change(model.x, model.start)
    for a in range(model.count):
        total += model.gradient[a] * (model.x[a] - model.start[a])
    return total


cdef inline double value(Quadratic model) noexcept nogil:
    return linear_value(model) + 0.5 * model.curvature()


cdef inline void set_weight(Quadratic model, int64_t a, double x) noexcept nogil:
    if x != model.x[a]:
        model.note_move(a, x - model.x[a])
        model.x[a] = x


cdef inline double dot(const double* a, const double* b, int count) noexcept nogil:
    cdef int i
    cdef double first = a[count - 1] * b[count - 1] if count & 1 else 0, second = 0
    for i in range(0, count - 1, 2):
        first += a[i] * b[i]
        second += a[i + 1] * b[i + 1]
    return first + second
