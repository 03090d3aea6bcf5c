"""Averages the folds' coefficient paths in bounded memory."""

import math

import numpy as np

_ENTRIES = 1 << 22


class PathMeans:
    """Follows every feature if there is room. Otherwise each solution of the first fold adds its strongest features,
    whose earlier weights are then known from the other folds only.
    """

    def __init__(self, grid: tuple[int, int], outputs: int, features: int) -> None:
        self._points, self._added = math.prod(grid), 0
        self._room = min(features, max(1, _ENTRIES // (self._points * outputs)))
        self._features = np.arange(features if self._room == features else 0)
        self._totals = np.zeros((*grid, outputs, self._room))
        self._counts = np.zeros((*grid, 1, self._room), np.int32)

    def add(self, place: tuple[int, int], coef: np.ndarray) -> None:
        self._added += 1
        vacancies = min(self._room, self._room * self._added // self._points) - len(self._features)
        if vacancies > 0:
            strength = np.einsum("kj,kj->j", coef, coef)
            strength[self._features] = 0
            strongest = np.argpartition(strength, -vacancies)[-vacancies:]
            self._features = np.append(self._features, strongest[strength[strongest] > 0])
        followed = len(self._features)
        self._totals[place][:, :followed] += coef[:, self._features]
        self._counts[place][:, :followed] += 1

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """The grid × outputs × features followed, with NaN where no fold told the weight; and those features."""
        order = np.argsort(self._features)
        means = self._totals[..., order]
        with np.errstate(invalid="ignore"):
            means /= self._counts[..., order]
        return means, self._features[order]
