"""L2 on dense data with more features than rows. The weights then lie in the rows' span, so any L with L Lᵀ = X Xᵀ
poses the same problem with only as many features as rows.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from operator import iadd

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from ..dataset import Dataset, NotFiniteError
from .newton import minimise
from .problem import Problem, Solution, Stop
from .sums import LocalSums

_BLOCK_ENTRIES = 1 << 17
_PARTIAL_ENTRIES = 1 << 23  # in all the threads' sums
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
    data, rows = sums.data, _CentredRows(sums, problem.fit_intercept)
    kernel = rows.total(lambda span, block: block @ block.T)
    jitter = _JITTER * kernel.trace() + 1e-300
    if not np.isfinite(jitter):
        raise NotFiniteError
    if jitter > _HARMLESS * problem.l2 * data.total_weight:  # some columns dwarf the rest
        return minimise(sums, problem, start)
    kernel.flat[:: data.count + 1] += jitter
    L = cholesky(kernel.T, overwrite_a=True, check_finite=False).T

    def widen(narrow: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shares = solve_triangular(L, narrow.T, trans="T", lower=True, check_finite=False).T
        coef = np.empty((len(narrow), sums.features))
        return coef, intercept - rows.total(
            lambda span, block: np.matmul(shares, block, out=coef[:, span]) @ rows.centre[span]
        )

    if start is not None:
        coef = start.coef
        scores = rows.total(lambda span, block: block @ coef[:, span].T)
        narrow = solve_triangular(L, scores, lower=True, check_finite=False).T
        start = Solution(narrow, start.intercept + coef @ rows.centre)
    observe = problem.observe
    problem = problem._replace(observe=observe and (lambda *model: observe(*widen(*model))))
    reduced = LocalSums(
        Dataset(L.astype("f" if sums.single else "d", copy=False), data.own_targets(), data.outputs, data.weights),
        sums.threads,
    )
    solution = minimise(reduced, problem, start)
    (solution.coef, solution.intercept), solution.hint = widen(solution.coef, solution.intercept), None
    return solution


class _CentredRows:
    """X in float64 and in blocks of columns, less its mean if there is an intercept."""

    def __init__(self, sums: LocalSums, centred: bool) -> None:
        self._data, self._threads, count = sums.data, sums.threads, sums.count
        self.centre, self._centring = np.zeros(sums.features), centred  # the first pass finds it
        width = max(256, _BLOCK_ENTRIES // count)
        spans = [slice(first, first + width) for first in range(0, sums.features, width)]
        parts = max(min(len(spans) // 4, max(_PARTIAL_ENTRIES // count**2, 2), 8), 1)
        self._parts = [spans[part::parts] for part in range(parts)]

    def total(self, term: Callable[[slice, np.ndarray], np.ndarray]) -> np.ndarray:
        """The sum over blocks of `term(columns, block)`."""

        @np.errstate(all="ignore")
        def add(spans: list[slice]) -> np.ndarray:
            return reduce(iadd, (term(span, self._block(span)) for span in spans))

        if len(self._parts) == 1:
            total = add(self._parts[0])
        else:
            with ThreadPoolExecutor(self._threads) as pool:
                total = reduce(iadd, pool.map(add, self._parts))
        self._centring = False
        return total

    def _block(self, span: slice) -> np.ndarray:
        block = self._data.X[slice(None) if self._data.rows is None else self._data.rows, span].astype(float)
        if self._centring:
            self.centre[span] = np.full(len(block), 1 / len(block)) @ block
        block -= self.centre[span]
        return block
