"""Neighbouring fits of a path, as arrays: one by one, small fits would cost more in Python than in the solver."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .problem import Solution

NO_WEIGHTS = np.empty(0)


class Stretch(NamedTuple):
    solutions: Sequence[Solution]  # without their weights and intercepts
    width: int  # the number of features
    features: np.ndarray  # ascending: all, or the few that have any weight
    weights: np.ndarray  # fits × outputs × those features
    intercepts: np.ndarray  # fits × outputs

    @classmethod
    def of(cls, solutions: Sequence[Solution]) -> Stretch:
        weights, intercepts = (
            np.array([each.coef for each in solutions]),
            np.array([each.intercept for each in solutions]),
        )
        features, width = cls.features_for((weights != 0).any(axis=(0, 1))), weights.shape[2]
        bare = [replace(each, coef=NO_WEIGHTS, intercept=NO_WEIGHTS, hint=None) for each in solutions]
        return cls(
            bare, width, features, weights if len(features) == width else weights.take(features, axis=2), intercepts
        )

    @staticmethod
    def features_for(used: np.ndarray) -> np.ndarray:
        return np.arange(len(used)) if 4 * np.count_nonzero(used) > len(used) else used.nonzero()[0]

    def model(self, fit: int) -> tuple[np.ndarray, np.ndarray]:
        coef = np.zeros((self.weights.shape[1], self.width))
        coef[:, self.features if len(self.features) < self.width else slice(None)] = self.weights[fit]
        return coef, self.intercepts[fit]
