"""Problems that have the same answer, but fewer or tamer columns: reduce, solve, and map back."""

import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from operator import iadd
from typing import Protocol

import numpy as np
from scipy.linalg import cholesky, qr, solve_triangular

from ..dataset import NotFiniteError, compacted, occupied_columns
from ..penalties import Penalty
from ..runtime.blas import serial_blas
from .problem import Problem, Solution
from .sums import LocalSums

_ENTRIES_PER_WEIGHT = 8  # with more, idle weights cost less than finding them would
_FAR = 1e4  # spreads between a mean and 0, beyond which float64 sums lose too much of the column
_COLLINEAR = 1e-14  # of a column's length: what it must add to the others
_BLOCK_ENTRIES = 1 << 17
_PARTIAL_ENTRIES = 1 << 23  # in all the threads' sums
_JITTER = 4e-16  # of the trace: outweighs the Gram matrix's rounding

Model = tuple[np.ndarray, np.ndarray]  # weights and intercepts


class Reduction(Protocol):
    name: str
    sums: LocalSums

    @property
    def features(self) -> np.ndarray | None:
        """The original of each feature, if they are a selection."""

    def reduce(self, coef: np.ndarray, intercept: np.ndarray) -> Model: ...

    def restore(self, coef: np.ndarray, intercept: np.ndarray) -> Model: ...


def solve_reduced(
    reduction: Reduction, method: Callable[[Problem, Solution], None], problem: Problem, solution: Solution
) -> None:
    if observe := problem.observe:
        problem = problem._replace(observe=lambda *model: observe(*reduction.restore(*model)))
    if reduction.features is not None:
        problem = problem._replace(penalty=problem.penalty.take(reduction.features))
    if solution.coef.any():
        solution.coef, solution.intercept = reduction.reduce(solution.coef, solution.intercept)
    else:
        solution.coef = np.zeros((len(solution.coef), reduction.sums.features))
    solution.methods.append(reduction.name)
    method(problem, solution)
    solution.coef, solution.intercept = reduction.restore(solution.coef, solution.intercept)
    if reduction.features is not None:
        solution.separating = reduction.features[solution.separating].tolist()


class OccupiedColumns:
    """For CSR. Hashed features leave most columns empty, and those would cost more than the passes do."""

    name = "occupied_columns"

    def __init__(self, sums: LocalSums, features: np.ndarray) -> None:
        self.sums = LocalSums(sums.data.over(compacted(sums.data.X, features)), sums.threads)
        self.features, self._width = features, sums.features

    @classmethod
    def of(cls, sums: LocalSums) -> OccupiedColumns | None:
        if sums.data.X.nnz > _ENTRIES_PER_WEIGHT * sums.outputs * sums.features or sums.data.run_length > 1:
            return None
        features = occupied_columns(sums.data.X)
        return cls(sums, features) if 0 < 2 * len(features) < sums.features else None

    def reduce(self, coef: np.ndarray, intercept: np.ndarray) -> Model:
        return coef[:, self.features], intercept

    def restore(self, coef: np.ndarray, intercept: np.ndarray) -> Model:
        wide = np.zeros((len(coef), self._width))
        for line, narrow in zip(wide, coef, strict=True):
            line[self.features] = narrow
        return wide, intercept


class CentredColumns:
    """For CSR with an intercept. Sparse kernels can't centre their entries, so a column such as a timestamp is shifted
    in a copy of X's values. Only a column that every row holds once can be that far from 0.
    """

    name, features = "centred_columns", None

    def __init__(self, sums: LocalSums, shift: np.ndarray) -> None:
        X, self._shift = copy.copy(sums.data.X), shift
        X.data = X.data[: X.nnz] - shift[X.indices[: X.nnz]]
        self.sums = LocalSums(sums.data.over(X), sums.threads)

    @classmethod
    def of(cls, sums: LocalSums) -> CentredColumns | None:
        X, moments = sums.data.X, sums.moments
        far = np.flatnonzero((moments.mean**2 > _FAR**2 * moments.variance) & (moments.variance > 0))
        if not len(far):
            return None
        shift, held = np.zeros(sums.features), X[:, far].tocsc()
        once = np.diff(held.indptr) == X.shape[0]
        held.sum_duplicates()
        shift[far] = moments.mean[far] * (once & (np.diff(held.indptr) == X.shape[0]))
        return cls(sums, shift) if shift.any() else None

    def reduce(self, coef: np.ndarray, intercept: np.ndarray) -> Model:
        return coef, intercept + coef @ self._shift

    def restore(self, coef: np.ndarray, intercept: np.ndarray) -> Model:
        return coef, intercept - coef @ self._shift


