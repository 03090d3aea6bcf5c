"""Where partitions are large, the early steps need only a sample of each one's rows. Only the time depends on it."""

from dataclasses import replace

import numpy as np

from ..fastcore import Problem, Solution, solve_sums
from .batches import Batch
from .spread import Spread
from .sums import ClusterSums
from .survey import Survey, examples_of

_LEAST_ENTRIES = 1e7  # in a partition: with fewer, a round costs about the same whatever it reads
_LEAST_STRIDE, _MOST_STRIDE = 4, 16
_ROWS_PER_WEIGHT = 20


def coarse_start(batches: Spread, survey: Survey, outputs: int, problem: Problem, threads: int) -> Solution | None:
    weights = max(outputs, 2) * (len(survey.moments.mean) + 1)
    stride = min(survey.count // (_ROWS_PER_WEIGHT * weights), _MOST_STRIDE)
    if problem.loss.quadratic or stride < _LEAST_STRIDE or survey.entries < _LEAST_ENTRIES * len(batches):
        return None
    thinned = replace(survey, count=survey.count // stride, entries=survey.entries / stride)
    sample = ClusterSums(batches.map(_thin, stride).persist(), thinned, outputs, threads)
    # A sample is more easily separated, so it gets more of a penalty.
    rough = Problem(problem.loss, problem.l2 * stride**0.5, problem.l1, problem.fit_intercept, 3e-3, 30, problem.factor)
    return solve_sums(sample, rough)


def _thin(batch: Batch, stride: int) -> Batch:
    """Every `stride`th row, weighted to stand for the others, and all rows of rare classes."""
    classes = len(batch.y.classes)
    data = examples_of(batch, classes)
    factors = np.zeros(data.count)
    factors[::stride] = data.count / max(len(factors[::stride]), 1)
    if not data.soft:
        labels = data.own_targets()
        factors[(np.bincount(labels) < data.count / (10 * classes))[labels]] = 1
    picked = np.flatnonzero(factors)
    sample = data.subset(picked, factors[picked])
    targets = batch.y._replace(values=sample.own_targets(), weights=sample.weights)
    return replace(batch, X=batch.X[sample.rows], y=targets)
