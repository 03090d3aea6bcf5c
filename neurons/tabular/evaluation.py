"""How well a model does, added up one batch at a time."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, listed, quoted
from .encoding import Classes
from .encoding.labels import MAX_CLASSES
from .model import ABSTAIN, SCORES_AT_ONCE, Model
from .reading import Batch, Paths, ReadOptions, Source
from .reading.ahead import map_ahead
from .reading.cells import folded
from .spool import ArraySpool, row_run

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
        self.unlabelled = 0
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
        return int(self.support.sum()) + self.unknown.total()

    @property
    def errors(self) -> int:
        return self.rows - int(self._right.sum())

    @property
    def abstentions(self) -> int:
        return int(self.support.sum() - self._chosen.sum())

    @property
    def accuracy(self) -> float:
        return int(self._right.sum()) / self.rows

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


def evaluate(model: Model, paths: Paths, options: ReadOptions | None = None, labels: Paths = ()) -> Evaluation:
    """Scores the model on labelled files."""
    evaluation = Evaluation(model)
    for batch, y in labelled_batches(model, model.open(paths, options, labels), evaluation):
        evaluation.add(model.encoding.transform(batch), y)
    return evaluation


def labelled_batches(model: Model, source: Source, evaluation: Evaluation) -> Iterator[tuple[Batch, np.ndarray]]:
    """Yields the rows of known classes, and counts the others in `evaluation`."""
    classes, unknown, known_rows = Classes(model.classes), evaluation.unknown, 0
    for batch in model.batches(source, [model.target], every_row=False):
        words = batch.words(model.target)
        y = classes.positions(words)
        evaluation.unlabelled += int(np.count_nonzero(y == -1))
        unknown.update(words.values.take(words.codes[y == Classes.UNKNOWN]).to_pylist())
        if len(unknown) > MAX_CLASSES:
            break
        if batch := batch.take(y >= 0):
            known_rows += len(batch)
            yield batch, y[y >= 0]
    evaluation.notes += source.notes  # complete only now
    misspelt = set(map(folded, unknown)) & set(map(folded, model.classes))
    if misspelt or unknown.total() > known_rows or len(unknown) > MAX_CLASSES:
        raise InputError(
            f"{source.title} has labels that the model does not know: {listed(sorted(unknown))}. "
            f"Its classes are {listed(model.classes)}."
        )
    if not known_rows:
        raise InputError(f"{source.title} has no rows with a label in {quoted(model.target)}.")
