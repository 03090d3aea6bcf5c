"""A number's curve: a line through heights at some of its quantiles, flat beyond the first and the last."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...fastcore import evaluate_lines, locate
from ..reading import Batch
from .blocks import Slots

MAX_KNOTS = 1024


@dataclass(eq=False)
class Curve:
    """Its features are functions of a value's rank, so a heavy tail is no wider than any other stretch of the rows.

    They are the Faber-Schauder basis: a ramp over all ranks, a hat over all ranks, a hat over each half, and so on. So
    a row has one feature at each depth, and a penalty that grows with the depth makes the curve smooth. All are 0 for
    a missing value.
    """

    column: str
    knots: np.ndarray  # rising values
    ranks: np.ndarray  # of the knots, rising from 0 to 1
    depth: int  # of the narrowest hats. The ramp is at 0

    def names(self) -> list[str]:
        return [f"{self.column} by rank", *(f"{self.column} near {self.knots[peak]:.10g}" for peak in self.hats[:, 1])]

    @property
    def width(self) -> int:
        return 1 + len(self.hats)

    @property
    def slots(self) -> int:
        return self.segments[0].shape[1]

    def heights(self, coef: np.ndarray) -> np.ndarray:
        """Outputs × knots: what the curve adds to each score there, given its features' weights."""
        return coef @ self.basis

    def transform(self, batch: Batch) -> Slots:
        indices, values = evaluate_lines(*locate(batch.columns[self.column], self.knots), *self.segments)
        return Slots(indices, values, (len(batch), self.width))

    @cached_property
    def hats(self) -> np.ndarray:
        """Each hat's first, highest and last knot, and its depth."""
        ranks = self.ranks.tolist()
        hats, spans = [], [(0, len(ranks) - 1)]
        for depth in range(1, self.depth + 1):
            wide, spans = [(first, last) for first, last in spans if last - first > 1], []
            for first, last in wide:
                middle = (ranks[first] + ranks[last]) / 2
                peak = bisect_left(ranks, middle, first + 1, last - 1)
                peak -= peak > first + 1 and middle - ranks[peak - 1] < ranks[peak] - middle
                hats.append((first, peak, last, depth))
                spans += (first, peak), (peak, last)
        return np.array(hats, np.intp).reshape(-1, 4)

    @cached_property
    def basis(self) -> np.ndarray:
        """Features × knots."""
        first, peak, last = self.ranks[self.hats.T[:3], None]
        hats = np.minimum((self.ranks - first) / (peak - first), (last - self.ranks) / (last - peak))
        return np.concatenate([[self.ranks - 0.5], np.maximum(hats, 0)])

    @cached_property
    def segments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Segments × depths: the feature there, its value at the left knot, and its rise to the right one.

        A last segment, with no feature, is for missing values.
        """
        depths = np.append(0, self.hats[:, 3])
        lefts, rights = self.basis[:, :-1], self.basis[:, 1:]
        features, segments = np.nonzero((lefts != 0) | (rights != 0))
        indices = np.full((len(self.knots), depths[-1] + 1), -1, np.int32)
        left, rise = np.zeros((2, *indices.shape))
        places = segments, depths[features]
        indices[places], left[places], rise[places] = (
            features,
            lefts[features, segments],
            np.diff(self.basis)[features, segments],
        )
        return indices, left, rise

    def is_sound(self) -> bool:
        return (
            self.knots.ndim == 1
            and self.knots.shape == self.ranks.shape
            and self.knots.dtype == self.ranks.dtype == np.float64
            and 2 <= len(self.knots) <= MAX_KNOTS
            and 0 <= self.depth <= MAX_KNOTS
            and bool((np.diff(self.knots) > 0).all() and (np.diff(self.ranks) > 0).all())
        )


def quantile_knots(values: np.ndarray, segments: int) -> tuple[np.ndarray, np.ndarray]:
    """Values that cut the rows into about so many equal parts, and their ranks.

    A spike, such as a mass of zeros, gets the values on both its sides as knots too, so that the curve can jump there.
    It takes no knots from the other values, and no more than half of the ranks.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < 2:
        return distinct, np.zeros(len(distinct))
    counts = np.minimum(counts, counts.sum() - counts)
    ranks = counts.cumsum() - counts / 2
    if len(distinct) > segments + 1:
        shares = np.minimum(counts, counts.sum() / segments)
        middles = shares.cumsum() - shares / 2
        quantiles = np.interp(np.linspace(middles[0], middles[-1], segments + 1), middles, np.arange(len(distinct)))
        spikes = np.flatnonzero(counts > max(2 / segments, 0.1) * counts.sum())
        chosen = np.concatenate([quantiles.round().astype(np.intp), spikes - 1, spikes, spikes + 1])
        chosen = np.unique(chosen.clip(0, len(distinct) - 1))
        distinct, ranks = distinct[chosen], ranks[chosen]
    return distinct, (ranks - ranks[0]) / (ranks[-1] - ranks[0])
