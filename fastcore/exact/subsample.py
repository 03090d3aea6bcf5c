"""Where rows abound, the early steps need only a sample of them. Only the time depends on it."""

from dataclasses import replace

import numpy as np

from .problem import Problem, Solution
from .prox_newton import minimise
from .sums import Sums

_LEAST_STRIDE, _MOST_STRIDE = 4, 16
_ROWS_PER_WEIGHT, _SPARSE_ROWS_PER_WEIGHT = 20, 10
_LEAST_ROWS = 2000
_ENTRIES_PER_LATENCY = 0.05  # with fewer, an evaluation costs about the same whatever it reads


def start_from_sample(sums: Sums, problem: Problem, solution: Solution) -> None:
    per_weight = _SPARSE_ROWS_PER_WEIGHT if sums.sparse else _ROWS_PER_WEIGHT
    stride = min(sums.count // max(per_weight * max(sums.outputs, 2) * (sums.features + 1), _LEAST_ROWS), _MOST_STRIDE)
    if (
        problem.loss.quadratic
        or stride < _LEAST_STRIDE
        or sums.count * sums.row_entries < _ENTRIES_PER_LATENCY * sums.latency
    ):
        return
    # A sample is more easily separated than all rows are, so it gets more of a penalty.
    penalty = replace(problem.penalty, l2=problem.penalty.l2 * stride**0.5)
    if not (penalty.l1 or penalty.l2):  # then as C = 1 would give, on columns whose entries have size 1
        factor = sums.moments.variance / np.maximum(sums.moments.density, 1e-300)
        penalty = replace(penalty, l2=sums.total_weight / sums.count, factor=factor, scale=None)
    start = Solution(solution.coef, solution.intercept, solution.total_weight)
    minimise(
        sums.sample(stride, reweighted=True),
        Problem(problem.loss, penalty, problem.fit_intercept, 3e-3, 30, rough=True),
        start,
    )
    solution.coef, solution.intercept, solution.hint = start.coef, start.intercept, start.hint
    solution.methods.append("subsample")
