"""The automatic learning rate.

No single rate suits columns of different sizes, so steps are taken as if each were centred and scaled. X, the weights
and the objective stay as they are. The rate is then the inverse of a batch's expected curvature.
"""

from typing import NamedTuple

import numpy as np

from ..columns import Moments
from ..data import Data, spread_out
from ..losses import Loss
from .settings import Settings

_ADJUSTED_PER_ENTRY = 32  # an adjusted column is visited in every step, so they may be as many as a batch's entries
_SAMPLE_ROWS = 256
_SAMPLE_ENTRIES = 1 << 22


class Scaling(NamedTuple):
    """Steps see feature j as (x − shift[j]) · scale[j]."""

    scale: np.ndarray
    shift: np.ndarray
    common: float = 1.0  # the scale of all features but the `adjusted`, whose shift alone may be other than 0
    adjusted: np.ndarray = np.zeros(0, np.int64)


def choose_scaling(moments: Moments, loss: Loss, settings: Settings) -> Scaling:
    present = moments.density > 0
    if not present.any():
        return Scaling(np.ones(len(present)), np.zeros(len(present)))
    offset = moments.mean**2
    off_centre = (offset > moments.variance) & settings.fit_intercept
    # A rare column is sized by its non-zero entries: standardised, they would be huge.
    size = np.where(
        off_centre & (moments.variance > 0), moments.variance, moments.square / (moments.density + ~present)
    )
    stiffness = settings.l2 / (loss.curvature or 1)  # keeps a tiny column's decay below 1
    typical = np.median(size[present])
    oddness = np.abs(np.log((np.where(present, size, typical) + stiffness) / (typical + stiffness)))

    room = int(_ADJUSTED_PER_ENTRY * moments.density.sum()) + 1
    if room >= present.sum():
        odd = oddness > np.log(4)
    else:  # text, say: adjusting slows every step, and a rare, small column does no harm
        odd = (oddness > np.log(400)) & ((size > typical) | (moments.density > 0.2))
    if offset[off_centre].sum() > 0.25 * moments.square.sum() or odd.any():
        odd |= off_centre
    candidates = np.flatnonzero(odd)
    adjusted = np.sort(candidates[np.argsort(-moments.square[candidates], kind="stable")[:room]])

    common = float((typical + stiffness) ** -0.5)
    scale, shift = np.full(len(size), common), np.zeros(len(size))
    scale[adjusted] = (size[adjusted] + stiffness) ** -0.5
    shift[adjusted] = (moments.mean * off_centre)[adjusted]
    return Scaling(scale, shift, common, adjusted)


def choose_rate(data: Data, moments: Moments, scaling: Scaling, loss: Loss, settings: Settings) -> float:
    square = np.square(scaling.scale)
    offset = moments.mean - scaling.shift
    row_norm = float(np.sum(square * (moments.variance + offset**2))) + 1
    if settings.rule == "adam":  # it moves every weight by about the rate, whatever the gradient's size
        return 0.1 / row_norm**0.5
    heaviest = mean_weight = 1.0
    if data.weights is not None and data.total_weight:
        mean_weight = data.total_weight / data.count
        heaviest = float(data.weights.max() if loss.quadratic else np.square(data.weights).sum() / data.total_weight)
    if loss.quadratic:  # its gradient is unbounded, so not even the longest row may overshoot
        longest = np.sort(square * (moments.reach + np.abs(offset)) ** 2)[-int(moments.density.sum()) - 1 :]
        row_norm = max(row_norm, float(longest.sum()) / 2)
    batch = min(settings.batch_size, data.count)
    curvature = mean_weight * _top_eigenvalue(data, scaling) + heaviest * row_norm / batch
    penalty = settings.l2 * np.max(square * (1 if settings.factor is None else settings.factor))
    return float((1 - settings.momentum) / ((loss.curvature or 1) * curvature + penalty))


def _top_eigenvalue(data: Data, scaling: Scaling) -> float:
    """Of the scaled rows' second moment, with a column of ones: by power iteration on a sample."""
    wanted = max(8, min(_SAMPLE_ROWS, _SAMPLE_ENTRIES // data.X.shape[1]) if not data.sparse else _SAMPLE_ROWS)
    picked = spread_out(data.count, max(1, data.count // wanted))
    sample = data.X[picked if data.rows is None else data.rows[picked]].astype(float)
    shift = scaling.shift
    scores, value = np.cos(np.arange(len(picked))) + 0.5, 1.0
    for _ in range(8):
        scores /= np.linalg.norm(scores)
        weights = np.square(scaling.scale) * (scores @ sample - scores.sum() * shift)
        scores = sample @ weights - shift @ weights + scores.sum()
        value = float(np.linalg.norm(scores)) / len(picked)
    return value
