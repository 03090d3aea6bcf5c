"""Solves a series of problems whose penalties weaken, each from a forecast of where the last two solutions lead."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest

import numpy as np

from ..dataset import Dataset
from ..loops.curvature import Form
from ..penalties import Penalty
from .interpolation import interpolate
from .problem import Problem, Solution
from .solve import Solver, tightened
from .sums import Frame, Request, Sums
from .working_set import WorkingSet

_STRIDES = np.linspace(0, 6, 121)  # in lengths of the last step along the path
_LONGEST_STRIDE = 8  # values from one anchor to the next
_WIDEST_RATIO = 1.5  # of their penalties
_SPARE = 2.5  # allowed gaps for each that was used: with more, anchors can lie further apart
_dot = partial(np.einsum, "ij,ij")  # `vdot` would copy weights that lie by features


class Path:
    """The problems must differ only in the strength of their penalty, and in when they stop."""

    def __init__(
        self, rows: Dataset | Sums, threads: int, start: Solution | None = None, *, tighten: bool = True
    ) -> None:
        """With `tighten`, each solution is as fine as a single fit's would be. Without, it is within the tolerance."""
        self._solver, self._start, self._tighten = Solver.of(rows, threads), start, tighten
        self._solver.is_serial = True
        self._trail: list[tuple[Penalty, Solution]] = []

    def solve_all(self, problem: Problem, penalties: Sequence[Penalty]) -> Iterator[Solution]:
        """The solutions for these falling penalties. Where they lie close, only some are anchors, which are solved."""
        problem = tightened(problem._replace(penalty=penalties[0]), self._solver.sums) if self._tighten else problem
        problems = [problem._replace(penalty=penalty) for penalty in penalties]
        at, stride = 0, 1 if problem.thorough else 2
        while at < len(problems):
            solver = self._trail[-1][1].hint if self._trail else None
            count = _reach(solver, penalties[at : at + stride]) if isinstance(solver, WorkingSet) else 1
            *between, anchor = problems[at : at + count]
            at += count
            last = self._solve(_as_anchor(anchor) if between else anchor)
            if between:
                assert isinstance(solver, WorkingSet)
                is_anchored = last.hint is solver and solver.trail[-1].penalty is anchor.penalty
                with self._solver.calm():
                    found = interpolate(solver, between, last.total_weight) if is_anchored else []
                if found and all(solution.converged for solution in found):
                    spare = min(problem.allowed_gap(s.lower_bound, s.total_weight) / s.excess for s in found)
                    stride = min(count + (spare > _SPARE), _LONGEST_STRIDE)
                else:
                    stride = max(count - 1, 2)
                for own, solution in zip_longest(between, found):
                    yield solution if solution and solution.converged else self._solver.solve(own, last)
            yield last

    def _solve(self, problem: Problem) -> Solution:
        start = self._trail[-1][1] if self._trail else self._start
        if start and not (problem.penalty.l1 or problem.penalty.l2):  # it keeps to one set of unpenalised weights
            start = replace(start, hint=None)
        elif start and len(self._trail) == 2 and not isinstance(start.hint, WorkingSet):  # which makes its own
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


def _reach(solver: WorkingSet, penalties: Sequence[Penalty]) -> int:
    """How many of the next penalties fall, but stay near enough to the last anchor's for interpolation."""
    first = earlier = solver.trail[-1].penalty.strength
    for count, penalty in enumerate(penalties):
        if not first / _WIDEST_RATIO < penalty.strength < earlier:
            return max(count, 1)
        earlier = penalty.strength
    return len(penalties)


def _as_anchor(problem: Problem) -> Problem:
    """It leaves room in the gap for the error of interpolation."""
    return problem._replace(tolerance=problem.tolerance / 2, largest_gap=problem.largest_gap / 2)


def null_model(rows: Dataset | Sums, problem: Problem, threads: int) -> tuple[float, Solution]:
    """The least l1 at which every penalised weight is 0, and the fit there. The penalty's own l1 and l2 are ignored."""
    solver, penalty = Solver.of(rows, threads), problem.penalty.at(1.0, 0.0)
    sums = solver.sums
    solution = Solution(np.zeros((sums.outputs, sums.features)), np.zeros(sums.outputs), sums.total_weight)
    free = penalty.unpenalised(sums.features)
    if len(free) or sums.has_offsets or penalty.clip(solution.coef).any():
        solution = solver.solve(problem._replace(penalty=penalty.at(1e12 * sums.total_weight, 0.0), tolerance=1e-10))
    elif problem.fit_intercept:
        solution.intercept = problem.loss.link(sums.class_totals / sums.total_weight)
    frame = Frame(problem.loss, True, np.zeros(sums.features), precise=True, shifted=False)
    found = sums.evaluate(frame, np.column_stack([solution.coef, solution.intercept]), Request(Form.NONE))
    solution.losses, violation = [found.loss / sums.total_weight], penalty.kkt_violation(found.gradient[:, :-1])
    return float(violation.max(initial=0, where=np.asarray(penalty.thresholds()) > 0)), solution
