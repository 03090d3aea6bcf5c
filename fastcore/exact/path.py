"""Solves a series of problems whose penalties weaken, each from a forecast of where the last two solutions lead."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from ..dataset import Dataset
from ..loops.curvature import Form
from ..penalties import Penalty
from .interpolation import follow
from .problem import Problem, Solution
from .solve import solver_for, tightened
from .stretch import Stretch
from .sums import Frame, Request, Sums

_STRIDES = np.linspace(0, 6, 121)  # in lengths of the last step along the path
_STRETCH_WEIGHTS, _STRETCH_SCORES = 1 << 20, 1 << 22  # in all its fits
_dot = partial(np.einsum, "ij,ij")  # `vdot` would copy weights that lie by features


class Path:
    """The problems must differ only in the strength of their penalty, and in when they stop."""

    def __init__(
        self, rows: Dataset | Sums, threads: int, start: Solution | None = None, *, tighten: bool = True
    ) -> None:
        """With `tighten`, each solution is as fine as a single fit's would be. Without, it is within the tolerance."""
        self._solver, self._tighten = solver_for(rows, threads), tighten
        self._start, self._solver.is_serial = start or self._solver.blank(), True
        self._trail: list[tuple[Penalty, Solution]] = []

    def follow(self, problem: Problem, strengths: Sequence[float]) -> Iterator[Stretch]:
        """The solutions where the penalty is each of these falling multiples of the problem's."""
        sums, unit = self._solver.sums, problem.penalty
        problem = tightened(problem, sums) if self._tighten else problem
        waiting: list[Solution] = []  # found one by one
        at, longest = 0, max(_STRETCH_SCORES // (sums.count * sums.outputs), 1)
        while at < len(strengths):
            now = problem._replace(penalty=unit.at(strengths[at] * unit.l1, strengths[at] * unit.l2))
            ahead = [
                strength * unit.strength for strength in strengths[at : at + longest] if strength or not strengths[at]
            ]
            stretch = self._interpolate(now, ahead)
            if stretch is None:
                waiting.append(self._solve(now))
            at += len(stretch.solutions) if stretch else 1
            is_full = len(waiting) >= min(longest, _STRETCH_WEIGHTS // (sums.outputs * sums.features))
            if waiting and (stretch or is_full or at == len(strengths)):
                yield Stretch.of(waiting)
                waiting = []
            if stretch:
                yield stretch

    def _interpolate(self, problem: Problem, strengths: Sequence[float]) -> Stretch | None:
        """As many of them as a working set can solve, if any."""
        solver, stretch = self._solver, None
        with solver.calm(), suppress(np.linalg.LinAlgError):
            if working_set := solver.working_set(problem, self._trail[-1][1] if self._trail else self._start):
                stretch = follow(working_set, problem, strengths, _STRETCH_WEIGHTS)
        if stretch is None or not stretch.solutions:
            solver.forget()
            return None
        solver.centre_classes(problem, stretch.weights, stretch.intercepts, stretch.features)
        self._start, self._trail = Solution(*stretch.model(-1)), []
        return stretch

    def _solve(self, problem: Problem) -> Solution:
        start = self._trail[-1][1] if self._trail else self._start
        if not problem.penalty.strength:  # it keeps to one set of unpenalised weights
            start = replace(start, hint=None)
        elif len(self._trail) == 2:
            with self._solver.calm():
                start = self._forecast(problem.penalty)
        solution = self._solver.solve(problem, start)
        for _, earlier in self._trail:
            earlier.hint = None  # it may be large
        self._trail = [*self._trail[-1:], (problem.penalty, solution)]
        return solution

    def _forecast(self, penalty: Penalty) -> Solution:
        """Goes on along the last step. At a solution the loss falls as steeply as the penalty rises, which tells the
        loss's slope at both ends of that step. If it keeps fading at that rate, it meets the new penalty's further on.
        """
        (first_penalty, first), (last_penalty, last) = self._trail
        step, unit = last.coef - first.coef, penalty.at(1.0, 1.0)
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
    solver, penalty = solver_for(rows, threads), problem.penalty.at(1.0, 0.0)
    sums = solver.sums
    solution = solver.blank()
    free = penalty.unpenalised(sums.features)
    if len(free) or sums.has_offsets or penalty.clip(solution.coef).any():
        solution = solver.solve(problem._replace(penalty=penalty.at(1e12 * sums.total_weight, 0.0), tolerance=1e-10))
    elif problem.fit_intercept:
        solution.intercept = problem.loss.link(sums.class_totals / sums.total_weight)
    frame = Frame(problem.loss, True, np.zeros(sums.features), precise=True, shifted=False)
    found = sums.evaluate(frame, np.column_stack([solution.coef, solution.intercept]), Request(Form.NONE))
    solution.losses, violation = [found.loss / sums.total_weight], penalty.kkt_violation(found.gradient[:, :-1])
    return float(violation.max(initial=0, where=np.asarray(penalty.thresholds()) > 0)), solution
