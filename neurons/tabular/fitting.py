"""From a training set to a fitted model: learn the encoding, encode, fit."""

import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from .._validation import require_within_limits
from ..errors import InputError, counted, listed, quoted
from ..estimators.neuron import Neuron
from ..estimators.settings import is_exact
from ..fastcore import serial_blas
from .encoding import Classes, Encoding, TrainingSet, learn_encoding
from .encoding.parts import Indexed
from .encoding.text import Ngrams
from .encoding.training_set import rows_of
from .model import Model
from .reading import Batch
from .reading.batch import LABEL
from .reading.cells import strings
from .sampling import FOLDS, Sampling
from .search import Tuning, search
from .search.text import as_plain_ridge
from .spool import LARGE_ENTRIES, ArraySpool, MatrixSpool, row_run
from .values.words import to_words

_RUN_ROWS = 1 << 14


@dataclass
class Fitter:
    """The steps that the first fit and the refit share."""

    data: TrainingSet
    estimator: Any
    scale: bool | None
    references: bool = False
    threshold: float | None = None
    seed: int = 0
    progress: Callable[[str], None] = lambda _: None
    linear: bool = False

    def __post_init__(self) -> None:
        self.tuning = Tuning()  # of the model that was prepared last
        self.search_seconds = 0.0
        if self.data.classes.is_multilabel and not get_tags(self.estimator).classifier_tags.multi_label:
            raise InputError(
                f"Some rows have several labels or none, which {type(self.estimator).__name__} cannot learn. "
                "LogisticRegression (--model logistic, with no search) can."
            )

    def notes(self, model: Model) -> list[str]:
        data, of_parts = self.data, [note for part in model.encoding.parts for note in getattr(part, "notes", ())]
        return data.source.notes + data.classes.notes + data.roles.notes + of_parts

    def prepare(self, held: np.ndarray | None, tuning: Tuning | None = None) -> Model:
        """A model with the encoding learnt from the rows that are not held out, and no weights yet.

        It searches those rows for its penalty, curves and pairs, unless it is given an earlier search's.
        """
        self.progress("Encoding")
        data, labels = self.data, self.data.classes.labels
        encoding = learn_encoding(data, (batch for batch, _ in rows_of(data, held)), self.scale, self.references)
        counts_on_columns = self.references or getattr(self.estimator, "penalty_factor", None) is not None
        if type(part := encoding.parts[0]) is Indexed and not counts_on_columns:
            part.fill_gaps()
        require_within_limits(encoding.width, len(labels))
        source, estimator = data.source, clone(self.estimator)
        self.tuning = tuning or self._search(encoding, held)
        self.progress("Encoding")
        encoding = self.tuning.apply(encoding, estimator)
        require_within_limits(encoding.width, len(labels))
        estimator.multilabel_ = data.classes.is_multilabel
        return Model(
            estimator, encoding, labels, data.choices.target or LABEL, source.names, list(source.readers[0].missing),
            self.threshold, source.decimal_comma, source.format,
        )  # fmt: skip

    def _search(self, encoding: Encoding, held: np.ndarray | None) -> Tuning:
        self.progress("Searching")
        began, estimator = time.perf_counter(), clone(self.estimator)
        if isinstance(estimator.class_weight, dict):
            estimator.class_weight = _by_position(estimator.class_weight, self.data.classes)
        with serial_blas():
            tuning = search(self.data, held, encoding, estimator, self.linear or self.scale is False, self.seed)
        self.search_seconds = time.perf_counter() - began
        return tuning

    def encode(
        self, encoding: Encoding, batches: Iterable[tuple[Batch, np.ndarray]], are_own: bool = True
    ) -> tuple[Any, np.ndarray]:
        """X and y. Only the training set's own rows are known to have few digits."""
        dtype: Any = np.float64
        if encoding.kind == "svmlight" and not self.scale:
            dtype = self.data.batches.matrix.dtype if are_own else np.float64
        elif [type(part) for part in encoding.parts] == [Ngrams]:
            dtype = np.float32  # which is all that it has
        elif self.scale is not False and encoding.entries > LARGE_ENTRIES:
            dtype = np.float32
        in_memory, like = self.data.source.is_in_memory, self.data.y
        X, y = MatrixSpool(encoding.width, dtype, encoding.is_sparse, in_memory), ArraySpool(like.dtype, in_memory)
        for rows, classes in self.data.source.map(lambda pair: (encoding.transform(pair[0], dtype), pair[1]), batches):
            X.append(rows)
            y.append(classes)
        return X.matrix(), y.array().reshape(-1, *like.shape[1:])

    def encode_all(self, encoding: Encoding) -> tuple[Any, np.ndarray]:
        """The last use of the parsed rows, so those of svmlight files can become X with no copy."""
        part = encoding.parts[0]
        if type(part) is Indexed and encoding.is_sparse and not part.rescale:
            return part.transform_in_place(self.data.batches.matrix), self.data.y
        return self.encode(encoding, rows_of(self.data, None))

    def fit(
        self,
        model: Model,
        X: Any,
        y: np.ndarray,
        sampling: Sampling | None = None,
        start: Model | None = None,
        **validation: Any,
    ) -> float:
        """Fits on class positions, which is quicker than on text, and returns the seconds that it took.

        `sampling` is that of X's rows, unless they are all of the training set's.
        """
        sampling = sampling or self.data.sampling
        self.progress(f"Fitting on {counted(len(y), 'row')}")
        estimator = model.estimator
        if hasattr(estimator, "random_state") and estimator.random_state is None:
            estimator.set_params(random_state=self.seed)
        settings = estimator.get_params()
        if isinstance(estimator.class_weight, dict):
            estimator.class_weight = _by_position(estimator.class_weight, self.data.classes)
        began, is_text = time.perf_counter(), self.tuning.has_open_text
        if is_text:
            with serial_blas():
                settings |= self.tuning.apply_to_text(model.encoding, estimator, X, y, sampling, self.seed)
        near = self.tuning.start if start is None else (start.estimator.coef_, start.estimator.intercept_)
        # Only an exact solver ends in the same place from any start.
        is_warm = near and not is_text and near[0].shape[1] == X.shape[1]
        if near and is_warm and isinstance(estimator, Neuron) and is_exact(estimator):
            (estimator.coef_, estimator.intercept_), estimator.warm_start = near, True
        if (
            settings.get("cv", ()) is None
            and y.ndim == 1
            and len(y) < FOLDS * len(model.classes)
            and np.bincount(y).max() < FOLDS
        ):
            raise InputError(f"There are too few rows to choose C by {FOLDS}-fold cross-validation. Give C a value.")
        if settings.get("cv", ()) is None and sampling.keys is not None:
            if not (folds := sampling.folds(y, FOLDS, self.seed)):
                raise InputError(f"Column {quoted(sampling.key_column)} has too few values to choose C. Give C one.")
            estimator.cv = folds
        matrices = [X, validation["X_val"]] if validation else [X]
        with warnings.catch_warnings(), as_plain_ridge(estimator, *matrices) if is_text else nullcontext():
            warnings.filterwarnings("ignore", "The least populated class")  # the search copes with rare classes
            estimator.fit(X, y, sampling.weights, **validation)
        seconds = time.perf_counter() - began
        estimator.set_params(**settings)
        estimator.classes_, estimator.coef_ = np.array(model.classes), estimator.coef_.astype(np.float64)
        model.feature_means = _means(X, sampling.weights, model.encoding.column_features())
        return seconds


def _means(X: Any, weights: np.ndarray | None, features: np.ndarray) -> np.ndarray:
    """By runs of rows, which keeps sums of float32 accurate."""
    sums, rows = np.zeros(len(features)), X.shape[0]
    total = rows if weights is None else weights.sum()
    for start in range(0, rows if len(features) else 0, _RUN_ROWS):
        run = row_run(X, start, start + _RUN_ROWS)
        shares = np.ones(run.shape[0]) if weights is None else weights[start : start + _RUN_ROWS]
        sums += ((shares / total).astype(X.dtype) @ run)[features]
    return sums


def _by_position(weights: dict[Any, float], classes: Classes) -> dict[int, float]:
    positions = classes.positions(to_words(strings(map(str, weights)), ())).tolist()
    for label, position in zip(weights, positions, strict=True):
        if position < 0:
            raise InputError(f"class_weight names {quoted(str(label))}, but the classes are {listed(classes.labels)}.")
    return dict(zip(positions, weights.values(), strict=True))
