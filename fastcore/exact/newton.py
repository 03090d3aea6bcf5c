"""Proximal quasi-Newton descent. With the whole Hessian renewed at each step, it is Newton's method."""

import math
from typing import NamedTuple

import numpy as np

from ..dataset import NotFiniteError
from ..loops.curvature import Form
from ..runtime.buffers import is_finite
from .budget import Budget
from .curvature import Curvature, TooCoarseError
from .lasso import proximal_step
from .objective import Objective, Point
from .problem import Problem, Solution, Stop
from .secants import Secants
from .stopping import Judge
from .sums import Request, Sums

_PLAIN = Request()
_TRIALS = 60
_MOST_STRETCH = 2
_HINTED_UNREST = 0.03  # a start with a hint comes from a nearby problem
_PAIRS, _L1_PAIRS = 20, 8  # of secants: with L1, each costs far more
_L1_ACCURACY = 3e-2


class Momentum(NamedTuple):
    """Lets a descent go on where another left off, with the same objective on more columns."""

    secants: Secants
    values: list[float]


class Hint(NamedTuple):
    curvature: Curvature  # says which form was worth its cost, and which rows to draw
    momentum: Momentum


def minimise(sums: Sums, problem: Problem, start: Solution | None, momentum: Momentum | None = None) -> Solution:
    return _Descent(Objective(sums, problem), problem, momentum).run(start)


