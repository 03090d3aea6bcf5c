"""Where rows abound, the early steps need only a sample of them. Only the time depends on it."""

import numpy as np

from ..columns import ColumnTally
from ..dataset import Dataset, spread_out
from .newton import minimise
from .problem import Problem, Solution
from .sums import LocalSums, Sums

_LEAST_STRIDE, _MOST_STRIDE = 4, 16
_ROWS_PER_WEIGHT, _SPARSE_ROWS_PER_WEIGHT = 20, 10
_LEAST_ROWS = 2000
_ROWS_PER_MEAN = 4


def minimise_from_sample(sums: LocalSums, problem: Problem, start: Solution | None) -> Solution:
    if sums.sparse and (rows := min(_ROWS_PER_MEAN * sums.features, sums.count // 8)) > _LEAST_ROWS:
        # Centring on the means of m rows leaves one direction that is features / m times as stiff as the rest.
        sums.moments = ColumnTally(sums.features).add(sums.data, rows).moments()
    if start is None and (stride := coarse_stride(sums, problem)):
        sample = LocalSums(thinned(sums.data, stride), sums.threads)
        sample.moments = sums.moments
        start = minimise(sample, coarse_problem(sums, problem, stride), None)
    return minimise(sums, problem, start)


def coarse_stride(sums: Sums, problem: Problem) -> int | None:
    """One row in how many to sample, if that is worthwhile."""
    per_weight = _SPARSE_ROWS_PER_WEIGHT if sums.sparse else _ROWS_PER_WEIGHT
    wanted = max(per_weight * max(sums.outputs, 2) * (sums.features + 1), _LEAST_ROWS)
    stride = min(sums.count // wanted, _MOST_STRIDE)
    return None if problem.loss.quadratic or stride < _LEAST_STRIDE else stride


def thinned(data: Dataset, stride: int) -> Dataset:
    """One row in `stride`, weighted to stand for the others, and all rows of rare classes."""
    run = data.run_length
    picked = (run * spread_out(data.count // run, stride)[:, None] + np.arange(run)).ravel()
    weights = np.full(len(picked), data.count / max(len(picked), 1))
    if not data.soft:
        labels, classes = data.own_targets(), max(data.outputs, 2)
        scarce = np.bincount(labels[picked], minlength=classes) < len(picked) / (10 * classes)
        if scarce.any():
            common, rare = ~scarce[labels[picked]], np.flatnonzero(scarce[labels])
            picked, weights = np.append(picked[common], rare), np.append(weights[common], np.ones(len(rare)))
    return data.subset(picked, weights)


def coarse_problem(sums: Sums, problem: Problem, stride: int) -> Problem:
    """A sample is more easily separated than all rows are, so it gets more of a penalty."""
    rough = Problem(problem.loss, problem.l2 * stride**0.5, problem.l1, problem.fit_intercept, 3e-3, 30, problem.factor)
    if not problem.l2 and not problem.l1:  # then as C = 1 would give, on columns whose entries have size 1
        moments = sums.moments
        rough = rough._replace(l2=1 / sums.count, factor=moments.variance / np.maximum(moments.density, 1e-300))
    return rough._replace(rough=True)
