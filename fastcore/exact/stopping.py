"""Estimates how far the objective is above its minimum, erring on the high side, and says when to stop."""

import math

import numpy as np

from ..native import Form
from .curvature import Curvature
from .objective import Objective, Point
from .problem import Stop

CLASS_TOTAL_ERROR = 0.005  # half of the 1% that we promise
_POLISHED = 1e-17
_NEARLY_POLISHED = 1e-11
SAFETY = 3.0


class Judge:
    def __init__(self, objective: Objective, tolerance: float, thorough: bool) -> None:
        self._objective, self._tolerance, self._thorough = objective, tolerance, thorough
        self.values: list[float] = []
        self.gap = math.inf  # as a fraction of the objective
        self.remaining = math.inf  # a guess at the passes still needed
        self.polished = False
        self._decrease = 0.0

    def verdict(self, point: Point, decrease: float, curvature: Curvature) -> Stop | None:
        """`decrease` is twice what the quadratic model expects to gain."""
        objective, value = self._objective, point.value
        if objective.unpenalised and objective.loss.probabilistic and self._separates(point):
            return Stop.SEPARABLE
        if value <= 1e-20 * objective.blank_value:  # a perfect fit: no fraction of 0 can be reached
            self.gap = 0.0
            return Stop.CONVERGED
        self.values.append(value)
        self.gap = self._estimate(abs(decrease) / value, curvature)
        # One more Newton step, which needs no pass, squares the gap.
        self.polished = self.gap <= (_NEARLY_POLISHED if curvature.is_hessian_at(point) else _POLISHED)
        if self._thorough and not self.polished and len(self.values) < 100:
            return None
        if (self.polished or self.gap <= self._tolerance) and self._is_balanced(point) and self._is_level(point, curvature):
            return Stop.CONVERGED
        return None

    def last_word(self, point: Point, decrease: float) -> Stop:
        """When no step lowers the objective, even with fresh curvature and in float64."""
        self.gap = min(self.gap, 1e3 * abs(decrease) / point.value)
        return Stop.CONVERGED if self.gap <= max(self._tolerance, 1e-10) and self._is_balanced(point) else Stop.STALLED

    def _estimate(self, decrease: float, curvature: Curvature) -> float:
        values = self.values
        # Progress over the last quarter of the run and the one before, continued as a geometric series.
        window, tail = max(3, len(values) // (6 if curvature.form >= Form.BLOCKS else 4)), math.inf
        self.remaining = math.inf
        if len(values) > 2 * window:
            recent, earlier = values[-1 - window] - values[-1], values[-1 - 2 * window] - values[-1 - window]
            if recent < earlier:
                ratio = max(recent / earlier, 1e-3)
                tail = max(SAFETY * ratio / (1 - ratio), 0.5) * max(recent, 0) / values[-1]
                self.remaining = window * math.log(self._tolerance / (tail + 1e-300) + 1e-300) / math.log(ratio)
        pace, self._decrease = decrease / (self._decrease + 1e-300), decrease
        if curvature.whole:
            # The Newton decrement: the gap is half of it for a parabola, and all of it on an exponential tail.
            fresh = curvature.value == values[-1]
            if fresh or (pace < 0.3 and (self._objective.loss.quadratic or curvature.value < 1.02 * values[-1])):
                self.remaining = min(self.remaining, 1 + math.log10(decrease / (self._tolerance + _POLISHED) + 1))
                return (2 if fresh else 4) * decrease
        return 0.0 if decrease < 1e-24 else max(tail, 4 * decrease)

    def _separates(self, point: Point) -> bool:
        """A row on the wrong side loses at least log 2."""
        sums = self._objective.sums
        return point.loss * sums.total_weight < 0.01 * sums.least_weight

    def _is_balanced(self, point: Point) -> bool:
        """Rare classes barely move the objective, so their predicted totals are checked too."""
        objective = self._objective
        if not (objective.fit_intercept and objective.loss.probabilistic):
            return True
        return is_balanced(point.gradient[:, -1], objective.shares)

    def _is_level(self, point: Point, curvature: Curvature) -> bool:
        """A far outlier can lend a column a curvature that vanishes a few steps on, and hide what the other rows would
        gain. So each column's slope must also be small beside the curvature of its typical entries.
        """
        objective = self._objective
        if objective.loss.quadratic:
            return True
        features, typical = objective.features, objective.typical_squares
        bends = curvature.bends[:, None] * (typical / objective.sums.total_weight) + objective.l2[:features]
        steep = objective.slope(point)[:, :features] ** 2 > 10 * max(self._tolerance, 1e-9) * point.value * bends
        return not np.count_nonzero(steep & (typical > 0))


def is_balanced(errors: np.ndarray, shares: np.ndarray) -> bool:
    """Whether each class's predicted share of the weight is off by only a small part of its true share."""
    rarer = np.minimum(shares, 1 - shares)
    return not np.count_nonzero((np.abs(errors) > CLASS_TOTAL_ERROR * rarer) & (rarer > 1e-14))
