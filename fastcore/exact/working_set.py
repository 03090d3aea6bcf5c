"""L1 on wide data: solve on a copy of the likeliest columns, then add any other whose slope outweighs its penalty."""

import numpy as np
from scipy import sparse

from ..columns import Moments
from ..data import Data, NotFiniteError
from ..native import select_columns
from .newton import Hint, minimise
from .objective import Objective
from .problem import Problem, Solution, Stop
from .sums import LocalSums, Request

FIRST = 64
NEAR = 0.6  # columns whose slope is this near to their penalty may well cross it
LOOSE = 1e-2
GROWTH = 1.0
SPARSE_FIRST = 10
DEBUG = False


def minimise_sparsely(sums: LocalSums, problem: Problem, start: Solution | None, *, thorough: bool) -> Solution:
    objective = Objective(sums, problem)
    assert objective.l1 is not None
    features, l1 = sums.features, objective.l1[: sums.features]
    solution = Solution(*(objective.model_of(objective.blank()) if start is None else (start.coef, start.intercept)))
    chosen = np.flatnonzero(solution.coef.any(axis=0) | (l1 == 0))
    # A sparse column is cheap to carry, so more are taken at once.
    room, settled = max(FIRST, int(SPARSE_FIRST * sums.count**0.5) * sums.sparse), False
    while len(solution.objectives) < problem.max_iterations:
        point = objective.at(objective.parameters_of(solution.coef, solution.intercept), Request())
        if not np.isfinite(point.value):
            raise NotFiniteError
        urge = np.abs(point.gradient[:, :features]).max(axis=0) / (l1 + 1e-300)
        urge[chosen] = 0
        missing = np.count_nonzero(urge > 1)
        if DEBUG:
            print("ws", len(chosen), solution.coef.any(axis=0).sum(), missing, point.value, len(solution.objectives))
        if settled and not missing:
            return solution
        room = max(room, int(GROWTH * np.count_nonzero(solution.coef.any(axis=0))))
        added = np.flatnonzero(urge >= min(NEAR, urge.max()))
        if len(added) > room:
            added = added[np.argpartition(-urge[added], room)[:room]]
        if 2 * (len(chosen) + len(added)) > features:
            solution.hint = None
            return minimise(sums, problem.after(solution), solution, thorough=thorough).after(solution)
        # Only a set that lacks no known column is worth solving finely.
        settled = not missing or (missing <= room and solution.coef.any())
        earlier, chosen = chosen, np.union1d(chosen, added)
        if solution.hint is not None:
            solution.hint = Hint(None, solution.hint.secants.widened(chosen.searchsorted(earlier), len(chosen)), solution.hint.values)
        narrow = problem.after(solution)
        if not settled:
            narrow = narrow._replace(tolerance=LOOSE, rough=True)
        solution = _solve_on(chosen, sums, narrow, solution, thorough and settled)
    solution.stop = Stop.ITERATIONS
    return solution


def _solve_on(chosen: np.ndarray, sums: LocalSums, problem: Problem, start: Solution, thorough: bool) -> Solution:
    def widen(coef: np.ndarray) -> np.ndarray:
        wide = np.zeros(start.coef.shape)
        wide[:, chosen] = coef
        return wide

    data, observe = sums.data, problem.observe
    problem = problem._replace(
        factor=None if problem.factor is None else problem.factor[chosen],
        observe=observe and (lambda coef, intercept: observe(widen(coef), intercept)),
    )
    if data.sparse:
        X = sparse.csr_array((data.X.shape[0], len(chosen)))
        X.data, X.indices, X.indptr = select_columns(data.X, chosen, sums.threads)
    else:
        X = data.X.take(chosen, axis=1)
    part = LocalSums(Data(X, data.targets, data.outputs, data.weights, data.rows), sums.threads)
    part.moments, part.class_totals = Moments(*(field[chosen] for field in sums.moments)), sums.class_totals
    solution = minimise(part, problem, Solution(start.coef[:, chosen], start.intercept, hint=start.hint), thorough=thorough)
    solution.coef = widen(solution.coef)
    return solution.after(start)
