"""The score of a fold's model on its test rows. Higher is better, and NaN means that the rows define none."""

from itertools import permutations
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_expit, log_softmax
from sklearn.utils import _safe_indexing
lazy from sklearn.metrics import average_precision_score, get_scorer, roc_auc_score

from .._validation import Targets
from ..fastcore import Answer, Dataset, Loss, Stretch, predict
from .linear_model import ProbabilisticModel

LOG_LOSS = "neg_log_loss"
_RANKING = ("roc_auc", "average_precision")
_NEEDS_EVERY_CLASS = ("brier", "log_loss", "top_k")


def _scores_along(stretch: Stretch, test: Dataset, threads: int) -> np.ndarray:
    """Outputs × fits × rows, from one pass over the rows."""
    X, rows, (fits, outputs, used) = test.X, test.rows, stretch.weights.shape
    assert rows is not None
    weights, intercepts = stretch.weights.swapaxes(0, 1).reshape(outputs * fits, used), stretch.intercepts.T.ravel()
    if not used:
        scores = np.tile(intercepts, (len(rows), 1))
    elif used < X.shape[1]:
        few = X[rows][:, stretch.features] if test.sparse else np.ascontiguousarray(X[rows[:, None], stretch.features])
        scores = predict(few, weights, intercepts, Answer.SCORES, lambda: threads)
    else:
        scores = predict(X, weights, intercepts, Answer.SCORES, lambda: threads, rows=rows)
    scores = np.array(scores.T, float, order="C").reshape(outputs, fits, len(rows))
    return scores if test.offsets is None else scores + test.offsets[rows].T[:, None]


