"""Proves how near the proximal Newton solver is: it builds a feasible dual point, whose value bounds the minimum.

The loss's gradient G is such a point only if every unpenalised weight has a slope of exactly 0, and a poor one where
columns are large beside their penalty. So G is corrected by a Newton step on those columns: it becomes the gradient
after that step, linearised. Correcting only one row in m makes the gap m times as large, and far cheaper.

The Hessian only steers. The gap is computed from the corrected G itself, in float64, so it holds however G was found.
"""

import math

import numpy as np

from ..loops.curvature import Form
from .hessian import Hessian
from .objective import Objective, Point
from .policy import HessianPolicy
from .problem import Solution, Stop
from .proximal import NEAR, proximal_step
from .separation import Separation
from .stopping import EPSILON, ROUNDING
from .sums import Evaluation, Request, Sums, blur

_LONGEST_STRIDE = 16
_LEAST_ROWS, _ROWS_PER_WEIGHT = 500, 8  # in the sample that is corrected
_CORRECTIONS = 8
_SPENT, _FAR = 1e-7, 50  # a gain that leaves separated rows' scores beyond 16; steps that would bring them back
_HIDDEN = 20  # allowed gaps: if the correction promises more, the descent's own Hessian has missed a direction
_GRADIENT_STEPS = 30  # of conjugate gradients


