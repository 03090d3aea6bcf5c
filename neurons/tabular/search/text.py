"""The penalties of a text's n-grams.

One that leans towards some classes gets a weaker penalty, as in naive Bayes weighting (Wang and Manning 2012).
Validation sets the strength of them all, and the balance between tokens and the pieces of words.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from sklearn.base import clone
lazy from scipy.optimize import minimize

from ..._validation import read_targets, thread_count, weigh_classes
from ...estimators import LogisticRegression
from ...fastcore import count_by_class, csr_around, scale_columns
from ..encoding import Encoding
from ..encoding.text import Ngrams
from ..sampling import Fold, Sampling
from .path import Trials, score_losses, walk
from .quick import QuickTrials
from .sample import LEAST_ROWS, thin

_FIRST_ALPHAS = {True: 0.02, False: 1.0}  # for the log loss, and for the others
_PRIOR_ROWS = 6  # that each n-gram is taken to have, spread over the classes as all n-grams are
_FOLDS = 4
_STEP = 8
_MOST_WEAKENING = 10  # of the first penalty. Beyond it fits take longer, and change few labels
_TOLERANCE = 0.02
_ENOUGH_ROWS = 4000  # a search takes so many, or 1 in 4 if that is more,
_MOST_WORK = 1e8  # but beyond them only so many entries × (outputs + 8)
_ROWS_PER_CLASS = 10
_BALANCE_DOUBT = 4  # the log likelihood that a move from even must gain, for each squared unit of its logarithm
_MOST_IMBALANCE = 1.7
_LEAST_SHARE = 1e-9  # of alpha, for a feature that has no penalty
_CELLS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class TextPenalty:
    """What a search chose. It holds for any vocabulary of the same columns, such as a refit's."""

    alpha: float
    balance: float = 1.0  # the scale of the pieces of words, beside that of tokens
    losses: dict[float, float] = field(default_factory=dict)
    rows: int = 0

    def penalties(self, encoding: Encoding, X: Any, y: np.ndarray, weights: Any, others: np.ndarray) -> np.ndarray:
        """Each feature's, as these rows have it. Those that are no n-grams keep what they have in `others`."""
        ((part, span),) = ((part, span) for part, span in encoding.spans() if isinstance(part, Ngrams))
        counts = _class_counts(X, y, weights)[span]
        scales = _leanings(counts) * np.where(part.are_pieces, self.balance, 1)
        sizes = counts.sum(axis=1) * part.idf**2  # about each column's sum of squares
        penalties = others.copy()
        penalties[span] = self.alpha * (sizes @ scales**2 + 1e-300) / (sizes.sum() + 1e-300) / scales**2
        return penalties