class ScaledColumns:
    """For a ridge with a factor or a scale for each feature. In a copy of X's values, it is one ridge for all."""

    name, features = "scaled_columns", None

    def __init__(self, sums: LocalSums, penalty: Penalty) -> None:
        self.penalty = penalty.copy()
        X, self._roots = copy.copy(sums.data.X) if sums.sparse else sums.data.X, np.sqrt(penalty.at(0.0, 1.0).ridges())
        if sums.sparse:
            X.data = X.data[: X.nnz] / self._roots[X.indices[: X.nnz]]
        self.sums = LocalSums(sums.data.over(X if sums.sparse else X / self._roots), sums.threads)

    def reduce(self, coef: np.ndarray, intercept: np.ndarray) -> Model:
        return coef * self._roots, intercept

    def restore(self, coef: np.ndarray, intercept: np.ndarray) -> Model:
        return coef / self._roots, intercept


class OrthogonalColumns:
    """For no penalty. A Hessian squares the columns' condition number, and so can't resolve a polynomial in calendar
    years. A QR factorisation can. A column that adds only rounding error to the others gets no weight.
    """

    name = "orthogonal_columns"

    def __init__(self, sums: LocalSums, centred: bool) -> None:
        X = sums.data.X if sums.data.rows is None else sums.data.X[sums.data.rows]
        X = np.array(X.toarray() if sums.sparse else X, float)
        lengths, self.centre = np.linalg.norm(X, axis=0) + 1e-300, np.median(X, axis=0) * centred
        X -= self.centre
        R, order = qr(X / lengths, overwrite_a=True, mode="raw", pivoting=True, check_finite=False)[1:]
        rank = np.count_nonzero(np.abs(R.diagonal()) > _COLLINEAR)
        self.features, self._R = order[:rank], R[:rank, :rank] * lengths[order[:rank]] / sums.count**0.5
        Q = solve_triangular(self._R, X[:, self.features].T, trans="T", overwrite_b=True, check_finite=False).T
        self.sums = LocalSums(sums.data.with_rows(np.ascontiguousarray(Q)), sums.threads)

    def reduce(self, coef: np.ndarray, intercept: np.ndarray) -> Model:
        return np.zeros((len(coef), len(self.features))), 0 * intercept  # it has got stuck there

    def restore(self, coef: np.ndarray, intercept: np.ndarray) -> Model:
        wide = np.zeros((len(coef), len(self.centre)))
        wide[:, self.features] = solve_triangular(self._R, coef.T, check_finite=False).T
        return wide, intercept - wide @ self.centre


class RowSpace:
    """For a ridge on dense data with more features than rows. The weights then lie in the rows' span, so any L with
    L Lᵀ = X Xᵀ poses the same problem with only as many features as rows.

    The `jitter` on that matrix's diagonal can only lower the minimum, so a lower bound still holds for X.
    """

    name, features = "row_space", None

    def __init__(self, sums: LocalSums, centred: bool) -> None:
        self._data, self._threads, count = sums.data, sums.threads, sums.count
        self.centre, self._centring = np.zeros(sums.features), centred  # the first pass finds it
        width = max(256, _BLOCK_ENTRIES // count)
        spans = [slice(first, first + width) for first in range(0, sums.features, width)]
        parts = max(min(len(spans) // 4, max(_PARTIAL_ENTRIES // count**2, 2), 8), 1)
        self._parts = [spans[part::parts] for part in range(parts)]
        gram = self._total(lambda span, block: block @ block.T)
        self.jitter = _JITTER * gram.trace() + 1e-300
        if not np.isfinite(self.jitter):
            raise NotFiniteError
        gram.flat[:: count + 1] += self.jitter
        self._L = cholesky(gram.T, overwrite_a=True, check_finite=False).T
        self.sums = LocalSums(sums.data.with_rows(self._L), sums.threads)

    def reduce(self, coef: np.ndarray, intercept: np.ndarray) -> Model:
        scores = self._total(lambda span, block: block @ coef[:, span].T)
        return solve_triangular(self._L, scores, lower=True, check_finite=False).T, intercept + coef @ self.centre

    def restore(self, coef: np.ndarray, intercept: np.ndarray) -> Model:
        shares = solve_triangular(self._L, coef.T, trans="T", lower=True, check_finite=False).T
        wide = np.empty((len(coef), len(self.centre)))
        shift = self._total(lambda span, block: np.matmul(shares, block, out=wide[:, span]) @ self.centre[span])
        return wide, intercept - shift

    def _total(self, term: Callable[[slice, np.ndarray], np.ndarray]) -> np.ndarray:
        """The sum of `term(columns, block)` over blocks of X's columns, centred and in float64."""

        @serial_blas()  # some limits hold for one thread only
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
