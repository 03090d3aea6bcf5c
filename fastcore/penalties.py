"""The penalty: an elastic net or a group lasso, within bounds. Its formulas are in `loops/terms.pyx`."""

import math
from dataclasses import dataclass

import numpy as np

from .loops.penalty_table import PenaltyTable
from .loops.terms import Terms


@dataclass(slots=True)
class Penalty:
    """Σ l1 · f · σ · |w|  +  l2 · f · σ² · w² / 2 over the weights, where lower ≤ w ≤ upper.

    Each array has an entry for each feature, which holds for all outputs: the `factor` f, the `scale` σ, the bounds,
    and the number of its group. With `groups`, which exclude bounds, the first sum is instead one over the groups, of
    l1 · √(its features) · the Euclidean norm of all its f · σ · w.
    """

    l1: float = 0.0
    l2: float = 0.0
    factor: np.ndarray | None = None
    scale: np.ndarray | None = None
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None
    groups: np.ndarray | None = None

    @property
    def strength(self) -> float:
        return self.l1 + self.l2

    @property
    def is_bounded(self) -> bool:
        return self.lower is not None or self.upper is not None

    @property
    def is_smooth(self) -> bool:
        return not (self.l1 or self.is_bounded)

    @property
    def is_ridge(self) -> bool:
        """A multiple of |W|², which no rotation of X changes."""
        return self.l2 > 0 and self.is_smooth and self.factor is None and self.scale is None

    @property
    def is_grouped(self) -> bool:
        return self.groups is not None and self.l1 > 0

    def at(self, l1: float, l2: float) -> Penalty:
        return Penalty(l1, l2, *self._arrays())

    def take(self, features: np.ndarray) -> Penalty:
        """For some features, and whole groups."""
        return Penalty(self.l1, self.l2, *(None if part is None else part[features] for part in self._arrays()))

    def is_like(self, other: Penalty) -> bool:
        """Whether each is a multiple of the other."""
        ratios = (self.l1 * other.l2, self.l2 * other.l1)
        if (self.strength > 0) != (other.strength > 0) or not math.isclose(*ratios, rel_tol=1e-14):
            return False
        pairs = zip(self._arrays(), other._arrays(), strict=True)
        return all(a is b if a is None or b is None else np.array_equal(a, b) for a, b in pairs)

    def copy(self) -> Penalty:
        return Penalty(self.l1, self.l2, *(None if part is None else part.copy() for part in self._arrays()))

    def without_ridge(self) -> Penalty:
        return self.at(self.l1, 0.0)

    def _arrays(self) -> tuple[np.ndarray | None, ...]:
        return self.factor, self.scale, self.lower, self.upper, self.groups

    def thresholds(self) -> np.ndarray | float:
        """What multiplies each feature's |w|, or its w within a group's norm."""
        sizes = None if self.groups is None or not self.l1 else np.sqrt(np.bincount(self.groups)[self.groups])
        return _product(self.l1, self.factor, self.scale, sizes)

    def ridges(self) -> np.ndarray | float:
        """What multiplies each feature's w² / 2."""
        return _product(self.l2, self.factor, self.scale, self.scale)

    def unpenalised(self, features: int) -> np.ndarray:
        """The features whose weights can grow for ever at no cost."""
        if (self.l1 or self.l2) and self.factor is None:
            return np.zeros(0, np.int64)
        free = np.ones(features, bool) if self.factor is None or not (self.l1 or self.l2) else self.factor == 0
        if self.lower is not None and self.upper is not None:
            free &= np.isinf(self.upper - self.lower)
        return np.flatnonzero(free)

    def table(self, features: int) -> PenaltyTable:
        groups = self.groups if self.l1 else None
        return PenaltyTable(features, self.thresholds(), self.ridges(), self.lower, self.upper, groups)

    def on(self, columns: np.ndarray, features: int) -> Terms:
        """For a list of weights, given by their columns. Column `features` is the intercept's, and has no penalty."""
        return Terms(self.table(features), columns)

    def value(self, coef: np.ndarray) -> float:
        outputs, features = coef.shape
        return self.on(np.tile(np.arange(features), outputs), features).value(np.ascontiguousarray(coef, float))

    def ridge_gap(self, coef: np.ndarray, products: np.ndarray) -> float:
        """The Fenchel-Young gap of a penalty that `is_ridge`, with no `Terms`: those cost more for many weights."""
        slope = (self.l2 * coef + products).ravel("K")
        return float(slope.dot(slope) / (2 * self.l2))

    def clip(self, coef: np.ndarray) -> np.ndarray:
        return np.clip(coef, self.lower, self.upper) if self.is_bounded else coef

    def kkt_violation(self, gradient: np.ndarray) -> np.ndarray:
        """For each weight, the loss's slope as a multiple of what the penalty can hold at 0. Above 1, it must move."""
        return self.table(gradient.shape[1]).violations(gradient)

    def best_shift(self, coef: np.ndarray) -> np.ndarray:
        """For each feature, what to take from all outputs' weights alike so that the penalty is least."""
        shift = coef.mean(axis=0)
        if self.l1 and self.groups is None:
            # It is the median of the weights and of the shifts that would be best between each two of them.
            outputs, (l1, l2, _) = len(coef), np.broadcast_arrays(self.thresholds(), self.ridges(), shift)
            pull = l1 * np.sign(coef).sum(axis=0) + l2 * outputs * shift
            off = np.flatnonzero(np.abs(pull) > l1 * (outputs - np.count_nonzero(coef, axis=0)))
            ratio = l1[off] / np.maximum(l2[off], 1e-100 * l1[off] + 1e-300)
            rests = shift[off] + np.outer(np.arange(-outputs, outputs + 1, 2) / outputs, ratio)
            shift *= l1 == 0
            shift[off] = np.sort(np.vstack([coef[:, off], rests]), axis=0)[outputs]
        if self.lower is not None:
            shift = np.minimum(shift, coef.min(axis=0) - self.lower)
        return shift if self.upper is None else np.maximum(shift, coef.max(axis=0) - self.upper)


def _product(value: np.ndarray | float, *factors: np.ndarray | None) -> np.ndarray | float:
    for factor in factors:
        if factor is not None:
            value = value * factor
    return value
