"""The interaction of two columns: a table with a weight for each of their bins' combinations."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..reading import Batch
from ..values import Vocabulary
from .blocks import OneHot


@dataclass(eq=False)
class Bins:
    """A category column's levels, or a number's stretches: its bin is how many edges are at most the number."""

    column: str
    edges: np.ndarray = field(default_factory=lambda: np.zeros(0))
    levels: list[str] = field(default_factory=list)
    spellings: dict[str, str] = field(default_factory=dict)  # as in `Categories`
    is_date: bool = False  # then the edges are days since 1970

    @property
    def size(self) -> int:
        return len(self.levels) or len(self.edges) + 1

    def names(self) -> list[str]:
        if self.levels:
            return [f"{self.column} = {level}" for level in self.levels]
        name, edges = self.column, [f"{edge:.10g}" for edge in self.edges]
        if self.is_date:
            edges = np.datetime_as_string((self.edges * 86_400).round().astype("M8[s]"), "auto").tolist()
        between = (f"{low} ≤ {name} < {high}" for low, high in pairwise(edges))
        return [f"{name} < {edges[0]}", *between, f"{name} ≥ {edges[-1]}"]

    def of(self, batch: Batch) -> np.ndarray:
        """Each row's bin, or -1 for a value that is missing or new."""
        values = batch.columns[self.column]
        if self.levels:
            return values.spread(self.vocabulary.positions(values.values).astype(np.int32), -1)
        bins = -np.isnan(values).view(np.int8)
        for edge in self.edges:  # they are few, so this beats a search
            bins += values >= edge
        return bins.astype(np.int32)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.levels, self.spellings)

    def is_sound(self) -> bool:
        are_rising = self.edges.ndim == 1 and len(self.edges) < 128 and bool((np.diff(self.edges) > 0).all())
        return are_rising and bool(self.levels) != bool(len(self.edges))


@dataclass(eq=False)
class Pair:
    """One feature for each cell of the table. A row that has no bin on either axis has none."""

    axes: list[Bins]
    slots = 1  # a row's most features

    def names(self) -> list[str]:
        first, second = (axis.names() for axis in self.axes)
        return [f"{one} and {other}" for one in first for other in second]

    @property
    def width(self) -> int:
        return self.axes[0].size * self.axes[1].size

    def transform(self, batch: Batch) -> OneHot:
        return OneHot(self.cells(*(axis.of(batch) for axis in self.axes)), (len(batch), self.width))

    def cells(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.where((first | second) < 0, -1, first * self.axes[1].size + second)

    def is_sound(self) -> bool:
        return len(self.axes) == 2 and all(axis.is_sound() for axis in self.axes)
