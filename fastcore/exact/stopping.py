"""Estimates how far the objective is above its minimum, erring on the high side, and says when to stop."""

import math

import numpy as np

from ..loops.curvature import Form
from .curvature import Curvature
from .objective import Objective, Point
from .problem import Problem, Stop

_POLISHED = 1e-17
_NEARLY_POLISHED = 1e-11  # one more Newton step, which needs no pass, squares it
_POLISHING_STEPS = 100
_LOOSE = 2e-3  # such a tolerance is met while progress is still brisk, so that a few steps show the pace
_STAKE = 25  # times the tolerance: ordinary fits end below it, and those that crawled were well above
_SLACK = 60  # how far a safe bound may exceed the tolerance, if the fit's own pace says that it is done


class Judge:
    def __init__(self, objective: Objective, problem: Problem, values: list[float]) -> None:
        self._objective, self._problem, self._tolerance = objective, problem, problem.tolerance
        self._decrease = 0.0
        self.values = values  # of the objective so far
        self.gap = math.inf  # as a fraction of the objective
        self.remaining = math.inf  # a guess at the passes still needed
        self.polished = False

    def verdict(self, point: Point, decrease: float, curvature: Curvature) -> Stop | None:
        """`decrease` is twice what the quadratic model expects to gain."""
        objective, problem = self._objective, self._problem
        self.values.append(point.value)
        if objective.unpenalised and objective.loss.probabilistic and self._separates(point):
            return Stop.SEPARABLE
        if point.value <= 1e-20 * objective.blank_value:  # a perfect fit: no fraction of 0 can be reached
            self.gap, self.polished = 0.0, False
            return Stop.CONVERGED
        self.gap = self._estimate(point, abs(decrease) / point.value, curvature)
        self.polished = self.gap <= (_NEARLY_POLISHED if curvature.is_hessian_at(point) else _POLISHED)
        polishing = problem.thorough and len(self.values) <= min(_POLISHING_STEPS, problem.max_iterations)
        if self.polished or (self.gap <= self._tolerance and not polishing):
            if problem.rough or (self._is_balanced(point) and self._is_level(point, curvature) and self._rests(point)):
                return Stop.CONVERGED
            self.remaining = math.inf
        elif polishing:
            self.remaining = max(self.remaining, 5)
        return None

    def last_word(self, point: Point, decrease: float) -> Stop:
        """When no step lowers the objective, even with fresh curvature and in float64."""
        self.gap, self.polished = min(self.gap, 1e3 * abs(decrease) / point.value), False
        return Stop.CONVERGED if self.gap <= max(self._tolerance, 1e-10) and self._is_balanced(point) else Stop.STALLED

    def _estimate(self, point: Point, decrease: float, curvature: Curvature) -> float:
        earlier, self._decrease = self._decrease, decrease
        pace, tolerance = decrease / (earlier + 1e-300), self._tolerance
        if curvature.whole:
            # The Newton decrement: the gap is half of it for a parabola, and all of it on an exponential tail.
            self.remaining = 2 + math.log10(decrease / (tolerance + _POLISHED) + 1)
            if curvature.value == point.value:
                if decrease < 4 * tolerance and pace < 0.1:  # the rule below will do after the next step
                    self.remaining = 1
                return 2 * decrease / (max(1 - pace, 0.1) if earlier else 0.5)
            if pace < 0.3 and (self._objective.loss.quadratic or curvature.value < 1.02 * point.value):
                return 4 * max(decrease, 0.05 * earlier)
        if decrease < 1e-24:
            return 0.0
        revival = min(max(pace, 1), 4)  # a step that promises more than the last may be the end of a lull
        gap = max(self._tail(6 if curvature.form >= Form.BLOCKS else 4), 4 * decrease * revival)
        if self._problem.rough:
            return gap
        if decrease < 10 * tolerance and pace < 0.5 and len(self.values) < 7:  # too brisk to need fresh curvature
            self.remaining = 1
        if curvature.whole:  # out of date, and slow: a fresh one would tell
            self.remaining = max(self.remaining, len(self.values))
            return 5 * gap
        if 4 * decrease > tolerance:
            return gap
        bound = self._ridge_bound(point, curvature)
        if gap > tolerance:
            return min(gap, bound)
        # A poor curvature may hide a direction in which progress has yet to begin. Only the penalty rules that out.
        self.remaining = math.inf
        distrust = max(1e3, 1e7 * tolerance)  # such a lull is no shallower for a loose tolerance
        return max(gap, min(min(bound, self._lasso_bound(point)) / _SLACK, distrust * gap))

    def _tail(self, parts: int) -> float:
        """Three times the progress to come, if that of the run's last two parts goes on as a geometric series."""
        values, window = self.values, max(3 if self._tolerance < _LOOSE else 1, len(self.values) // parts)
        self.remaining = math.inf
        if len(values) <= 2 * window:
            return math.inf
        recent, earlier = values[-1 - window] - values[-1], values[-1 - 2 * window] - values[-1 - window]
        if not max(recent, 0) < earlier:
            return math.inf
        ratio = max(recent / earlier, 1e-3)
        tail = max(3 * ratio / (1 - ratio), 0.5) * max(recent, 0) / values[-1]
        self.remaining = max(2, window * math.log(self._tolerance / (tail + 1e-300) + 1e-300) / math.log(ratio))
        return tail

    def _ridge_bound(self, point: Point, curvature: Curvature) -> float:
        """The duality gap that an L2 penalty gives, with room for the intercepts. Safe, but mostly far too high."""
        objective = self._objective
        l2, squares = objective.l2[: objective.features], objective.slope(point) ** 2
        if not l2.all():
            return math.inf
        bound = 0.75 * (squares[:, : objective.features] @ (1 / l2)).sum()
        if objective.fit_intercept:
            bound += 10 * objective.sums.total_weight * (squares[:, -1] / (curvature.bends + 1e-300)).sum()
        return float(bound / point.value)

    def _lasso_bound(self, point: Point) -> float:
        """Scaling the gradient into the L1 ball costs a share of the penalty, which falls only as the gap's root."""
        l1 = self._objective.l1
        if l1 is None or not l1.any():
            return math.inf
        share = np.max(np.abs(self._objective.slope(point)).max(axis=0)[l1 > 0] / l1[l1 > 0])
        return float(0.1 * share * share * (1 - point.loss / point.value))

    def _separates(self, point: Point) -> bool:
        """A row on the wrong side loses at least log 2."""
        sums = self._objective.sums
        return point.loss * sums.total_weight < 0.01 * sums.least_weight

    def _is_balanced(self, point: Point) -> bool:
        """Rare classes barely move the objective, so their predicted totals are checked too."""
        objective = self._objective
        if not (objective.fit_intercept and objective.loss.probabilistic):
            return True
        return is_balanced(point.gradient[:, -1], objective.shares, self._problem.imbalance)

    def _rests(self, point: Point) -> bool:
        """Under L1, near-duplicate columns can trade their whole weights along a slope that is slight but never bends.
        Progress is then slow and steady, and what remains is in proportion to Σ |weight · slope|.
        """
        objective = self._objective
        if objective.l1 is None or self.polished:
            return True
        stake = np.abs(objective.slope(point) * point.parameters).sum(axis=0) @ (objective.l1 > 0)
        return bool(stake <= _STAKE * self._tolerance * point.value)

    def _is_level(self, point: Point, curvature: Curvature) -> bool:
        """A far outlier can lend a column a curvature that vanishes a few steps on, and hide what the other rows would
        gain. So each column's slope must also be small beside the curvature of its typical entries.
        """
        objective = self._objective
        if objective.loss.quadratic:
            return True
        features, typical = objective.features, objective.typical_squares
        bends = curvature.bends[:, None] * (typical / objective.sums.total_weight) + objective.l2[:features]
        allowed = 10 * min(max(self._tolerance, 1e-9), 3e-4) * point.value
        steep = objective.slope(point)[:, :features] ** 2 > allowed * bends
        return not np.count_nonzero(steep & (typical > 0))


def is_balanced(errors: np.ndarray, shares: np.ndarray, allowed: float) -> bool:
    """Whether each class's predicted share of the weight is off by only the fraction `allowed` of its true share."""
    rarer = np.minimum(shares, 1 - shares)
    return not np.count_nonzero((np.abs(errors) > allowed * rarer) & (rarer > 1e-14))