def _log_likelihood(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    if y.ndim == 1 and len(scores) > 1:
        return np.take_along_axis(log_softmax(scores, axis=0), y[None, None], axis=0)[0]
    return log_expit(scores * (2.0 * np.atleast_2d(y.T) - 1)[:, None]).sum(axis=0)


def _is_right(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    if y.ndim == 1 and len(scores) > 1:
        return scores.argmax(axis=0) == y
    return ((scores > 0) == np.atleast_2d(y.T)[:, None]).all(axis=0)


# Means over rows, which are taken for many fits at once: each gives fits × rows.
_AT_ONCE = {LOG_LOSS: _log_likelihood, "accuracy": _is_right}


class NamedScorer:
    """A scorer of scikit-learn's, by its name. It sees class numbers, so that the second of two is the positive one.

    `data` has the weights that training has. X is not copied, but for the few columns that a lasso uses.
    """

    def __init__(self, name: str, data: Dataset, targets: Targets) -> None:
        self._name, self._data, self._targets = name, data, targets
        self._scorer: Any = None if name in _AT_ONCE else get_scorer(name)

    def __call__(self, stretch: Stretch, rows: np.ndarray, threads: int) -> list[float]:
        test = self._data.subset(rows)
        if not test.total_weight:
            return [np.nan] * len(stretch.solutions)
        if self._name not in _AT_ONCE:
            return [self._score(*stretch.model(fit), test, rows, threads) for fit in range(len(stretch.solutions))]
        values = _AT_ONCE[self._name](_scores_along(stretch, test, threads), test.own_targets())
        return np.average(values, axis=1, weights=test.weights).tolist()

    def _score(self, coef: np.ndarray, intercept: np.ndarray, test: Dataset, rows: np.ndarray, threads: int) -> float:
        classes = len(self._targets.classes)
        model = _fill(_ModelOfRows(self._data), coef, intercept, np.arange(classes), self._targets, threads)
        y, weights = self._targets.values[rows], test.weights
        if not self._targets.multilabel:
            present = np.bincount(y, weights, classes) > 0
            if self._name.startswith(_RANKING) and present.sum() < 2:
                return np.nan
            if self._name.startswith(_RANKING) and self._name != "roc_auc" and classes > 2:
                return self._mean_over_classes(model, rows, y, weights, present.nonzero()[0])
            if any(word in self._name for word in _NEEDS_EVERY_CLASS) and not present.all():
                missing = np.flatnonzero(~present)  # these metrics learn the classes from y: each gets a weightless row
                weights = np.append(np.ones(len(rows)) if weights is None else weights, np.zeros(len(missing)))
                rows, y = np.append(rows, np.repeat(rows[0], len(missing))), np.append(y, missing)
        return float(self._scorer(model, rows, y, **({} if weights is None else {"sample_weight": weights})))

    def _mean_over_classes(self, model: Any, rows: np.ndarray, y: np.ndarray, weights: Any, present: Any) -> float:
        """A ranking score over the classes that the rows hold. scikit-learn's need them all, or refuse weights."""
        is_precision = self._name == "average_precision"
        metric = average_precision_score if is_precision else roc_auc_score
        scores = model.decision_function(rows) if is_precision else model.predict_proba(rows)
        weights = np.ones(len(y)) if weights is None else weights
        if "_ovo" in self._name:
            contests = [(k, (y == k) | (y == rival)) for k, rival in permutations(present, 2)]
            sizes = [weights[among].sum() for _, among in contests]
        else:
            contests, sizes = [(k, np.ones(len(y), bool)) for k in present], [weights[y == k].sum() for k in present]
        values = [metric(y[among] == k, scores[among, k], sample_weight=weights[among]) for k, among in contests]
        return float(np.average(values, weights=sizes if self._name.endswith("weighted") else None))


class CallableScorer:
    """A user's scorer. It gets a copy of the test rows, with their labels and `metadata` as the user gave them."""

    def __init__(self, scorer: Any, given_X: Any, data: Dataset, targets: Targets, metadata: dict[str, Any]) -> None:
        self._scorer, self._targets, self._offsets = scorer, targets, data.offsets
        self._X = data.X if sparse.issparse(given_X) or not hasattr(given_X, "shape") else given_X
        self._metadata = metadata | ({} if targets.weights is None else {"sample_weight": targets.weights})

    def __call__(self, stretch: Stretch, rows: np.ndarray, threads: int) -> list[float]:
        return [self._score(*stretch.model(fit), rows, threads) for fit in range(len(stretch.solutions))]

    def _score(self, coef: np.ndarray, intercept: np.ndarray, rows: np.ndarray, threads: int) -> float:
        targets = self._targets
        if targets.weights is not None and not targets.weights[rows].any():
            return np.nan
        blank = ProbabilisticModel() if self._offsets is None else _ModelWithOffset(self._offsets[rows])
        model = _fill(blank, coef, intercept, targets.classes, targets, threads)
        if hasattr(self._X, "columns") and all(isinstance(name, str) for name in self._X.columns):
            model.feature_names_in_ = np.array(self._X.columns, object)
        y = targets.values[rows] if targets.multilabel else targets.classes[targets.values[rows]]
        metadata = {
            name: _safe_indexing(value, rows) if np.shape(value)[:1] == targets.values.shape[:1] else value
            for name, value in self._metadata.items()
        }
        return float(self._scorer(model, _safe_indexing(self._X, rows), y, **metadata))


def mean_scores(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of `scores_` over the folds that have any, and its standard error."""
    scored = scores[~np.isnan(scores).all(axis=(1, 2))]
    scored = scored if len(scored) else scores
    with np.errstate(invalid="ignore"):  # a score may be infinite
        return scored.mean(axis=0), scored.std(axis=0) / np.sqrt(max(len(scored) - 1, 1))


def _fill(model: Any, coef: np.ndarray, intercept: np.ndarray, classes: Any, targets: Targets, threads: int) -> Any:
    model.coef_, model.intercept_, model.n_features_in_ = coef, intercept, coef.shape[1]
    model.classes_, model.multilabel_, model.n_jobs = classes, targets.multilabel, threads
    return model


class _ModelOfRows(ProbabilisticModel):
    """Takes row numbers in place of X."""

    def __init__(self, data: Dataset) -> None:
        self.data = data

    def _answer(self, X: Any, offset: Any, answer: Answer, loss: Loss | None = None) -> np.ndarray:
        offsets = None if self.data.offsets is None else self.data.offsets[X]
        return predict(self.data.X, self.coef_, self.intercept_, answer, self._threads, loss, X, offsets)


class _ModelWithOffset(ProbabilisticModel):
    """Knows the test rows' offset, which a scorer would not pass."""

    def __init__(self, offset: np.ndarray) -> None:
        self.offset = offset

    def _answer(self, X: Any, offset: Any, answer: Answer, loss: Loss | None = None) -> np.ndarray:
        return super()._answer(X, self.offset if offset is None else offset, answer, loss)
