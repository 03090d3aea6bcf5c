"""Keeps the weights along paths, in bounded memory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..fastcore import Stretch

_ENTRIES = 1 << 22


def room_for(fits: int, outputs: int) -> int:
    """The features that can be kept for each of so many fits."""
    return max(1, _ENTRIES // (fits * outputs))


class KeptFit(NamedTuple):
    features: np.ndarray
    weights: np.ndarray  # outputs × those features
    others: float  # the weight of the rest: 0, or NaN if some were too many to keep
    intercept: np.ndarray

    def coef(self, features: int) -> np.ndarray:
        """With 0 where a weight was not kept."""
        coef = np.zeros((len(self.weights), features))
        coef[:, self.features] = self.weights
        return coef


def keep(stretch: Stretch, room: int) -> Iterator[KeptFit]:
    """Each fit's strongest features."""
    for weights, intercept in zip(stretch.weights, stretch.intercepts, strict=True):
        if len(stretch.features) <= room:
            yield KeptFit(stretch.features, weights, 0.0, intercept)
            continue
        strength = np.einsum("kj,kj->j", weights, weights)
        kept, others = np.flatnonzero(strength), 0.0
        if len(kept) > room:
            kept, others = np.argpartition(strength, -room)[-room:], np.nan
        yield KeptFit(stretch.features[kept], weights[:, kept], others, intercept)


def tabulate(fits: list[KeptFit], chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fits × outputs × some features, and those: all if there is room, or else first the `chosen` model's strongest."""
    outputs, count = chosen.shape
    features, room = np.arange(count), room_for(len(fits), outputs)
    if count > room:
        largest = np.zeros(count)
        for fit in fits:
            largest[fit.features] = np.maximum(largest[fit.features], np.abs(fit.weights).max(axis=0))
        used = np.flatnonzero((largest > 0) | chosen.any(axis=0))
        features = np.sort(used[np.lexsort([largest[used], np.abs(chosen[:, used]).max(axis=0)])[-room:]])
    elif all(len(fit.features) == count and not fit.others for fit in fits):
        return np.array([fit.weights for fit in fits]), features
    places = np.full(count, -1)
    places[features] = np.arange(len(features))
    table = np.empty((len(fits), outputs, len(features)))
    for weights, fit in zip(table, fits, strict=True):
        at = places[fit.features]
        weights[:] = fit.others
        weights[:, at[at >= 0]] = fit.weights[:, at >= 0]
    return table, features
