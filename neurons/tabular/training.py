"""Training: read, hold out, fit, evaluate, refit."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..errors import InputError, listed, quoted
from ..estimators import LogisticRegression
from ..estimators.linear_model import LinearModel
from .cutoff import Goal, check_cutoff, choose_cutoff, read_cutoff
from .encoding import Choices, Encoding, TrainingSet, read_training_set
from .encoding.curves import Curve
from .encoding.pairs import Pair
from .encoding.parts import Numbers
from .encoding.training_set import rows_of
from .evaluation import Evaluation, labelled_batches, new_evaluation
from .fitting import Fitter
from .model import Model, check_threshold
from .reading import Batch, Data, Paths, ReadOptions, Source
from .reading.names import match_names
from .sampling import FOLDS
from .search import Tuning
from .summary import SummaryOptions, check_summary, complete_rows, summarise, unpenalised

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
    sample: tuple[Any, np.ndarray]  # for a plot of two features: some training rows, and their classes
    summary: Any = None
    incomplete: int = 0  # the rows that a summary left out for their missing values
    tuning: Tuning = field(default_factory=Tuning)

    def __repr__(self) -> str:
        return f"<Training: model={self.model!r}, train={self.train!r}, test={self.test!r}>"

    @property
    def refitted(self) -> bool:
        return self.model is not self.judged

    def scores_at(self, points: np.ndarray) -> np.ndarray:
        """The scores of a `judged` model of two numbers, at points in the units of `sample`."""
        numbers: Any = self.judged.encoding.parts[0]
        columns = dict(zip(numbers.columns, (points * numbers.scale + numbers.mean).T.copy(), strict=True))
        X = self.judged.encoding.transform(Batch(None, np.arange(len(points)), columns))  # type: ignore[arg-type]
        return self.judged.estimator.decision_function(X)


def train(
    data: Data,
    estimator: Any = None,
    choices: Choices | None = None,
    options: ReadOptions | None = None,
    *,
    labels: Paths = (),
    scale: bool | None = None,
    linear: bool = False,
    test_size: float = 0.2,
    test: Data = None,
    test_labels: Paths = (),
    seed: int = 0,
    threshold: float | None = None,
    cutoff: float | str | None = None,
    refit: bool = True,
    track_test_loss: bool = False,
    summary: bool | SummaryOptions = False,
    progress: Callable[[str], None] = lambda _: None,
) -> Training:
    """Trains a model on raw data of any size, and judges it on rows that it has not seen.

    Parameters
    ----------
    data : file names, data frame, Arrow table or list of dicts
        The rows, with their labels in one column. A column of lists trains a multilabel model.
    estimator : estimator, optional
        One of this package's classifiers; `LogisticRegression()` by default. A copy of it is fitted. For a table,
        validation chooses its penalty, unless it has one or a minibatch setting.
    choices : Choices, optional
        The target, columns whose role is not to be guessed, and those that weigh or split the rows.
    options : ReadOptions, optional
        How to read the data.
    labels, test_labels : file names, optional
        The labels of .npy files.
    scale : bool, optional
        Whether to standardise numbers. By default yes, except in svmlight files.
    linear : bool, default False
        Give a table no curves or pairs. `scale=False` and `summary` imply it.
    test_size : float, default 0.2
        The rows to hold out: a share below 1, or a number.
    test : like data, optional
        Judge on these rows, and hold none out. They are never trained on.
    seed : int, default 0
        For the split, and for an estimator that has no seed of its own.
    threshold : float, optional
        The model abstains unless a probability exceeds this.
    cutoff : float or str, optional
        Of two classes, answer the second from this probability on. "f1", "recall=0.9" or "precision=0.9" chooses it
        by cross-validation within the training rows.
    refit : bool, default True
        Fit again on all rows once the model is judged.
    track_test_loss : bool, default False
        Record the test rows' loss in the estimator's `history_`.
    summary : bool or SummaryOptions, default False
        Add standard errors. It uses all complete rows, no penalty, original units and a reference level for each
        category.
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
    _check_kinds(estimator, choices)
    choices, wanted = choices or Choices(), read_cutoff(cutoff)
    asked = summary if isinstance(summary, SummaryOptions) else SummaryOptions() if summary else None
    estimator = LogisticRegression() if estimator is None else estimator
    estimator = unpenalised(estimator) if asked else estimator
    check_threshold(threshold, estimator)
    check_cutoff(wanted, estimator)
    check_summary(asked, choices)
    source = Source(data, options, labels)
    rows, incomplete = read_training_set(source, choices, progress, for_summary=bool(asked)), 0
    if asked:
        rows, incomplete = complete_rows(rows)
    _check_references(rows, bool(asked))
    check_threshold(threshold, estimator, len(rows.classes.labels), rows.classes.is_multilabel)
    check_cutoff(wanted, estimator, len(rows.classes.labels), rows.classes.is_multilabel)
    held = rows.sampling.hold_out(rows.y, 0 if has_test or asked else test_size, seed)
    fitter = Fitter(rows, estimator, False if asked else scale, bool(asked), threshold, seed, progress, linear)
    judged = fitter.prepare(held)
    chosen = choose_cutoff(wanted, _out_of_fold(fitter, held)) if isinstance(wanted, Goal) else wanted
    judged = judged.with_cutoff(chosen)
    X, y = fitter.encode(judged.encoding, rows_of(rows, held)) if held.any() else fitter.encode_all(judged.encoding)
    sampling = rows.sampling.take(~held if held.any() else None)
    on_test: Evaluation | None = None
    validation = {}
    if has_test:
        on_test, X_test, y_test, test_weights = _test_rows(fitter, judged, judged.open(test, options, test_labels))
    elif held.any():
        X_test, y_test = fitter.encode(judged.encoding, rows_of(rows, held, True))
        test_weights = rows.sampling.take(held).weights
        on_test = new_evaluation(judged, test_weights is not None)
    # Early stopping would choose its epoch by the test rows. Without them it sets aside training rows.
    if on_test is not None and track_test_loss and not getattr(estimator, "early_stopping", True):
        validation = {"X_val": X_test, "y_val": y_test}
    with warnings.catch_warnings():
        if asked:  # it finishes the fit itself, or says why no estimate exists
            warnings.simplefilter("ignore", ConvergenceWarning)
        seconds = fitter.fit(judged, X, y, sampling, **validation)
    table = summarise(judged, X, y, sampling, asked, rows.classes.notes) if asked else None
    progress("Evaluating")
    if on_test is not None:
        on_test.add(X_test, y_test, test_weights)
        del X_test, validation
    sample = _plane(judged.encoding, X, y)
    on_train = new_evaluation(judged, sampling.weights is not None).add(X, y, sampling.weights)
    result = Training(
        judged, judged, on_train, on_test, len(held), rows.unlabelled, rows.roles.dropped,
        [], fitter.search_seconds + seconds, sample, table, incomplete, fitter.tuning,
    )  # fmt: skip
    del X
    if refit and held.any():
        result.model = model = fitter.prepare(None, fitter.tuning).with_cutoff(chosen)
        result.fit_seconds += fitter.fit(model, *fitter.encode_all(model.encoding), start=judged)
    result.notes = fitter.notes(result.model) + rows.sampling.describe(held)
    return result


