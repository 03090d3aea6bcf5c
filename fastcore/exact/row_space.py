"""L2 on dense data with more features than rows. The weights then lie in the rows' span, so any L with L Lᵀ = X Xᵀ
poses the same problem with only as many features as rows.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from ..data import Data, NotFiniteError
from .newton import minimise
from .problem import Problem, Solution, Stop
from .sums import LocalSums

_BLOCK_ENTRIES = 1 << 17
_FEW_ITERATIONS = 25
_JITTER = 4e-16  # of the trace: makes the factorisation safe
_HARMLESS = 1e-7  # the largest jitter, beside the penalty's own curvature


def minimise_wide(sums: LocalSums, problem: Problem, start: Solution | None) -> Solution:
    """Where the reduction would cost as much as many iterations, those are tried first."""
    iteration = sums.count * max(2 * sums.outputs, 16) + 1500 * sums.outputs  # for each feature, as in `Budget`
    worth = sums.count**2 * (3 if sums.single else 2) // iteration
    if worth < _FEW_ITERATIONS or problem.thorough:
        return _minimise_reduced(sums, problem, start)
    tried = minimise(sums, problem._replace(max_iterations=min(worth, problem.max_iterations)), start)
    if tried.stop is not Stop.ITERATIONS or worth >= problem.max_iterations:
        return tried
    return _minimise_reduced(sums, problem.after(tried), tried).after(tried)


def _minimise_reduced(sums: LocalSums, problem: Problem, start: Solution | None) -> Solution:
    data, centre = sums.data, sums.moments.mean * problem.fit_intercept
    kernel = np.zeros((data.count, data.count))
    for _, block in _centred_blocks(data, centre):
        kernel += block @ block.T
    jitter = _JITTER * kernel.trace() + 1e-300
    if not np.isfinite(jitter):
        raise NotFiniteError
    if jitter > _HARMLESS * problem.l2 * data.total_weight:  # some columns dwarf the rest
        return minimise(sums, problem, start)
    kernel.flat[:: data.count + 1] += jitter
    L = cholesky(kernel.T, overwrite_a=True, check_finite=False).T

    def widen(narrow: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shares = solve_triangular(L, narrow.T, trans="T", lower=True, check_finite=False).T
        coef = np.hstack([shares @ block for _, block in _centred_blocks(data, centre)])
        return coef, intercept - coef @ centre

    if start is not None:
        scores = sum(block @ start.coef[:, span].T for span, block in _centred_blocks(data, centre))
        narrow = solve_triangular(L, scores, lower=True, check_finite=False).T
        start = Solution(narrow, start.intercept + start.coef @ centre)
    observe = problem.observe
    problem = problem._replace(observe=observe and (lambda *model: observe(*widen(*model))))
    reduced = LocalSums(
        Data(L.astype(data.X.dtype, copy=False), data.own_targets(), data.outputs, data.weights), sums.threads
    )
    solution = minimise(reduced, problem, start)
    (solution.coef, solution.intercept), solution.hint = widen(solution.coef, solution.intercept), None
    return solution


def _centred_blocks(data: Data, centre: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    width = max(256, _BLOCK_ENTRIES // data.count)
    for first in range(0, len(centre), width):
        span = slice(first, first + width)
        yield span, data.X[slice(None) if data.rows is None else data.rows, span] - centre[span]