class _Descent:
    def __init__(self, objective: Objective, problem: Problem, momentum: Momentum | None) -> None:
        self.objective, self.problem, self.budget = objective, problem, Budget(objective)
        self.secants, values = momentum or (Secants(objective.shape, _PAIRS if objective.l1 is None else _L1_PAIRS), [])
        self.judge = Judge(objective, problem, values)
        self.unrest = 1.0  # the last step's expected gain, as a fraction of the objective
        self.objectives: list[float] = []
        self.losses: list[float] = []
        self.stretches = False

    def run(self, start: Solution | None) -> Solution:
        objective, judge = self.objective, self.judge
        point, curvature = self.begin(start)
        renewed = not curvature.inherited
        while True:
            step, decrease = self.propose(point, curvature)
            stop = judge.verdict(point, decrease, curvature)
            if stop or len(self.objectives) >= self.problem.max_iterations:
                break
            self.unrest = abs(decrease) / point.value
            if self.stretches:
                stretch = 1 / max(1 - decrease, 1 / _MOST_STRETCH)
                step, decrease, self.stretches = step * stretch, decrease * stretch, False
            form = self.budget.next(curvature, point.value, judge.remaining)
            reached = self.search(point, step, decrease, form, curvature)
            if reached is None:  # first blame stale curvature, then float32
                if renewed and not objective.refine():
                    stop = judge.last_word(point, decrease)
                    break
                (point, curvature), renewed = self.curve(point.parameters, curvature.form, curvature, point.value), True
                continue
            renewed = reached[1] is not curvature
            if not renewed or form is Form.DIAGONAL:
                self.secants.add(reached[0].parameters - point.parameters, reached[0].gradient - point.gradient)
            point, curvature = reached
            self.record(point)
        if not self.objectives and self.problem.max_iterations:  # the start was good enough
            self.record(point)
        last = (
            objective.levelled(point.parameters + step)
            if stop is Stop.CONVERGED and judge.polished
            else point.parameters
        )
        hint = Hint(curvature, Momentum(self.secants, judge.values[:-1]))
        return Solution(
            *objective.model_of(last), stop or Stop.ITERATIONS, judge.gap, self.objectives, self.losses, hint
        )

    def begin(self, start: Solution | None) -> tuple[Point, Curvature]:
        objective = self.objective
        earlier = start.hint.curvature if start and start.hint else None
        if earlier and earlier.shape != objective.shape:  # another penalty may have been solved on other columns
            earlier = None
        form = self.budget.first(earlier)
        if start is not None:
            parameters = objective.parameters_of(start.coef, start.intercept)
            if objective.loss.coupled and objective.l1 is None:  # steps are centred, and so could never do this
                parameters -= parameters.mean(axis=0)
            point, curvature = self.resume(parameters, form, earlier)
            if point.value <= objective.blank_value:
                return point, curvature
        # With one output the first step is a least-squares fit, whose decrease is its R². Stretched by 1 / (1 − R²), it
        # is Fisher's discriminant, and needs no blending to come near.
        self.stretches = form is Form.BLOCKS and objective.shape[0] == 1 and objective.loss.probabilistic
        self.unrest = 0.0 if self.stretches else 1.0
        return self.curve(objective.blank(), form, None, 1)

    def resume(self, parameters: np.ndarray, form: Form, earlier: Curvature | None) -> tuple[Point, Curvature]:
        if earlier is None:
            if self.budget.is_sampled(form) and parameters[:, : self.objective.features].any():
                earlier = self.curve(parameters, Form.DIAGONAL, None, 1)[1]
            return self.curve(parameters, form, earlier, earlier.value if earlier else 1)
        self.unrest = _HINTED_UNREST
        if earlier.form is form and not (earlier.inherited or self.budget.is_cheap(form) or self.problem.l1):
            point = self.objective.at(parameters, _PLAIN)
            return point, earlier.heir(point.value)
        return self.curve(parameters, form, earlier, earlier.value)

    def record(self, point: Point) -> None:
        self.objectives.append(point.value)
        self.losses.append(point.loss)
        self.problem.progress(len(self.objectives), point.value)
        if self.problem.observe:
            self.problem.observe(*self.objective.model_of(point.parameters))

    def propose(self, point: Point, curvature: Curvature) -> tuple[np.ndarray, float]:
        """A step, and the decrease that it would bring if the objective were linear: twice what the model expects."""
        l1 = self.objective.l1
        if l1 is None:
            step = -self.secants.solve(curvature, point.gradient)
            return step, -float(np.vdot(step, point.gradient))
        accuracy = min(_L1_ACCURACY, 0.3 * self.unrest**0.5) if curvature.whole and self.unrest else _L1_ACCURACY
        step = proximal_step(point, l1, curvature, self.secants, accuracy)
        growth = (np.abs(point.parameters + step) - np.abs(point.parameters)).dot(l1).sum()
        return step, -float(np.vdot(step, point.gradient) + growth)

    def search(
        self, point: Point, step: np.ndarray, decrease: float, form: Form, curvature: Curvature
    ) -> tuple[Point, Curvature] | None:
        """Backtracks to a sufficient decrease, and makes the curvature `form` there, unless that is NONE."""
        objective, length = self.objective, 1.0
        noise = 4 * objective.rounding * point.value
        along = form is not Form.NONE and self.budget.is_cheap(form)  # in the same pass, at the risk of waste
        expected = max(point.value - decrease / 2, point.value / 2)
        request = self.budget.request(form, curvature, expected, self.unrest) if along else _PLAIN
        for _ in range(_TRIALS if decrease > 0 else 0):
            trial = objective.at(
                objective.levelled(point.parameters + (step if length == 1 else length * step)), request
            )
            self.budget.note_pass()
            change, hoped = trial.value - point.value, length * decrease
            hidden = length == 1 and hoped < 30 * noise and change < 30 * noise
            if change <= -1e-4 * hoped or (hidden and self.has_flattened(point, trial, step)):
                if form is Form.NONE:
                    return trial, curvature
                return self.curve(trial.parameters, form, curvature, trial.value, (trial, request) if along else None)
            if hoped < noise:
                break
            # The minimum of the parabola through what is known.
            length *= min(max(hoped / (2 * (change + hoped)), 0.1), 0.5) if math.isfinite(change) else 1e-3
        return None

    def has_flattened(self, point: Point, trial: Point, step: np.ndarray) -> bool:
        """Where rounding hides the change in value, the slope along the step still shows progress."""
        before, after = (np.vdot(self.objective.slope(end), step) for end in (point, trial))
        return bool(abs(after) < -0.9 * before)

    def curve(
        self,
        parameters: np.ndarray,
        form: Form,
        earlier: Curvature | None,
        value: float,
        summed: tuple[Point, Request] | None = None,
    ) -> tuple[Point, Curvature]:
        """The point, and new curvature there. `summed` holds the sums, if they have been taken."""
        if form is not Form.DIAGONAL:  # old pairs know more than a diagonal, but would only spoil a Gram matrix
            self.secants.clear()
        while True:
            if summed is None:
                request = self.budget.request(form, earlier, value, self.unrest)
                summed = self.objective.at(parameters, request), request
            try:
                if not (math.isfinite(summed[0].value) and is_finite(summed[0].gradient)):
                    raise NotFiniteError
                return summed[0], Curvature(self.objective, *summed)
            except TooCoarseError, NotFiniteError:
                if not self.objective.refine():
                    raise
                summed = None
