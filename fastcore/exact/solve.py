"""Chooses the method."""

from contextlib import nullcontext
from functools import cache, partial

import numpy as np

from ..dataset import Dataset
from ..prediction import weighty
from ..runtime.blas import serial_blas
from .coarse import minimise_from_sample
from .dual import ascend
from .narrowing import solve_occupied
from .newton import minimise
from .offsets import solve_shifted
from .problem import Problem, Solution, Stop
from .row_space import minimise_wide
from .sums import LocalSums, Method, Sums
from .working_set import minimise_sparsely

_SMALL_WORK = 6e7  # of a Newton step: up to here, finishing to rounding error costs next to nothing
_SMALL_ROWS = 2000
_TINY_ENTRIES = 1 << 16
_UNTHREADED = 64  # with fewer parameters BLAS starts no threads, and limiting it would take a twentieth of a small fit
_RETAINED_BYTES = 16 << 20
_NARROW = 256  # features whose Hessian is cheap

_DUAL_BYTES = 512 << 20
# Weights × a row's entries / rows. Below it a diagonal curvature needs as few passes, and they use all threads.
_LEAST_DUAL_BREADTH = 50
_MOST_DUAL_EFFECT = 3e4  # of a row's dual on its own score: the epochs needed grow with it
_FEWEST_DUAL_EPOCHS = 10  # unlike a descent, it may pass through worse models
_FINEST_DUAL_TOLERANCE = 1e-6
_MOST_KERNEL_ROWS = 4096


def solve(data: Dataset, problem: Problem, threads: int, start: Solution | None = None) -> Solution:
    """The minimiser for data in memory or in a memory map, starting from an earlier solution if one is given."""
    _retain_freed_blocks()
    data = weighty(data)
    rows, features = data.X.shape
    size = data.outputs * (min(features, data.count) + 1 if _is_ridge(problem) else features + 1)
    small = size**2 * (data.count + size / 3) <= _SMALL_WORK and data.count <= _SMALL_ROWS
    if data.sparse and rows * features <= (8 if small else 1) * _TINY_ENTRIES:  # both layouts then give one model
        data = Dataset(data.X.toarray(), data.targets, data.outputs, data.weights, data.rows)
    sums = LocalSums(data, threads)
    limit = nullcontext() if data.outputs * (features + 1) < _UNTHREADED else serial_blas()
    with limit, np.errstate(all="ignore"):
        if small and not sums.single and not (data.sparse and features > _NARROW):
            problem = problem._replace(thorough=True)
        method: Method = _dispatch
        if data.sparse:
            method = partial(solve_occupied, partial(solve_shifted, method) if problem.fit_intercept else method)
        return _centred(method(sums, problem, start), problem)


def solve_sums(sums: Sums, problem: Problem, start: Solution | None = None) -> Solution:
    """The minimiser for rows that are known only through their sums, wherever they are."""
    with serial_blas(), np.errstate(all="ignore"):
        return _centred(minimise(sums, problem, start), problem)


@cache
def _retain_freed_blocks() -> None:
    """glibc hands a freed block back to the system, unless it has seen a larger one freed. Each iteration would then
    fault its arrays in anew, which can take as long as its arithmetic.
    """
    np.empty(_RETAINED_BYTES, np.uint8)


def _dispatch(sums: LocalSums, problem: Problem, start: Solution | None) -> Solution:
    data = sums.data
    if problem.l1 and sums.features > max(_NARROW, 0 if data.sparse else data.count // 16) and data.run_length == 1:
        return minimise_sparsely(sums, problem, start)
    if _suits_dual(data, problem):
        solution = ascend(sums, problem, start)
        if solution.stop is not Stop.STALLED:
            return solution
        usable = np.isfinite(solution.objectives[-1])
        return minimise(sums, problem.after(solution), solution if usable else None).after(solution)
    if _is_ridge(problem) and not data.sparse and data.count <= min(sums.features / 1.5, _MOST_KERNEL_ROWS):
        return minimise_wide(sums, problem, start)
    return minimise_from_sample(sums, problem, start)


def _is_ridge(problem: Problem) -> bool:
    return problem.l2 > 0 and not problem.l1 and problem.factor is None


def _suits_dual(data: Dataset, problem: Problem) -> bool:
    if not (data.sparse and data.X.shape[1] > _NARROW and _is_ridge(problem)):
        return False
    values = data.X.data[:: data.X.nnz // 4096 | 1].astype(float)
    row_norm = data.row_entries * (values @ values) / (len(values) + 1)
    return (
        (problem.loss.probabilistic or problem.loss.quadratic)  # the losses whose duals it knows
        and 0 < row_norm < _MOST_DUAL_EFFECT * problem.l2 * data.count
        and data.outputs * data.X.shape[1] * data.row_entries > _LEAST_DUAL_BREADTH * data.count
        and 8 * data.count * data.outputs <= _DUAL_BYTES
        and data.run_length == 1
        and problem.max_iterations >= _FEWEST_DUAL_EPOCHS
        and problem.tolerance >= _FINEST_DUAL_TOLERANCE
    )


def _centred(solution: Solution, problem: Problem) -> Solution:
    """Softmax ignores what is added to all classes alike, so whatever no penalty pins is made to sum to zero."""
    if problem.loss.coupled:
        solution.intercept -= solution.intercept.mean()
        if not (problem.l1 or problem.l2):
            solution.coef -= solution.coef.mean(axis=0)
        elif problem.factor is not None:
            solution.coef -= solution.coef.mean(axis=0) * (problem.factor == 0)
    return solution
