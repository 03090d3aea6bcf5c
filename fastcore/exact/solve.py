"""The way in: one problem, solved as finely as we promise."""

from ..dataset import Dataset
from ..prediction import weighty
from .local_solver import NARROW, LocalSolver
from .problem import Problem, Solution
from .solver import Solver
from .sums import LocalSums, Sums

_FEW_WEIGHTS = 1000  # up to here, each is promised to within 0.05 standard errors,
_STANDARD_ERRORS_GAP = 0.05**2 / 2  # which is this much of the log likelihood
_SMALL_WORK = 6e7  # of a Newton step: up to here, finishing to rounding error costs next to nothing
_SMALL_ROWS = 2000
_TINY_ENTRIES = 1 << 19


def solve(rows: Dataset | Sums, problem: Problem, threads: int, start: Solution | None = None) -> Solution:
    """The minimiser, from an earlier solution if one is given, and `tightened` where that is cheap."""
    solver = solver_for(rows, threads)
    is_tiny = isinstance(rows, Dataset) and rows.X.shape[0] * rows.X.shape[1] <= _TINY_ENTRIES
    if isinstance(rows, Dataset) and is_tiny and rows.sparse and _is_small(solver.sums, problem):
        solver = solver_for(rows.over(rows.X.toarray()), threads)  # both layouts then give one model
    return solver.solve(tightened(problem, solver.sums), start)


def solver_for(rows: Dataset | Sums, threads: int) -> Solver:
    return LocalSolver(LocalSums(weighty(rows), threads)) if isinstance(rows, Dataset) else Solver(rows)


def tightened(problem: Problem, sums: Sums) -> Problem:
    """Beyond the tolerance, few weights are found to a twentieth of their standard errors, and small float64 problems
    to rounding error.
    """
    if problem.loss.probabilistic and sums.outputs * sums.features <= _FEW_WEIGHTS:
        problem = problem._replace(largest_gap=_STANDARD_ERRORS_GAP * min(sums.total_weight / sums.count, 1))
    if _is_small(sums, problem) and not (sums.single or (sums.sparse and sums.features > NARROW)):
        problem = problem._replace(thorough=True)
    return problem


def _is_small(sums: Sums, problem: Problem) -> bool:
    side = sums.outputs * (min(sums.features, sums.count if problem.penalty.is_ridge else sums.features) + 1)
    return side**2 * (sums.count + side / 3) <= _SMALL_WORK and sums.count <= _SMALL_ROWS
