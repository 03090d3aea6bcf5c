"""Unweighted statistics of X's columns. They steer solvers, and never change the objective."""

from typing import NamedTuple

import numpy as np

from .dataset import Dataset, compacted, occupied_columns, spread_out
from .kernels.plan import plan_for
from .loops.columns import summarise_columns, tally_columns


class Moments(NamedTuple):
    mean: np.ndarray
    variance: np.ndarray
    density: np.ndarray  # the share of entries that are not zero
    typical: np.ndarray  # roughly their geometric mean, which outliers barely move
    reach: np.ndarray  # bounds |x − mean|

    @property
    def square(self) -> np.ndarray:
        return self.variance + self.mean * self.mean

    def merge(self, other: Moments, share: float) -> Moments:
        """The moments of both sets of rows together, of which `other` describes the fraction `share`."""
        if share in (0, 1):
            return other if share else self
        step = other.mean - self.mean
        variance = (1 - share) * self.variance + share * other.variance + share * (1 - share) * step * step
        density = (1 - share) * self.density + share * other.density
        entry_share = np.minimum(share * other.density / np.where(density > 0, density, 1), 1)
        typical = self.typical ** (1 - entry_share) * other.typical**entry_share
        reach = np.maximum(self.reach + share * np.abs(step), other.reach + (1 - share) * np.abs(step))
        return Moments(self.mean + share * step, variance, density, typical, reach)


def sample_of(data: Dataset, rows: int) -> Dataset:
    """At least this many examples, or all."""
    return data if data.count < 2 * rows else data.subset(spread_out(data.count, data.count // rows))


class ColumnTally:
    """Gathers `Moments` from one batch of rows after another."""

    def __init__(self, features: int) -> None:
        self._table = np.zeros((features, 6))
        self.rows = 0

    def add(self, data: Dataset, sample: int) -> ColumnTally:
        """Counts at least `sample` rows, or all."""
        data = sample_of(data, sample)
        # In the order that the kernel wants, and a copy if joblib has mapped it read-only.
        self._table = np.require(self._table, requirements=["C" if data.sparse else "F", "W"])
        tally_columns(self._table if data.sparse else self._table.T, data, plan_for(data.X, 1).tally)
        self.rows += data.count
        return self

    def moments(self) -> Moments:
        return Moments(*summarise_columns(self._table, self.rows, None))

    def present(self) -> tuple[np.ndarray, Moments]:
        """The columns that have shown an entry other than zero, and their moments."""
        columns = np.flatnonzero(self._table[:, 0] != 0)
        return columns, Moments(*summarise_columns(self._table, self.rows, columns))


def present_moments(data: Dataset, sample: int) -> tuple[np.ndarray, Moments]:
    """`ColumnTally.present` for a sample. Among hashed features, it spares a table that would be nearly all idle."""
    data = sample_of(data, sample)
    if data.sparse and 4 * data.count * data.row_entries < data.X.shape[1]:
        X = data.X if data.rows is None else data.X[data.rows]
        columns = occupied_columns(X)
        X = compacted(X, columns)
        found, moments = (
            ColumnTally(len(columns)).add(Dataset(X, data.own_targets(), data.outputs), data.count).present()
        )
        return columns[found], moments
    return ColumnTally(data.X.shape[1]).add(data, data.count).present()
