"""The exact solver's sums over rows. Each evaluation is one round: parameters go out, and sums come back."""

from dataclasses import dataclass

import numpy as np

from ..._validation import thread_count
from ...fastcore import Evaluation, Frame, LocalSums, Request, serial_blas, thinned
from .batches import Batch
from .partitions import Partitions, aligned
from .statistics import RowStatistics, examples_of

# What each partition adds to a round's cost, in the solver's unit: multiplications. It must not depend on the workers,
# or the path to the optimum would. Ten times as much buys curvature from every row, which takes longer than it saves.
_LATENCY = 2e8
_BRISK_ENTRIES = 5e7  # in a partition: with more, the time that it takes to schedule a round hardly shows


class ClusterSums:
    """`Sums` over batches whose `y` holds `Targets` with the final classes and weights, or over one row in `stride`."""

    def __init__(
        self, batches: Partitions, statistics: RowStatistics, outputs: int, threads: int, stride: int = 1
    ) -> None:
        self._batches, self._stride = batches, stride
        self.is_brisk = statistics.entries < _BRISK_ENTRIES * len(batches)
        self.count, self.features, self.outputs = statistics.count // stride, len(statistics.moments.mean), outputs
        self.row_entries, self.sparse, self.single = (
            statistics.entries / statistics.count,
            statistics.sparse,
            statistics.single,
        )
        self.total_weight, self.least_weight = statistics.total_weight, statistics.least_weight
        self.class_totals, self.moments = statistics.totals[-outputs:], statistics.moments
        self.latency, self.threads = _LATENCY * len(batches), threads

    def evaluate(self, frame: Frame, parameters: np.ndarray, request: Request) -> Evaluation:
        batches = self._batches
        task = self._stride, frame, parameters, request, batches.threads_each
        return batches.map(_evaluate, *task).total(_add).unpack(parameters.shape[1])


@dataclass
class _Packed:
    """An `Evaluation` on its way. Gram matrices make up nearly all the traffic, so only their triangles travel."""

    parts: list[np.ndarray | float | None]
    triangular: bool

    @classmethod
    def of(cls, sums: Evaluation) -> _Packed:
        if sums.curvature is None or sums.curvature.ndim < 3:
            return cls(list(sums), False)
        upper = _upper(sums.curvature.shape[1])
        return cls(list(sums._replace(curvature=np.stack([matrix[upper] for matrix in sums.curvature]))), True)

    def __sizeof__(self) -> int:
        return sum(np.asarray(part).nbytes for part in self.parts)

    def unpack(self, size: int) -> Evaluation:
        # Copied, since the solver writes to them, and what came over the wire may be read-only.
        sums = Evaluation._make(part.copy() if isinstance(part, np.ndarray) else part for part in self.parts)
        if not self.triangular or sums.curvature is None:
            return sums
        matrices, upper = np.zeros((len(sums.curvature), size, size), sums.curvature.dtype), _upper(size)
        for matrix, triangle in zip(matrices, sums.curvature, strict=True):
            matrix[upper] = triangle
        return sums._replace(curvature=matrices)


def _upper(size: int) -> np.ndarray:
    return ~np.tri(size, k=-1, dtype=bool)


def _evaluate(
    batch: Batch, stride: int, frame: Frame, parameters: np.ndarray, request: Request, threads: int
) -> _Packed | None:
    data = examples_of(batch, len(parameters))
    data = thinned(data, stride) if stride > 1 else data
    if not data.count:
        return None
    with serial_blas(), np.errstate(all="ignore"):
        return _Packed.of(LocalSums(data, thread_count(threads)).evaluate(*map(aligned, (frame, parameters, request))))


def _add(first: _Packed | None, second: _Packed | None) -> _Packed | None:
    if first is None or second is None:
        return first or second
    with np.errstate(all="ignore"):  # the solver backs away from a step that overflows
        parts = [None if a is None or b is None else a + b for a, b in zip(first.parts, second.parts, strict=True)]
    return _Packed(parts, first.triangular)
