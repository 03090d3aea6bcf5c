"""L1 on wide data: solve on a copy of the likeliest columns, then add any other whose slope outweighs its penalty."""

from functools import partial

import numpy as np

from ..data import NotFiniteError
from .narrowing import copy_columns, solve_on
from .newton import minimise
from .objective import Objective
from .problem import Problem, Solution, Stop
from .sums import LocalSums, Request

_FIRST = 64  # columns
_NEAR = 0.6  # columns whose slope is this near to their penalty may well cross it
_ROUGH_TOLERANCE = 3e-2


def minimise_sparsely(sums: LocalSums, problem: Problem, start: Solution | None) -> Solution:
    objective = Objective(sums, problem)
    assert objective.l1 is not None
    features, l1 = sums.features, objective.l1[: sums.features]
    solution = Solution(*(objective.model_of(objective.blank()) if start is None else (start.coef, start.intercept)))
    chosen, momentum = np.flatnonzero(solution.coef.any(axis=0) | (l1 == 0)), None
    # A sparse column is cheap to carry, so more are taken at once.
    room, settled = max(_FIRST, int(10 * sums.count**0.5) * sums.sparse), False
    slack = 0 if problem.thorough else problem.tolerance**0.5  # a column's gain is about the square of its excess
    while True:
        point = objective.at(objective.parameters_of(solution.coef, solution.intercept), Request())
        if not np.isfinite(point.value):
            raise NotFiniteError
        urge = np.abs(point.gradient[:, :features]).max(axis=0) / (l1 + 1e-300)
        urge[chosen] = -1
        missing = np.count_nonzero(urge > 1)
        if settled and urge.max() <= 1 + slack:
            return solution
        if len(solution.objectives) >= problem.max_iterations:
            solution.stop, solution.gap = Stop.ITERATIONS, np.inf
            return solution
        active = int(solution.coef.any(axis=0).sum())
        room = max(room, active)
        added = np.flatnonzero(urge >= _NEAR) if urge.max() >= _NEAR else urge.argmax(keepdims=True)
        if len(added) > room:
            added = added[np.argpartition(-urge[added], room)[:room]]
        if 2 * (len(chosen) + len(added)) > features:
            return minimise(sums, problem.after(solution), solution).after(solution)
        earlier, chosen = chosen, np.sort(np.append(chosen, added))
        if momentum is not None:
            momentum = momentum._replace(secants=momentum.secants.widened(chosen.searchsorted(earlier), len(chosen)))
        # Only a set that lacks no known column is worth solving finely.
        settled, narrow = bool(not missing or (active and missing <= room)), problem.after(solution)
        if not settled:
            narrow = narrow._replace(tolerance=_ROUGH_TOLERANCE, rough=True, thorough=False)
        descend = partial(minimise, momentum=momentum)
        solution = solve_on(chosen, features, descend, copy_columns(sums, chosen), narrow, solution).after(solution)
        momentum, solution.hint = solution.hint.momentum, None  # a hint would speak of these columns alone
