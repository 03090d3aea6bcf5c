"""Choosing a penalty's strength by validation, in as few fits as will do."""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from ..sampling import Fold

_MOST_STEPS = 7
_DOUBT = 0.1  # the log likelihood that a move from a first guess must gain, for each squared unit of log(alpha)
_ENOUGH_VALIDATION_ROWS = 1000
_WORST_LOSS = 35.0  # so that no one row decides
_TOLERANCE = 1e-3  # a trial only ranks penalties


def choose_alpha(score: Callable[[float], float], start: float, step: float = 4) -> tuple[float, dict[float, float]]:
    """Walks from `start` up or down by factors of `step` while the score falls, and then fits a parabola.

    Returns the best alpha, and the score of each that was tried.
    """
    tried: dict[float, float] = {}

    @cache
    def at(steps: int) -> float:
        alpha = start * step**steps
        tried[alpha] = score(alpha)
        return tried[alpha]

    best, direction = 0, 1 if at(1) < at(0) else -1
    while at(best + direction) < at(best):
        best += direction
        if abs(best) == _MOST_STEPS:
            return start * step**best, tried
    below, here, above = at(best - 1), at(best), at(best + 1)
    bend = below - 2 * here + above
    return start * step ** (best + ((below - above) / (2 * bend) if 0 < bend < math.inf else 0)), tried


def walk(trials: Any, start: float, step: float = 4, least: float = 0) -> tuple[float, dict[float, float]]:
    """The best alpha, which few validation rows cannot move far, and the mean validation loss of each one tried."""
    weights = trials.weights
    row_weight, total = weights @ weights / weights.sum(), sum(weights[rows].sum() for rows in trials.validation_rows)

    def doubt(alpha: float) -> float:
        return _DOUBT * row_weight * math.log(alpha / start) ** 2

    best, scores = choose_alpha(
        lambda alpha: trials.loss(alpha=alpha) + doubt(alpha) if alpha >= least else math.inf, start, step
    )
    return float(best), {
        alpha: float((scores[alpha] - doubt(alpha)) / total) for alpha in sorted(scores) if alpha >= least
    }


def enough_folds(folds: Sequence[Fold]) -> Sequence[Fold]:
    sizes = np.cumsum([len(validation) for _, validation in folds])
    return folds[: int(np.searchsorted(sizes, _ENOUGH_VALIDATION_ROWS)) + 1]


class Trials:
    """Fits of one estimator on some folds. Each starts from its fold's last: another's has seen its validation rows."""

    def __init__(self, estimator: Any, X: Any, y: np.ndarray, weights: np.ndarray, folds: Sequence[Fold]) -> None:
        self._X, self._y, self._folds = X, y, enough_folds(folds)
        self.weights, self.validation_rows = weights, [validation for _, validation in self._folds]
        settings = {"warm_start": True, "tol": max(estimator.tol, _TOLERANCE), "verbose": 0}
        self.estimators = [clone(estimator).set_params(**settings) for _ in self._folds]

    def loss(self, **settings: Any) -> float:
        """Summed over the validation rows."""
        total = 0.0
        for trial, (training, validation) in zip(self.estimators, self._folds, strict=True):
            vars(trial).update(settings)
            weights = np.zeros(len(self._y))
            weights[training] = self.weights[training]
            # A trial that falls short of the optimum still tells what it must, and is not the user's model.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                trial.fit(self._X, self._y, weights)
            total += self.weights[validation] @ row_losses(trial, self._X[validation], self._y[validation])
        return total


def row_losses(estimator: Any, X: Any, y: np.ndarray) -> np.ndarray:
    scores = estimator.decision_function(X).reshape(len(y), -1).astype(float)
    return score_losses(estimator, scores, y, estimator.classes_)


def score_losses(estimator: Any, scores: np.ndarray, y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The log loss or, without probabilities, the squared hinge: a smooth stand-in for the error rate."""
    is_own = y > 0 if y.ndim == 2 else y[:, None] == classes[-scores.shape[1] :]
    if not hasattr(estimator, "predict_proba"):
        return np.square(np.maximum(1 - np.where(is_own, scores, -scores), 0)).sum(axis=1)
    if y.ndim == 2 or scores.shape[1] == 1:
        return np.logaddexp(0, np.where(is_own, -scores, scores)).sum(axis=1).clip(max=_WORST_LOSS * scores.shape[1])
    scores = scores - scores.max(axis=1, keepdims=True)
    return (np.log(np.exp(scores).sum(axis=1)) - (scores * is_own).sum(axis=1)).clip(max=_WORST_LOSS)
