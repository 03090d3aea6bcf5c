"""The one rule that says when an exact fit may stop."""

from libc.math cimport fabs

from ..runtime.buffers cimport FLOAT64, readable

EPSILON = 2.0**-53
ROUNDING = 8 * EPSILON  # of a sum, beside the sum of its terms' sizes

cdef double FINEST_TOLERANCE = 1e-12
# Of a row's mean loss:
cdef double AS_GOOD_AS_ZERO = 1e-10  # an optimum below it is judged as if it were this
cdef double FINEST_GAP = 1e-14
cdef double SUMMED_ROUNDING = ROUNDING


cdef class StoppingCriterion:
    """The gap must be within the problem's bounds. Rare classes barely move the objective, so each class's predicted
    total must also be near its observed one.
    """

    def __init__(self, problem, double total_weight, class_totals):
        self.tolerance, self.largest_gap, self.imbalance = problem.tolerance, problem.largest_gap, problem.imbalance
        self.total_weight, self.held = total_weight, class_totals
        self.outputs = len(class_totals) if problem.fit_intercept and problem.loss.probabilistic else 0
        self.totals = <double*>readable(class_totals, FLOAT64, self.outputs)

    cpdef double allowed_gap(self, double lower_bound) noexcept:
        cdef double optimum = max(lower_bound, AS_GOOD_AS_ZERO * self.total_weight)
        cdef double relative = max(self.tolerance, FINEST_TOLERANCE) * optimum
        return max(min(relative, max(self.largest_gap, FINEST_TOLERANCE * lower_bound)), FINEST_GAP * self.total_weight)

    cdef bint holds(self, double objective, double lower_bound, const double* errors) noexcept:
        cdef int64_t k
        cdef double rarer
        for k in range(self.outputs):
            rarer = min(self.totals[k], self.total_weight - self.totals[k])
            if rarer > 1e-14 * self.total_weight and not fabs(errors[k]) <= self.imbalance * rarer:
                return False
        return excess(objective, lower_bound, self.total_weight) <= self.allowed_gap(lower_bound)

    def is_met(self, solution, errors):
        """`errors` are those of the classes' totals: the loss's slopes in the intercepts."""
        errors = errors.copy()
        return self.holds(solution.objective, solution.lower_bound, <double*>readable(errors, FLOAT64, self.outputs))


cpdef double excess(double objective, double lower_bound, double total_weight) noexcept:
    """How far the objective can be above its minimum, allowing for the rounding of both."""
    cdef double gap = objective - lower_bound
    return (0 if gap < 0 else gap) + 1e-13 * objective + SUMMED_ROUNDING * total_weight


def relative_gap(double objective, double lower_bound, double total_weight):
    return excess(objective, lower_bound, total_weight) / max(lower_bound, AS_GOOD_AS_ZERO * total_weight)
