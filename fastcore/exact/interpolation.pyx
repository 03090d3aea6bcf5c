"""Follows a path with a working set. It solves some values, the anchors. Those between need no pass over all of X.

Dual feasibility is convex, so a mix of two anchors' dual points is feasible for the same mix of their penalties, and
its products are the same mix of theirs. The same mix of their weights is nearly optimal. Each gap is still measured.
"""

from libc.math cimport INFINITY, log
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from ..loops.hessian cimport SelectedHessian
from ..loops.quadratic cimport Quadratic, block_quadratic
from ..loops.scores cimport Scores
from ..loops.weight_list cimport WeightList
from ..runtime.buffers cimport FLOAT64, UINT8, Arena, writable
from .stopping cimport StoppingCriterion, excess
from .working_set cimport Anchor, WorkingSet

import numpy as np

from .problem import Solution, Stop
from .stretch import NO_WEIGHTS, Stretch

cdef int64_t LONGEST_STRIDE = 8  # values from one anchor to the next
cdef double WIDEST_RATIO = 1.5  # of their penalties
cdef double SPARE = 2.5  # allowed gaps for each that was used: with more, anchors can lie further apart


cdef class Fit:
    cdef object solution
    cdef WeightList weights
    cdef double* x


cdef Fit new_fit(solution, WeightList weights, const double* x):
    cdef Fit fit = Fit.__new__(Fit)
    fit.solution, fit.weights, fit.x = solution, weights, weights.vectors(1)
    memcpy(fit.x, x, weights.count * sizeof(double))
    return fit


def follow(WorkingSet solver, problem, strengths, int64_t most_weights):
    """The fits at the first of these falling strengths: until the solver stalls, or they have `most_weights`."""
    cdef StoppingCriterion criterion = StoppingCriterion(problem, solver.total_weight, solver.class_totals)
    cdef StoppingCriterion anchoring = StoppingCriterion(problem, solver.total_weight, solver.class_totals)
    anchoring.tolerance, anchoring.largest_gap = criterion.tolerance / 2, criterion.largest_gap / 2  # room for the mix
    cdef list found, fits = [], multiples = [solver.multiple_of(strength) for strength in strengths]
    cdef int64_t i, count
    while len(fits) < len(multiples) and (not fits or len(fits) * solver.outputs * solver.weights.count < most_weights):
        ahead = multiples[len(fits) : len(fits) + (1 if problem.thorough else solver.stride)]
        count = reach(solver.last, ahead)
        anchor = solved(solver, ahead[count - 1], anchoring if count > 1 else criterion, problem)
        if anchor is None:
            break
        found = interpolated(solver, ahead[: count - 1], criterion) if count > 1 else []
        for i in range(count - 1):
            found[i] = found[i] or solved(solver, ahead[i], criterion, problem)
            if found[i] is None:
                return gathered(fits + found[:i], solver)
        fits += [*found, anchor]
    return gathered(fits, solver)


cdef int64_t reach(Anchor last, list multiples) except -1:
    """How many of them fall, but stay near enough to the last anchor's for interpolation. At least 1."""
    cdef int64_t count = 0
    cdef double multiple, earlier = 0 if last is None else last.multiple
    for multiple in multiples:
        if not (multiple < earlier and multiple * WIDEST_RATIO > last.multiple):
            break
        count, earlier = count + 1, multiple
    return max(count, 1)


cdef Fit solved(WorkingSet solver, double multiple, StoppingCriterion criterion, problem):
    solution = Solution(NO_WEIGHTS, NO_WEIGHTS, solver.total_weight)
    converged = solver.descend(multiple, criterion, problem, solution)
    return new_fit(solution, solver.weights, solver.x) if converged else None


