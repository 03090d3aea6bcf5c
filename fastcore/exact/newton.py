"""Proximal quasi-Newton descent. With the whole Hessian renewed at each step, it is Newton's method."""

import math
from typing import NamedTuple

import numpy as np

from ..data import NotFiniteError
from ..native import Form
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
DEBUG = False
TRACE = []
MEMORY = 20
L1_MEMORY = 8
FINE = 0.3
ROUGH = 3e-2
KEEP = 1


class Hint(NamedTuple):
    """What one descent leaves to the next."""

    curvature: Curvature | None
    secants: Secants
    values: list[float]


def minimise(sums: Sums, problem: Problem, start: Solution | None, *, thorough: bool = False) -> Solution:
    """`thorough` goes on to rounding error."""
    return _Descent(Objective(sums, problem), problem, thorough).run(start)


class _Descent:
    def __init__(self, objective: Objective, problem: Problem, thorough: bool) -> None:
        self.objective, self.problem, self.thorough = objective, problem, thorough
        self.budget, self.judge = Budget(objective, thorough), Judge(objective, problem, thorough)
        self.unrest = 1.0  # the last step's expected gain, as a fraction of the objective
        self.secants = Secants(objective.shape, MEMORY if objective.l1 is None else L1_MEMORY)

    def run(self, start: Solution | None) -> Solution:
        objective, problem = self.objective, self.problem
        hint = start.hint.curvature if start and isinstance(start.hint, Hint) else None
        if start and isinstance(start.hint, Hint) and hint is None:
            self.secants, self.judge.values = start.hint.secants, start.hint.values[:-1]
        parameters = objective.blank() if start is None else objective.parameters_of(start.coef, start.intercept)
        point, curvature = self.curve(parameters, self.budget.first(hint), hint, hint.value if hint else 1)
        if start is not None and not point.value <= objective.blank_value:
            point, curvature = self.curve(objective.blank(), curvature.form, None, 1)
        TRACE.clear()
        objectives, losses, stop, renewed = [], [], None, True
        while True:
            step, decrease = self.propose(point, curvature)
            stop = self.judge.verdict(point, decrease, curvature)
            TRACE.append((point.value, abs(decrease) / point.value, int(curvature.form), curvature.whole, curvature.value))
            if DEBUG:
                print(f"{len(objectives)} {point.value:.7f} {decrease / point.value:.0e} {self.judge.gap:.0e} {self.judge.bound:.0e} {curvature.form.name[0] if curvature.value == point.value else ''}", end="\n" if stop else " | ")
            if stop or len(objectives) >= problem.max_iterations:
                break
            self.unrest = abs(decrease) / point.value
            form = self.budget.next(curvature, point.value, self.judge.remaining)
            reached = self.search(point, step, decrease, form, curvature)
            if reached is None:  # first blame stale curvature, then float32
                if renewed and not objective.refine():
                    stop = self.judge.last_word(point, decrease)
                    break
                (point, curvature), renewed = self.curve(point.parameters, curvature.form, curvature, point.value), True
                continue
            renewed = reached[1] is not curvature
            if not renewed or reached[1].form <= KEEP:
                self.secants.add(reached[0].parameters - point.parameters, reached[0].gradient - point.gradient)
            point, curvature = reached
            objectives.append(float(point.value))
            losses.append(point.loss)
            problem.progress(len(objectives), point.value)
            if problem.observe:
                problem.observe(*objective.model_of(point.parameters))
        coef, intercept = objective.model_of(point.parameters + step if stop is Stop.CONVERGED and self.judge.polished else point.parameters)
        if not objectives:  # the start was good enough
            objectives, losses = [float(point.value)], [point.loss]
            if problem.observe:
                problem.observe(coef, intercept)
        return Solution(coef, intercept, stop or Stop.ITERATIONS, self.judge.gap, objectives, losses, Hint(curvature, self.secants, self.judge.values))

    def propose(self, point: Point, curvature: Curvature) -> tuple[np.ndarray, float]:
        """A step, and the decrease that it would bring if the objective were linear: twice what the model expects."""
        l1 = self.objective.l1
        if l1 is None:
            step = -self.secants.solve(curvature, point.gradient)
            return step, -np.vdot(step, point.gradient)
        accuracy = min(ROUGH, FINE * self.unrest**0.5) if curvature.whole else ROUGH
        step = proximal_step(point, l1, curvature, self.secants, accuracy)
        growth = (np.abs(point.parameters + step) - np.abs(point.parameters)).dot(l1).sum()
        return step, -np.vdot(step, point.gradient) - growth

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
            trial = objective.at(point.parameters + (step if length == 1 else length * step), request)
            self.budget.note_pass()
            change, hoped = trial.value - point.value, length * decrease
            if change <= -1e-4 * hoped or (length == 1 and hoped < 30 * noise and self.has_flattened(point, trial, step)):
                if form is Form.NONE:
                    return trial, curvature
                return self.curve(trial.parameters, form, curvature, trial.value, (trial, request) if along else None)
            if hoped < noise:
                break
            # The minimum of the parabola through what is known.
            length *= min(max(hoped / (2 * (change + hoped)), 0.1), 0.5) if np.isfinite(change) else 1e-3
            if DEBUG:
                print(f"<{length:.1g}", end=" ")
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
        while True:
            if summed is None:
                request = self.budget.request(form, earlier, value, self.unrest)
                summed = self.objective.at(parameters, request), request
            try:
                if not math.isfinite(summed[0].value + summed[0].gradient.sum()):
                    raise NotFiniteError
                curvature = Curvature(self.objective, *summed)
                if curvature.form > KEEP:
                    self.secants.clear()
                return summed[0], curvature
            except (TooCoarseError, NotFiniteError):
                if not self.objective.refine():
                    raise
                summed = None