class Certificate:
    def __init__(self, objective: Objective, policy: HessianPolicy, solution: Solution) -> None:
        self._objective, self._policy, self._solution = objective, policy, solution
        self._effort, self._longest_stride = 1.0, _LONGEST_STRIDE  # each failure raises one and lowers the other
        self._retry_below, self._retry_after = math.inf, 0.0
        self._samples: dict[int, Sums] = {1: objective.sums}
        may_separate = objective.loss.probabilistic and len(objective.unpenalised)
        self._separation = Separation(objective) if may_separate else None
        self.looseness = 8.0  # of the gap that it could prove, beside the decrease that a step promises

    def check(self, point: Point, hessian: Hessian, decrease: float, *, last: bool = False) -> Stop | None:
        """Raises the solution's lower bound, if that looks likely to end the fit or this is the `last` chance."""
        objective, solution = self._objective, self._solution
        goal = objective.criterion.allowed_gap(point.value - min(decrease, point.value / 2))
        if self._separation and point.sums.loss < 0.01 * objective.sums.least_weight:  # a mistake loses log 2 at least
            solution.separating = self._separation.blame(point, self._separation.free_part(point.parameters))
            if solution.separating:
                return Stop.SEPARABLE
        if not last and (
            decrease > 2 * goal or (decrease > self._retry_below and self._policy.spent < self._retry_after)
        ):
            return None
        self._is_last = last
        if last:
            self._effort, self._longest_stride = max(self._effort, 10), 1
        features, stride, expected = self._choose(point, hessian, decrease, goal)
        self.looseness = expected / (decrease + 1e-300)
        if not (last or expected <= goal):
            return None
        began = self._policy.spent
        if not point.precise:
            point = objective.at(point.parameters, Request(), precise=True)
            self._policy.note(2 * self._policy.sweep)
        solution.objective = point.value
        if features is None:
            stop = Stop.ESTIMATED if self._estimate(point, hessian, goal) <= goal else None
        else:
            stop = self._prove(point, features, stride, goal)
            if stop is None and last and len(features) > len(objective.unpenalised):  # from afar, less may prove more
                stop = self._prove(point, objective.unpenalised, stride, goal)
        self._effort, self._longest_stride = 3 * self._effort, max(stride // 4, 1)
        self._retry_below, self._retry_after = decrease / 4, 3 * self._policy.spent - 2 * began
        return stop

    def _choose(
        self, point: Point, hessian: Hessian, decrease: float, goal: float
    ) -> tuple[np.ndarray | None, int, float]:
        """The features to correct (None if those that must be are too many), the stride, and the gap to expect."""
        objective, policy, outputs = self._objective, self._policy, self._objective.shape[0]
        needed, joint = objective.unpenalised, outputs if objective.loss.coupled else 1
        allowance = self._effort * max(policy.sweep, 0.2 * policy.spent)

        def stride_for(count: np.ndarray | int) -> np.ndarray:
            rows = np.maximum(_ROWS_PER_WEIGHT * joint * (count + 1), _LEAST_ROWS)
            return np.clip(objective.sums.count // rows, 1, self._longest_stride)

        def plan(features: np.ndarray) -> tuple[np.ndarray, int, float]:
            corrected = np.zeros(objective.shape)
            corrected[:, features] = corrected[:, objective.features :] = math.inf
            rest = objective.terms.duality_gap(point.parameters, point.sums.gradient, corrected, point.sums.loss, 0)
            own = np.sum(np.square(point.gradient[:, objective.features :]).T / (hessian.totals + 1e-300))
            each = 0.6 * decrease if len(features) else min(own, 0.6 * decrease)  # for each row of the stride
            stride = int(stride_for(len(features)))
            while stride > 1 and rest + stride * each > 0.9 * goal:
                if policy.exact_costs(features, stride // 2)[-1] + 8 * policy.sweep / stride > allowance:
                    break
                stride //= 2
            return features, stride, rest + stride * each

        features, stride, expected = plan(needed)
        if policy.exact_costs(needed, stride)[-1] == math.inf:
            return None, 1, expected - stride * 0.6 * decrease + 2 * decrease
        if expected > goal and len(needed) < objective.features:
            stiff = policy.stiffest(point, hessian)
            count = np.count_nonzero(policy.exact_costs(stiff, stride_for(np.arange(len(stiff) + 1)))[1:] <= allowance)
            if count > len(needed) and (other := plan(np.sort(stiff[:count])))[2] < expected:
                return other
        return features, stride, expected

    def _prove(self, point: Point, features: np.ndarray, stride: int, goal: float) -> Stop | None:
        objective, solution = self._objective, self._solution
        request, parameters = objective.request(Form.EXACT, features), point.parameters
        assert request.columns is not None
        if not len(request.columns):
            return self._judge(
                point, objective.terms.duality_gap(parameters, point.sums.gradient, None, point.sums.loss, 0)
            )
        if stride not in self._samples:
            self._samples[stride] = objective.sums.sample(stride, reweighted=False)
        sample = self._samples[stride]
        own = sample.evaluate(objective.precise_frame, parameters, request)
        self._policy.note(self._policy.exact_costs(features, stride)[-1] + 4 * self._policy.sweep / stride)
        assert own.exact is not None
        if not np.isfinite(own.exact).all():
            return None
        if (
            self._separation
            and (flat := self._separation.flat_direction(point, own.exact, request.columns)) is not None
        ):
            if stride > 1:  # the sample may just lack a rare column
                return self._prove(point, features, 1, goal)
            solution.separating = self._separation.blame(point, flat)
            if solution.separating:
                return Stop.SEPARABLE
        return self._correct(point, sample, own, Hessian(objective, own, request, point.value, True), stride, goal)

    def _correct(
        self, point: Point, sample: Sums, own: Evaluation, hessian: Hessian, stride: int, goal: float
    ) -> Stop | None:
        """One Newton step would do, but for rounding and for rows whose duals meet the edge of their domain."""
        objective, parameters = self._objective, point.parameters
        others = point.sums.gradient - own.gradient if stride > 1 else 0.0  # the products of the rows that stay plain
        step, moves = np.zeros(objective.shape), np.zeros((2, *objective.shape))
        products, earlier = point.sums.gradient, math.inf
        playing = None if objective.penalty.is_smooth else objective.in_play(point, NEAR)
        for _ in range(_CORRECTIONS):
            slope = products + objective.ridge * (parameters + step)
            if playing is None:
                more = -hessian.solve(slope)
                decrease = -np.vdot(more, slope)
            else:
                more, decrease = proximal_step(objective, parameters + step, slope, playing, hessian, None, 0)
            if earlier == math.inf and decrease > _HIDDEN * stride * goal and not self._is_last:
                self._policy.demand(hessian.columns[hessian.columns < objective.features])
                return None
            if not decrease < earlier / 3:
                return None
            # What all of softmax's outputs share would add nothing but rounding errors.
            moves[int(earlier < math.inf)] += more - more.mean(axis=0) if objective.loss.coupled else more
            step, earlier = step + more, decrease
            dual = sample.dualise(objective.precise_frame, parameters, moves)
            products, rounding = others + dual.products, self._rounding(dual.squares, stride)
            if stride > 1 and (EPSILON * np.abs(own.gradient) > rounding + 1e-9 * np.abs(products)).any():
                return None  # an outlier among the sample has drowned the other rows' sum
            gap = objective.terms.duality_gap(parameters, products, rounding, point.sums.loss, dual.loss_gap)
            hidden = 2 * np.vdot(rounding, np.abs(moves).sum(axis=0))  # by the products' rounding
            stop = self._judge(point, gap + hidden + blur(objective.sums, parameters, point.sums.loss))
            # A dual point well inside its domain shows that the minimum exists. If it does not, Newton's step moves the
            # scores of separated rows by about 1, however little that gains.
            if self._separation and dual.large_moves and dual.loss_gap < _SPENT * objective.sums.least_weight:
                self._solution.separating = self._separation.blame(point, _FAR * self._separation.free_part(step))
                if self._solution.separating:
                    return Stop.SEPARABLE
            if stop or gap < 1.5 * dual.loss_gap:
                return None if self._separation and dual.large_moves else stop
        return None

    def _rounding(self, squares: np.ndarray, stride: int) -> np.ndarray:
        """Of the products. By the Cauchy-Schwarz inequality, their terms' sizes sum to at most √(rows · squares)."""
        objective, weight = self._objective, self._objective.sums.total_weight
        sizes = np.full(objective.shape, weight)
        sizes[:, : objective.features] = np.sqrt(stride * objective.sums.count * squares)
        if not objective.frame.shifted:
            sizes[:, : objective.features] += weight * np.abs(objective.frame.centre)
        absent = np.minimum(objective.shares, 1 - objective.shares) < 1e-14  # their duals can only tend to 0
        sizes[absent] += weight * np.sqrt(objective.typical_squares)
        return ROUNDING * sizes

    def _judge(self, point: Point, gap: float) -> Stop | None:
        objective, solution = self._objective, self._solution
        solution.lower_bound = max(solution.lower_bound, point.value - gap)
        solved = objective.criterion.is_met(solution, point.gradient[:, -1])
        return Stop.CONVERGED if solved else None

    def _estimate(self, point: Point, hessian: Hessian, goal: float) -> float:
        """Newton's decrement on the unpenalised weights, by conjugate gradients, plus the gap on the others."""
        objective, parameters = self._objective, point.parameters
        free = np.zeros(objective.shape, bool)
        free[:, objective.unpenalised] = free[:, objective.features :] = True
        total = objective.terms.duality_gap(
            parameters, point.sums.gradient, np.where(free, math.inf, 0), point.sums.loss, 0
        )
        if objective.penalty.is_bounded:
            weights, slope = parameters[:, : objective.features], point.gradient[:, : objective.features]
            inside = np.nextafter(weights, -np.copysign(math.inf, slope))
            free[:, : objective.features] &= objective.penalty.clip(inside) == inside
        residual = -point.gradient * free
        direction = hessian.solve(residual) * free
        size = first = np.vdot(residual, direction)
        for _ in range(_GRADIENT_STEPS):
            if total > goal or not size > 1e-4 * first:
                break
            length = 1e-6 * math.sqrt(point.value / size)  # the Hessian's product, as a difference of gradients
            product = (
                objective.at(parameters + length * direction, Request(), precise=True).gradient - point.gradient
            ) * (free / length)
            self._policy.note_pass()
            share = size / max(np.vdot(direction, product), 1e-300)
            total, residual = total + share * size, residual - share * product
            solved, earlier = hessian.solve(residual) * free, size
            size = np.vdot(residual, solved)
            direction = solved + size / earlier * direction
        return float(total)
