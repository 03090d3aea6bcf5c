from libc.math cimport copysign, fabs
from libc.stdint cimport int64_t

from ..runtime.buffers cimport Arena
from .penalty_table cimport PenaltyTable, Term


cdef class Terms:
    cdef Arena arena
    cdef readonly int64_t count
    cdef Term* terms
    cdef double* units  # each one's l1 and l2, before any `scale`
    cdef int64_t groups
    cdef int64_t* starts  # group g's weights are members[starts[g] : starts[g + 1]]
    cdef int64_t* members
    cdef double* norms  # of the groups, as `measure` last found them
    cdef double* scratch  # three numbers for each weight of the largest group

    cdef void scale(self, double multiple) noexcept nogil
    cdef double total(self, const double* x) noexcept nogil
    # `duality_gap`, for so many lists of weights.
    cdef double gap(
        self, const double* x, const double* products, const double* rounding, int64_t lists, double loss,
        double loss_gap,
    ) except? -1
    cdef void measure(self, const double* x) noexcept nogil
    # The derivative in weight a, where there is one. A group's must have been measured.
    cdef double slope(self, int64_t a, double x) noexcept nogil
    # Adds the second derivatives in the weights `face` to the upper triangle of a count × count matrix.
    cdef void add_curvature(self, const double* x, const int64_t* face, int count, double* matrix) noexcept nogil
    # Adds the second derivatives times a direction.
    cdef void add_product(self, const double* x, const double* direction, double* out) noexcept nogil
    # The penalty at x less that at `start`, with no cancellation.
    cdef double change(self, const double* x, const double* start) noexcept nogil
    # `prox` for all of a group's weights, whose b, d and results are listed as its members are.
    cdef void group_prox(self, int64_t group, const double* b, const double* d, double* x) noexcept nogil


cdef Terms terms_on(PenaltyTable table, const int64_t* columns, int64_t count)


cdef inline double prox(const Term* term, double b, double d) noexcept nogil:
    """The x that minimises d x² / 2 − b x + the penalty."""
    b -= min(max(b, -term.l1), term.l1)
    return min(max(b / (d + term.l2) if b else 0, term.lower), term.upper)


cdef inline double growth(const Term* term, double x, double start) noexcept nogil:
    return term.l1 * (fabs(x) - fabs(start)) + 0.5 * term.l2 * (x - start) * (x + start)


cdef inline double lowest(const Term* term, double x) noexcept nogil:
    """How far x can fall before it meets a kink or a bound."""
    return max(term.lower, 0) if term.l1 and x >= 0 and term.group < 0 else term.lower


cdef inline double highest(const Term* term, double x) noexcept nogil:
    return min(term.upper, 0) if term.l1 and x <= 0 and term.group < 0 else term.upper


cdef inline double confined(const Term* term, double x, double start) noexcept nogil:
    return min(max(x, lowest(term, start)), highest(term, start))


cdef inline bint is_free(Terms terms, int64_t a, double x) noexcept nogil:
    """Whether the penalty is smooth round weight a. A group's norm must have been measured."""
    cdef Term* term = terms.terms + a
    return lowest(term, x) < x < highest(term, x) and (term.group < 0 or terms.norms[term.group] > 0)
