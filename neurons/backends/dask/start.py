"""Where partitions are large, the early steps need only a sample of each one's rows. Only the time depends on it."""

from dataclasses import replace

from ...fastcore import Problem, Solution, coarse_problem, coarse_stride, solve_sums, thinned
from .batches import Batch
from .partitions import Partitions
from .statistics import RowStatistics, examples_of
from .sums import ClusterSums

_LEAST_ENTRIES = 1e7  # in a partition: with fewer, a round costs about the same whatever it reads


def coarse_start(
    batches: Partitions, statistics: RowStatistics, sums: ClusterSums, problem: Problem
) -> Solution | None:
    stride = coarse_stride(sums, problem)
    if stride is None or statistics.entries < _LEAST_ENTRIES * len(batches):
        return None
    if sums.is_brisk:
        sample = ClusterSums(batches, statistics, sums.outputs, sums.threads, stride)
    else:  # a copy takes a round to make, but then spares reading partitions that were spilled
        smaller = replace(statistics, count=statistics.count // stride, entries=statistics.entries / stride)
        sample = ClusterSums(batches.map(_thin, stride).persist(), smaller, sums.outputs, sums.threads)
    return solve_sums(sample, coarse_problem(sums, problem, stride))


def _thin(batch: Batch, stride: int) -> Batch:
    sample = thinned(examples_of(batch, len(batch.y.classes)), stride)
    return replace(
        batch, X=batch.X[sample.rows], y=batch.y._replace(values=sample.own_targets(), weights=sample.weights)
    )
