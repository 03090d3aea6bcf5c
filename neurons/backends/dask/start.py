"""Where partitions are large, the early steps need only a sample of each one's rows. Only the time depends on it."""

from dataclasses import replace

from ...fastcore import Problem, Solution, coarse_problem, coarse_stride, solve_sums, thinned
from .batches import Batch
from .spread import Spread
from .sums import ClusterSums
from .survey import Survey, examples_of

_LEAST_ENTRIES = 1e7  # in a partition: with fewer, a round costs about the same whatever it reads


def coarse_start(batches: Spread, survey: Survey, sums: ClusterSums, problem: Problem) -> Solution | None:
    stride = coarse_stride(sums, problem)
    if stride is None or survey.entries < _LEAST_ENTRIES * len(batches):
        return None
    if sums.is_brisk:
        sample = ClusterSums(batches, survey, sums.outputs, sums.threads, stride)
    else:  # a copy takes a round to make, but then spares reading partitions that were spilled
        smaller = replace(survey, count=survey.count // stride, entries=survey.entries / stride)
        sample = ClusterSums(batches.map(_thin, stride).persist(), smaller, sums.outputs, sums.threads)
    return solve_sums(sample, coarse_problem(sums, problem, stride))


def _thin(batch: Batch, stride: int) -> Batch:
    sample = thinned(examples_of(batch, len(batch.y.classes)), stride)
    return replace(
        batch, X=batch.X[sample.rows], y=batch.y._replace(values=sample.own_targets(), weights=sample.weights)
    )
