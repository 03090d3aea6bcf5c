"""How well a model does, added up one batch at a time."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from ..errors import InputError, listed, quoted
from .encoding import Classes
from .encoding.labels import MAX_CLASSES, read_labels
from .encoding.novelty import Novelty
from .model import ABSTAIN, SCORES_AT_ONCE, Model
from .reading import Batch, Data, Paths, ReadOptions, Source
from .reading.ahead import map_ahead
from .spool import ArraySpool, row_run
from .values.spellings import respelt_note

CALIBRATION_BINS = 10
MAX_CLASSES_IN_CONFUSION = 200
_RUN_ROWS = 1 << 16


class Evaluation:
    """An abstention, and a row whose label the model doesn't know, each count as one error."""

    def __init__(self, model: Model) -> None:
        self.classes, self.has_probabilities = model.classes, model.has_probabilities
        self._model, size = model, len(model.classes)
        self.support, self._chosen, self._right = np.zeros((3, size), np.int64)
        # True × predicted, with a last column for abstentions.
        self.confusion = np.zeros((size, size + 1), np.int64) if size <= MAX_CLASSES_IN_CONFUSION else None
        self.unknown: Counter[str] = Counter()
        self.unknown_rows = self.unlabelled = 0
        self.threshold = model.threshold
        self.notes: list[str] = []
        # By bin: rows, their predicted probability, and how often it came true.
        self.calibration = np.zeros((3, CALIBRATION_BINS))
        self._loss = 0.0
        self._scores: list[ArraySpool] = []  # of each of two classes

    def add(self, X: Any, y: np.ndarray) -> Evaluation:
        """Counts encoded rows, whose classes are given as positions."""
        size = len(self.classes)
        step = min(SCORES_AT_ONCE // size, _RUN_ROWS)
        runs = ((row_run(X, start, start + step), y[start : start + step]) for start in range(0, len(y), step))
        for run in map_ahead(lambda run: _judge(self._model, *run), runs):
            self.support += run.support
            self._chosen += run.chosen
            self._right += run.right
            self._loss += run.loss
            self.calibration += run.calibration
            if self.confusion is not None:
                self.confusion += run.confusion
            self._scores = self._scores or [ArraySpool(scores.dtype) for scores in run.scores]
            for spool, scores in zip(self._scores, run.scores, strict=True):
                spool.append(scores)
        return self

    @property
    def rows(self) -> int:
        return int(self.support.sum()) + self.unknown_rows

    @property
    def errors(self) -> int:
        return self.rows - int(self._right.sum())

    @property
    def abstentions(self) -> int:
        return int(self.support.sum() - self._chosen.sum())

    @property
    def accuracy(self) -> float:
        return (self.rows - self.errors) / self.rows

    @property
    def baseline(self) -> float:
        """The accuracy of always answering these rows' commonest class."""
        return int(self.support.max()) / self.rows

    @property
    def log_loss(self) -> float | None:
        return float(self._loss / self.support.sum()) if self.has_probabilities else None

    @cached_property
    def roc_auc(self) -> float | None:
        """The chance that a row of the second class outscores one of the first; a tie counts half."""
        if len(self.classes) != 2 or not self.support.all():
            return None
        negatives, positives = both = [spool.array() for spool in self._scores]
        list(map_ahead(np.ndarray.sort, both))

        def doubled_wins(run: np.ndarray) -> int:
            near = negatives[(below := int(negatives.searchsorted(run[0]))) : negatives.searchsorted(run[-1], "right")]
            return 2 * below * len(run) + sum(int(near.searchsorted(run, side).sum()) for side in ("left", "right"))

        runs = np.array_split(positives, len(positives) // _RUN_ROWS + 1)
        return sum(map_ahead(doubled_wins, runs)) / 2 / len(negatives) / len(positives)

    def per_class(self) -> dict[str, dict[str, Any]]:
        counts = zip(self.classes, self._right.tolist(), self._chosen.tolist(), self.support.tolist(), strict=True)
        return {
            label: {
                "precision": right / chosen if chosen else None,
                "recall": right / rows if rows else None,
                "rows": rows,
            }
            for label, right, chosen, rows in counts
        }

    def to_dict(self) -> dict[str, Any]:
        figures = (
            "rows",
            "errors",
            "abstentions",
            "accuracy",
            "baseline",
            "log_loss",
            "roc_auc",
            "unlabelled",
            "notes",
        )
        return {
            **{name: getattr(self, name) for name in figures},
            "unknown_labels": dict(self.unknown),
            "per_class": self.per_class(),
            "confusion": None if self.confusion is None else self.confusion[:, :-1].tolist(),
        }


class _Run(NamedTuple):
    """What a run of rows adds to an evaluation."""

    support: np.ndarray
    chosen: np.ndarray
    right: np.ndarray
    confusion: np.ndarray | int
    scores: list[np.ndarray]
    loss: float = 0.0
    calibration: np.ndarray | int = 0


def _judge(model: Model, X: Any, y: np.ndarray) -> _Run:
    size, estimator, y = len(model.classes), model.estimator, y.astype(np.intp)
    scores = estimator.decision_function(X) if size == 2 else None
    choices, probabilities = model.decide(X, scores)
    choices[choices == ABSTAIN] = size
    by_class = [] if scores is None else [scores.compress(y == label) for label in range(2)]
    if size <= MAX_CLASSES_IN_CONFUSION:
        table = np.bincount(y * (size + 1) + choices, minlength=size * (size + 1)).reshape(size, -1)
        run = _Run(table.sum(axis=1), table.sum(axis=0)[:-1], table.diagonal(), table, by_class)
    else:
        support, chosen, right = (np.bincount(of, minlength=size)[:size] for of in (y, choices, y[choices == y]))
        run = _Run(support, chosen, right, 0, by_class)
    if probabilities is None:
        return run
    starts = np.arange(0, probabilities.size, size)
    truth = probabilities.take(starts + y).astype(np.float64)
    logs = np.log(np.maximum(truth, 1e-30))
    if len(tiny := np.flatnonzero(truth <= 1e-30)):
        logs[tiny] = estimator.predict_log_proba(X[tiny])[np.arange(len(tiny)), y[tiny]]
    claimed = 1 if size == 2 else probabilities.argmax(axis=1)
    claims = probabilities.take(starts + claimed)
    bins = np.minimum((claims * CALIBRATION_BINS).astype(np.intp), CALIBRATION_BINS - 1)
    false, true = np.bincount(2 * bins + (claimed == y), minlength=2 * CALIBRATION_BINS).reshape(-1, 2).T
    calibration = np.array([false + true, np.bincount(bins, claims, CALIBRATION_BINS), true])
    return run._replace(loss=-logs.sum(), calibration=calibration)


class MultilabelEvaluation(Evaluation):
    """A row is right if all its labels are. `log_loss` is the mean over rows and labels."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.confusion, self._rows, self._wholly_right, self._top_right = None, 0, 0, 0
        self._sets: Counter[bytes] = Counter()

    def add(self, X: Any, y: np.ndarray) -> Evaluation:
        """Counts encoded rows, whose labels are given as rows × classes of 0 or 1."""
        estimator, step = self._model.estimator, SCORES_AT_ONCE // len(self.classes)
        for start in range(0, len(y), step):
            truth, scores = y[start : start + step] > 0, estimator.decision_function(row_run(X, start, start + step))
            chosen = scores > 0
            self.support += truth.sum(axis=0)
            self._chosen += chosen.sum(axis=0)
            self._right += (truth & chosen).sum(axis=0)
            self._rows += len(truth)
            self._wholly_right += int((truth == chosen).all(axis=1).sum())
            self._top_right += int(truth[np.arange(len(truth)), scores.argmax(axis=1)].sum())
            self._loss += np.logaddexp(0, np.where(truth, -scores, scores), dtype=np.float64).sum()
            self._sets.update(map(bytes, np.packbits(truth, axis=1)))
            claims = expit(scores).ravel()
            bins = np.minimum((claims * CALIBRATION_BINS).astype(np.intp), CALIBRATION_BINS - 1)
            self.calibration += [np.bincount(bins, of, CALIBRATION_BINS) for of in (None, claims, truth.ravel())]
        return self

    @property
    def rows(self) -> int:
        return self._rows + self.unknown_rows

    @property
    def errors(self) -> int:
        return self.rows - self._wholly_right

    @property
    def abstentions(self) -> int:
        return 0

    @property
    def baseline(self) -> float:
        """The accuracy of always answering these rows' commonest set of labels."""
        return self._sets.most_common(1)[0][1] / self.rows

    @property
    def log_loss(self) -> float:
        return float(self._loss / self._rows / len(self.classes))

    @cached_property
    def roc_auc(self) -> None:
        return None

    @property
    def f1(self) -> float:
        """Micro-averaged: over all pairs of a row and a label."""
        return 2 * int(self._right.sum()) / max(int(self.support.sum() + self._chosen.sum()), 1)

    @property
    def precision_at_1(self) -> float:
        """How often a row's likeliest label is one of its own, as fastText reports it."""
        return self._top_right / self.rows

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"f1": self.f1, "precision_at_1": self.precision_at_1}


def new_evaluation(model: Model) -> Evaluation:
    return (MultilabelEvaluation if model.is_multilabel else Evaluation)(model)


def evaluate(model: Model, data: Data, options: ReadOptions | None = None, labels: Paths = ()) -> Evaluation:
    """Scores a model on labelled rows.

    Parameters
    ----------
    model : Model
        From `train` or `load`.
    data : file names, data frame, Arrow table, dict or list of dicts
        The rows, with the model's target among their columns.
    options : ReadOptions, optional
        How to read them.
    labels : file names, optional
        The labels of .npy files.

    Returns
    -------
    Evaluation
        With `accuracy`, `baseline`, `log_loss`, `roc_auc`, `confusion`, `per_class()`, `notes` and `to_dict()`.

    Examples
    --------
    >>> import neurons
    >>> model = neurons.train("data/iris.csv").model
    >>> round(neurons.evaluate(model, "data/iris.csv").accuracy, 2)
    0.97
    """
    evaluation = new_evaluation(model)
    for batch, y in labelled_batches(model, model.open(data, options, labels), evaluation):
        evaluation.add(model.encoding.transform(batch), y)
    return evaluation


def labelled_batches(model: Model, source: Source, evaluation: Evaluation) -> Iterator[tuple[Batch, np.ndarray]]:
    """Yields the rows whose labels the model knows, and counts the others in `evaluation`."""
    classes, novelty = Classes(model.classes, model.is_multilabel), Novelty(model.encoding, source)
    unknown, known_rows = evaluation.unknown, 0
    for batch in model.batches(source, [model.target], every_row=False):
        labels = read_labels(batch, model.target)
        words, is_usable = labels.words, labels.is_labelled
        if not model.is_multilabel:
            if (several := labels.per_row() > 1).any():
                raise InputError(f"{batch.place(int(several.argmax()))} has several labels, but the model gives one.")
            is_usable = labels.per_row() > 0
        evaluation.unlabelled += int(np.count_nonzero(~is_usable))
        strangers = np.flatnonzero(classes.positions(words) == Classes.UNKNOWN)
        unknown.update(words.values.take(words.codes[strangers]).to_pylist())
        if len(unknown) > MAX_CLASSES:
            break
        strange_rows = strangers if labels.rows is None else np.unique(labels.rows[strangers])
        evaluation.unknown_rows += len(strange_rows)
        is_usable[strange_rows] = False
        if spellings := classes.vocabulary.respelt(words.values, words.counts()):
            source.remarks.setdefault("labels", respelt_note(f"the target {quoted(model.target)}", spellings))
        if is_usable.any():
            known_rows += int(is_usable.sum())
            novelty.watch(values := model.encoding.canonical(batch.take(is_usable)))
            yield values, classes.targets(labels)[is_usable]
    evaluation.notes += source.notes  # complete only now
    if evaluation.unknown_rows > known_rows or len(unknown) > MAX_CLASSES:
        raise InputError(
            f"{source.title} has labels that the model does not know: {listed(sorted(unknown))}. "
            f"Its classes are {listed(model.classes)}."
        )
    if not known_rows:
        raise InputError(f"{source.title} has no rows with a label in {quoted(model.target)}.")
