"""A start that saves the first few rounds: each partition fits a sample of its own rows, and the fits are averaged.

Only the number of rounds depends on it. The solver drops a start that is worse than ignoring X.
"""

from dataclasses import dataclass

import numpy as np

from ..estimators.settings import thread_count
from ..fastcore import Problem, Solution, solve
from .batches import Batch
from .spread import Spread
from .survey import Survey, examples_of

_STRIDES = (4, 16)  # the least that is worth it, and the most that is needed
_ROWS_PER_WEIGHT = 20
_LEAST_ROWS = 2000
_SKEW = (
    2.0  # a sample whose class shares are off by a greater factor, as when rows are sorted, says little of the whole
)


@np.errstate(all="ignore")  # the solver reports values that are too large
def rough_start(batches: Spread, survey: Survey, outputs: int, problem: Problem) -> Solution | None:
    """None if no partition can stand for the whole."""
    least_rows = max(_LEAST_ROWS, _ROWS_PER_WEIGHT * outputs * len(survey.moments.mean))
    if problem.loss.quadratic or survey.count < len(batches) * least_rows * _STRIDES[0]:
        return None
    rows = max(least_rows, survey.count / len(batches) / _STRIDES[1])
    # A sample is easily separated by a rare column, and Newton's method is slow to return from a weight that is too
    # large. So each column is also held back as if by one more row with a typical entry. L1 is left to the real fit.
    ridge = problem.l2 * (1 if problem.factor is None else problem.factor) + survey.moments.typical**2 / rows
    rough = Problem(problem.loss, 1.0, 0.0, problem.fit_intercept, 3e-3, 30, ridge)
    shares = survey.totals[-outputs:] / survey.total_weight
    fits = batches.map(_fit_sample, rough, shares, least_rows, batches.threads_each).total(_add)
    return Solution(fits.coef / fits.weight, fits.intercept / fits.weight) if fits.weight else None


@dataclass
class _Fits:
    """Weighted sums of fits."""

    weight: float
    coef: np.ndarray
    intercept: np.ndarray


def _add(first: _Fits, second: _Fits) -> _Fits:
    return _Fits(first.weight + second.weight, first.coef + second.coef, first.intercept + second.intercept)


def _fit_sample(batch: Batch, problem: Problem, shares: np.ndarray, least_rows: int, threads: int) -> _Fits:
    data = examples_of(batch, len(shares))
    nothing = _Fits(0.0, np.zeros((data.outputs, data.X.shape[1])), np.zeros(data.outputs))
    stride = min(data.count // least_rows, _STRIDES[1])
    if stride < _STRIDES[0]:
        return nothing
    sample = data.subset(np.arange(0, data.count, stride))
    own, whole = (np.r_[part, 1 - part] for part in (sample.class_totals() / sample.total_weight, shares))
    if (own > _SKEW * whole).any() or (whole > _SKEW * own).any():
        return nothing
    fit, weight = solve(sample, problem, thread_count(threads)), data.total_weight
    return _Fits(weight, weight * fit.coef, weight * fit.intercept)
