"""The list of weights that a working set holds."""

import math

import numpy as np

from ..loops.column_store import ColumnStore
from .certificate import ROUNDING


class Selection:
    """A vector x has an entry for each weight, on columns as the store centres them. The intercepts are among them."""

    def __init__(self, marks: np.ndarray, store: ColumnStore, unpenalised: np.ndarray, total_weight: float) -> None:
        """`marks` is outputs × (features + 1), with the intercept last."""
        features = marks.shape[1] - 1
        self._shape = len(marks), features
        self.keys = marks.ravel().nonzero()[0]
        self.output_of, self.columns = np.divmod(self.keys, features + 1)
        store.fetch(self.columns)
        self.centres = store.centres_of(self.columns)
        is_intercept = self.columns == features
        self.intercepts, self.own = is_intercept.nonzero()[0], (~is_intercept).nonzero()[0]
        self.places = (self.keys - self.output_of)[self.own]  # of its own, in outputs × features
        self.free = (
            (is_intercept | np.isin(self.columns, unpenalised)).nonzero()[0] if len(unpenalised) else self.intercepts
        )
        self.rounding = is_intercept * (ROUNDING * total_weight)  # of their products with a dual point

    def lenient(self) -> np.ndarray:
        """A `rounding` that forgives the unpenalised weights any product."""
        rounding = self.rounding.copy()
        rounding[self.free] = math.inf
        return rounding

    def aligned(self, other: Selection, x: np.ndarray) -> np.ndarray:
        """Another selection's vector, with 0 for the weights that it lacks."""
        if other is self:
            return x
        if not len(x):
            return np.zeros(len(self.keys))
        at = other.keys.searchsorted(self.keys)
        return x.take(at, mode="clip") * (other.keys.take(at, mode="clip") == self.keys)

    def vector(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        x = np.zeros(len(self.keys))
        x[self.own] = coef.take(self.places)
        if len(self.intercepts):
            x[self.intercepts] = intercept + np.bincount(self.output_of, x * self.centres, len(coef))
        return x

    def model(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights and intercepts on X as it is. The intercept's column has a centre of −1."""
        coef = np.zeros(self._shape)
        coef.put(self.places, x[self.own])
        return coef, np.bincount(self.output_of, x * self.centres, len(coef)) * -1.0
