"""L1 on wide data: solve on a copy of the likeliest columns, then add any other whose slope outweighs its penalty."""

from functools import partial

import numpy as np

from ..dataset import NotFiniteError
from .narrowing import copy_columns, solve_on
from .newton import minimise
from .objective import Objective
from .problem import Problem, Solution, Stop
from .sums import LocalSums, Request

_FIRST = 64  # columns
_NEAR = 0.6  # columns whose slope is this near to their penalty may well cross it
_FIRST_TOLERANCE = 3e-2


def minimise_sparsely(sums: LocalSums, problem: Problem, start: Solution | None) -> Solution:
    objective = Objective(sums, problem)
    assert objective.l1 is not None
    features, l1 = sums.features, objective.l1[: sums.features]
    solution = Solution(*(objective.model_of(objective.blank()) if start is None else (start.coef, start.intercept)))
    chosen, momentum, settled = np.zeros(0, np.int64), None, False
    # A sparse column is cheap to carry, so more are taken at once.
    room, roughness = max(_FIRST, int(10 * sums.count**0.5) * sums.sparse), _FIRST_TOLERANCE
    slack = 0 if problem.thorough else problem.tolerance  # a column that displaces a twin gains its excess, as a share
    while True:
        point = objective.at(objective.parameters_of(solution.coef, solution.intercept), Request())
        if not np.isfinite(point.value):
            raise NotFiniteError
        urge = np.abs(point.gradient[:, :features]).max(axis=0) / (l1 + 1e-300)
        if settled and np.delete(urge, chosen).max(initial=0) <= 1 + slack:
            return solution
        if len(solution.objectives) >= problem.max_iterations:
            solution.stop, solution.gap = Stop.ITERATIONS, np.inf
            return solution
        # Idle columns must earn their place again, so that a fine curvature stays cheap. But a fine solution only
        # grows its set, which rules out cycles.
        busy = np.flatnonzero(solution.coef.any(axis=0) | (l1 == 0))
        kept, room = chosen if settled else busy, max(room, len(busy))
        urge[kept] = -1
        added = np.flatnonzero(urge >= _NEAR) if urge.max() >= _NEAR else urge.argmax(keepdims=True)
        if len(added) > room:
            added = added[np.argpartition(-urge[added], room)[:room]]
        if 2 * (len(kept) + len(added)) > features:
            return minimise(sums, problem.after(solution), solution).after(solution)
        earlier, chosen = chosen, np.sort(np.append(kept, added))
        if momentum is not None:
            momentum = momentum._replace(secants=momentum.secants.moved(earlier, chosen))
        # Only a set that lacks no known column is worth solving finely.
        missing, narrow = np.count_nonzero(urge > 1), problem.after(solution)
        settled = settled or roughness <= problem.tolerance or bool(not missing or (len(kept) and missing <= room))
        if not settled:
            narrow, roughness = narrow._replace(tolerance=roughness, rough=True, thorough=False), roughness / 3
        descend = partial(minimise, momentum=momentum)
        solution = solve_on(chosen, features, descend, copy_columns(sums, chosen), narrow, solution).after(solution)
        momentum, solution.hint = solution.hint.momentum, None  # a hint would speak of these columns alone
