"""Solves a series of problems whose penalties weaken, each from a forecast of where the last two solutions lead."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..dataset import Dataset
from ..loops.curvature import Form
from ..penalties import Penalty
from ..runtime.blas import serial_blas
from .problem import Problem, Solution
from .solve import Solver, tightened
from .sums import Frame, Request, Sums
from .working_set import WorkingSet

_STRIDES = np.linspace(0, 6, 121)  # in lengths of the last step along the path
_dot = partial(np.einsum, "ij,ij")  # `vdot` would copy weights that lie by features


class Path:
    """The problems must differ only in the strength of their penalty, and in when they stop."""

    def __init__(
        self, rows: Dataset | Sums, threads: int, start: Solution | None = None, *, tighten: bool = True
    ) -> None:
        """With `tighten`, each solution is as fine as a single fit's would be. Without, it is within the tolerance."""
        self._solver, self._start, self._tighten = Solver.of(rows, threads), start, tighten
        self._trail: list[tuple[Penalty, Solution]] = []

    def solve(self, problem: Problem) -> Solution:
        start = self._trail[-1][1] if self._trail else self._start
        if start and not (problem.penalty.l1 or problem.penalty.l2):  # it keeps to one set of unpenalised weights
            start = replace(start, hint=None)
        elif start and len(self._trail) == 2 and not isinstance(start.hint, WorkingSet):  # which makes its own
            with serial_blas():  # or its threads would spin beside ours
                start = self._forecast(problem.penalty)
        solution = self._solver.solve(tightened(problem, self._solver.sums) if self._tighten else problem, start)
        for _, earlier in self._trail:
            earlier.hint = None  # it may be large
        self._trail = [*self._trail[-1:], (problem.penalty, solution)]
        return solution

    def _forecast(self, penalty: Penalty) -> Solution:
        """Goes on along the last step. At a solution the loss falls as steeply as the penalty rises, which tells the
        loss's slope at both ends of that step. If it keeps fading at that rate, it meets the new penalty's further on.
        """
        (first_penalty, first), (last_penalty, last) = self._trail
        step, unit = last.coef - first.coef, replace(penalty, l1=1.0, l2=1.0)
        ridged = step if penalty.factor is None and penalty.scale is None else step * unit.ridges()
        outward, length = _dot(ridged, last.coef), _dot(ridged, step)
        growth = _dot(step * unit.thresholds(), np.sign(last.coef)) if penalty.l1 else 0.0

        def rise(penalty: Penalty, stride: float | np.ndarray) -> np.ndarray:
            return penalty.l2 * (outward + stride * length) + penalty.l1 * growth

        before, now = rise(first_penalty, -1), rise(last_penalty, 0)
        if not (before > 0 and now > 0 and rise(penalty, 0) > 0):
            return last
        stride = _STRIDES[np.abs(now * min(now / before, 1) ** _STRIDES - rise(penalty, _STRIDES)).argmin()]
        coef = step
        coef *= stride
        coef += last.coef
        if penalty.l1:  # a weight that reaches zero tends to stay there
            coef *= coef * last.coef > 0
        return Solution(coef, last.intercept + stride * (last.intercept - first.intercept), hint=last.hint)


def null_model(rows: Dataset | Sums, problem: Problem, threads: int) -> tuple[float, Solution]:
    """The least l1 at which every penalised weight is 0, and the fit there. The penalty's own l1 and l2 are ignored."""
    solver, penalty = Solver.of(rows, threads), replace(problem.penalty, l1=1.0, l2=0.0)
    sums = solver.sums
    solution = Solution(np.zeros((sums.outputs, sums.features)), np.zeros(sums.outputs), sums.total_weight)
    free = penalty.unpenalised(sums.features)
    if len(free) or sums.has_offsets or penalty.clip(solution.coef).any():
        solution = solver.solve(problem._replace(penalty=penalty.times(1e12 * sums.total_weight), tolerance=1e-10))
    elif problem.fit_intercept:
        solution.intercept = problem.loss.link(sums.class_totals / sums.total_weight)
    frame = Frame(problem.loss, True, np.zeros(sums.features), precise=True, shifted=False)
    found = sums.evaluate(frame, np.column_stack([solution.coef, solution.intercept]), Request(Form.NONE))
    solution.losses, violation = [found.loss / sums.total_weight], penalty.kkt_violation(found.gradient[:, :-1])
    return float(violation.max(initial=0, where=np.asarray(penalty.thresholds()) > 0)), solution
