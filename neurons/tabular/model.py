"""A model that reads files: an estimator with the encoding and the classes that it was trained with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..fastcore import SOFTMAX, Answer, predict
from .encoding import Encoding
from .encoding.parts import Numbers
from .reading import Batch, Paths, ReadOptions, Source
from .reading.batch import LABEL
from .reading.cells import MISSING
from .reading.names import positional_names

ABSTAIN = -1
SCORES_AT_ONCE = 1 << 21
_KINDS = {"table": "a table", "array": "a .npy array", "svmlight": "an svmlight file"}


@dataclass(eq=False)
class Model:
    estimator: Any
    encoding: Encoding
    classes: list[str]
    target: str
    file_columns: list[str]  # all columns of the training file, in order
    missing: list[str]  # the words that meant "no value" there
    threshold: float | None = None
    decimal_comma: bool = False  # whether the training file had one

    @classmethod
    def around(cls, estimator: Any) -> Model:
        """For an estimator fitted in Python: it reads its data frame's columns, or else a .npy array, as they are."""
        if estimator.multilabel_:
            raise InputError("A multilabel model cannot read files. Use it from Python.")
        width = estimator.n_features_in_
        names = [str(name) for name in getattr(estimator, "feature_names_in_", ())]
        numbers = Numbers(
            names or positional_names(width), False, np.full(width, np.nan), np.ones(width), np.zeros(0, int)
        )
        encoding = Encoding("table" if names else "array", [numbers], False)
        return cls(
            estimator, encoding, [str(label) for label in estimator.classes_], LABEL, [*names, LABEL], list(MISSING)
        )

    @property
    def has_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    @property
    def columns(self) -> list[str]:
        """The input columns that the model uses."""
        if self.encoding.kind == "table":
            used = set(self.encoding.columns)
            return [name for name in self.file_columns if name in used]
        return getattr(self.encoding.parts[0], "columns", None) or self.encoding.feature_names()

    @property
    def outputs(self) -> list[str]:
        """The class that each row of weights speaks for."""
        return self.classes[-len(self.estimator.coef_) :]

    def with_threshold(self, threshold: float | None) -> Model:
        check_threshold(threshold, self.estimator, len(self.classes))
        return self if threshold is None else replace(self, threshold=threshold)

    def open(self, paths: Paths, options: ReadOptions | None = None, labels: Paths = ()) -> Source:
        """Opens files whose columns are to be matched to the model's."""
        options = options or ReadOptions()
        if options.missing is None:
            options = replace(options, missing=self.missing)
        source = Source(paths, options, labels, self.file_columns, self.target, self.decimal_comma)
        if source.kind != self.encoding.kind:
            raise InputError(
                f"The model reads {_KINDS[self.encoding.kind]}, but {source.title} is {_KINDS[source.kind]}."
            )
        return source

    def batches(self, source: Source, extra: Sequence[str] = (), *, every_row: bool = True) -> Iterator[Batch]:
        """Batches that are short enough for their scores to fit in memory."""
        step = SCORES_AT_ONCE // len(self.classes)
        for batch in source.batches([*self.encoding.columns, *extra], every_row=every_row):
            for start in range(0, len(batch), step):
                yield batch.take(np.arange(len(batch)) // step == start // step)

    def decide(self, X: Any, scores: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray | None]:
        """Each encoded row's class as a position, or ABSTAIN, and its probabilities if the estimator has any.

        For two classes, the rows' `scores` spare a pass over X.
        """
        if not self.has_probabilities:
            scores = self.estimator.decision_function(X) if scores is None else scores
            return (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1), None
        if scores is None:
            probabilities = self.estimator.predict_proba(X)
        else:
            probabilities = predict(
                scores[:, None], np.ones((1, 1)), np.zeros(1), Answer.PROBABILITIES, lambda: 1, SOFTMAX
            )
        if len(self.classes) == 2:  # argmax is slow on short rows
            choices = (probabilities[:, 1] > probabilities[:, 0]).astype(np.intp)
        else:
            choices = probabilities.argmax(axis=1)
        if self.threshold is not None:
            choices[probabilities.max(axis=1) <= self.threshold] = ABSTAIN
        return choices, probabilities

    def predict(self, paths: Paths, options: ReadOptions | None = None) -> np.ndarray:
        """The label for each row of the files, or "" where the model abstains."""
        choices = [self.decide(X)[0] for X in self.encode(paths, options)]
        return np.array([*self.classes, ""])[np.concatenate([np.zeros(0, np.intp), *choices])]

    def predict_proba(self, paths: Paths, options: ReadOptions | None = None) -> np.ndarray:
        """Rows × classes."""
        return np.vstack(
            [np.zeros((0, len(self.classes))), *map(self.estimator.predict_proba, self.encode(paths, options))]
        )

    def encode(self, paths: Paths, options: ReadOptions | None = None) -> Iterator[Any]:
        """X, one run of rows after another."""
        return map(self.encoding.transform, self.batches(self.open(paths, options)))

    def strongest_weights(self, count: int) -> list[tuple[str, np.ndarray]]:
        """The features with the largest weights, each with its weight for every output."""
        coef, names = self.estimator.coef_, self.encoding.feature_names()
        order = np.argsort(-np.maximum(coef.max(axis=0), -coef.min(axis=0)), kind="stable")
        return [(names[at], coef[:, at]) for at in order[:count]]


def check_threshold(threshold: float | None, estimator: Any, classes: int | None = None) -> None:
    if threshold is not None and not 0 <= threshold < 1:
        raise InputError(f"The threshold must be at least 0 and below 1, not {threshold}.")
    if threshold is not None and not hasattr(estimator, "predict_proba"):
        raise InputError(f"A threshold needs probabilities, which {type(estimator).__name__} does not give.")
    if threshold and classes and threshold < 1 / classes:  # 0 is how to turn a model's threshold off
        raise InputError(
            f"A threshold of {threshold:g} can never abstain: the likeliest of {classes:,} classes always has a "
            f"probability of at least {1 / classes:.3g}. Give a higher one, or 0 for none."
        )
