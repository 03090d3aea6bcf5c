"""The whole pipeline as a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._validation import MAX_CLASSES, read_targets
from ..errors import InputError
from ..estimators import LogisticRegression
from .encoding import Choices, Classes, read_training_set
from .fitting import Fitter
from .model import rowwise
from .reading import ReadOptions, Source
from .reading.memory import in_one_piece, to_arrow
from .reading.names import positional_names
from .sampling import Sampling
from .values.words import plain


class TableClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of a raw data frame, with numbers, categories, dates, text and missing values as they come.

    It is what `neurons.train` does, without the held-out rows and the report.

    Parameters
    ----------
    estimator : estimator, optional
        One of this package's classifiers; `LogisticRegression()` by default. A copy of it is fitted. Validation
        chooses its penalty, unless it has one or a minibatch setting.
    drop, keep, categorical, text : list of str
        Columns whose role is not to be guessed, as in `Choices`.
    scale : bool, default True
        Whether to standardise numbers.
    linear : bool, default False
        Fit no curves or pairs. `scale=False` implies it.
    options : ReadOptions, optional
        How to read cells: `missing`, `decimal`, `date_order` and `allow_new`.
    random_state : int, default 0
        The seed of an estimator that has none of its own.

    Attributes
    ----------
    model_ : Model
        What was fitted. `neurons.save` writes it to a file that the command line can use.
    classes_ : ndarray
        The labels, of the type that y had.
    dropped_ : dict
        The columns that were left out, each with the reason.
    notes_ : list of str
        What was respelt or otherwise noticed in training.
    feature_names_in_, n_features_in_
        The columns of X.

    Examples
    --------
    >>> import pandas as pd
    >>> import neurons
    >>> X = pd.DataFrame({"plan": ["basic", "gold", "basic", "gold"], "spend": ["$12", "$80", None, "$95"]})
    >>> classifier = neurons.TableClassifier().fit(X, [1, 0, 1, 0])
    >>> classifier.predict({"plan": "Gold", "spend": 70}).tolist()
    [0]
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        drop: Sequence[str] = (),
        keep: Sequence[str] = (),
        categorical: Sequence[str] = (),
        text: Sequence[str] = (),
        scale: bool = True,
        linear: bool = False,
        options: ReadOptions | None = None,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.drop = drop
        self.keep = keep
        self.categorical = categorical
        self.text = text
        self.scale = scale
        self.linear = linear
        self.options = options
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learns each column's role and encoding, and the weights.

        Parameters
        ----------
        X : data frame, Arrow table, list of dicts or 2-D array
            The raw rows. A pandas index is not a column.
        y : array of shape (rows,) or (rows, labels)
            The labels or, for a multilabel model, a 0 or 1 for each.
        sample_weight : array of shape (rows,), optional
            How many times each row counts.
        """
        labels, y = _classes_and_y(y)
        estimator = clone(self._estimator())
        classes = Classes([str(label) for label in labels], y.ndim == 2)
        source = Source(_as_table(X), self.options)
        data = read_training_set(
            source, Choices(None, self.drop, self.keep, self.categorical, self.text), given=(classes, y)
        )
        if (rows := sum(map(len, data.batches))) != len(y):
            raise ValueError(f"X has {rows:,} rows, but y has {len(y):,}.")
        if sample_weight is not None:
            data.sampling = Sampling(read_targets(np.arange(len(y)) % 2, sample_weight, len(y), None).weights)
        fitter = Fitter(data, estimator, self.scale, seed=self.random_state, linear=self.linear)
        model = fitter.prepare(None)
        fitter.fit(model, *fitter.encode_all(model.encoding))
        self.model_, self.classes_, self.dropped_, self.notes_ = model, labels, data.roles.dropped, fitter.notes(model)
        self.feature_names_in_, self.n_features_in_ = np.array(source.names, object), len(source.names)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class; for a multilabel model, a 0 or 1 for each label. X may also be one dict."""
        check_is_fitted(self)
        choices = np.concatenate([self.model_.decide(rows)[0] for rows in self._encode(X)])
        return choices.astype(int) if self.model_.is_multilabel else self.classes_[choices]

    @available_if(lambda self: hasattr(self._estimator(), "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows × classes, in the order of `classes_`."""
        check_is_fitted(self)
        return np.concatenate([rowwise(self.model_.estimator.predict_proba, rows) for rows in self._encode(X)])

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores: rows × classes or, for two classes, one for each row that is positive for the second."""
        check_is_fitted(self)
        return np.concatenate([rowwise(self.model_.estimator.decision_function, rows) for rows in self._encode(X)])

    def _estimator(self) -> Any:
        return LogisticRegression() if self.estimator is None else self.estimator

    def _encode(self, X: Any) -> Any:
        if _is_matrix(X) and np.shape(X)[1:] != (self.n_features_in_,):
            raise ValueError(f"X has shape {np.shape(X)}, but the classifier expects {self.n_features_in_} columns.")
        is_empty = True
        for rows in self.model_.encode(_as_table(X, self.model_.file_columns), self.options):
            is_empty = False
            yield rows
        if is_empty:
            raise InputError("X has no rows.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.classifier_tags.multi_label = get_tags(self._estimator()).classifier_tags.multi_label
        return tags


def _is_matrix(X: Any) -> bool:
    return isinstance(X, np.ndarray) or (isinstance(X, list) and bool(X) and isinstance(X[0], list | tuple))


def _as_table(X: Any, names: Sequence[str] = ()) -> Any:
    if _is_matrix(X):
        X = X if isinstance(X, np.ndarray) else np.array(X, object)
        if X.ndim != 2:
            raise ValueError(f"X must have rows and columns, but has shape {X.shape}.")
        columns = [to_arrow(column.tolist()) if X.dtype == object else pa.array(column) for column in X.T]
        return pa.table(columns, list(names) or positional_names(len(columns)))
    if isinstance(X, str) or (isinstance(X, list | tuple) and X and isinstance(X[0], str)):
        raise TypeError("X must be a table, not text. Put texts in a column; give file names to neurons.train.")
    if hasattr(X, "reset_index"):
        return (X if X.ndim == 2 else X.to_frame()).reset_index(drop=True)
    return X


def _classes_and_y(y: Any) -> tuple[np.ndarray, np.ndarray]:
    if np.ndim(y) == 2 and type_of_target(y) == "multilabel-indicator":
        return np.arange(np.shape(y)[1]), np.asarray(y, np.int8)
    y = y.array if hasattr(y, "iloc") and y.ndim == 1 else column_or_1d(y, warn=True)
    encoded = plain(in_one_piece(pa.array(y, from_pandas=True))).dictionary_encode()  # NumPy would sort all labels
    if encoded.null_count:
        raise ValueError(f"y has no label in row {encoded.is_null().index(True)}, counting from 0.")
    labels, ranks = np.unique(np.array(encoded.dictionary.to_pylist(), np.asarray(y[:1]).dtype), return_inverse=True)
    check_classification_targets(np.tile(labels, 4))
    if not 2 <= len(labels) <= MAX_CLASSES:
        raise ValueError(f"y must have from 2 to {MAX_CLASSES:,} classes, but has {len(labels):,}.")
    return labels, ranks.astype(np.int16)[encoded.indices.to_numpy()]