cdef list interpolated(WorkingSet solver, list multiples, StoppingCriterion criterion):
    """Between the last two anchors, at the second of which the solver stands. None for each that it can't prove."""
    cdef Anchor first = solver.earlier, last = solver.last
    cdef Scores scores = solver.scores
    cdef WeightList weights = solver.weights
    cdef int64_t a, count = weights.count
    cdef Arena arena = Arena()
    cdef double* earlier = <double*>arena.take(4 * count * sizeof(double))
    cdef double* earlier_products = earlier + count
    cdef double* mixed = earlier + 2 * count
    cdef double* x = earlier + 3 * count
    cdef double multiple, share, length, loss, loss_gap, objective, bound, spare = INFINITY
    cdef list fits = [None] * len(multiples)
    weights.align(first.weights, first.x, earlier)
    with nogil:
        scores.multiply(first.duals, NULL, earlier_products)
        if solver.hessian is None and solver.has_l1:
            scores.find_diagonal()
    cdef bint holds_outside = solver.largest_violation(first.slopes, first.multiple) <= 1
    for at, multiple in enumerate(multiples if holds_outside else []):
        share = (multiple - last.multiple) / (first.multiple - last.multiple)
        length = log(multiple / last.multiple) / log(first.multiple / last.multiple)
        for a in range(count):
            mixed[a] = solver.products[a] + share * (earlier_products[a] - solver.products[a])
            x[a] = last.x[a] + length * (earlier[a] - last.x[a])
        solver.terms.scale(multiple)
        if solver.has_l1:
            settle(solver, x, mixed, earlier)
        with nogil:
            for a in range(count):
                solver.spare[a] = x[a] - last.x[a]
            for a in range(scores.size):
                scores.duals[a] = last.duals[a] + share * (first.duals[a] - last.duals[a])
            scores.aim(solver.spare, False)
            loss_gap, loss = scores.gap_of_duals(), scores.evaluate(1)
        objective = loss + solver.terms.total(x)
        bound = max(objective - solver.terms.gap(x, mixed, solver.rounding, 1, loss, loss_gap), 0)
        spare = min(spare, criterion.allowed_gap(bound) / excess(objective, bound, solver.total_weight))
        if criterion.holds(objective, bound, scores.totals):
            history = [objective / solver.total_weight], [loss / solver.total_weight], ["interpolation"]
            solution = Solution(NO_WEIGHTS, NO_WEIGHTS, solver.total_weight, objective, bound, Stop.CONVERGED, *history)
            fits[at] = new_fit(solution, weights, x)
    with nogil:
        scores.evaluate(0)
    solver.stride = max(len(fits), 2) if None in fits else min(len(fits) + 1 + (spare > SPARE), LONGEST_STRIDE)
    return fits


cdef int settle(WorkingSet solver, double* x, const double* gradient, const double* earlier) except -1:
    """A weight joins or leaves somewhere between the anchors. A step on the quadratic model tells if it has yet."""
    cdef SelectedHessian hessian = solver.hessian
    cdef Quadratic model
    cdef int64_t a
    if hessian is None:
        model = block_quadratic(solver.terms, x, gradient, solver.scores.diagonal, NULL, solver.weights.count)
    else:
        model = block_quadratic(solver.terms, x, gradient, hessian.blocks, hessian.bounds, hessian.block_count)
    model.solve(1e-3, 30)
    for a in range(model.count):
        if hessian is not None or earlier[a] * solver.x[a] <= 0:
            x[a] = model.x[a]
    return 0


cdef gathered(list fits, WorkingSet solver):
    cdef Fit fit
    cdef int64_t a, j, outputs = solver.outputs, width = solver.features
    used = np.zeros(width + 1, np.uint8)
    cdef uint8_t* marks = <uint8_t*>writable(used, UINT8, width + 1)
    for fit in fits:
        for a in range(fit.weights.count):
            marks[fit.weights.column_of[a]] |= fit.x[a] != 0
    features = Stretch.features_for(used[:width])
    places = np.empty(width, np.int64)
    places[features] = np.arange(len(features))
    weights, intercepts = np.zeros((len(fits), outputs, len(features))), np.empty((len(fits), outputs))
    cdef const int64_t[::1] place_of = places
    cdef int64_t kept = len(features)
    cdef double* coef = <double*>writable(weights, FLOAT64, weights.size)
    cdef double* intercept = <double*>writable(intercepts, FLOAT64, intercepts.size)
    for fit in fits:
        for a in range(fit.weights.count):
            j = fit.weights.column_of[a]
            if fit.x[a] and j < width:
                coef[fit.weights.output_of[a] * kept + place_of[j]] = fit.x[a]
        fit.weights.find_intercepts(fit.x, intercept)
        coef, intercept = coef + outputs * kept, intercept + outputs
    return Stretch([fit.solution for fit in fits], width, features, weights, intercepts)
