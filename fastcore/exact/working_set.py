"""L1 on wide data: solve on a copy of the likeliest columns, then add any other whose slope outweighs its penalty."""

import numpy as np
from scipy import sparse

from ..data import Data, NotFiniteError
from ..native import select_columns
from .newton import minimise
from .objective import Objective
from .problem import Problem, Solution, Stop
from .sums import LocalSums, Request

FIRST = 64
NEAR = 0.8  # columns whose slope is this near to their penalty may well cross it
LOOSE = 1e-2
GROWTH = 2
DEBUG = False


def minimise_sparsely(sums: LocalSums, problem: Problem, start: Solution | None, *, thorough: bool) -> Solution:
    objective = Objective(sums, problem)
    assert objective.l1 is not None
    features, l1 = sums.features, objective.l1[: sums.features]
    solution = Solution(*objective.model_of(objective.blank())) if start is None else Solution(start.coef, start.intercept)
    chosen, size, settled = np.zeros(0, np.int64), max(FIRST, int(sums.count**0.5 * 8) if sums.sparse else 0), False
    while len(solution.objectives) < problem.max_iterations:
        point = objective.at(objective.parameters_of(solution.coef, solution.intercept), Request())
        if not np.isfinite(point.value):
            raise NotFiniteError
        urge = np.abs(point.gradient[:, :features]).max(axis=0) / (l1 + 1e-300)
        active = solution.coef.any(axis=0) | (l1 == 0)
        missing = urge > 1
        missing[chosen] = False
        if DEBUG:
            print("ws", len(chosen), active.sum(), missing.sum(), point.value, len(solution.objectives))
        if settled and not missing.any():
            return solution
        urge[active] = np.inf
        candidates = np.flatnonzero(urge > NEAR)
        size = max(size, GROWTH * int(active.sum()))
        complete = np.count_nonzero(urge > 1) <= size and (len(chosen) > 0 or start is not None)
        if len(candidates) > size:
            candidates = np.sort(candidates[np.argpartition(-urge[candidates], size)[:size]])
        if settled:  # only growing from here on, so that it can't cycle
            candidates = np.union1d(candidates, chosen)
        if not len(candidates):
            candidates = np.zeros(1, np.int64)
        left = problem.after(solution)
        if 2 * len(candidates) > features:
            return minimise(sums, left, solution, thorough=thorough).after(solution)
        chosen, settled = candidates, settled or complete
        left = left._replace(tolerance=problem.tolerance * 0.9 if settled else max(problem.tolerance, LOOSE))
        solution = _solve_on(chosen, sums, left, solution, thorough and settled)
        size += size // 2
    solution.stop = Stop.ITERATIONS
    return solution


def _solve_on(chosen: np.ndarray, sums: LocalSums, problem: Problem, start: Solution, thorough: bool) -> Solution:
    data = sums.data
    if data.sparse:
        X = sparse.csr_array(select_columns(data.X, chosen, sums.threads), shape=(data.X.shape[0], len(chosen)))
    else:
        X = data.X.take(chosen, axis=1)

    def widen(coef: np.ndarray) -> np.ndarray:
        wide = np.zeros(start.coef.shape)
        wide[:, chosen] = coef
        return wide

    observe = problem.observe
    narrow = problem._replace(
        factor=None if problem.factor is None else problem.factor[chosen],
        observe=observe and (lambda coef, intercept: observe(widen(coef), intercept)),
    )
    part = LocalSums(Data(X, data.targets, data.outputs, data.weights, data.rows), sums.threads)
    solution = minimise(part, narrow, Solution(start.coef[:, chosen], start.intercept), thorough=thorough)
    solution.coef, solution.hint = widen(solution.coef), None
    return solution.after(start)
