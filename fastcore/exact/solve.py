"""Chooses the method."""

import numpy as np

from ..data import Data
from ..prediction import require_finite
from ..threads import serial_blas
from .dual import ascend
from .newton import minimise
from .problem import Problem, Solution, Stop
from .row_space import minimise_in_row_space
from .sums import LocalSums, Sums
from .working_set import minimise_sparsely

_SMALL = 6e7  # rows × parameters² + parameters³ / 3: up to here, finishing to rounding error costs next to nothing
_DUAL_BYTES = 512 << 20
_MOST_DUAL_EFFECT = 3e4  # of a row's dual on its own score: the epochs needed grow with it
_MOST_KERNEL_ROWS = 4096
WIDE = 25
COARSE_TOL = 3e-3
COARSE = 16
COARSE_ROWS = 40


def solve(data: Data, problem: Problem, threads: int, start: Solution | None = None) -> Solution:
    """The minimiser for data in memory or in a memory map, starting from an earlier solution if one is given."""
    if data.weights is not None and not data.weights.all():
        require_finite(data.X, data.subset(np.flatnonzero(data.weights == 0)).rows)
        data = data.subset(np.flatnonzero(data.weights))
    parameters = data.outputs * (data.X.shape[1] + 1)
    small = parameters**2 * (data.count + parameters / 3) <= _SMALL and data.count <= 2000
    if small and data.sparse and data.rows is None:  # centring dense rows loses no digits
        data = Data(data.X.toarray(), data.targets, data.outputs, data.weights)
    sums = LocalSums(data, threads)
    thorough = small and not sums.single
    with serial_blas(), np.errstate(all="ignore"):
        if problem.l1 and _suits_working_set(data):
            solution = minimise_sparsely(sums, problem, start, thorough=thorough)
            solution.hint = None  # it speaks of the working set alone
        elif not small and start is None and _suits_dual(sums, problem):
            solution = ascend(sums, problem)
            if solution.stop is Stop.STALLED:
                solution = minimise(sums, problem.after(solution), solution).after(solution)
        elif _suits_row_space(data, problem):
            solution = _solve_wide(sums, problem, start, thorough)
        else:
            solution = minimise(sums, problem, start or _coarse_start(sums, problem), thorough=thorough)
    return _centred(solution, problem)


def solve_sums(sums: Sums, problem: Problem, start: Solution | None = None) -> Solution:
    """The minimiser for rows that are known only through their sums, wherever they are."""
    with serial_blas(), np.errstate(all="ignore"):
        return _centred(minimise(sums, problem, start), problem)


def _suits_working_set(data: Data) -> bool:
    return data.X.shape[1] > max(256, data.count // 16) and data.run_length == 1


def _suits_row_space(data: Data, problem: Problem) -> bool:
    return _is_ridge(problem) and not data.sparse and 1.5 * data.count <= data.X.shape[1] and data.count <= _MOST_KERNEL_ROWS


def _solve_wide(sums: LocalSums, problem: Problem, start: Solution | None, thorough: bool) -> Solution:
    """Where the reduction would cost many iterations, those are tried first."""
    worth = sums.count**2 * (3 if sums.single else 2) // (sums.count * max(2 * sums.outputs, 16) + 1500 * sums.outputs)
    if worth < WIDE:
        return minimise_in_row_space(sums, problem, start, thorough=thorough)
    tried = minimise(sums, problem._replace(max_iterations=min(worth, problem.max_iterations)), start)
    if tried.stop is not Stop.ITERATIONS or worth >= problem.max_iterations:
        return tried
    return minimise_in_row_space(sums, problem.after(tried), tried, thorough=thorough).after(tried)


def _is_ridge(problem: Problem) -> bool:
    return problem.l2 > 0 and not problem.l1 and problem.factor is None


def _suits_dual(sums: LocalSums, problem: Problem) -> bool:
    data = sums.data
    known = problem.loss.probabilistic or problem.loss.quadratic
    roomy = 8 * data.count * data.outputs <= _DUAL_BYTES and data.run_length == 1
    if not (_is_ridge(problem) and known and roomy and data.sparse and sums.features > 256 and problem.tolerance >= 1e-6):
        return False
    row_norm = (sums.moments.variance if problem.fit_intercept else sums.moments.square).sum()
    return row_norm / (problem.l2 * data.count) < _MOST_DUAL_EFFECT


def _coarse_start(sums: LocalSums, problem: Problem) -> Solution | None:
    """Where rows abound, the early steps need only a sample of them, in which rare classes are kept whole."""
    data = sums.data
    wanted = max(data.count // COARSE, COARSE_ROWS * (sums.features + 1) * max(1, data.outputs // 2), 2000)
    if 4 * wanted > data.count or problem.loss.quadratic:
        return None
    every = data.count // wanted
    run = data.run_length
    picked = (np.arange(0, data.count - run, every * run)[:, None] + np.arange(run)).ravel()
    weights = np.full(len(picked), data.count / len(picked))
    if data.targets.ndim == 1:
        labels = data.own_targets()
        scarce = np.bincount(labels[picked], minlength=max(data.outputs, 2)) < wanted / (10 * max(data.outputs, 2))
        if scarce.any():
            common, rare = ~scarce[labels[picked]], np.flatnonzero(scarce[labels])
            picked, weights = np.r_[picked[common], rare], np.r_[weights[common], np.ones(len(rare))]
    sample = LocalSums(data.subset(picked, weights), sums.threads)
    sample.moments = sums.moments
    # A sample is more easily separated, so it gets at least the penalty of C = 1 on standardised columns.
    rough = Problem(problem.loss, problem.l2 * every**0.5, problem.l1, problem.fit_intercept, COARSE_TOL, 30, problem.factor, rough=True)
    return minimise(sample, rough, None)


def _centred(solution: Solution, problem: Problem) -> Solution:
    """Softmax ignores what is added to all classes alike, so whatever no penalty pins is made to sum to zero."""
    if problem.loss.coupled:
        solution.intercept -= solution.intercept.mean()
        if not (problem.l1 or problem.l2):
            solution.coef -= solution.coef.mean(axis=0)
        elif problem.factor is not None:
            solution.coef -= solution.coef.mean(axis=0) * (problem.factor == 0)
    return solution
