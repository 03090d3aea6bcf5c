"""Finds the columns to blame when a likelihood has no finite maximum."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigh

from ..errors import InputError, listed
from .likelihood import Likelihood
from .maximum import Estimate

_FLAT = 1e-6  # the curvature, for scores of unit size, left by rows whose probabilities are all but 0 or 1


def runaway_direction(likelihood: Likelihood, estimate: Estimate) -> np.ndarray:
    """Separable classes let the contrasts run off along directions in which the likelihood no longer curves."""
    contrasts = estimate.contrasts
    metric = replace(likelihood, offsets=None).derivatives(np.zeros(contrasts.shape)).hessian
    if estimate.loss < np.log(2) * likelihood.row_weights.min(where=likelihood.row_weights > 0, initial=np.inf):
        return contrasts  # every row is classified rightly
    if np.isfinite(estimate.hessian).all():
        curvatures, directions = eigh(estimate.hessian, metric)
        if (flat := directions[:, curvatures <= _FLAT]).size:
            return (flat @ (flat.T @ (metric @ contrasts.ravel()))).reshape(contrasts.shape)
    raise InputError(
        "There are no valid standard errors: rounding error hides the maximum of the likelihood. Classes are nearly "
        "separable, which firth=True (--firth) allows for, or columns nearly collinear."
    )


def separation_error(direction: np.ndarray, X: Any, names: list[str], classes: np.ndarray) -> InputError:
    """Blames the columns that move the scores most, the strongest first."""
    high, low = (np.ravel(end.toarray() if sparse.issparse(end) else end) for end in (X.max(axis=0), X.min(axis=0)))
    spans = np.where(high > low, high - low, np.abs(high))
    effects = np.vstack([np.zeros(len(spans)), direction[:, -len(spans) :] * spans])
    strength = np.ptp(effects, axis=0)
    columns = np.argsort(-strength, kind="stable")[: np.count_nonzero(strength >= 0.2 * strength.max())]
    loner = np.abs(effects - np.median(effects, axis=0)).sum(axis=1).argmax()
    who = "the classes are" if len(classes) == 2 else f"class {classes.tolist()[loner]!r} is"
    return InputError(
        f"There are no valid standard errors: {who} separable, in all rows or in some, chiefly by "
        f"{listed(names[j] for j in columns)}, so the estimates grow without limit. firth=True (--firth) gives finite "
        "ones. Or drop such columns, or merge rare categories or classes."
    )
