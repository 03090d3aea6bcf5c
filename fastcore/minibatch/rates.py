"""The automatic learning rate.

No single rate suits columns of different sizes, so steps are taken as if each were centred and scaled. X, the weights
and the objective stay as they are. The rate is then the inverse of a batch's expected curvature.
"""

import math
from typing import NamedTuple

import numpy as np

from ..columns import Moments
from ..dataset import Dataset, NotFiniteError, spread_out
from ..losses import Loss
from ..runtime.blas import serial_blas
from ..runtime.buffers import is_finite
from .settings import Settings

_ADJUSTED_PER_ENTRY = 32  # an adjusted column is visited in every step, so they may be as many as a batch's entries
_SAMPLE_ROWS = 256
_SAMPLE_ENTRIES = 1 << 17


class Scaling(NamedTuple):
    """Steps see feature j as (x − shift[j]) · scale[j]."""

    scale: np.ndarray
    shift: np.ndarray
    common: float = 1.0  # the scale of all features but the `adjusted`, whose shift alone may be other than 0
    adjusted: np.ndarray = np.zeros(0, np.int64)


def tune(data: Dataset, present: np.ndarray, moments: Moments, loss: Loss, settings: Settings) -> tuple[Scaling, float]:
    """The scaling and the rate. Both are worked out on the columns `present` in a sample, which may be few."""
    if not is_finite(moments.variance):
        raise NotFiniteError
    own = _choose_scaling(moments, loss, settings)
    features = data.X.shape[1] if len(own.adjusted) else 1  # one entry stands for all
    scaling = Scaling(np.full(features, own.common), np.zeros(features), own.common, present[own.adjusted])
    scaling.scale[scaling.adjusted], scaling.shift[scaling.adjusted] = own.scale[own.adjusted], own.shift[own.adjusted]
    row_norm = _row_norm(moments, own, loss.unbounded and settings.rule != "adam")
    if settings.rule == "adam":  # it moves every weight by about the rate, whatever the gradient's size
        return scaling, (0.1 if settings.momentum else 0.07) / row_norm**0.5  # momentum smooths a longer step
    heaviest = mean_weight = 1.0
    if data.weights is not None and data.total_weight:
        mean_weight = data.total_weight / data.count
        heaviest = float(data.weights.max() if loss.unbounded else np.square(data.weights).sum() / data.total_weight)
    with serial_blas():
        top = _top_eigenvalue(data, present, own)
    curvature = mean_weight * top + heaviest * row_norm / min(settings.batch_size, data.count)
    stiffest = scaling.scale.max() ** 2 if settings.factor is None else np.max(scaling.scale**2 * settings.factor)
    return scaling, float((1 - settings.momentum) / ((loss.curvature or 1) * curvature + settings.l2 * stiffest))


def _choose_scaling(moments: Moments, loss: Loss, settings: Settings) -> Scaling:
    if not len(moments.mean):
        return Scaling(np.ones(0), np.zeros(0))
    offset, square = moments.mean**2, moments.square
    off_centre = (offset > moments.variance) & settings.fit_intercept
    # A rare column is sized by its non-zero entries: standardised, they would be huge.
    size = np.where(off_centre & (moments.variance > 0), moments.variance, square / moments.density)
    size += settings.l2 / (loss.curvature or 1)  # keeps a tiny column's decay below 1
    typical = np.median(size)

    room = int(_ADJUSTED_PER_ENTRY * moments.density.sum()) + 1
    if room >= len(size):
        odd = (size > 4 * typical) | (size < typical / 4)
    else:  # text, say: adjusting slows every step, and a rare, small column does no harm
        odd = (size > 400 * typical) | ((size < typical / 400) & (moments.density > 0.2))
    if offset[off_centre].sum() > 0.25 * square.sum() or odd.any():
        odd |= off_centre
    candidates = np.flatnonzero(odd)
    adjusted = np.sort(candidates[np.argsort(-square[candidates], kind="stable")[:room]])

    common = float(typical**-0.5)
    scale, shift = np.full(len(size), common), np.zeros(len(size))
    scale[adjusted] = size[adjusted] ** -0.5
    shift[adjusted] = moments.mean[adjusted] * off_centre[adjusted]
    return Scaling(scale, shift, common, adjusted)


def _row_norm(moments: Moments, scaling: Scaling, unbounded: bool) -> float:
    """A scaled row's squared length, with its 1. If the gradient is `unbounded`, not even the longest may overshoot."""
    square, offset = np.square(scaling.scale), moments.mean - scaling.shift
    mean = float(np.sum(square * (moments.variance + offset**2))) + 1
    if not unbounded:
        return mean
    longest = np.sort(square * (moments.reach + np.abs(offset)) ** 2)[-int(moments.density.sum()) - 1 :]
    return max(mean, float(longest.sum()) / 2)


def _top_eigenvalue(data: Dataset, columns: np.ndarray, scaling: Scaling) -> float:
    """Of the scaled rows' second moment, with a column of ones: by power iteration on a sample."""
    picked = spread_out(data.count, max(1, data.count // _SAMPLE_ROWS))
    stride = max(1, int(len(picked) * min(data.row_entries, len(columns)) / _SAMPLE_ENTRIES))
    kept = spread_out(len(columns), stride)  # each of these columns stands for `stride` of them
    rows = picked if data.rows is None else data.rows[picked]
    if len(kept) == data.X.shape[1]:
        sample = data.X[rows]
    else:
        sample = data.X[rows][:, columns[kept]] if data.sparse else data.X[rows[:, None], columns[kept]]
    sample = sample.astype(float, copy=False)
    transposed, square, shift = sample.T, stride * np.square(scaling.scale[kept]), scaling.shift[kept]
    scores = np.cos(np.arange(len(picked))) + 0.5
    for _ in range(8):
        scores /= math.sqrt(scores @ scores)
        total = scores.sum()
        weights = square * (transposed @ scores - total * shift)
        scores = sample @ weights + (total - shift @ weights)
    return math.sqrt(scores @ scores) / len(picked)
