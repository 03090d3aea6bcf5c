"""Chooses among the methods for rows on this machine. Proximal Newton takes over from any that stalls."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from ..penalties import Penalty
from .problem import Problem, Solution, Stop
from .prox_newton import minimise
from .reductions import (
    CentredColumns,
    OccupiedColumns,
    OrthogonalColumns,
    Reduction,
    RowSpace,
    ScaledColumns,
    solve_reduced,
)
from .sdca import ascend
from .solver import Solver
from .stopping import StoppingCriterion
from .sums import Frame, LocalSums, Request, blur
from .working_set import MOST_COPIED, WorkingSet

NARROW = 256  # features whose Hessian is cheap
_NEWTON_ITERATIONS = 100  # with no penalty, before the columns are blamed

_SMALL_PASS = 4e5  # rows × weights: with fewer, a pass over all rows costs less than the Python round it
_KEPT_SCORES = 1 << 23  # rows × outputs

_DUAL_BYTES = 512 << 20
# Weights × a row's entries / rows. Below it a diagonal Hessian needs as few passes, and they use all threads.
_LEAST_DUAL_BREADTH = 50
_MOST_DUAL_EFFECT = 3e4  # of a row's dual on its own score: the epochs needed grow with it
_FEWEST_DUAL_EPOCHS = 10  # unlike a descent, it may pass through worse models
_FINEST_DUAL_TOLERANCE = 1e-6

_MOST_KERNEL_ROWS = 4096
_FEW_ITERATIONS = 25
_HARMLESS_JITTER = 1e-7  # beside the penalty's own curvature


class LocalSolver(Solver):
    """Rows in memory or in a memory map also have methods that visit them one by one, or copy their columns."""

    sums: LocalSums

    def working_set(self, problem: Problem, start: Solution) -> WorkingSet | None:
        if not (self._working_set and self._working_set.penalty.is_like(problem.penalty)):
            suits = self._suits_working_set(problem) and self._has_minimum(problem)
            self._working_set = WorkingSet(self.sums.data, problem, self.sums.threads, start) if suits else None
        return self._working_set

    def improve(self, problem: Problem, solution: Solution) -> None:
        sums, penalty = self.sums, problem.penalty
        if working_set := self.working_set(problem, solution):
            with suppress(np.linalg.LinAlgError):  # an overflow, which proximal Newton can avoid or explain
                working_set.minimise(problem, solution)
            if solution.converged:
                return
            self.forget()
        if sums.sparse and not (penalty.is_bounded or penalty.is_grouped) and self._occupied:
            solve_reduced(self._occupied[0], self._occupied[1].descend, problem, solution)
        elif penalty.strength or penalty.is_bounded or not self._is_narrow:
            self.descend(problem, solution)
        else:
            self.descend(problem._replace(max_iterations=min(problem.max_iterations, _NEWTON_ITERATIONS)), solution)
            if solution.stop in (Stop.ITERATIONS, Stop.STALLED) and solution.has_room(problem):
                solution.lower_bound = 0
                self._solve_rotated(OrthogonalColumns(sums, problem.fit_intercept), problem, solution)

    @property
    def _is_narrow(self) -> bool:
        sums = self.sums
        return sums.features <= min(2 * NARROW, sums.count) and sums.count * sums.features <= MOST_COPIED

    def descend(self, problem: Problem, solution: Solution) -> None:
        sums = self.sums
        if sums.sparse and problem.fit_intercept and self._centred:
            solve_reduced(self._centred[0], self._centred[1].improve, problem, solution)
            return
        if scaled := self._scaled(problem):
            solve_reduced(
                scaled[0], scaled[1].descend, problem._replace(penalty=Penalty(0.0, problem.penalty.l2)), solution
            )
            return
        if self._suits_sdca(problem):
            ascend(sums, problem, solution)
            if solution.stop is not Stop.STALLED:
                return
        if problem.penalty.is_ridge and self._is_wide and not sums.sparse:
            with suppress(np.linalg.LinAlgError):  # some columns dwarf the rest
                self._descend_in_row_space(problem, solution)
            if solution.converged:
                return
        super().improve(problem, solution)

    @cached_property
    def _occupied(self) -> tuple[Reduction, LocalSolver] | None:
        reduction = OccupiedColumns.of(self.sums)
        return (reduction, LocalSolver(reduction.sums)) if reduction else None

    @cached_property
    def _centred(self) -> tuple[Reduction, Solver] | None:
        reduction = CentredColumns.of(self.sums)
        return (reduction, Solver(reduction.sums)) if reduction else None

    @property
    def _is_wide(self) -> bool:
        """Enough for the methods that work on rows rather than on weights."""
        sums = self.sums
        if not sums.sparse:
            return sums.count <= min(sums.features / 1.5, _MOST_KERNEL_ROWS)
        is_broad = sums.outputs * sums.features * sums.row_entries > _LEAST_DUAL_BREADTH * sums.count
        return is_broad and sums.features > NARROW and sums.data.run_length == 1

    _scaling: tuple[ScaledColumns, LocalSolver] | None = None
    _row_space: RowSpace | None = None

    def _scaled(self, problem: Problem) -> tuple[Reduction, LocalSolver] | None:
        """Those methods need one ridge for all features."""
        penalty, sums = problem.penalty, self.sums
        if penalty.is_ridge or not (penalty.is_smooth and self._is_wide) or len(penalty.unpenalised(sums.features)):
            return None
        if sums.data.X.shape[0] * sums.row_entries > 2 * MOST_COPIED:
            return None
        if not (self._scaling and self._scaling[0].penalty.is_like(penalty)):
            reduction = ScaledColumns(sums, penalty)
            self._scaling = reduction, LocalSolver(reduction.sums)
        return self._scaling

    def _descend_in_row_space(self, problem: Problem, solution: Solution) -> None:
        """Where the reduction would cost as much as many iterations, those are tried first."""
        sums = self.sums
        iteration = sums.count * max(2 * sums.outputs, 16) + 1500 * sums.outputs  # for each feature, as in the policy
        worth = sums.count**2 * (3 if sums.single else 2) // iteration
        if self._row_space is None and worth >= _FEW_ITERATIONS and not problem.thorough:
            minimise(sums, problem._replace(max_iterations=min(worth, problem.max_iterations)), solution)
            if solution.converged or not solution.has_room(problem):
                return
        self._row_space = space = self._row_space or RowSpace(sums, problem.fit_intercept)
        if space.jitter > _HARMLESS_JITTER * problem.penalty.l2:  # some columns dwarf the rest
            return
        self._solve_rotated(space, problem, solution)

    def _solve_rotated(self, space: RowSpace | OrthogonalColumns, problem: Problem, solution: Solution) -> None:
        """The way back rounds, so the objective is found anew on X itself."""
        sums, rotated = self.sums, LocalSolver(space.sums)
        solve_reduced(space, rotated.improve if problem.penalty.strength else rotated.descend, problem, solution)
        frame = Frame(problem.loss, True, space.centre, precise=True, shifted=True)
        parameters = np.column_stack([solution.coef, solution.intercept + solution.coef @ space.centre])
        found = sums.evaluate(frame, parameters, Request())
        solution.objective = found.loss + problem.penalty.l2 * np.vdot(solution.coef, solution.coef) / 2
        solution.lower_bound -= blur(sums, solution.coef, found.loss)
        criterion = StoppingCriterion(problem, sums.total_weight, sums.class_totals)
        if solution.converged and not criterion.is_met(solution, found.gradient[:, -1]):
            solution.stop = Stop.STALLED

    def _suits_working_set(self, problem: Problem) -> bool:
        sums, penalty = self.sums, problem.penalty
        free = len(penalty.unpenalised(sums.features)) * sums.outputs
        if sums.count * sums.outputs > _KEPT_SCORES or sums.data.run_length > 1 or free > NARROW:
            return False
        if penalty.is_smooth:
            weights = sums.outputs * (sums.features + 1)
            return not free and sums.features < 1.5 * sums.count and sums.count * weights**2 <= 40 * _SMALL_PASS
        if free == sums.features * sums.outputs:
            return False
        wide = sums.features > max(NARROW, 0 if sums.sparse else sums.count // 16)
        entries = sums.count * sums.row_entries
        return wide or entries * sums.outputs <= _SMALL_PASS or (self.is_serial and entries <= MOST_COPIED)

    def _has_minimum(self, problem: Problem) -> bool:
        """That depends on the unpenalised columns alone."""
        data, free = self.sums.data, problem.penalty.unpenalised(self.sums.features)
        if not (len(free) and problem.loss.probabilistic):
            return True
        X = data.X[:, free] if data.sparse else data.X.take(free, axis=1)
        alone = Problem(problem.loss, problem.penalty.take(free), problem.fit_intercept)
        return Solver(LocalSums(data.over(X), self.sums.threads)).solve(alone).converged

    def _suits_sdca(self, problem: Problem) -> bool:
        data = self.sums.data
        if not (data.sparse and self._is_wide and problem.penalty.is_ridge):
            return False
        has_margin = problem.loss.has_margin  # then the duals of most rows settle at 0, however weak the penalty
        values = data.X.data[:: data.X.nnz // 4096 | 1].astype(float)
        row_norm = data.row_entries * (values @ values) / (len(values) + 1)
        return (
            row_norm > 0
            and (row_norm * data.total_weight < _MOST_DUAL_EFFECT * problem.penalty.l2 * data.count or has_margin)
            and 8 * data.count * data.outputs <= _DUAL_BYTES
            and problem.max_iterations >= _FEWEST_DUAL_EPOCHS
            and problem.tolerance >= _FINEST_DUAL_TOLERANCE
        )
