"""Training on files: read, hold out, encode, fit, evaluate, refit."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from ..errors import InputError, counted, listed, quoted
from ..estimators import LogisticRegression, Perceptron
from ..estimators.neuron import Neuron
from ..estimators.settings import minibatch_requests
from .encoding import Choices, Classes, Encoding, TrainingSet, learn_encoding, read_training_set
from .encoding.parts import Indexed
from .evaluation import Evaluation, labelled_batches
from .model import Model, check_threshold
from .reading import Batch, Paths, ReadOptions, Source
from .reading.cells import strings, to_words
from .split import hold_out
from .spool import LARGE_ENTRIES, ArraySpool, MatrixSpool

MAX_WEIGHTS = 250_000_000
FOLDS = 5  # scikit-learn's default


@dataclass
class Training:
    """`train` and `test` judge `judged`, which never saw the test rows. `model` is it, or its refit on all rows."""

    model: Model
    judged: Model
    train: Evaluation
    test: Evaluation | None
    rows: int
    unlabelled: int
    dropped: dict[str, str]
    notes: list[str]
    fit_seconds: float
    sample: tuple[Any, np.ndarray]  # some encoded training rows and their classes, for plots
    summary: Any = None

    @property
    def refitted(self) -> bool:
        return self.model is not self.judged


def train(
    paths: Paths,
    estimator: Any = None,
    choices: Choices | None = None,
    options: ReadOptions | None = None,
    *,
    labels: Paths = (),
    scale: bool | None = None,
    test_size: float = 0.2,
    test: Paths = (),
    test_labels: Paths = (),
    seed: int = 0,
    threshold: float | None = None,
    refit: bool = True,
    track_test_loss: bool = False,
    summary: bool = False,
    progress: Callable[[str], None] = lambda _: None,
) -> Training:
    """Trains a copy of `estimator` on files of any size. Rows of `test` are never trained on.

    `summary` adds standard errors. It uses all rows, original units and a reference level for each category.
    """
    estimator = LogisticRegression() if estimator is None else estimator
    check_threshold(threshold, estimator)
    source = Source(paths, options, labels)
    data = read_training_set(source, choices or Choices(), progress)
    check_threshold(threshold, estimator, len(data.classes.labels))
    held = hold_out(data.y, len(data.classes.labels), 0 if test or summary else test_size, seed)
    fitter = _Fitter(data, estimator, False if summary else scale, summary, threshold, seed, progress)

    judged = fitter.prepare(held)
    X, y = fitter.encode(judged.encoding, _rows(data, held)) if held.any() else fitter.encode_all(judged.encoding)
    on_test: Evaluation | None = None
    validation = {}
    if test or held.any():
        on_test = Evaluation(judged)
        if test:
            test_source = judged.open(test, options, test_labels)
            if any(theirs.path.samefile(ours.path) for theirs in test_source.files for ours in source.files):
                raise InputError("The test file is also a training file, so its score would mean nothing.")
            X_test, y_test = fitter.encode(judged.encoding, labelled_batches(judged, test_source, on_test))
        else:
            X_test, y_test = fitter.encode(judged.encoding, _rows(data, held, True))
        # Early stopping would choose its epoch by the test rows. Without them it sets aside training rows.
        if track_test_loss and not getattr(estimator, "early_stopping", True):
            validation = {"X_val": X_test, "y_val": y_test}
    seconds = fitter.fit(judged, X, y, **validation)
    progress("Evaluating")
    if on_test is not None:
        on_test.add(X_test, y_test)
        del X_test, validation
    picks = np.unique(np.linspace(0, len(y) - 1, 1000 if X.shape[1] == 2 else 1).astype(np.intp))
    result = Training(
        judged, judged, Evaluation(judged).add(X, y), on_test, len(held), data.unlabelled, data.roles.dropped,
        source.notes + data.roles.notes, seconds, (X[picks], y[picks]),
    )  # fmt: skip
    if summary:
        names = judged.encoding.feature_names()
        result.summary = judged.estimator.summary(X, judged.estimator.classes_[y], feature_names=names)
    del X
    if refit and held.any():
        result.model = model = fitter.prepare(None)
        result.fit_seconds += fitter.fit(model, *fitter.encode_all(model.encoding), start=judged)
    return result


def _rows(data: TrainingSet, held: np.ndarray | None, are_held: bool = False) -> Iterator[tuple[Batch, np.ndarray]]:
    end = 0
    for batch in data.batches:
        start, end = end, end + len(batch)
        mask = np.ones(len(batch), bool) if held is None else held[start:end] == are_held
        if mask.any():
            yield batch.take(mask), data.y[start:end][mask]


@dataclass
class _Fitter:
    """The steps that the first fit and the refit share."""

    data: TrainingSet
    estimator: Any
    scale: bool | None
    references: bool
    threshold: float | None
    seed: int
    progress: Callable[[str], None]

    def prepare(self, held: np.ndarray | None) -> Model:
        """A model with the encoding learnt from the rows that are not held out, and no weights yet."""
        self.progress("Encoding")
        data, labels = self.data, self.data.classes.labels
        encoding = learn_encoding(data, (batch for batch, _ in _rows(data, held)), self.scale, self.references)
        counts_on_columns = self.references or getattr(self.estimator, "penalty_factor", None) is not None
        if type(part := encoding.parts[0]) is Indexed and not counts_on_columns:
            part.fill_gaps()
        if encoding.width * len(labels) > MAX_WEIGHTS:
            raise InputError(
                f"{encoding.width:,} features × {len(labels):,} classes exceed the limit of {MAX_WEIGHTS:,} weights."
            )
        source = data.source
        reading = source.names, list(source.files[0].missing)
        return Model(
            clone(self.estimator), encoding, labels, data.target, *reading, self.threshold, source.decimal_comma
        )

    def encode(self, encoding: Encoding, batches: Iterable[tuple[Batch, np.ndarray]]) -> tuple[Any, np.ndarray]:
        dtype: Any = np.float64
        if encoding.kind == "svmlight" and not self.scale:
            dtype = self.data.batches.matrix.dtype
        elif self.scale is not False and sum(part.entries for part in encoding.parts) > LARGE_ENTRIES:
            dtype = np.float32
        X, y = MatrixSpool(encoding.width, dtype, encoding.is_sparse), ArraySpool(np.int16)
        for batch, classes in batches:
            X.append(encoding.transform(batch, dtype))
            y.append(classes)
        return X.matrix(), y.array()

    def encode_all(self, encoding: Encoding) -> tuple[Any, np.ndarray]:
        """The last use of the parsed rows, so those of svmlight files can become X with no copy."""
        part = encoding.parts[0]
        if type(part) is Indexed and encoding.is_sparse and not part.rescale:
            return part.transform_in_place(self.data.batches.matrix), self.data.y
        return self.encode(encoding, _rows(self.data, None))

    def fit(self, model: Model, X: Any, y: np.ndarray, start: Model | None = None, **validation: Any) -> float:
        """Fits on class positions, which is quicker than on text, and returns the seconds that it took."""
        self.progress(f"Fitting on {counted(len(y), 'row')}")
        estimator = model.estimator
        if hasattr(estimator, "random_state") and estimator.random_state is None:
            estimator.set_params(random_state=self.seed)
        settings = estimator.get_params()
        if isinstance(estimator.class_weight, dict):
            estimator.class_weight = _by_position(estimator.class_weight, self.data.classes)
        if start is not None and _can_start_from(start, model):
            vars(estimator).update(coef_=start.estimator.coef_, intercept_=start.estimator.intercept_, warm_start=True)
        if settings.get("cv", ()) is None and len(y) < FOLDS * len(model.classes) and np.bincount(y).max() < FOLDS:
            raise InputError(f"There are too few rows to choose C by {FOLDS}-fold cross-validation. Give C a value.")
        began = time.perf_counter()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")  # the search copes with rare classes
            estimator.fit(X, y, **validation)
        seconds = time.perf_counter() - began
        estimator.set_params(**settings)
        estimator.classes_, estimator.coef_ = np.array(model.classes), estimator.coef_.astype(np.float64)
        return seconds


def _can_start_from(start: Model, model: Model) -> bool:
    """Only an exact solver ends in the same place from any start."""
    estimator = model.estimator
    is_exact = (
        isinstance(estimator, Neuron) and not isinstance(estimator, Perceptron) and not minibatch_requests(estimator)
    )
    return is_exact and start.encoding.width == model.encoding.width


def _by_position(weights: dict[Any, float], classes: Classes) -> dict[int, float]:
    positions = classes.positions(to_words(strings(map(str, weights)), ())).tolist()
    for label, position in zip(weights, positions, strict=True):
        if position < 0:
            raise InputError(f"class_weight names {quoted(str(label))}, but the classes are {listed(classes.labels)}.")
    return dict(zip(positions, weights.values(), strict=True))
