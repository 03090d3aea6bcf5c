"""Which penalties to try: those that users give, or a grid that follows the data and the scores."""

from numbers import Integral
from typing import Any

import numpy as np

from ..fastcore import Dataset, Problem, null_model
from .per_feature import column_deviations
from .settings import refusal

_LEAST_L1_RATIO = 0.001  # L2 alone zeroes no weight
_PAST_ROUNDING = 1 + 1e-9

# For the L2 penalty alone, and with any L1: values in a decade, the first values, and those that each extension adds.
_RIDGE, _LASSO = (3, 10, 3), (10, 20, 5)
# Of the scores' size. Once the training rows are separated, a log loss can creep on for dozens of decades.
_LEAST_GAIN, _LEAST_SATURATED_GAIN = 1e-6, 1e-3
_CLEAR_LOSS = 0.01  # of the best score
_CLEAR_FIT = 0.05  # of the training loss there
_SATURATED = 0.999  # of the deviance explained
_MOST_DECADES = 40


def is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def read_alphas(alphas: Any, owner: str) -> np.ndarray:
    values = numbers(alphas)
    if values is None or not ((values >= 0) & (values <= 1e100)).all():
        raise refusal("alphas", owner, "a count of at least 1, or a list of finite numbers of at least 0", alphas)
    return values


def numbers(values: Any) -> np.ndarray | None:
    """As floats, if they are a list of some numbers."""
    try:
        array = np.asarray(values)
    except ValueError:  # ragged
        return None
    return array.astype(float) if array.ndim == 1 and array.size and array.dtype.kind in "iuf" else None


def zeroing_alpha(zeroing_l1: float, l1_ratio: float) -> float:
    """Where no weight would move at any penalty, it is 1."""
    return _PAST_ROUNDING * zeroing_l1 / max(l1_ratio, _LEAST_L1_RATIO) if zeroing_l1 else 1.0


class GrowingGrid:
    """A logarithmic grid that starts where the penalty leaves next to no weights, and grows as the scores ask."""

    def __init__(self, data: Dataset, problem: Problem, l1_ratios: np.ndarray, threads: int) -> None:
        penalty = problem.penalty
        zeroing_l1, blank = null_model(data, problem, threads)
        self._null_loss = blank.losses[-1]

        # Each column's second derivative, in units of its penalty. L2 halves a weight where alpha equals it, and L1
        # admits a weight of mere noise where alpha is its root.
        spread = column_deviations(data, threads, of_constant=0) / (1 if penalty.scale is None else penalty.scale)
        factor = np.ones(len(spread)) if penalty.factor is None else penalty.factor
        counted = (spread > 0) & (factor > 0)
        curvatures = problem.loss.curvature * data.total_weight / data.outputs * spread[counted] ** 2
        with np.errstate(divide="ignore"):
            by_l2 = np.sum(curvatures / factor[counted]) / (1 - l1_ratios) if counted.any() else 1.0
            by_l1 = zeroing_alpha(zeroing_l1, 1) / l1_ratios
        self._top = float(np.minimum(by_l1, by_l2).max())
        self._floor = 0.01 * np.min(np.minimum(curvatures, np.sqrt(curvatures)) / factor[counted], initial=np.inf)
        self._density, first, self._extension = _LASSO if l1_ratios.any() else _RIDGE
        self._steps = range(first + 1)
        if not l1_ratios.any():  # round values, which the order of rows can't move
            self._top = 10.0 ** np.floor(np.log10(self._top) + 0.01)

    @property
    def first(self) -> np.ndarray:
        return self._at(self._steps)

    def extension(self, scores: np.ndarray, errors: np.ndarray, losses: np.ndarray) -> np.ndarray:
        """The next values to try, falling, or none. The mean `scores`, their `errors` and the training `losses` are
        l1_ratios × the values so far, from the strongest.
        """
        steps = self._steps
        if np.isnan(scores).all() or len(steps) > _MOST_DECADES * self._density:
            return self._at(range(0))
        curve = np.fmax.reduce(scores)
        curve[np.isnan(curve)] = -np.inf
        best, size = curve.max(), np.abs(curve[np.isfinite(curve)]).max(initial=0)
        saturated = losses[:, -1].max() < (1 - _SATURATED) * self._null_loss
        gain = size * (_LEAST_SATURATED_GAIN if saturated else _LEAST_GAIN)
        # A score may rest, as accuracy does, or as any does between columns of unlike scales, and then rise again.
        at = np.unravel_index(np.nanargmax(scores), scores.shape)
        has_fallen = curve[-1] < best - max(errors[at], _CLEAR_LOSS * abs(best))
        overfits = has_fallen and losses[at[0], -1] < (1 - _CLEAR_FIT) * losses[at]
        can_change = self._at(steps)[-1] > self._floor and not saturated
        if curve[-1] > curve[:-1].max() + gain or (can_change and not overfits):
            more = range(steps.stop, steps.stop + self._extension)
        elif curve[0] > curve[1:].max() + gain:
            more = range(steps.start - self._extension, steps.start)
        else:
            return self._at(range(0))
        self._steps = range(min(steps.start, more.start), max(steps.stop, more.stop))
        return self._at(more)

    def _at(self, steps: range) -> np.ndarray:
        return self._top * 10 ** (-np.array(steps, float) / self._density)
