"""Solves the problems between two solved ones of a path, with no pass over all of X.

Dual feasibility is convex, so a mix of two anchors' dual points is feasible for the same mix of their penalties, and
its products are the same mix of theirs. The same mix of their weights is nearly optimal. Each gap is still measured.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ..loops.quadratic import BlockQuadratic
from .problem import Problem, Solution, Stop
from .working_set import WorkingSet


def interpolate(solver: WorkingSet, problems: Sequence[Problem], total_weight: float) -> list[Solution]:
    """Between the last two anchors, at the second of which the solver must stand. Some may not be `converged`."""
    scores, selection, (first, last) = solver.scores, solver.selection, solver.trail
    earlier = selection.aligned(first.selection, first.x)
    earlier_products, products = scores.products(first.duals), scores.products(last.duals)
    holds_outside = solver.largest_violation(first.penalty, first.slopes) <= 1
    # A weight joins or leaves somewhere on the way, and a step on the quadratic model finds out whether it has yet.
    changing = earlier * last.x <= 0 if solver.blocks is None else None
    blocks = solver.blocks or (scores.diagonal(), np.arange(len(earlier) + 1))
    strong, weak = first.penalty.strength, last.penalty.strength
    stride, product_stride, dual_stride = earlier - last.x, earlier_products - products, first.duals - last.duals
    solutions = []
    for problem in problems:
        terms, strength = solver.terms_of(problem.penalty), problem.penalty.strength
        share = (strength - weak) / (strong - weak)
        mixed = products + share * product_stride
        x = last.x + math.log(strength / weak) / math.log(strong / weak) * stride
        if problem.penalty.l1:
            found = BlockQuadratic(terms, x, mixed, *blocks).minimise(1e-3, 30)[0]
            x = found if changing is None else np.where(changing, found, x)
        scores.aim(x - last.x)
        loss_gap = scores.gap_of(last.duals + share * dual_stride)
        loss = scores.evaluate(1)
        solution = Solution(*selection.model(x), total_weight, loss + terms.value(x), methods=["interpolation"])
        if holds_outside:
            gap = terms.duality_gap(x, mixed, solver.rounding, loss, loss_gap)
            solution.lower_bound = max(solution.objective - gap, 0)
        if problem.is_solved(solution, scores.totals(), solver.totals):
            solution.stop = Stop.CONVERGED
            solution.record(problem, loss, partial(selection.model, x))
        solutions.append(solution)
    scores.evaluate(0)
    return solutions
