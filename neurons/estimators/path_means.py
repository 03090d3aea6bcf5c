"""Averages the folds' paths in bounded memory."""

import math

import numpy as np

_ENTRIES = 1 << 22

Place = tuple[int, int]  # in the grid of l1_ratios × Cs


class PathMeans:
    """Follows every feature if there is room. Otherwise each solution of the first fold adds its strongest features,
    whose earlier weights are then known from the other folds only.
    """

    def __init__(self, grid: Place, outputs: int, features: int) -> None:
        self._points, self._added, self._shape = math.prod(grid), 0, (outputs, features)
        self._room = min(features, max(1, _ENTRIES // (self._points * outputs)))
        self._features = np.arange(features if self._room == features else 0)
        self._totals = np.zeros((*grid, outputs, self._room))
        self._counts = np.zeros((*grid, 1, self._room), np.int32)
        self._intercepts: dict[Place, list[np.ndarray]] = {}

    def followed(self, coef: np.ndarray) -> np.ndarray:
        """The part of `coef` to `add`. Once the first fold is through, any thread may ask."""
        if self._added < self._points:
            self._added += 1
            vacancies = self._room * self._added // self._points - len(self._features)
            if vacancies > 0:
                strength = np.einsum("kj,kj->j", coef, coef)
                strength[self._features] = 0
                strongest = np.argpartition(strength, -vacancies)[-vacancies:]
                self._features = np.append(self._features, strongest[strength[strongest] > 0])
        return coef[:, self._features]

    def add(self, place: Place, followed: np.ndarray, intercept: np.ndarray | None) -> None:
        self._totals[place][:, : followed.shape[1]] += followed
        self._counts[place][:, : followed.shape[1]] += 1
        if intercept is not None:
            self._intercepts.setdefault(place, []).append(intercept)

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """The grid × outputs × features followed, with NaN where no fold told the weight; and those features."""
        order = np.argsort(self._features)
        means = self._totals[..., order]
        with np.errstate(invalid="ignore"):
            means /= self._counts[..., order]
        return means, self._features[order]

    def model_at(self, place: Place) -> tuple[np.ndarray, np.ndarray]:
        """The mean weights and intercepts, or 0 where unknown. They are nearer the fit to all rows than a fold's."""
        coef, intercepts = np.zeros(self._shape), self._intercepts.get(place)
        if not intercepts:
            return coef, np.zeros(len(coef))
        coef[:, self._features] = (self._totals[place] / np.maximum(self._counts[place], 1))[:, : len(self._features)]
        return coef, np.mean(intercepts, axis=0)
