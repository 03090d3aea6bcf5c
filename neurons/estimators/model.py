"""A fitted linear model: all that follows from `coef_`, `intercept_` and `classes_`."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from .._validation import check_features, explain_not_finite, is_dask
from ..fastcore import LOGISTIC, SOFTMAX, Answer, Loss, NotFiniteError, predict
from .settings import thread_count
from .targets import read_targets


class LinearModel(ClassifierMixin, BaseEstimator):
    coef_: np.ndarray
    intercept_: np.ndarray
    classes_: np.ndarray
    n_features_in_: int
    n_jobs: int | None = None
    multilabel_ = False  # each output is a yes or no of its own

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores: rows × classes or, for two classes, one for each row that is positive for the second."""
        if is_dask(X):
            return self._lazily("decision_function", X)
        scores = self._answer(X, Answer.SCORES)
        if self.multilabel_ or scores.shape[1] > 2:
            return scores
        return scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0]

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class; for a multilabel model, a 0 or 1 for each label."""
        if is_dask(X):
            return self._lazily("predict", X)
        if self.multilabel_:
            return (self._answer(X, Answer.SCORES) > 0).astype(int)
        choices, classes = self._answer(X, Answer.CHOICES), self.classes_
        if len(choices) > 1000 and classes.dtype == choices.dtype and np.array_equal(classes, range(len(classes))):
            return choices
        return classes.take(choices)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy: the weighted share of rows that are predicted rightly."""
        if is_dask(X):
            from ..backends.dask import score

            return score(self, X, y, sample_weight)
        if not self.multilabel_ and len(getattr(y, "shape", ())) < 2:
            choices = self._answer(X, Answer.CHOICES)
            with suppress(ValueError):  # scikit-learn knows what to make of strange labels and weights
                _, numbers, weights = read_targets(y, sample_weight, len(choices), None, self.classes_)
                if weights is None:
                    return np.count_nonzero(choices == numbers) / len(choices)
                if weights.any():
                    return float(np.average(choices == numbers, weights=weights))
        return super().score(X, y, sample_weight)

    def _lazily(self, method: str, X: Any) -> Any:
        from ..backends.dask import predict_lazily

        return predict_lazily(self, method, X)

    def to_sklearn(self) -> BaseEstimator:
        """A fitted scikit-learn estimator with the same predictions, which needs nothing from this package."""
        from .export import to_sklearn

        return to_sklearn(self)

    def _answer(self, X: Any, answer: Answer, loss: Loss | None = None) -> np.ndarray:
        self._require_fitted()
        X = check_features(self, X, reset=False, any_order=True)
        coef, intercept = self._parameters()
        try:
            return predict(X, coef, intercept, answer, self._threads, loss)
        except NotFiniteError:
            explain_not_finite(self, X)
            raise ValueError("The scores overflow: X or the model's weights hold values that are too large.") from None

    def _require_fitted(self) -> None:
        if not hasattr(self, "coef_"):
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")

    def _parameters(self) -> tuple[np.ndarray, np.ndarray]:
        """Checked, because users may assign them, and the kernels trust their shapes."""
        coef: Any = self.coef_
        intercept = np.ascontiguousarray(self.intercept_, np.float64)
        if type(coef) is not np.ndarray or coef.dtype.char not in "fd" or not coef.dtype.isnative:
            coef = np.asarray(coef.toarray() if sparse.issparse(coef) else coef, np.float64)
        if intercept.ndim != 1 or coef.shape != (len(intercept), self.n_features_in_) or not len(intercept):
            raise ValueError(
                f"coef_ must be outputs × {self.n_features_in_} features, with an intercept_ for each output, "
                f"but their shapes are {coef.shape} and {intercept.shape}."
            )
        return coef, intercept

    def _feature_names(self, given: Any = None) -> list[str]:
        self._require_fitted()
        count = self.n_features_in_
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(count)]) if given is None else given
        if np.shape(names) != (count,):
            raise ValueError(f"feature_names must list a name for each of the {count} features.")
        return [str(name) for name in names]

    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class ProbabilisticModel(LinearModel):
    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows × classes, in the order of `classes_`."""
        if is_dask(X):
            return self._lazily("predict_proba", X)
        return self._answer(X, Answer.PROBABILITIES, LOGISTIC if self.multilabel_ else SOFTMAX)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of the probabilities, which stay finite where those round to 0."""
        if is_dask(X):
            return self._lazily("predict_log_proba", X)
        return self._answer(X, Answer.LOG_PROBABILITIES, LOGISTIC if self.multilabel_ else SOFTMAX)
