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
_ENOUGH_VALIDATION_ROWS = 2000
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


class Trials:
    """Fits of one estimator on some folds. Each starts from its fold's last: another's has seen its validation rows."""

    def __init__(self, estimator: Any, X: Any, y: np.ndarray, weights: np.ndarray, folds: Sequence[Fold]) -> None:
        self._X, self._y = X, y
        self._folds: list[tuple[Any, np.ndarray, Any, np.ndarray, np.ndarray]] = []
        for training, validation in folds:
            if sum(len(fold[3]) for fold in self._folds) < _ENOUGH_VALIDATION_ROWS:
                own = np.zeros(len(y))
                own[training] = weights[training]
                trial = clone(estimator).set_params(warm_start=True, tol=max(estimator.tol, _TOLERANCE), verbose=0)
                self._folds.append((trial, own, X[validation], y[validation], weights[validation]))
        self.estimators = [fold[0] for fold in self._folds]
        self.validation_weight = sum(fold[4].sum() for fold in self._folds)
        self.row_weight = weights @ weights / weights.sum()  # what counts as one row's evidence

    def loss(self, **settings: Any) -> float:
        """Summed over the validation rows."""
        total = 0.0
        for trial, weights, X, y, validation_weights in self._folds:
            vars(trial).update(settings)
            total += validation_weights @ row_losses(fit_quietly(trial, self._X, self._y, weights), X, y)
        return total


def fit_quietly(estimator: Any, X: Any, y: np.ndarray, weights: np.ndarray) -> Any:
    """A trial that falls short of the optimum still tells what it must, and is not the user's model."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return estimator.fit(X, y, weights)


def row_losses(estimator: Any, X: Any, y: np.ndarray) -> np.ndarray:
    """The log loss or, without probabilities, the squared hinge: a smooth stand-in for the error rate."""
    if hasattr(estimator, "predict_proba"):
        p = estimator.predict_proba(X)
        likelihoods = np.where(y, p, 1 - p) if y.ndim == 2 else np.take_along_axis(p, y[:, None], axis=1)
        return -np.log(likelihoods.clip(1e-15), dtype=float).sum(axis=1)
    scores = estimator.decision_function(X).reshape(len(y), -1)
    is_own = y[:, None] == estimator.classes_[-scores.shape[1] :]
    return np.square(np.maximum(1 - np.where(is_own, scores, -scores), 0)).sum(axis=1)
