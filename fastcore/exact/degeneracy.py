"""Finds the columns to blame when a likelihood has no unique, finite maximum.

Matrices are in the solvers' coordinates: centred columns, and then the intercept if there is one.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, eigh, lapack

_UNEXPLAINED = 1e-10  # a column with less than this share of its own leaves the covariance too few digits
_FLAT = 1e-6  # the curvature, for scores of unit size, left by rows whose probabilities are all but 0 or 1


class DegenerateError(ArithmeticError):
    pass


class CollinearError(DegenerateError):
    """`column` is a linear combination of the columns `others` and, if `with_intercept`, of a constant."""

    def __init__(self, column: int, others: list[int], with_intercept: bool) -> None:
        self.column, self.others, self.with_intercept = column, others, with_intercept


class SeparableError(DegenerateError):
    """The likelihood rises for ever as the weights of `columns` grow, most of all those of the class `loner`."""

    def __init__(self, columns: list[int], loner: int) -> None:
        self.columns, self.loner = columns, loner


class ImpreciseError(DegenerateError):
    """Rounding error hides the maximum."""


def require_independent(gram: np.ndarray, centre: np.ndarray, fit_intercept: bool, rounding: float) -> None:
    """Raises for the first column that those before it explain. `rounding` is that of X's entries."""
    first = int(fit_intercept)
    gram = np.roll(gram, (first, first), axis=(0, 1))
    gram = gram / (gram[0, 0] if fit_intercept else 1)
    centre = np.append(np.zeros(first), centre)
    squares = gram.diagonal()
    factor, failed = lapack.dpotrf(gram)
    unexplained = factor.diagonal() ** 2
    if failed:
        unexplained[failed - 1 :] = 0
    noise = _UNEXPLAINED * squares + 4 * rounding**2 * (squares + centre**2)
    for term in np.flatnonzero(unexplained <= noise)[:1].tolist():
        mix = cho_solve((lapack.dpotrf(gram[:term, :term])[0], False), gram[:term, term]) if term else np.zeros(0)
        needed = mix**2 * squares[:term] > 100 * noise[term]
        constant = centre[term] - (mix * needed) @ centre[:term] + mix[:first].sum()
        with_intercept = fit_intercept and constant**2 > 100 * noise[term]
        raise CollinearError(term - first, np.flatnonzero(needed[first:]).tolist(), bool(with_intercept))


def explain_flatness(hessian: np.ndarray, gram: np.ndarray, contrasts: np.ndarray, X: Any) -> DegenerateError:
    """Separable classes let the contrasts run off along directions in which the likelihood no longer curves."""
    if not np.isfinite(hessian).all():
        return ImpreciseError()
    metric = np.kron(np.eye(len(contrasts)), gram)
    bends, directions = eigh(hessian, metric)
    flat = directions[:, bends <= _FLAT * max(bends[-1], 1)]
    if not flat.size:
        return ImpreciseError()
    return separation_along((flat @ (flat.T @ (metric @ contrasts.ravel()))).reshape(contrasts.shape), X)


def separation_along(contrasts: np.ndarray, X: Any) -> SeparableError:
    """Blames the columns that move the scores most, the strongest first."""
    high, low = (np.ravel(end.toarray() if sparse.issparse(end) else end) for end in (X.max(axis=0), X.min(axis=0)))
    spans = np.where(high > low, high - low, np.abs(high))
    effects = np.vstack([np.zeros(len(spans)), contrasts[:, : len(spans)] * spans])
    strength = np.ptp(effects, axis=0)
    columns = np.argsort(-strength, kind="stable")[: np.count_nonzero(strength >= 0.2 * strength.max())]
    return SeparableError(columns.tolist(), int(np.abs(effects - np.median(effects, axis=0)).sum(axis=1).argmax()))
