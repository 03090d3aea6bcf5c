"""How well a model does, added up one batch at a time."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ..encoding import Classes
from ..encoding.labels import MAX_CLASSES
from ..errors import InputError, listed, quoted
from ..reading import Batch, Paths, ReadOptions, Source
from ..reading.cells import folded
from ..storage.spool import ArraySpool
from .model import SCORES_AT_ONCE, Model

CALIBRATION_BINS = 10
MAX_CLASSES_IN_CONFUSION = 200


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
        self._scores = ArraySpool(np.float64), ArraySpool(np.float64)

    def add(self, X: Any, y: np.ndarray) -> "Evaluation":
        """Counts encoded rows, whose classes are given as positions."""
        step = min(SCORES_AT_ONCE // len(self.classes), 1 << 16)
        for start in range(0, len(y), step):
            self._add(X[start : start + step], y[start : start + step])
        return self

    def _add(self, X: Any, y: np.ndarray) -> None:
        size, estimator = len(self.classes), self._model.estimator
        choices, probabilities = self._model.decide(X)
        self.support += np.bincount(y, minlength=size)
        self._chosen += np.bincount(choices + 1, minlength=size + 1)[1:]
        self._right += np.bincount(y[choices == y], minlength=size)
        if self.confusion is not None:
            cells = y.astype(np.intp) * (size + 1) + choices % (size + 1)
            self.confusion += np.bincount(cells, minlength=self.confusion.size).reshape(size, -1)
        if size == 2:
            scores = estimator.decision_function(X)
            for label, spool in enumerate(self._scores):
                spool.append(scores[y == label])
        if probabilities is not None:
            truth = probabilities[np.arange(len(y)), y].astype(np.float64)
            self._loss -= np.log(truth[truth > 1e-30]).sum()
            if len(tiny := np.flatnonzero(truth <= 1e-30)):
                self._loss -= estimator.predict_log_proba(X[tiny])[np.arange(len(tiny)), y[tiny]].sum(dtype=float)
            claimed = np.ones_like(y) if size == 2 else probabilities.argmax(axis=1)
            claims = probabilities[np.arange(len(y)), claimed]
            bins = np.minimum((claims * CALIBRATION_BINS).astype(np.intp), CALIBRATION_BINS - 1)
            self.calibration += [
                np.bincount(bins, weights, CALIBRATION_BINS) for weights in (None, claims, claimed == y)
            ]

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
        negatives, positives = (spool.array() for spool in self._scores)
        negatives.sort()
        positives.sort()
        runs = np.array_split(positives, len(positives) // SCORES_AT_ONCE + 1)
        wins = sum(int(negatives.searchsorted(run, side).sum()) for run in runs for side in ("left", "right"))
        return wins / 2 / len(negatives) / len(positives)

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


def evaluate(model: Model, paths: Paths, options: ReadOptions | None = None, labels: Paths = ()) -> Evaluation:
    """Scores the model on labelled files."""
    evaluation = Evaluation(model)
    for batch, y in labelled_batches(model, model.open(paths, options, labels), evaluation):
        evaluation.add(model.encoding.transform(batch), y)
    return evaluation


def labelled_batches(model: Model, source: Source, evaluation: Evaluation) -> Iterator[tuple[Batch, np.ndarray]]:
    """Yields the rows of known classes, and counts the others in `evaluation`."""
    classes, unknown, known_rows = Classes(model.classes), evaluation.unknown, 0
    for batch in model.batches(source, [model.target]):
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
