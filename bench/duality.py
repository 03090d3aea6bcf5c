"""The losses and the penalty by which answers are judged, each with its convex conjugate. None of it is the product's.

Scores Z, targets Y (zeros and ones) and derivatives G are rows × outputs, and s holds the rows' weights. For any G,

    Σ s·(G·offset − loss*(G)) − penalty*(−Xᵀ(s·G))

is at most the summed objective, provided that Σ s·G = 0 where there is an intercept (Fenchel duality).
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

Array = np.ndarray
LossName = Literal["log", "squared", "squared_hinge"]
ROUNDING = 1e-9  # by which a weight may pass its bound


def _balance_signs(G: Array, Y: Array, s: Array) -> Array:
    """Shrinks the heavier sign in each column. Shrinking keeps G in the conjugate's domain."""
    up, down = s @ G.clip(min=0), -s @ G.clip(max=0)
    return G * np.minimum(up, down) / np.where(G > 0, up, down).clip(min=1e-300)


def _balance_classes(G: Array, Y: Array, s: Array) -> Array:
    """Mixes the probabilities with as little as it takes of one common distribution."""
    actual, predicted = s @ Y / s.sum(), s @ (Y + G) / s.sum()
    kept = min(1, (actual / predicted.clip(min=1e-300)).min())
    return kept * (Y + G) + (actual - kept * predicted) - Y


def _entropy(P: Array) -> Array:
    return special.entr(P.clip(min=0)).sum(axis=1)  # only rounding takes P below zero


class Loss(NamedTuple):
    value: Callable[[Array, Array], Array]  # of Z and Y, for each row
    derivative: Callable[[Array, Array], Array]
    conjugate: Callable[[Array, Array], Array]  # of G and Y, for each row
    balanced: Callable[[Array, Array, Array], Array] = _balance_signs  # a G nearby with Σ s·G = 0


LOSSES = {
    "log": Loss(
        lambda Z, Y: np.logaddexp(0, Z * (1 - 2 * Y)).sum(axis=1),
        lambda Z, Y: special.expit(Z) - Y,
        lambda G, Y: -_entropy(abs(G)) - _entropy(1 - abs(G)),
    ),
    "softmax": Loss(
        lambda Z, Y: -(Y * special.log_softmax(Z, axis=1)).sum(axis=1),
        lambda Z, Y: special.softmax(Z, axis=1) - Y,
        lambda G, Y: -_entropy(Y + G),
        _balance_classes,
    ),
    "squared": Loss(
        lambda Z, Y: ((Z - (2 * Y - 1)) ** 2).sum(axis=1) / 2,
        lambda Z, Y: Z - (2 * Y - 1),
        lambda G, Y: (G * (2 * Y - 1) + G**2 / 2).sum(axis=1),
    ),
    "squared_hinge": Loss(
        lambda Z, Y: ((1 - Z * (2 * Y - 1)).clip(min=0) ** 2).sum(axis=1),
        lambda Z, Y: 2 * (1 - 2 * Y) * (1 - Z * (2 * Y - 1)).clip(min=0),
        lambda G, Y: (G * (2 * Y - 1) + G**2 / 4).sum(axis=1),
    ),
}


class Penalty(NamedTuple):
    """The elastic net on W · scale, within bounds that hold zero. W and the pull on it are outputs × features.

    With `groups`, the L1 part is the sum of sqrt(features in a group) · the Euclidean norm of its weights.
    """

    l1: float
    l2: float
    scale: Array | float
    lower: Array | float
    upper: Array | float
    groups: Array | None  # numbered from 0

    def value(self, W: Array) -> float:
        if np.any(self.lower > W + ROUNDING) or np.any(self.upper < W - ROUNDING):
            return np.inf
        sizes, factors = self._sizes(W * self.scale)
        return float(self.l1 * np.sum(factors * sizes) + self.l2 * np.sum(sizes**2) / 2)

    def zeroing_l1(self, pull: Array) -> float:
        """The least `l1` that holds back every weight which no bound would stop."""
        sizes, factors = self._sizes(pull / self.scale)
        return float(np.max(sizes / factors, where=np.isinf(self._room(pull)), initial=0))

    def feasible_share(self, pull: Array) -> float:
        """How much of the pull keeps the conjugate finite."""
        return 1.0 if self.l2 or (needed := self.zeroing_l1(pull)) <= self.l1 else self.l1 / needed

    def conjugate(self, pull: Array) -> float:
        """The most that pull · W − value(W) can be, for a feasible pull."""
        sizes, factors = self._sizes(pull / self.scale)
        surplus, room = (sizes - self.l1 * factors).clip(min=0), self._room(pull)
        best = np.minimum(surplus / self.l2, room) if self.l2 else np.where(np.isinf(room), 0, room)
        return float(np.sum(surplus * best - self.l2 * best**2 / 2))

    def _sizes(self, W: Array) -> tuple[Array, Array | float]:
        if self.groups is None:
            return abs(W), 1.0
        return np.sqrt(np.bincount(self.groups, (W**2).sum(axis=0))), np.sqrt(np.bincount(self.groups))

    def _room(self, pull: Array) -> Array | float:
        """How far each scaled weight may follow the pull. Groups ignore bounds, which only loosens the lower bound."""
        return np.where(pull > 0, self.upper, -self.lower) * self.scale if self.groups is None else np.inf
