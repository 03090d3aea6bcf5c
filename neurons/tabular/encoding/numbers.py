"""Numbers as standardised features."""

from dataclasses import dataclass, field

import numpy as np

from ...errors import InputError, quoted
from ..reading import Batch
from .fields import are_indices, nothing

_BLOCK_CELLS = 1 << 16


@dataclass(eq=False)
class Numbers:
    """A table's columns whose canonical values are numbers or all columns of an array.

    A missing value becomes the mean, and raises a flag.
    """

    columns: list[str]
    standardise: bool
    mean: np.ndarray = field(default_factory=nothing)
    scale: np.ndarray = field(default_factory=nothing)
    flagged: np.ndarray = field(default_factory=nothing)  # the columns in which training met a missing value

    def __post_init__(self) -> None:
        self.entries = 0
        self._count, self._weight, self._sum, self._squares = np.zeros((4, len(self.columns)))
        self._origin = np.full(len(self.columns), np.nan)
        self._pending = np.zeros((0, len(self.columns)))

    def names(self) -> list[str]:
        return self.columns + [f"{self.columns[at]} is missing" for at in self.flagged]

    @property
    def width(self) -> int:
        return len(self.columns) + len(self.flagged)

    def learn(self, batch: Batch) -> None:
        """Rows are added up in blocks of a fixed size, so that the sums don't depend on where a reader cuts them."""
        values, size = self._values(batch), max(64, _BLOCK_CELLS // len(self.columns))
        if batch.weights is not None:  # they ride along, as a last column
            values = np.column_stack([values, batch.weights])
        start = size - len(self._pending)
        self._pending = np.concatenate([self._pending.reshape(-1, values.shape[1]), values[:start]])
        while len(self._pending) == size:
            self._add(self._pending)
            self._pending, start = values[start : start + size], start + size

    def _add(self, block: np.ndarray) -> None:
        block, weights = np.hsplit(block, [len(self.columns)])
        values = np.array(block, order="F" if len(block) > block.shape[1] else "C")
        absent = np.isnan(values)
        # Sums are taken about each column's first value, so that a large offset costs no precision.
        first = values[absent.argmin(axis=0), np.arange(len(self.columns))]
        self._origin = np.where(np.isnan(self._origin), first, self._origin)
        with np.errstate(over="ignore", invalid="ignore"):
            values -= self._origin
            values[absent] = 0
            weighted = values * weights if weights.size else values
            self._sum += weighted.sum(axis=0)
            self._squares += np.einsum("ij,ij->j", weighted, values)
        self._count += (count := len(values) - np.count_nonzero(absent, axis=0))
        self._weight += (weights * ~absent).sum(axis=0) if weights.size else count
        self.entries += values.size

    def finish(self) -> None:
        if len(self._pending):
            self._add(self._pending)
        self._pending = np.zeros((0, len(self.columns)))
        if not np.isfinite(self._squares).all():
            raise InputError(
                f"Column {quoted(self.columns[np.isfinite(self._squares).argmin()])} has numbers too large to square."
            )
        count = np.where(self._weight > 0, self._weight, 1)
        deviation = np.sqrt(np.maximum(self._squares / count - (self._sum / count) ** 2, 0))
        self.mean = np.nan_to_num(self._origin) + self._sum / count
        self.scale = np.where(self.standardise & (deviation > 0), deviation, 1.0)
        self.flagged = np.flatnonzero(self._count < self.entries // len(self.columns))
        self.entries += int(self.entries - self._count.sum())

    def transform(self, batch: Batch) -> np.ndarray:
        values = self._values(batch)
        absent = np.isnan(values)
        np.copyto(values, self.mean, where=absent)
        if self.standardise:
            values -= self.mean
            values /= self.scale
        return np.concatenate([values.T, absent.T[self.flagged]]).T if len(self.flagged) else values

    def _values(self, batch: Batch) -> np.ndarray:
        if batch.matrix is None:
            return np.array([batch.columns[name] for name in self.columns]).T
        if batch.matrix.shape[1] != len(self.columns):
            raise InputError(f"{batch.reader.origin} has {batch.matrix.shape[1]:,} columns, not {len(self.columns):,}.")
        return batch.matrix.astype(np.float64)

    def is_sound(self) -> bool:
        size = len(self.columns)
        return (
            self.mean.shape == self.scale.shape == (size,)
            and bool(self.scale.all())
            and are_indices(self.flagged, size)
        )
