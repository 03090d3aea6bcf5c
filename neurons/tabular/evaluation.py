"""How well a model does, added up one batch at a time."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
lazy from sklearn import metrics

from ..errors import InputError, counted, listed, quoted
from .encoding import Classes
from .encoding.design import read_weights
from .encoding.labels import MAX_CLASSES, read_labels
from .encoding.novelty import Novelty
from .model import ABSTAIN, SCORES_AT_ONCE, Model, require_model
from .reading import Batch, Data, Paths, ReadOptions, Source
from .reading.ahead import map_ahead
from .spool import ArraySpool, row_run
from .values.spellings import respelt_note

CALIBRATION_BINS = 10
MAX_CLASSES_IN_CONFUSION = 200
_RUN_ROWS = 1 << 16


class Evaluation:
    """An abstention, and a row whose label the model doesn't know, each count as one error.

    If it `is_weighted`, a row counts as its weight in every figure but the numbers of `rows`.
    """

    def __init__(self, model: Model, is_weighted: bool = False) -> None:
        self.is_weighted, count = is_weighted, np.float64 if is_weighted else np.int64
        self.classes, self.has_probabilities = model.classes, model.has_probabilities
        self._model, size = model, len(model.classes)
        self.support, self._chosen, self._right = np.zeros((3, size), count)
        # True × predicted, with a last column for abstentions.
        self.confusion = np.zeros((size, size + 1), count) if size <= MAX_CLASSES_IN_CONFUSION else None
        self.unknown: Counter[str] = Counter()
        self.unknown_rows = self.unlabelled = self._known_rows = 0
        self.unknown_weight: float = 0
        self.threshold, self.cutoff = model.threshold, model.cutoff
        self.notes: list[str] = []
        # By bin: rows, their predicted probability, and how often it came true.
        self.calibration = np.zeros((3, CALIBRATION_BINS))
        self._loss = 0.0
        self._scores: list[ArraySpool] = []  # of each of two classes, and then any weights of each

    def __repr__(self) -> str:
        figures = {name: getattr(self, name) for name in ("accuracy", "log_loss") if self.rows}
        shown = "".join(f", {name} {value:.4f}" for name, value in figures.items() if value is not None)
        return f"<Evaluation of {counted(self.rows, 'row')}{shown}>"

    def add(self, X: Any, y: np.ndarray, weights: np.ndarray | None = None) -> Evaluation:
        """Counts encoded rows, whose classes are given as positions."""
        size = len(self.classes)
        step = min(SCORES_AT_ONCE // size, _RUN_ROWS)
        self._known_rows += len(y)
        for run in map_ahead(lambda run: _judge(self._model, *run), _runs(X, y, weights, step)):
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
        return self._known_rows + self.unknown_rows

    @property
    def total_weight(self) -> float:
        return self.support.sum().item() + self.unknown_weight

    @property
    def errors(self) -> float:
        return self.total_weight - self._right.sum().item()

    @property
    def abstentions(self) -> float:
        return 0 if self.threshold is None else max((self.support.sum() - self._chosen.sum()).item(), 0)

    @property
    def accuracy(self) -> float:
        return (self.total_weight - self.errors) / self.total_weight

    @property
    def baseline(self) -> float:
        """The accuracy of always answering these rows' commonest class."""
        return self.support.max().item() / self.total_weight

    @property
    def log_loss(self) -> float | None:
        return float(self._loss / self.support.sum()) if self.has_probabilities else None

    @cached_property
    def roc_auc(self) -> float | None:
        """The chance that a row of the second class outscores one of the first; a tie counts half."""
        if not (self._scores and self.support.all()):
            return None
        if self.is_weighted:
            return self._by_weight(metrics.roc_auc_score)
        negatives, positives = self._sorted_scores

        def doubled_wins(run: np.ndarray) -> int:
            near = negatives[(below := int(negatives.searchsorted(run[0]))) : negatives.searchsorted(run[-1], "right")]
            return 2 * below * len(run) + sum(int(near.searchsorted(run, side).sum()) for side in ("left", "right"))

        runs = np.array_split(positives, len(positives) // _RUN_ROWS + 1)
        return sum(map_ahead(doubled_wins, runs)) / 2 / len(negatives) / len(positives)

    @cached_property
    def average_precision(self) -> float | None:
        """The mean, over the rows of the second class, of the precision among rows that score at least as high."""
        if not (self._scores and self.support.all()):
            return None
        if self.is_weighted:
            return self._by_weight(metrics.average_precision_score)
        negatives, positives = self._sorted_scores

        def precisions(run: np.ndarray) -> float:
            false, true = (len(scores) - scores.searchsorted(run) for scores in (negatives, positives))
            return float((true / (true + false)).sum())

        return sum(map_ahead(precisions, np.array_split(positives, len(positives) // _RUN_ROWS + 1))) / len(positives)

    @cached_property
    def _sorted_scores(self) -> list[np.ndarray]:
        both = [spool.array() for spool in self._scores]
        list(map_ahead(np.ndarray.sort, both))
        return both

    def _by_weight(self, measure: Callable[..., float]) -> float:
        negatives, positives, *weights = (spool.array() for spool in self._scores)
        y = np.repeat([False, True], [len(negatives), len(positives)])
        return float(measure(y, np.append(negatives, positives), sample_weight=np.concatenate(weights)))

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
            "total_weight",
            "errors",
            "abstentions",
            "accuracy",
            "baseline",
            "log_loss",
            "roc_auc",
            "average_precision",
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


def _runs(X: Any, y: np.ndarray, weights: np.ndarray | None, step: int) -> Iterator[tuple[Any, np.ndarray, Any]]:
    for start in range(0, len(y), step):
        rows = slice(start, start + step)
        yield row_run(X, start, start + step), y[rows], None if weights is None else weights[rows]


def _judge(model: Model, X: Any, y: np.ndarray, weights: np.ndarray | None) -> _Run:
    size, estimator, y = len(model.classes), model.estimator, y.astype(np.intp)
    scores = estimator.decision_function(X) if size == 2 else None
    choices, probabilities = model.decide(X, scores)
    choices[choices == ABSTAIN] = size
    by_class = [] if scores is None else [scores] if weights is None else [scores, weights]
    by_class = [values.compress(y == label) for values in by_class for label in range(2)]
    if size <= MAX_CLASSES_IN_CONFUSION:
        table = np.bincount(y * (size + 1) + choices, weights, size * (size + 1)).reshape(size, -1)
        run = _Run(table.sum(axis=1), table.sum(axis=0)[:-1], table.diagonal(), table, by_class)
    else:
        hits = np.where(choices == y, y, size)
        support, chosen, right = (np.bincount(of, weights, size)[:size] for of in (y, choices, hits))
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
    false, true = np.bincount(2 * bins + (claimed == y), weights, 2 * CALIBRATION_BINS).reshape(-1, 2).T
    if weights is not None:
        claims, logs = claims * weights, logs * weights
    calibration = np.array([false + true, np.bincount(bins, claims, CALIBRATION_BINS), true])
    return run._replace(loss=-logs.sum(), calibration=calibration)


class MultilabelEvaluation(Evaluation):
    """A row is right if all its labels are. `log_loss` is the mean over rows and labels."""

    def __init__(self, model: Model, is_weighted: bool = False) -> None:
        super().__init__(model, is_weighted)
        self.confusion, self._known_weight, self._wholly_right, self._top_right = None, 0, 0, 0
        self._sets: Counter[bytes] = Counter()

    def add(self, X: Any, y: np.ndarray, weights: np.ndarray | None = None) -> Evaluation:
        """Counts encoded rows, whose labels are given as rows × classes of 0 or 1."""
        estimator, step = self._model.estimator, SCORES_AT_ONCE // len(self.classes)
        self._known_rows += len(y)
        for rows, labels, counts in _runs(X, y, weights, step):
            truth, scores = labels > 0, estimator.decision_function(rows)
            chosen, counts = scores > 0, np.ones(len(truth), np.int64) if counts is None else counts
            self.support += counts @ truth
            self._chosen += counts @ chosen
            self._right += counts @ (truth & chosen)
            self._known_weight += counts.sum().item()
            self._wholly_right += counts[(truth == chosen).all(axis=1)].sum().item()
            self._top_right += counts[truth[np.arange(len(truth)), scores.argmax(axis=1)]].sum().item()
            self._loss += counts @ np.logaddexp(0, np.where(truth, -scores, scores), dtype=np.float64).sum(axis=1)
            for members, count in zip(np.packbits(truth, axis=1), counts.tolist(), strict=True):
                self._sets[bytes(members)] += count
            claims, counts = expit(scores).ravel(), counts.repeat(len(self.classes))
            bins = np.minimum((claims * CALIBRATION_BINS).astype(np.intp), CALIBRATION_BINS - 1)
            self.calibration += [np.bincount(bins, counts * of, CALIBRATION_BINS) for of in (1, claims, truth.ravel())]
        return self

    @property
    def total_weight(self) -> float:
        return self._known_weight + self.unknown_weight

    @property
    def errors(self) -> float:
        return self.total_weight - self._wholly_right

    @property
    def baseline(self) -> float:
        """The accuracy of always answering these rows' commonest set of labels."""
        return self._sets.most_common(1)[0][1] / self.total_weight

    @property
    def log_loss(self) -> float:
        return float(self._loss / self._known_weight / len(self.classes))

    @property
    def f1(self) -> float:
        """Micro-averaged: over all pairs of a row and a label."""
        return float(2 * self._right.sum() / ((self.support.sum() + self._chosen.sum()) or 1))

    @property
    def precision_at_1(self) -> float:
        """How often a row's likeliest label is one of its own, as fastText reports it."""
        return self._top_right / self.total_weight

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"f1": self.f1, "precision_at_1": self.precision_at_1}


def new_evaluation(model: Model, is_weighted: bool = False) -> Evaluation:
    return (MultilabelEvaluation if model.is_multilabel else Evaluation)(model, is_weighted)


def evaluate(
    model: Model, data: Data, options: ReadOptions | None = None, labels: Paths = (), *, weight: str | None = None
) -> Evaluation:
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
    weight : str, optional
        The column that says how many times each row counts.

    Returns
    -------
    Evaluation
        With `accuracy`, `baseline`, `log_loss`, `roc_auc`, `average_precision`, `confusion`, `per_class()`,
        `notes` and `to_dict()`.

    Examples
    --------
    >>> import neurons
    >>> model = neurons.train("data/iris.csv").model
    >>> round(neurons.evaluate(model, "data/iris.csv").accuracy, 2)
    0.98
    """
    require_model(model)
    evaluation = new_evaluation(model, weight is not None)
    for batch, y, weights in labelled_batches(model, model.open(data, options, labels), evaluation, weight):
        evaluation.add(model.encoding.transform(batch), y, weights)
    return evaluation


def labelled_batches(
    model: Model, source: Source, evaluation: Evaluation, weight: str | None = None
) -> Iterator[tuple[Batch, np.ndarray, np.ndarray | None]]:
    """Yields the rows whose labels the model knows, with classes and weights, and counts the rest in `evaluation`."""
    classes, novelty = Classes(model.classes, model.is_multilabel), Novelty(model.encoding, source)
    unknown, known_rows = evaluation.unknown, 0
    for batch in model.batches(source, [model.target, *filter(None, [weight])], every_row=False):
        labels = read_labels(batch, model.target)
        words, is_usable = labels.words, labels.is_labelled
        if not model.is_multilabel:
            if (several := labels.per_row() > 1).any():
                raise InputError(f"{batch.place(int(several.argmax()))} has several labels, but the model gives one.")
            is_usable = labels.per_row() > 0
        evaluation.unlabelled += int(np.count_nonzero(~is_usable))
        weights = np.ones(len(batch), np.int64) if weight is None else np.zeros(len(batch))
        if weight is not None:
            weights[is_usable] = read_weights(batch.take(is_usable), weight)
            is_usable = weights > 0
        strangers = np.flatnonzero(classes.positions(words) == Classes.UNKNOWN)
        unknown.update(words.values.take(words.codes[strangers]).to_pylist())
        if len(unknown) > MAX_CLASSES:
            break
        strange_rows = strangers if labels.rows is None else np.unique(labels.rows[strangers])
        evaluation.unknown_rows += len(strange_rows)
        evaluation.unknown_weight += weights[strange_rows].sum().item()
        is_usable[strange_rows] = False
        if spellings := classes.vocabulary.respelt(words.values, words.counts()):
            source.remarks.setdefault("labels", respelt_note(f"the target {quoted(model.target)}", spellings))
        if is_usable.any():
            known_rows += int(is_usable.sum())
            novelty.watch(values := model.encoding.canonical(batch.take(is_usable)))
            yield values, classes.targets(labels)[is_usable], None if weight is None else weights[is_usable]
    evaluation.notes += source.notes  # complete only now
    if evaluation.unknown_rows > known_rows or len(unknown) > MAX_CLASSES:
        raise InputError(
            f"{source.title} has labels that the model does not know: {listed(sorted(unknown))}. "
            f"Its classes are {listed(model.classes)}."
        )
    if not known_rows:
        weighty = " and a weight above 0" * (weight is not None)
        raise InputError(f"{source.title} has no rows with a label in {quoted(model.target)}{weighty}.")
