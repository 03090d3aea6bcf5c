"""The log likelihood of a logistic or softmax model. All of this package's use of the exact solver is here.

Parameters are contrasts, (classes − 1) × terms: the weights of each class but the first, less those of the first.
The intercept, if any, is the first term.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax, xlogy

from ..fastcore import (
    LOGISTIC,
    SOFTMAX,
    Answer,
    Dataset,
    Form,
    Frame,
    LocalSums,
    NotFiniteError,
    Penalty,
    Problem,
    Request,
    Solution,
    assemble_softmax,
    predict,
    solve,
    sum_by_class,
    weighty,
)

_BLOCK_ENTRIES = 1 << 17
_TOLERANCE = 1e-13


class Derivatives(NamedTuple):
    """Of the summed loss, which is minus the log likelihood."""

    loss: float
    gradient: np.ndarray
    hessian: np.ndarray  # of the flattened contrasts


@dataclass(frozen=True, eq=False)
class Likelihood:
    X: Any
    y: np.ndarray  # a class number for each row, or rows × classes of shares
    weights: np.ndarray | None
    classes: int
    fit_intercept: bool
    threads: int
    offsets: np.ndarray | None = None  # rows × contrasts

    @property
    def terms(self) -> int:
        return self.X.shape[1] + self.fit_intercept

    @cached_property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def derivatives(self, contrasts: np.ndarray) -> Derivatives:
        terms, first = self.terms, int(self.fit_intercept)
        frame = Frame(self._loss, self.fit_intercept, np.zeros(self.X.shape[1]), precise=True, shifted=False)
        parameters = np.roll(self._outputs(contrasts), -first, axis=1).copy("C")  # the core has the intercept last
        request = Request(Form.PAIRS if self._loss.coupled else Form.BLOCKS)
        sums = LocalSums(self._data, self.threads).evaluate(frame, parameters, request)
        upper = np.zeros((self.classes * terms, self.classes * terms))
        assemble_softmax(sums.curvature, upper)  # a sigmoid's block is that of the one pair of two classes
        order = np.roll(np.arange(self.classes * terms).reshape(-1, terms), first, axis=1)[1:].ravel()
        hessian = (upper + np.triu(upper, 1).T)[np.ix_(order, order)]
        return Derivatives(sums.loss, np.roll(sums.gradient[-len(contrasts) :], first, axis=1), hessian)

    def solve(self, start: np.ndarray) -> np.ndarray:
        """The solver's tightest optimum or, if there is none, wherever it gave up."""
        problem = Problem(self._loss, Penalty(), self.fit_intercept, _TOLERANCE, max_iterations=300)
        solution = solve(self._data, problem, self.threads, Solution(*self._split(self._outputs(start))))
        return contrasts_of(solution.coef, solution.intercept, self.fit_intercept)

    def null_loss(self) -> float:
        """That of the best model which ignores X."""
        if self.offsets is not None:
            blank = replace(self, X=np.zeros((len(self.y), 1)))
            problem = Problem(self._loss, Penalty(l2=1.0), self.fit_intercept, _TOLERANCE)
            return solve(blank._data, problem, self.threads).objective
        totals = sum_by_class(self.y, self.weights, self.classes)
        return float(-xlogy(totals, totals / totals.sum() if self.fit_intercept else 1 / self.classes).sum())

    def largest_score(self, contrasts: np.ndarray) -> float:
        try:
            scores = predict(self.X, *self._split(contrasts), Answer.SCORES, lambda: self.threads, rows=self._data.rows)
        except NotFiniteError:
            return np.inf
        return float(max(scores.max(), -scores.min()))

    def blocks(self, order: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The numbers of some rows that have weight, and those rows × terms in float64."""
        order = np.flatnonzero(self.row_weights) if order is None else order
        step = max(256, _BLOCK_ENTRIES // (self.terms * self.classes), self.terms)
        for rows in np.split(order, range(step, len(order), step)):
            x = np.ones((len(rows), self.terms))
            x[:, int(self.fit_intercept) :] = self.X[rows].toarray() if sparse.issparse(self.X) else self.X[rows]
            yield rows, x

    def probabilities(self, rows: np.ndarray, x: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
        """Rows × classes, for the terms x in place of the own terms of these `rows`."""
        scores = np.zeros((self.classes, len(rows)))  # in this layout, NumPy's loops run along the rows
        scores[1:] = contrasts @ x.T + (0 if self.offsets is None else self.offsets[rows].T)
        return softmax(scores, axis=0).T

    def shares(self, rows: np.ndarray) -> np.ndarray:
        return self.y[rows] if self.y.ndim == 2 else (self.y[rows, None] == np.arange(self.classes)).astype(float)

    def with_counts(self, extra: np.ndarray) -> Likelihood:
        """With further observations, rows × classes."""
        counts = extra + self.row_weights[:, None] * self.shares(np.arange(len(extra)))
        totals = counts.sum(axis=1)
        return replace(self, y=counts / np.where(totals > 0, totals, 1)[:, None], weights=totals)

    @property
    def _loss(self) -> Any:
        return LOGISTIC if self.classes == 2 else SOFTMAX

    @cached_property
    def _data(self) -> Dataset:
        outputs = 1 if self.classes == 2 else self.classes
        targets = self.y if self.y.ndim == 1 else np.ascontiguousarray(self.y[:, -outputs:])
        offsets = None if self.offsets is None else np.pad(self.offsets, ((0, 0), (int(outputs > 1), 0))).copy("C")
        return weighty(Dataset(self.X, targets, outputs, self.weights, None, offsets))

    def _outputs(self, contrasts: np.ndarray) -> np.ndarray:
        return contrasts if self.classes == 2 else np.vstack([np.zeros(self.terms), contrasts])

    def _split(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first = int(self.fit_intercept)
        return parameters[:, first:].copy(), parameters[:, :first].sum(axis=1)


def contrasts_of(coef: np.ndarray, intercept: np.ndarray, fit_intercept: bool) -> np.ndarray:
    parameters = (np.column_stack([intercept, coef]) if fit_intercept else coef).astype(float)
    return parameters if len(parameters) == 1 else parameters[1:] - parameters[0]
