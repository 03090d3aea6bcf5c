"""Solves on some of X's columns, and leaves the other weights at zero."""

import numpy as np

from ..columns import Moments
from ..dataset import compacted, csr_around, occupied_columns
from ..loops.selection import select_columns
from .problem import Problem, Solution
from .sums import LocalSums, Method

_ENTRIES_PER_WEIGHT = 8  # with more, idle weights cost less than finding them would


def solve_occupied(method: Method, sums: LocalSums, problem: Problem, start: Solution | None) -> Solution:
    """For CSR. Hashed features leave most columns empty, and those would cost more than the passes do."""
    X = sums.data.X
    if X.nnz > _ENTRIES_PER_WEIGHT * sums.outputs * sums.features or sums.data.run_length > 1:
        return method(sums, problem, start)
    occupied = occupied_columns(X)
    if not 0 < 2 * len(occupied) < sums.features:
        return method(sums, problem, start)
    part = sums.over(compacted(X, occupied))
    return solve_on(occupied, sums.features, method, part, problem, start)


def copy_columns(sums: LocalSums, chosen: np.ndarray) -> LocalSums:
    X = sums.data.X
    part = sums.over(
        csr_around(*select_columns(X, chosen, sums.threads), len(chosen)) if sums.sparse else X.take(chosen, axis=1)
    )
    part.moments, part.class_totals = Moments(*(field[chosen] for field in sums.moments)), sums.class_totals
    return part


def solve_on(
    chosen: np.ndarray, features: int, method: Method, part: LocalSums, problem: Problem, start: Solution | None
) -> Solution:
    """`part` has only the `chosen` columns. The problem, the start and the result have all the `features`."""

    def widen(coef: np.ndarray) -> np.ndarray:
        wide = np.zeros((len(coef), features))
        for line, narrow in zip(wide, coef, strict=True):
            line[chosen] = narrow
        return wide

    observe = problem.observe
    problem = problem._replace(
        factor=None if problem.factor is None else problem.factor[chosen],
        observe=observe and (lambda coef, intercept: observe(widen(coef), intercept)),
    )
    solution = method(part, problem, start and Solution(start.coef[:, chosen], start.intercept, hint=start.hint))
    solution.coef = widen(solution.coef)
    return solution