def _class_counts(X: Any, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Features × classes: in how many rows each occurs."""
    rows, classes = (np.arange(len(y)), y) if y.ndim == 1 else np.nonzero(y)
    weights = np.ones(len(rows)) if weights is None else weights[rows] / weights[weights > 0].mean()
    counts = np.zeros((X.shape[1], y.max() + 1 if y.ndim == 1 else y.shape[1]), np.float32)
    count_by_class(X, np.ascontiguousarray(rows), classes.astype(np.int64), weights, counts)
    return counts


def _leanings(counts: np.ndarray) -> np.ndarray:
    """The root of each n-gram's divergence from the usual shares of the classes, plus the mean of those roots."""
    shares = np.einsum("jk->k", counts, dtype=float) + 1
    shares = (shares / shares.sum()).astype(np.float32)
    roots = []
    for run in np.array_split(counts, 1 + counts.size // _CELLS_AT_ONCE):
        own = np.add(run.T, _PRIOR_ROWS * shares[:, None], order="C")
        own /= own.sum(axis=0)
        roots.append(np.sqrt(np.abs(np.einsum("kj,kj->j", own, np.log(own / shares[:, None])))))
    leanings = np.concatenate(roots, dtype=float)
    return leanings + (leanings.mean() if leanings.any() else 1)


def search_text(
    estimator: Any, encoding: Encoding, X: Any, y: np.ndarray, sampling: Sampling, others: np.ndarray, seed: int
) -> TextPenalty:
    """On one split of a sample, since each fit to so many features is dear. `others` are as in `penalties`."""
    first = _FIRST_ALPHAS[hasattr(estimator, "predict_proba")] * 10**estimator.l1_ratio
    choice = TextPenalty(first * (1 if sampling.weights is None else sampling.weights.mean()))
    rows = _sample(X, y, seed)
    y, sampling = y[rows], sampling.take(rows)
    if len(y) < LEAST_ROWS or not (folds := sampling.folds(y, _FOLDS, seed)):
        return choice
    targets = weigh_classes(read_targets(y, sampling.weights, len(y), "multilabel"), estimator.class_weight)
    y, weights = targets.values, np.ones(len(y)) if targets.weights is None else targets.weights
    X, (training, validation) = X[rows], folds[0]

    own = np.zeros(len(y))  # no label of a validation row may tell which n-grams lean
    own[training] = 1 if sampling.weights is None else sampling.weights[training]
    penalties = choice.penalties(encoding, X, y, own, others)
    trials = _TextTrials(estimator, X, y, weights, folds[0], penalties, kinds := _kinds(encoding), choice.alpha)
    alpha, losses = walk(trials, choice.alpha, _STEP, choice.alpha / _MOST_WEAKENING)
    scores = _scores_by_kind(X[validation], kinds, *trials.best)
    balance = _balance(estimator, scores, y[validation], weights[validation], len(targets.classes))
    return replace(choice, alpha=alpha, balance=balance, losses=losses, rows=len(y))


class _TextTrials:
    """As `Trials`, but alpha is that of the n-grams alone. They have their `penalties` at the alpha `first`."""

    def __init__(
        self, estimator: Any, X: Any, y: np.ndarray, weights: np.ndarray, fold: Fold,
        penalties: np.ndarray, kinds: np.ndarray, first: float,
    ) -> None:  # fmt: skip
        self._estimator = clone(estimator).set_params(class_weight=None, penalty_factor=None, alpha=None)
        self._X, self._y, self._fold, self._first = X, y, fold, first
        self._penalties, self._are_ngrams = penalties.clip(_LEAST_SHARE * first), kinds > 0
        self.weights, self.validation_rows, self._least_loss = weights, [fold[1]], math.inf

    def loss(self, alpha: float) -> float:
        estimator, given, threads = self._estimator, self._X, thread_count(self._estimator.n_jobs)
        scales = np.sqrt(np.where(self._are_ngrams, self._first, alpha) / self._penalties, dtype=np.float32)
        scale_columns(X := csr_around(given.data.copy(), given.indices, given.indptr, given.shape[1]), scales, threads)
        if type(estimator) is LogisticRegression and estimator.fit_intercept and not estimator.l1_ratio:
            quick = QuickTrials(X, self._y, self.weights, threads, [self._fold], _TOLERANCE)
            loss, coef, intercept = quick.loss(alpha), quick.fits[0].last.coef, quick.fits[0].last.intercept
        else:
            trials = Trials(estimator, X, self._y, self.weights, [self._fold])
            loss, coef, intercept = (
                trials.loss(alpha=alpha),
                trials.estimators[0].coef_,
                trials.estimators[0].intercept_,
            )
        if not loss >= self._least_loss:
            self._least_loss, self.best = loss, (coef, intercept, scales)
        return loss


def _sample(X: Any, y: np.ndarray, seed: int) -> np.ndarray:
    classes = int(y.max()) + 1 if y.ndim == 1 else y.shape[1]
    work = X.size / len(y) * (classes + 8)
    size = max(_ENOUGH_ROWS, _ROWS_PER_CLASS * classes, min(len(y) / 4, _MOST_WORK / (work + 1)))
    chosen = np.ones(len(y), bool)
    if len(y) > size:
        thin(chosen, y, int(size), seed)
    return np.flatnonzero(chosen)


def _kinds(encoding: Encoding) -> np.ndarray:
    """For each feature: 1 for tokens, 2 for a piece of a word, and 0 for any other."""
    runs = [1 + part.are_pieces if isinstance(part, Ngrams) else np.zeros(part.width, int) for part in encoding.parts]
    return np.concatenate(runs).astype(np.int8)


def _scores_by_kind(X: Any, kinds: np.ndarray, coef: np.ndarray, intercept: np.ndarray, scales: np.ndarray) -> Any:
    """Kinds × rows × outputs. The intercepts go with the first kind."""
    rows = np.arange(X.shape[0]).repeat(np.diff(X.indptr)) + X.shape[0] * kinds[X.indices].astype(np.intp)
    apart = coo_array((X.data * scales[X.indices], (rows, X.indices)), (3 * X.shape[0], X.shape[1]))
    scores = (apart @ coef.T).reshape(3, X.shape[0], -1).astype(float)
    scores[0] += intercept
    return scores


def _balance(estimator: Any, scores: np.ndarray, y: np.ndarray, weights: np.ndarray, classes: int) -> float:
    """From how far the validation rows would stretch the tokens' part of the scores, and the pieces' part."""
    rest, tokens, pieces = scores
    evidence = weights * weights.sum() / (weights @ weights)

    def loss(logs: np.ndarray) -> float:
        stretched = rest + math.exp(logs[0]) * tokens + math.exp(logs[1]) * pieces
        doubt = _BALANCE_DOUBT * (logs[1] - logs[0]) ** 2 + 0.1 * logs @ logs
        return evidence @ score_losses(estimator, stretched, y, np.arange(classes)) + doubt

    logs = minimize(loss, np.zeros(2), method="L-BFGS-B", bounds=[(-3, 3)] * 2, tol=1e-3).x
    return float(np.clip(np.exp((logs[1] - logs[0]) / 2), 1 / _MOST_IMBALANCE, _MOST_IMBALANCE))


@contextmanager
def as_plain_ridge(estimator: Any, *matrices: Any) -> Iterator[None]:
    """While the estimator is fitted, its `penalty_factor` is in the scale of the columns, which are changed in place.

    The optimum is the same, and a plain L2 penalty has the quicker solver.
    """
    factors = estimator.penalty_factor
    if estimator.l1_ratio or not factors.all():
        yield
        return
    scales, threads = (factors**-0.5).astype(np.float32), thread_count(estimator.n_jobs)
    for X in matrices:
        scale_columns(X, scales, threads)
    estimator.penalty_factor = None
    yield
    estimator.penalty_factor, estimator.coef_ = factors, estimator.coef_ * scales
    for X in matrices:
        scale_columns(X, 1 / scales, threads)
