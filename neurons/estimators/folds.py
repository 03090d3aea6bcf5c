"""The folds of a cross-validation, and their scores. A fold is a list of row numbers, never a copy of X."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from ..fastcore import Answer, Dataset, Loss, Solution, mean_loss, predict
from .model import ProbabilisticModel
from .targets import Targets

LOG_LOSS = "neg_log_loss"


class Fold(NamedTuple):
    training: np.ndarray
    test: np.ndarray
    usable: bool
    has_every_class: bool  # among its training rows


def split_folds(cv: Any, X: Any, targets: Targets, groups: Any) -> list[Fold]:
    from sklearn.model_selection import check_cv

    splitter = check_cv(cv, targets.values, classifier=True)
    if groups is not None and not hasattr(cv, "split"):
        raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold(5).")
    rows = np.arange(len(targets.values))
    folds = []
    for number, sides in enumerate(splitter.split(X, targets.values, groups)):
        try:  # the kernels trust row numbers
            training, test = (np.sort(rows[np.asarray(side)] if len(side) else rows[:0], axis=None) for side in sides)
        except IndexError as error:
            raise ValueError(f"Fold {number} of cv does not pick from X's {len(rows)} rows: {error}.") from None
        folds.append(_fold(training, test, targets))
    if not any(fold.usable for fold in folds):
        raise ValueError(
            "No fold of cv has 2 classes among its training rows, and a test row of such a class. "
            "Use stratified or shuffled folds."
        )
    return folds


def _fold(training: np.ndarray, test: np.ndarray, targets: Targets) -> Fold:
    if targets.weights is not None:
        training = training[targets.weights[training] > 0]
    if targets.multilabel:
        positives = targets.values[training].sum(axis=0)
        varied = (positives > 0) & (positives < len(training))
        return Fold(training, test, bool(len(training) and len(test)), bool(varied.all()))
    # A class that was never seen has an infinite loss whatever the penalty, which would drown what the others tell.
    seen = np.bincount(targets.values[training], minlength=len(targets.classes)) > 0
    test = test[seen[targets.values[test]]]
    return Fold(training, test, bool(seen.sum() >= 2 and len(test)), bool(seen.all()))


class FoldScorer:
    """Scores solutions on rows of `data`. Only a user's own scorer is handed a copy of those rows of `given_X`."""

    def __init__(self, scoring: Any, given_X: Any, data: Dataset, targets: Targets, loss: Loss) -> None:
        self._data, self._targets, self._loss = data, targets, loss
        self._given_X = data.X if sparse.issparse(given_X) or not hasattr(given_X, "shape") else given_X
        self._own = callable(scoring)
        self._scorer = None if isinstance(scoring, str) and scoring == LOG_LOSS else _find_scorer(scoring)

    def score(self, solution: Solution, rows: np.ndarray, threads: int) -> float:
        """Higher is better."""
        test, targets = self._data.subset(rows), self._targets
        if not test.total_weight:
            return np.nan
        if self._scorer is None:
            return -mean_loss(test, self._loss, solution.coef, solution.intercept, threads)
        labels, weights = targets.values[rows], test.weights
        model = ProbabilisticModel() if self._own else _ModelOfRows(self._data.X)
        model.coef_, model.intercept_, model.n_jobs = solution.coef, solution.intercept, threads
        model.classes_, model.multilabel_ = targets.classes, targets.multilabel
        model.n_features_in_ = solution.coef.shape[1]
        if self._own and hasattr(self._given_X, "columns") and all(isinstance(n, str) for n in self._given_X.columns):
            model.feature_names_in_ = np.array(self._given_X.columns, object)
        if not targets.multilabel:
            missing = np.setdiff1d(np.arange(len(targets.classes)), labels)
            if len(missing) and not self._own:  # metrics learn the classes from y, so each gets a weightless row
                weights = np.append(np.ones(len(rows)) if weights is None else weights, np.zeros(len(missing)))
                rows, labels = np.append(rows, np.repeat(rows[0], len(missing))), np.append(labels, missing)
            labels = targets.classes[labels]
        X = _safe_indexing(self._given_X, rows) if self._own else rows
        return float(self._scorer(model, X, labels, **({} if weights is None else {"sample_weight": weights})))


def scored_folds(scores: np.ndarray) -> np.ndarray:
    """`scores_` without the folds that have none."""
    return scores[~np.isnan(scores).all(axis=(1, 2))]


def mean_scores(scores: np.ndarray) -> np.ndarray:
    scored = scored_folds(scores)
    return (scored if len(scored) else scores).mean(axis=0)


def _find_scorer(scoring: Any) -> Any:
    from sklearn.metrics import get_scorer

    if scoring is not None and not isinstance(scoring, str) and not callable(scoring):
        raise ValueError(f"scoring must be a scikit-learn scorer, its name or None. Got {scoring!r} instead.")
    return get_scorer("accuracy" if scoring is None else scoring)


class _ModelOfRows(ProbabilisticModel):
    """Takes row numbers in place of X."""

    def __init__(self, X: Any) -> None:
        self.X = X

    def _answer(self, X: Any, answer: Answer, loss: Loss | None = None) -> np.ndarray:
        return predict(self.X, self.coef_, self.intercept_, answer, self._threads, loss, rows=X)
