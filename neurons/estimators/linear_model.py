"""A fitted linear model: all that follows from `coef_`, `intercept_` and `classes_`."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
lazy from sklearn.metrics import accuracy_score

from .._validation import check_features, explain_not_finite, is_dask, read_offset, read_targets, thread_count
from ..fastcore import LOGISTIC, SOFTMAX, Answer, Loss, NotFiniteError, predict
from .export import to_sklearn
lazy from ..backends.dask import predict_lazily, score

_FLOAT32_EPSILON = np.finfo(np.float32).eps


class LinearModel(ClassifierMixin, BaseEstimator):
    coef_: np.ndarray
    intercept_: np.ndarray
    classes_: np.ndarray
    n_features_in_: int
    n_jobs: int | None = None
    multilabel_ = False  # each output is a yes or no of its own
    has_offset_ = False  # the fit had one, so predictions need one

    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Compute the scores, X @ coef_.T + intercept_ + offset.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dask collection of shape (rows, features)
            A Dask collection gets a lazy answer.
        offset : array of shape (rows,) or (rows, classes), optional
            Added to the scores. A model that was fitted with one needs it, though 0 will do.

        Returns
        -------
        array of shape (rows, classes) or (rows,)
            With two classes, one score for each row, which is positive for the second.

        Examples
        --------
        >>> from neurons import LogisticRegression
        >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.decision_function([[0], [3]]).round(2)
        array([-1.44,  1.44])
        """
        if is_dask(X):
            return predict_lazily(self, "decision_function", X, offset)
        scores = self._answer(X, offset, Answer.SCORES)
        if self.multilabel_ or scores.shape[1] > 2:
            return scores
        return scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0]

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Predict each row's class.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dask collection of shape (rows, features)
            A Dask collection gets a lazy answer.
        offset : array of shape (rows,) or (rows, classes), optional
            Added to the scores. A model that was fitted with one needs it, though 0 will do.

        Returns
        -------
        array of shape (rows,)
            For a multilabel model, rows × labels of 0 or 1.

        Examples
        --------
        >>> from neurons import LogisticRegression
        >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.predict([[0], [3]]).tolist()
        ['no', 'yes']
        """
        if is_dask(X):
            return predict_lazily(self, "predict", X, offset)
        if self.multilabel_:
            return (self._answer(X, offset, Answer.SCORES) > 0).astype(int)
        choices, classes = self._answer(X, offset, Answer.CHOICES), self.classes_
        if len(choices) > 1000 and classes.dtype == choices.dtype and np.array_equal(classes, range(len(classes))):
            return choices
        return classes.take(choices)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Compute the accuracy.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dask collection of shape (rows, features)
            The rows to predict.
        y : array of shape (rows,)
            Their true classes.
        sample_weight : array of shape (rows,), optional
            How many times each row counts.
        offset : array of shape (rows,) or (rows, classes), optional
            Added to the scores. A model that was fitted with one needs it, though 0 will do.

        Returns
        -------
        float
            The weighted share of rows that are predicted rightly.

        Examples
        --------
        >>> from neurons import LogisticRegression
        >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.score([[0], [3]], ["no", "no"])
        0.5
        """
        if is_dask(X):
            return score(self, X, y, sample_weight, offset)
        if not self.multilabel_ and len(getattr(y, "shape", ())) < 2:
            choices = self._answer(X, offset, Answer.CHOICES)
            with suppress(ValueError):  # scikit-learn knows what to make of strange labels and weights
                _, numbers, weights = read_targets(y, sample_weight, len(choices), None, self.classes_)
                if weights is None:
                    return int(np.count_nonzero(choices == numbers)) / len(choices)
                if weights.any():
                    return float(np.average(choices == numbers, weights=weights))
        return accuracy_score(y, self.predict(X, offset=offset), sample_weight=sample_weight)

    def to_sklearn(self) -> BaseEstimator:
        """Make a fitted scikit-learn estimator with the same predictions.

        Returns
        -------
        estimator
            It needs nothing from this package, and refits to this model where scikit-learn can state its objective.

        Examples
        --------
        >>> from neurons import LogisticRegression
        >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.to_sklearn().predict([[0], [3]]).tolist()
        ['no', 'yes']
        """
        return to_sklearn(self)

    def _answer(self, X: Any, offset: Any, answer: Answer, loss: Loss | None = None) -> np.ndarray:
        self._require_ready(offset)
        X = check_features(self, X, reset=False, any_order=True)
        coef, intercept = self._parameters()
        if offset is not None:
            offset = read_offset(offset, X.shape[0], len(coef), self.multilabel_)
        try:
            return predict(X, coef, intercept, answer, self._threads, loss, None, offset)
        except NotFiniteError:
            explain_not_finite(self, X)
            raise ValueError("The scores overflow: X or the model's weights hold values that are too large.") from None

    def _require_ready(self, offset: Any) -> None:
        self._require_fitted()
        if offset is None and self.has_offset_:
            raise ValueError(
                "The model was fitted with an offset, so it needs one for these rows too: give offset=. "
                "With offset=0, the scores are those of X alone."
            )

    def _require_fitted(self) -> None:
        if not hasattr(self, "coef_"):
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")

    def _parameters(self) -> tuple[np.ndarray, np.ndarray]:
        """Checked, because users may assign them, and the kernels trust their shapes."""
        coef: Any = self.coef_
        intercept = np.ascontiguousarray(self.intercept_, np.float64)
        if type(coef) is not np.ndarray or coef.dtype.char not in "fd" or not coef.dtype.isnative:
            coef = np.asarray(coef.toarray() if sparse.issparse(coef) else coef, np.float64)
        if not (coef.flags.aligned and intercept.flags.aligned):  # as when they came over a network
            coef, intercept = coef.copy(), intercept.copy()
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
    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Predict each class's probability.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dask collection of shape (rows, features)
            A Dask collection gets a lazy answer.
        offset : array of shape (rows,) or (rows, classes), optional
            Added to the scores. A model that was fitted with one needs it, though 0 will do.

        Returns
        -------
        array of shape (rows, classes)
            In the order of `classes_`.

        Examples
        --------
        >>> from neurons import LogisticRegression
        >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.predict_proba([[3]]).round(2)
        array([[0.19, 0.81]])
        """
        if is_dask(X):
            return predict_lazily(self, "predict_proba", X, offset)
        return self._answer(X, offset, Answer.PROBABILITIES, LOGISTIC if self.multilabel_ else SOFTMAX)

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Predict the logarithm of each class's probability.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dask collection of shape (rows, features)
            A Dask collection gets a lazy answer.
        offset : array of shape (rows,) or (rows, classes), optional
            Added to the scores. A model that was fitted with one needs it, though 0 will do.

        Returns
        -------
        array of shape (rows, classes)
            Finite even where a probability rounds to 0.

        Examples
        --------
        >>> from neurons import LogisticRegression
        >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.predict_log_proba([[1000]]).round()
        array([[-957.,   -0.]])
        """
        if is_dask(X):
            return predict_lazily(self, "predict_log_proba", X, offset)
        logarithms = self._answer(X, offset, Answer.LOG_PROBABILITIES, LOGISTIC if self.multilabel_ else SOFTMAX)
        if logarithms.itemsize == 4:  # where `predict_proba` rounds to 1, they must agree
            logarithms *= logarithms < -_FLOAT32_EPSILON
        return logarithms
