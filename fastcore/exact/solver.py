"""Solves problems on one set of rows, wherever those live."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from ..runtime.blas import serial_blas
from .problem import Problem, Solution, Stop
from .prox_newton import minimise
from .subsample import start_from_sample
from .sums import Sums
from .working_set import WorkingSet

_UNTHREADED = 64  # with fewer parameters BLAS starts no threads, and limiting it would take a twentieth of a small fit
_DIRECT_ITERATIONS = 250  # before continuation is tried
_CONTINUATION = [3.0**power for power in range(11, -1, -1)]


class Solver:
    """For one set of rows. It keeps what several penalties can share, but the loss and `fit_intercept` must stay."""

    def __init__(self, sums: Sums) -> None:
        self.sums = sums
        self.is_serial = False  # it will solve many problems, so a copy of X's columns repays its cost
        self._working_set: WorkingSet | None = None

    def working_set(self, problem: Problem, start: Solution) -> WorkingSet | None:
        """If that method suits. It goes on from its own last solution, if it has one."""
        return None

    def forget(self) -> None:
        self._working_set = None

    def blank(self) -> Solution:
        return Solution(np.zeros((self.sums.outputs, self.sums.features)), np.zeros(self.sums.outputs))

    @contextmanager
    def calm(self) -> Iterator[None]:
        """No warnings of overflow, which solvers check for, and no BLAS threads that would spin beside ours."""
        is_large = self.sums.outputs * (self.sums.features + 1) >= _UNTHREADED
        with serial_blas() if is_large else nullcontext(), np.errstate(all="ignore"):
            yield

    def solve(self, problem: Problem, start: Solution | None = None) -> Solution:
        sums = self.sums
        start = start or self.blank()
        solution = Solution(start.coef, start.intercept, sums.total_weight, hint=start.hint)
        with self.calm():
            has_kinks = problem.penalty.l1 or (problem.penalty.l2 and problem.loss.has_margin)
            if has_kinks and problem.max_iterations > 2 * _DIRECT_ITERATIONS:
                self.improve(problem._replace(max_iterations=_DIRECT_ITERATIONS), solution)
                if solution.stop in (Stop.ITERATIONS, Stop.STALLED):
                    self._restart_by_continuation(problem, solution)
                    self.improve(problem, solution)
            else:
                self.improve(problem, solution)
        self.centre_classes(problem, solution.coef, solution.intercept)
        return solution

    def centre_classes(self, problem: Problem, coef: np.ndarray, intercept: np.ndarray, features: Any = ...) -> None:
        """Softmax ignores what is added to all classes alike, so what no penalty pins is made to sum to 0, in place.
        There may be a stack of models, with weights for only some `features`.
        """
        if problem.loss.coupled:
            intercept -= intercept.sum(axis=-1, keepdims=True) / self.sums.outputs
            if not problem.penalty.is_bounded and len(free := problem.penalty.unpenalised(self.sums.features)):
                free = np.isin(np.arange(self.sums.features)[features], free)
                coef[..., free] -= coef[..., free].mean(axis=-2, keepdims=True)

    def _restart_by_continuation(self, problem: Problem, solution: Solution) -> None:
        """Under a very weak penalty, a descent can fit the rows with the wrong weights or rows on the margin, and
        trade them only slowly. Fits under stronger penalties lead to the right ones.
        """
        stage, penalty = self.blank(), problem.penalty
        for factor in _CONTINUATION:
            stage = Solution(stage.coef, stage.intercept, solution.total_weight)
            stronger = penalty.at(factor * penalty.l1, factor * penalty.l2)
            self.improve(Problem(problem.loss, stronger, problem.fit_intercept, 1e-3, 40), stage)
        if stage.objective < solution.objective:
            solution.coef, solution.intercept, solution.hint = stage.coef, stage.intercept, None
            solution.methods.append("continuation")

    def improve(self, problem: Problem, solution: Solution) -> None:
        if not solution.coef.any():
            start_from_sample(self.sums, problem, solution)
        minimise(self.sums, problem, solution)
