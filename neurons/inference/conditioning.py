"""Refuses collinear columns, and replaces those that are nearly so.

A Hessian squares the columns' condition number, so it can't tell a cubic in calendar years from a column that is
given twice. A QR factorisation of X can, and then shows what each such column adds to those before it.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular

from ..errors import InputError, listed, quoted
from .likelihood import Likelihood

_COMFORTABLE = 1e-6  # the share of a column's square that must be its own, for a Hessian to keep 9 digits
_WORTH_REPLACING = 0.1  # the same share of its length
_LEAST_OWN = 1e-13  # with less, it is collinear


def is_well_conditioned(gram: np.ndarray) -> bool:
    factor, failed = lapack.dpotrf(gram)
    return not failed and bool((factor.diagonal() ** 2 > _COMFORTABLE * gram.diagonal()).all())


def conditioned(likelihood: Likelihood, names: list[str]) -> tuple[Likelihood, np.ndarray | None]:
    """The same likelihood on the terms X @ basis, and that basis; or as it is, and None."""
    R, first = _triangular_factor(likelihood), int(likelihood.fit_intercept)
    lengths, own = np.linalg.norm(R, axis=0), np.abs(R.diagonal())
    noise = max(_LEAST_OWN, 2 * np.finfo(np.promote_types(likelihood.X.dtype, "f")).eps) * lengths
    basis, replaced = np.eye(len(R)), np.flatnonzero(own <= _WORTH_REPLACING * lengths)
    for term in replaced.tolist():
        mix = solve_triangular(R[:term, :term], R[:term, term])
        # The rounding of the columns that explain it counts too, as when it is the small difference of two large ones.
        rounding = noise[term] + np.abs(mix) @ noise[:term]
        if own[term] <= rounding:
            raise _collinear(names, term - first, np.abs(mix) * lengths[:term] > 10 * rounding, first)
        basis[:term, term] = -mix
    if not len(replaced):
        return likelihood, None
    X = likelihood.X.astype(float)
    columns = X @ basis[first:, replaced] + basis[:first, replaced].sum(axis=0)
    if sparse.issparse(X):
        order = np.arange(X.shape[1])
        order[replaced - first] = X.shape[1] + np.arange(len(replaced))
        X = sparse.hstack([X, sparse.csr_array(columns)], "csr")[:, order]
    else:
        X = np.ascontiguousarray(X)
        X[:, replaced - first] = columns
    return replace(likelihood, X=X), basis


def _triangular_factor(likelihood: Likelihood) -> np.ndarray:
    R = np.zeros((likelihood.terms, likelihood.terms))
    for rows, x in likelihood.blocks():
        R = np.linalg.qr(np.vstack([R, x * np.sqrt(likelihood.row_weights[rows, None])]), mode="r")
    return R


def _collinear(names: list[str], column: int, needed: np.ndarray, first: int) -> InputError:
    others, with_intercept = [names[j] for j in np.flatnonzero(needed[first:])], bool(needed[:first].any())
    if others:
        state = f"is collinear with {listed(others)}{' and the intercept' * with_intercept}"
        state += ", so their effects can't be told apart. Drop one column"
    else:
        state = ("is constant, and so collinear with the intercept" if with_intercept else "is always 0") + ". Drop it"
    return InputError(f"There are no valid standard errors: column {quoted(names[column])} {state}.")
