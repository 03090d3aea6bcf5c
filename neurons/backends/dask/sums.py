"""The exact solver's sums over rows. Each evaluation is one round: parameters go out, and sums come back."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._validation import thread_count
from ...fastcore import DualSums, Evaluation, Frame, LocalSums, Request, serial_blas, thinned
from .batches import Batch
from .partitions import Partitions, aligned
from .statistics import RowStatistics, examples_of

# What each partition adds to a round's cost, in the solver's unit: multiplications. It must not depend on the workers,
# or the path to the optimum would. Ten times as much buys curvature from every row, which takes longer than it saves.
_LATENCY = 2e8


class ClusterSums:
    """`Sums` over batches whose `y` holds `Targets` with the final classes and weights."""

    def __init__(
        self, batches: Partitions, statistics: RowStatistics, outputs: int, has_offsets: bool, threads: int
    ) -> None:
        self._batches, self._sampling, self.has_offsets = batches, (1, False), has_offsets
        self.count, self.features, self.outputs = statistics.count, len(statistics.moments.mean), outputs
        self.row_entries = statistics.entries / statistics.count
        self.sparse, self.single = statistics.sparse, statistics.single
        self.total_weight, self.least_weight = statistics.total_weight, statistics.least_weight
        self.class_totals, self.moments = statistics.totals[-outputs:], statistics.moments
        self.latency, self.threads = _LATENCY * len(batches), threads

    def sample(self, stride: int, reweighted: bool) -> ClusterSums:
        sample = copy.copy(self)
        sample._sampling, sample.count = (stride, reweighted), self.count // stride
        return sample

    def evaluate(self, frame: Frame, parameters: np.ndarray, request: Request) -> Evaluation:
        return Evaluation._make(self._total("evaluate", frame, parameters, request))

    def dualise(self, frame: Frame, parameters: np.ndarray, steps: np.ndarray) -> DualSums:
        return DualSums._make(self._total("dualise", frame, parameters, steps))

    def power_sums(self, centre: np.ndarray) -> np.ndarray:
        return np.array(self._total("power_sums", centre))

    def _total(self, method: str, *arguments: Any) -> list[Any]:
        batches = self._batches
        task = self.outputs, self._sampling, batches.threads_each, method, *arguments
        return batches.map(_sum, *task).total(_add).unpack()


@dataclass
class _Packed:
    """Sums on their way. Stacks of symmetric matrices are nearly all the traffic, so only their triangles travel."""

    parts: list[Any]
    sides: list[int]  # of each part's matrices, or 0

    @classmethod
    def of(cls, sums: Any) -> _Packed:
        sides = [part.shape[1] if np.ndim(part) == 3 else 0 for part in sums]
        return cls([part[:, _upper(side)] if side else part for part, side in zip(sums, sides, strict=True)], sides)

    def __sizeof__(self) -> int:
        return sum(np.asarray(part).nbytes for part in self.parts)

    def unpack(self) -> list[Any]:
        return list(map(_unpacked, self.parts, self.sides, strict=True))


def _unpacked(part: Any, side: int) -> Any:
    if not side:  # copied, since what came over the wire may be read-only
        return part.copy() if isinstance(part, np.ndarray) else part
    matrices, upper = np.empty((len(part), side, side), part.dtype), _upper(side)
    matrices.mT[:, upper] = matrices[:, upper] = part
    return matrices


def _upper(size: int) -> np.ndarray:
    return ~np.tri(size, k=-1, dtype=bool)


def _sum(
    batch: Batch, outputs: int, sampling: tuple[int, bool], threads: int, method: str, *arguments: Any
) -> _Packed | None:
    data = examples_of(batch, outputs)
    data = thinned(data, *sampling) if sampling[0] > 1 else data
    if not data.count:
        return None
    with serial_blas(), np.errstate(all="ignore"):
        return _Packed.of(getattr(LocalSums(data, thread_count(threads)), method)(*map(aligned, arguments)))


def _add(first: _Packed | None, second: _Packed | None) -> _Packed | None:
    if first is None or second is None:
        return first or second
    with np.errstate(all="ignore"):  # the solver backs away from a step that overflows
        parts = [None if a is None else a + b for a, b in zip(first.parts, second.parts, strict=True)]
    return _Packed(parts, first.sides)
