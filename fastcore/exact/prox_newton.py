"""Proximal quasi-Newton descent (Lee, Sun and Saunders 2014), for any smooth loss and any penalty.

Each step minimises a quadratic model plus the penalty, and backtracks until the objective falls. The model's Hessian is
a `Hessian` that L-BFGS corrects; where a whole one is renewed at each step, this is Newton's method. Only the
`Certificate` ends a fit well.
"""

import math

import numpy as np

from ..dataset import NotFiniteError
from ..loops.curvature import Form
from ..runtime.buffers import is_finite
from .certificate import Certificate
from .hessian import Hessian, TooCoarseError
from .lbfgs import LBFGSMemory
from .objective import Objective, Point
from .policy import HessianPolicy, blend_for
from .problem import Problem, Solution, Stop
from .proximal import NEAR, proximal_step
from .sums import Request, Sums

_PLAIN = Request()
_TRIALS = 60
_PAIRS, _PROXIMAL_PAIRS = 20, 8  # of L-BFGS: in a proximal step, each costs far more
_ACCURACY = 3e-2  # of a proximal step
_POLISHED = 1e-24  # of the objective: the decrease at which a thorough fit is down to rounding error
_POLISHING_STEPS = 100


def minimise(sums: Sums, problem: Problem, solution: Solution) -> None:
    """Improves the solution, from its weights if they are any good."""
    solution.methods.append("prox_newton")
    _Descent(Objective(sums, problem), problem, solution).run()