def _check_kinds(estimator: Any, choices: Any) -> None:
    if not isinstance(estimator, LinearModel | None):
        raise TypeError(
            f"train's second argument is one of this package's classifiers, such as LogisticRegression(), not a "
            f"{type(estimator).__name__}. Name the column of labels with choices=Choices(target=...), or give X and y "
            "to TableClassifier."
        )
    if not isinstance(choices, Choices | None):
        raise TypeError(f"choices must be a neurons.Choices, not a {type(choices).__name__}.")
    if choices and not isinstance(choices.reference, Mapping):
        raise TypeError(f"reference must be a dict, such as {{'smoker': 'no'}}, not {choices.reference!r}.")


def _plane(encoding: Encoding, X: Any, y: np.ndarray) -> tuple[Any, np.ndarray]:
    """Some rows of a model that can be drawn in a plane: two features, or two numbers with their curves and pair."""
    first, *rest = encoding.parts
    is_plane = X.shape[1] == 2
    if any(are_terms := [isinstance(part, Curve | Pair) for part in rest]):
        is_plane = all(are_terms) and isinstance(first, Numbers) and first.width == len(first.columns) == 2
    picks = np.unique(np.linspace(0, len(y) - 1, 1000).astype(np.intp))
    return (X[picks][:, :2], y[picks]) if is_plane else (np.zeros((0, 0)), y[:0].copy())


def _check_references(rows: TrainingSet, has_summary: bool) -> None:
    columns = [name for name in rows.choices.reference if name != rows.choices.target]
    if columns and not has_summary:
        raise InputError(f"Only a summary has reference levels for columns such as {listed(columns)}: pass --summary.")
    for name in columns:
        if name not in rows.roles.having("category"):
            reason = rows.roles.dropped.get(name, "--text")
            raise InputError(f"Column {quoted(name)} is left out ({reason}), so it has no reference level.")


def _test_rows(fitter: Fitter, model: Model, source: Source) -> tuple[Evaluation, Any, np.ndarray, np.ndarray | None]:
    """An evaluation that has counted the unusable rows, and the X, y and weights of the others."""
    files, weight = [path for path in fitter.data.source.paths if path.is_file()], fitter.data.choices.weight
    if any(theirs.is_file() and theirs.samefile(ours) for theirs in source.paths for ours in files):
        raise InputError(_TESTED_ON_ITSELF)
    if weight is not None and not match_names([weight], source.names):
        source.remarks["weight"] = f"{source.title} has no column {quoted(weight)}, so each of its rows counts once."
        weight = None
    evaluation, weights = new_evaluation(model, weight is not None), []

    def batches() -> Iterator[tuple[Any, np.ndarray]]:
        for batch, y, run in labelled_batches(model, source, evaluation, weight):
            weights.append(run)
            yield batch, y

    X, y = fitter.encode(model.encoding, batches(), are_own=False)
    return evaluation, X, y, None if weight is None else np.hstack(weights)  # type: ignore[arg-type]


def _out_of_fold(fitter: Fitter, held: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | None]]:
    """Fold by fold: the second class's probabilities, the classes and the weights.

    Each learns its own encoding, but all keep the search's penalties: a cutoff holds only for scores of one scale.
    """
    data, inside = fitter.data, np.flatnonzero(~held)
    for fold in data.sampling.take(inside).folds(data.y[inside], FOLDS, fitter.seed):
        is_training, is_validation = (np.isin(np.arange(len(held)), inside[side]) for side in fold)
        model = fitter.prepare(~is_training, fitter.tuning)
        fitter.fit(model, *fitter.encode(model.encoding, rows_of(data, ~is_training)), data.sampling.take(is_training))
        X, y = fitter.encode(model.encoding, rows_of(data, ~is_validation))
        yield model.estimator.predict_proba(X)[:, 1], y, data.sampling.take(is_validation).weights
