"""Training: read, hold out, fit, evaluate, refit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError
from ..estimators import LogisticRegression
from .encoding import Choices, read_training_set
from .evaluation import Evaluation, labelled_batches, new_evaluation
from .fitting import Fitter, rows_of
from .model import Model, check_threshold
from .reading import Data, Paths, ReadOptions, Source
from .split import hold_out

_TESTED_ON_ITSELF = "The test file is also a training file, so its score would mean nothing."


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
    data: Data,
    estimator: Any = None,
    choices: Choices | None = None,
    options: ReadOptions | None = None,
    *,
    labels: Paths = (),
    scale: bool | None = None,
    test_size: float = 0.2,
    test: Data = None,
    test_labels: Paths = (),
    seed: int = 0,
    threshold: float | None = None,
    refit: bool = True,
    track_test_loss: bool = False,
    summary: bool = False,
    progress: Callable[[str], None] = lambda _: None,
) -> Training:
    """Trains a model on raw data of any size, and judges it on rows that it has not seen.

    Parameters
    ----------
    data : file names, data frame, Arrow table or list of dicts
        The rows, with their labels in one column. A column of lists trains a multilabel model.
    estimator : estimator, optional
        One of this package's classifiers; `LogisticRegression()` by default. A copy of it is fitted.
    choices : Choices, optional
        The target, and columns whose role is not to be guessed.
    options : ReadOptions, optional
        How to read the data.
    labels, test_labels : file names, optional
        The labels of .npy files.
    scale : bool, optional
        Whether to standardise numbers. By default yes, except in svmlight files.
    test_size : float, default 0.2
        The rows to hold out: a share below 1, or a number.
    test : like data, optional
        Judge on these rows, and hold none out. They are never trained on.
    seed : int, default 0
        For the split, and for an estimator that has no seed of its own.
    threshold : float, optional
        The model abstains unless a probability exceeds this.
    refit : bool, default True
        Fit again on all rows once the model is judged.
    track_test_loss : bool, default False
        Record the test rows' loss in the estimator's `history_`.
    summary : bool, default False
        Add standard errors. It uses all rows, original units and a reference level for each category.
    progress : callable, optional
        Is told each step, as a short text.

    Returns
    -------
    Training
        With the `model`, and its scores as `train` and `test`.

    Examples
    --------
    >>> import neurons
    >>> training = neurons.train("data/iris.csv", choices=neurons.Choices(target="species"))
    >>> training.test.rows, training.test.accuracy > 0.9
    (30, True)
    """
    has_test = test is not None and not (isinstance(test, list | tuple) and not test)
    if has_test and test is data:
        raise InputError(_TESTED_ON_ITSELF)
    estimator = LogisticRegression() if estimator is None else estimator
    check_threshold(threshold, estimator)
    source = Source(data, options, labels)
    rows = read_training_set(source, choices or Choices(), progress)
    check_threshold(threshold, estimator, len(rows.classes.labels), rows.classes.is_multilabel)
    if summary and rows.classes.is_multilabel:
        raise InputError("A summary needs one label in each row.")
    held = hold_out(rows.y, len(rows.classes.labels), 0 if has_test or summary else test_size, seed)
    fitter = Fitter(rows, estimator, False if summary else scale, summary, threshold, seed, progress)

    judged = fitter.prepare(held)
    X, y = fitter.encode(judged.encoding, rows_of(rows, held)) if held.any() else fitter.encode_all(judged.encoding)
    on_test: Evaluation | None = None
    validation = {}
    if has_test or held.any():
        on_test = new_evaluation(judged)
        if has_test:
            test_source = judged.open(test, options, test_labels)
            files = [path for path in source.paths if path.is_file()]
            if any(theirs.is_file() and theirs.samefile(ours) for theirs in test_source.paths for ours in files):
                raise InputError(_TESTED_ON_ITSELF)
            X_test, y_test = fitter.encode(
                judged.encoding, labelled_batches(judged, test_source, on_test), are_own=False
            )
        else:
            X_test, y_test = fitter.encode(judged.encoding, rows_of(rows, held, True))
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
        judged, judged, new_evaluation(judged).add(X, y), on_test, len(held), rows.unlabelled, rows.roles.dropped,
        fitter.notes(judged), seconds, (X[picks], y[picks]),
    )  # fmt: skip
    if summary:
        names = judged.encoding.feature_names()
        result.summary = judged.estimator.summary(X, judged.estimator.classes_[y], feature_names=names)
    del X
    if refit and held.any():
        result.model = model = fitter.prepare(None)
        result.fit_seconds += fitter.fit(model, *fitter.encode_all(model.encoding), start=judged)
        result.notes = fitter.notes(model)
    return result