class _Descent:
    def __init__(self, objective: Objective, problem: Problem, solution: Solution) -> None:
        self.objective, self.problem, self.solution = objective, problem, solution
        self.policy = HessianPolicy(objective)
        pairs = _PAIRS if problem.penalty.is_smooth else _PROXIMAL_PAIRS
        self.memory = LBFGSMemory(math.prod(objective.shape), pairs, 2 * self.policy.room)
        self.certificate = None if problem.rough else Certificate(objective, self.policy, solution)
        self.decreases: list[float] = []  # that each step promised

    def run(self) -> None:
        objective, solution = self.objective, self.solution
        point, hessian = self.begin()
        setbacks = 0  # steps in a row that failed
        while True:
            step, decrease = self.propose(point, hessian)
            solution.objective = point.value
            if stop := self.verdict(point, hessian, decrease, last=setbacks > 2 or not solution.has_room(self.problem)):
                break
            form = self.policy.next(hessian, point.value, decrease, self.remaining(point, hessian))
            reached = self.search(point, step, decrease, form, hessian)
            if reached is None:  # blame a stale Hessian, then float32, and then a rough Hessian
                setbacks += 1 if setbacks != 1 or objective.refine() else 2
                form = self.policy.insist() if setbacks == 3 else hessian.form
                self.memory.clear()
                point, hessian = self.curve(point.parameters, form, point, hessian)
                if (
                    setbacks == 3
                    and (reached := self.search(point, *self.propose(point, hessian), Form.NONE, hessian)) is None
                ):
                    continue
            if reached is not None:
                if reached[1] is hessian or form is Form.DIAGONAL:
                    self.memory.add(reached[0].parameters - point.parameters, reached[0].gradient - point.gradient)
                (point, hessian), setbacks = reached, 0
                self.record(point)
        if not solution.objectives and self.problem.max_iterations:  # the start was good enough
            self.record(point)
        (solution.coef, solution.intercept), solution.stop = objective.model_of(point.parameters), stop
        solution.hint = hessian

    def verdict(self, point: Point, hessian: Hessian, decrease: float, last: bool) -> Stop | None:
        problem, solution = self.problem, self.solution
        self.decreases.append(decrease)
        if self.certificate is None:
            stop = Stop.CONVERGED if 4 * decrease <= problem.tolerance * point.value else None
        elif (
            problem.thorough
            and not last
            and decrease > _POLISHED * point.value
            and len(self.decreases) < _POLISHING_STEPS
        ):
            stop = self.certificate.check(point, hessian, decrease)
            stop = stop if stop is Stop.SEPARABLE else None
        else:
            stop = self.certificate.check(point, hessian, decrease, last=last)
        return stop or (None if not last else Stop.STALLED if solution.has_room(problem) else Stop.ITERATIONS)

    def remaining(self, point: Point, hessian: Hessian) -> float:
        """A guess at the steps still needed, from the recent pace."""
        problem, decreases = self.problem, self.decreases
        looseness = max(self.certificate.looseness, 0.5) if self.certificate else 4
        goal = self.objective.criterion.allowed_gap(point.value) / looseness
        goal = (_POLISHED * point.value if problem.thorough else goal) + 1e-300
        window = min(max(2, len(decreases) // 3), len(decreases) - 1)
        if hessian.whole and hessian.value == point.value:
            window = min(window, 1)
        pace = math.log(decreases[-1 - window] / (decreases[-1] + 1e-300) + 1e-300) / max(window, 1)
        left = math.log(decreases[-1] / goal + 1e-300)
        return left / pace if pace > 0 and left > 0 else 1 if len(decreases) < 4 and left <= 0 else math.inf

    def begin(self) -> tuple[Point, Hessian]:
        objective, start = self.objective, self.solution
        earlier = start.hint if isinstance(start.hint, Hessian) and start.hint.shape == objective.shape else None
        form = self.policy.first(earlier)
        if start.coef.any() or start.intercept.any():
            parameters = objective.feasible(objective.parameters_of(start.coef, start.intercept))
            if earlier and earlier.form is form and not (earlier.inherited or self.policy.is_cheap(form)):
                point = objective.at(parameters, _PLAIN)
                hessian = earlier.heir(objective, point.value)
            else:
                if earlier is None and self.policy.is_sampled(form):
                    earlier = self.curve(parameters, Form.DIAGONAL, None, None)[1]
                point, hessian = self.curve(parameters, form, None, earlier)
            if point.value <= objective.blank_value:
                return point, hessian
        return self.curve(objective.blank(), form, None, None)

    def record(self, point: Point) -> None:
        self.solution.objective = point.value
        self.solution.record(self.problem, point.sums.loss, lambda: self.objective.model_of(point.parameters))

    def propose(self, point: Point, hessian: Hessian) -> tuple[np.ndarray, float]:
        """A step, and the decrease that it would bring if the loss were linear: twice what the model expects."""
        objective = self.objective
        if objective.penalty.is_smooth:
            step = -self.memory.solve(hessian, point.gradient)
            return step, abs(float(np.vdot(step, point.gradient)))
        accuracy = _ACCURACY
        if hessian.whole and self.decreases:
            accuracy = min(accuracy, 0.3 * math.sqrt(self.decreases[-1] / (point.value + 1e-300)))
        playing = objective.in_play(point, NEAR)
        step, decrease = proximal_step(
            objective, point.parameters, point.gradient, playing, hessian, self.memory, accuracy
        )
        return step, abs(decrease)

    def search(
        self, point: Point, step: np.ndarray, decrease: float, form: Form, hessian: Hessian
    ) -> tuple[Point, Hessian] | None:
        """Backtracks to a sufficient decrease, and makes the Hessian `form` there, unless that is NONE."""
        objective, length = self.objective, 1.0
        noise = 4 * objective.rounding * point.value
        along = form is not Form.NONE and self.policy.is_cheap(form)  # in the same pass, at the risk of waste
        expected = max(point.value - decrease / 2, point.value / 2)
        request = self.request(form, point, hessian, expected) if along else _PLAIN
        for _ in range(_TRIALS if 0 < decrease < math.inf else 0):
            parameters = point.parameters + (step if length == 1 else length * step)
            trial = objective.at(parameters if objective.penalty.is_smooth else objective.feasible(parameters), request)
            self.policy.note_pass()
            change, hoped = trial.value - point.value, length * decrease
            # Where rounding hides the change in value, the gradients at both ends still show it.
            if max(hoped, change) < 1000 * noise and not self.repeats(point, trial):
                moved = trial.parameters - point.parameters
                change = 0.5 * np.vdot(point.sums.gradient + trial.sums.gradient, moved)
                change += objective.terms.increase(trial.parameters, point.parameters)
            if change <= -1e-4 * hoped:
                if form is Form.NONE:
                    return trial, hessian
                return self.curve(trial.parameters, form, trial, hessian, (trial, request) if along else None)
            if hoped < noise and length < 1:
                break
            along, request = False, _PLAIN
            # The minimum of the parabola through what is known.
            length *= min(max(hoped / (2 * (change + hoped)), 0.1), 0.5) if math.isfinite(change) else 1e-3
        return None

    def request(self, form: Form, near: Point | None, earlier: Hessian | None, value: float) -> Request:
        blend = blend_for(self.problem.loss, self.decreases[-1], value) if self.decreases else 0.0
        return self.policy.request(form, near, earlier, value)._replace(blend=blend)

    def repeats(self, point: Point, trial: Point) -> bool:
        """Whether steps that no value confirms have stopped shrinking, so that they follow only rounding errors."""
        recent = self.decreases[-max(4, len(self.decreases) // 8) :]
        return len(recent) > 3 and min(recent) > 0.5 * min(self.decreases[: -len(recent)], default=math.inf)

    def curve(
        self,
        parameters: np.ndarray,
        form: Form,
        near: Point | None,
        earlier: Hessian | None,
        summed: tuple[Point, Request] | None = None,
    ) -> tuple[Point, Hessian]:
        """The point, and a new Hessian there. `summed` holds the sums, if they have been taken."""
        if form is not Form.DIAGONAL:  # old pairs know more than a diagonal, but would only spoil a Gram matrix
            self.memory.clear()
        value = near.value if near else earlier.value if earlier else 1
        while True:
            if summed is None:
                request = self.request(form, near, earlier, value)
                summed = self.objective.at(parameters, request), request
            point, request = summed
            try:
                if not (math.isfinite(point.value) and is_finite(point.gradient)):
                    raise NotFiniteError
                return point, Hessian(self.objective, point.sums, request, point.value, point.precise)
            except TooCoarseError, NotFiniteError:
                if not self.objective.refine():
                    raise
                summed = None
