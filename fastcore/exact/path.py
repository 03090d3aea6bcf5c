"""Solves a series of problems whose penalties weaken, each from a forecast of where the last two solutions lead."""

from functools import partial

import numpy as np

from ..dataset import Dataset
from ..runtime.blas import serial_blas
from .problem import Problem, Solution
from .solve import solve

_STRIDES = np.linspace(0, 6, 121)  # in lengths of the last step along the path
_dot = partial(np.einsum, "ij,ij")  # `vdot` would copy weights that lie by features


class Path:
    """The problems must differ only in the strength of their penalty, and in when they stop."""

    def __init__(self, data: Dataset, threads: int) -> None:
        self._data, self._threads = data, threads
        self._trail: list[tuple[Problem, Solution]] = []

    def solve(self, problem: Problem) -> Solution:
        with serial_blas():  # or its threads would spin beside ours
            start = self._forecast(problem)
        solution = solve(self._data, problem, self._threads, start)
        for _, earlier in self._trail:
            earlier.hint = None  # it may be large
        self._trail = [*self._trail[-1:], (problem, solution)]
        return solution

    def _forecast(self, problem: Problem) -> Solution | None:
        """Goes on along the last step. At a solution the loss falls as steeply as the penalty rises, which tells the
        loss's slope at both ends of that step. If it keeps fading at that rate, it meets the new penalty's further on.
        """
        if len(self._trail) < 2:
            return self._trail[0][1] if self._trail else None
        (first_problem, first), (last_problem, last) = self._trail
        step = last.coef - first.coef
        penalised = step if problem.factor is None else step * problem.factor
        outward, length = _dot(penalised, last.coef), _dot(penalised, step)
        growth = _dot(penalised, np.sign(last.coef)) if problem.l1 else 0.0

        def rise(problem: Problem, stride: float | np.ndarray) -> np.ndarray:
            return problem.l2 * (outward + stride * length) + problem.l1 * growth

        before, now = rise(first_problem, -1), rise(last_problem, 0)
        if not (before > 0 and now > 0 and rise(problem, 0) > 0):
            return last
        stride = _STRIDES[np.abs(now * min(now / before, 1) ** _STRIDES - rise(problem, _STRIDES)).argmin()]
        coef = step
        coef *= stride
        coef += last.coef
        if problem.l1:  # a weight that reaches zero tends to stay there
            coef *= coef * last.coef > 0
        return Solution(coef, last.intercept + stride * (last.intercept - first.intercept), hint=last.hint)
