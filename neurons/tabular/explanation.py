"""Why a row got its score: what each column, pair of columns or word added to it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from .encoding import Encoding
from .encoding.parts import Text
from .encoding.text import Ngrams
from .encoding.words_of_pieces import by_word
from .reading import Batch
from .reading.cells import strings


@dataclass(frozen=True)
class Explanation:
    """One row's score, which is `baseline` + the `contributions` + `other`.

    Attributes
    ----------
    score_for : str
        The class whose score it is: the second of two, and otherwise the likeliest.
    score : float
        For logistic regression of two classes, the log odds.
    baseline : float
        The score of an average training row with no words. Contributions are counted from there.
    contributions : dict
        By column, pair of columns or word, the largest in size first.
    other : float
        The sum of those that are not shown.

    Examples
    --------
    >>> import neurons
    >>> first = neurons.train("data/iris.csv").model.explain("data/iris.csv", 2)[0]
    >>> first.score_for, round(first.baseline + sum(first.contributions.values()) + first.other - first.score, 9) == 0
    ('setosa', True)
    """

    score_for: str
    score: float
    baseline: float
    contributions: dict[str, float]
    other: float


class Contributions(NamedTuple):
    """Those of a batch. Each row's lie together, the largest in size first."""

    outputs: np.ndarray  # by row, as are the next four
    scores: np.ndarray
    baselines: np.ndarray
    others: np.ndarray
    starts: np.ndarray  # and the last row's end
    terms: pa.Array
    amounts: np.ndarray

    def explanations(self, labels: list[str]) -> list[Explanation]:
        terms, amounts, starts = self.terms.to_pylist(), self.amounts.tolist(), self.starts.tolist()
        rows = zip(*(column.tolist() for column in self[:4]), starts[:-1], starts[1:], strict=True)
        return [
            Explanation(labels[output], score, baseline, dict(zip(terms[a:b], amounts[a:b], strict=True)), other)
            for output, score, baseline, other, a, b in rows
        ]

    def of_rank(self, rank: int) -> tuple[pa.Array, pa.Array]:
        """Each row's term and amount at this place; null where it has fewer."""
        places = self.starts[:-1] + rank
        at = pa.array(places, mask=places >= self.starts[1:])
        return self.terms.take(at), pa.array(self.amounts).take(at)


class Explainer:
    def __init__(self, encoding: Encoding, coef: np.ndarray, intercept: np.ndarray, origin: np.ndarray) -> None:
        self._encoding, self._coef = encoding, coef
        names, self._term_of = encoding.terms()
        for part, span in encoding.spans():
            if isinstance(part, Text):
                self._term_of[span] = len(names) + np.arange(part.width)
                names += part.names()
        self._names = strings(names)
        features = np.flatnonzero(origin)
        averaging = sparse.csr_array((origin[features], (features, self._term_of[features])), (len(origin), len(names)))
        self._averages = sparse.csr_array(coef @ averaging)  # outputs × terms
        self._baselines = intercept + self._averages.sum(axis=1)

    def __call__(self, batch: Batch, X: Any, scores: np.ndarray, count: int | None) -> Contributions:
        """The `count` largest of each row, or all. X is the batch encoded, and `scores` its decision function."""
        scores = scores.reshape(len(batch), -1)
        outputs = scores.argmax(axis=1)
        entries = sparse.csr_array(X).tocoo()
        amounts = entries.data * self._coef[outputs[entries.row], entries.col]
        names, rows, terms, amounts = self._named(batch, entries.row, entries.col, amounts)
        by_term = sparse.csr_array((amounts, (rows, terms)), (len(batch), len(names)))  # adds up repeats
        averages = self._averages[outputs]
        averages.resize(by_term.shape)
        by_term = by_term - averages
        sizes = np.diff(by_term.indptr)
        rows = np.arange(len(batch)).repeat(sizes)
        order = np.lexsort((-np.abs(by_term.data), rows))
        most = len(rows) if count is None else min(count, len(rows))
        is_shown = np.arange(len(rows)) - by_term.indptr[rows] < most
        others = np.bincount(rows[~is_shown], by_term.data[order[~is_shown]], len(batch)).astype(float)
        return Contributions(
            outputs, scores[np.arange(len(batch)), outputs], self._baselines[outputs], others,
            np.append(0, np.minimum(sizes, most).cumsum()),
            names.take(by_term.indices[order[is_shown]]), by_term.data[order[is_shown]],
        )  # fmt: skip

    def _named(self, batch: Batch, rows: np.ndarray, features: np.ndarray, amounts: np.ndarray) -> tuple[Any, ...]:
        """The terms' names, and the entries with terms in place of features. Each batch has words of its own."""
        for part, span in self._encoding.spans():
            if isinstance(part, Ngrams):
                own = (span.start <= features) & (features < span.stop)
                word_rows, words, shares = by_word(part, batch, rows[own], features[own] - span.start, amounts[own])
                return (
                    pa.concat_arrays([self._names, words.dictionary]),
                    np.concatenate([rows[~own], word_rows]),
                    np.concatenate([self._term_of[features[~own]], len(self._names) + words.indices.to_numpy()]),
                    np.concatenate([amounts[~own], shares]),
                )
        return self._names, rows, self._term_of[features], amounts
