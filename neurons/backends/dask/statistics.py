"""What a fit must know of all the rows before it starts. The partitions' statistics merge into one."""

from dataclasses import dataclass, replace

import numpy as np

from ..._validation import Targets, class_totals, find_classes
from ...fastcore import Dataset, LocalSums, Moments, weighty
from .batches import Batch


@dataclass
class RowStatistics:
    classes: np.ndarray
    shared: bool  # every partition has them all
    totals: np.ndarray  # each class's weight
    multilabel: bool
    count: int
    entries: float
    sparse: bool
    single: bool
    total_weight: float
    least_weight: float
    moments: Moments

    @classmethod
    def of(cls, batch: Batch) -> RowStatistics:
        """`batch.y` holds `Targets`, numbered among the batch's own classes."""
        targets: Targets = batch.y
        local = LocalSums(examples_of(replace(batch, offset=None), len(targets.classes)), 1)  # it is not read yet
        return cls(
            targets.classes,
            True,
            class_totals(targets),
            targets.multilabel,
            local.count,
            local.count * local.row_entries,
            local.sparse,
            local.single,
            local.total_weight,
            local.least_weight,
            local.moments,
        )

    @np.errstate(all="ignore")  # the solver reports moments that are not finite
    def merge(self, other: RowStatistics) -> RowStatistics:
        classes, numbers = find_classes(np.concatenate([self.classes, other.classes]))
        return RowStatistics(
            classes,
            self.shared and other.shared and len(numbers) == 2 * len(classes),
            np.bincount(numbers, np.concatenate([self.totals, other.totals])),
            self.multilabel,
            self.count + other.count,
            self.entries + other.entries,
            self.sparse or other.sparse,
            self.single and other.single,
            self.total_weight + other.total_weight,
            min(self.least_weight, other.least_weight),
            self.moments.merge(other.moments, other.count / max(self.count + other.count, 1)),
        )

    def in_brief(self) -> Targets:
        """A few heavy rows that stand for all: one for each class or, for a multilabel y, one in all."""
        if self.multilabel:
            return Targets(self.classes, np.ones((1, len(self.classes)), np.uint8), np.array([self.total_weight]))
        return Targets(self.classes, np.arange(len(self.classes), dtype=np.int32), self.totals)


def examples_of(batch: Batch, outputs: int) -> Dataset:
    return weighty(Dataset(batch.X, batch.y.values, outputs, batch.y.weights, None, batch.offset))
