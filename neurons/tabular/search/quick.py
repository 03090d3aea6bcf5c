"""Ridge logistic fits that only guide a search, and so skip an estimator's checks and its proof."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...fastcore import LOGISTIC, SOFTMAX, Answer, Dataset, Penalty, Problem, Solution, mean_loss, predict, solver_for
from ..sampling import Fold
from .path import enough_folds

_TOLERANCE = 2e-3


class QuickFits:
    """Fits to some of X's rows, each from where the last one ended."""

    def __init__(
        self,
        X: Any,
        y: np.ndarray,
        weights: np.ndarray,
        threads: int,
        rows: np.ndarray | None = None,
        tolerance: float = _TOLERANCE,
    ) -> None:
        classes = 2 if y.ndim == 2 else int(y.max()) + 1
        outputs = y.shape[1] if y.ndim == 2 else 1 if classes == 2 else classes
        targets = np.ascontiguousarray(y, np.uint8 if y.ndim == 2 else np.int32)
        self._all = Dataset(X, targets, outputs, None if (weights == 1).all() else weights)
        self._loss, self._threads = LOGISTIC if classes == 2 else SOFTMAX, threads
        self._tolerance = tolerance
        self._solver = solver_for(self._all if rows is None else self._all.subset(rows), threads)
        self.last = Solution(np.zeros((outputs, X.shape[1])), np.zeros(outputs))

    def fit(self, alpha: float, penalty_factor: np.ndarray | None = None) -> None:
        problem = Problem(self._loss, Penalty(l2=alpha, factor=penalty_factor), True, self._tolerance, 100, rough=True)
        self.last = self._solver.solve(problem, self.last)

    def loss(self, rows: np.ndarray | None = None) -> float:
        """The last fit's, summed over these rows or all."""
        data = self._all if rows is None else self._all.subset(rows)
        return data.total_weight * mean_loss(data, self._loss, self.last.coef, self.last.intercept, self._threads)

    def probabilities(self) -> np.ndarray:
        """Rows × outputs."""
        last, loss = self.last, self._loss if self._all.outputs > 1 else SOFTMAX
        found = predict(self._all.X, last.coef, last.intercept, Answer.PROBABILITIES, lambda: self._threads, loss)
        return found[:, -self._all.outputs :]


class QuickTrials:
    """As `Trials`."""

    def __init__(
        self,
        X: Any,
        y: np.ndarray,
        weights: np.ndarray,
        threads: int,
        folds: Sequence[Fold],
        tolerance: float = _TOLERANCE,
    ) -> None:
        folds = enough_folds(folds)
        self.fits = [QuickFits(X, y, weights, threads, training, tolerance) for training, _ in folds]
        self.weights, self.validation_rows = weights, [validation for _, validation in folds]

    def loss(self, alpha: float, penalty_factor: np.ndarray | None = None) -> float:
        for fits in self.fits:
            fits.fit(alpha, penalty_factor)
        return sum(map(QuickFits.loss, self.fits, self.validation_rows, strict=True))
