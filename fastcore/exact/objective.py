"""The objective, in centred coordinates and in a precision that suits the data."""

import math
from typing import NamedTuple

import numpy as np

from ..dataset import NotFiniteError
from ..loops.curvature import add_penalty
from ..losses import Loss
from .problem import Problem
from .sums import Evaluation, Frame, Request, Sums

_ABSENT = 1e-18  # the probability given to a class that has no weight
_SINGLE_OFFSET = 30.0  # means of more spreads than this would cost float32 sums too many digits
_DOUBLE_OFFSET = 1e3
_LEAST_SPREAD = 1e-3  # keeps the diagonal of a constant column above 0
_SINGLE_TOLERANCE = 1e-6
_SINGLE_SQUARES = (1e-20, 1e20)


class Point(NamedTuple):
    parameters: np.ndarray
    value: float
    loss: float
    gradient: np.ndarray  # of all but the L1 penalty
    sums: Evaluation


class Objective:
    def __init__(self, sums: Sums, problem: Problem, *, precise: bool = False) -> None:
        self.sums, self.loss, self.fit_intercept = sums, problem.loss, problem.fit_intercept
        self.features, self.shape = sums.features, (sums.outputs, sums.features + problem.fit_intercept)
        factor = np.zeros(self.shape[1])
        factor[: self.features] = 1 if problem.factor is None else problem.factor
        self.l2, self.l1 = problem.l2 * factor, problem.l1 * factor if problem.l1 else None
        self.unpenalised = not (problem.l1 or problem.l2) or (problem.factor is not None and not problem.factor.any())

        moments = sums.moments
        self.squares = moments.square
        if not np.isfinite(self.squares.sum()):
            raise NotFiniteError
        # The share of a column's mean square that centring leaves.
        self.spread = (moments.variance + 1e-300) / (self.squares + 1e-300)
        offset = (self.spread.min() + 1e-300) ** -0.5
        if sums.single and not precise:
            present = self.squares[self.squares > 0]
            extreme = len(present) and not _SINGLE_SQUARES[0] < present.min() <= present.max() < _SINGLE_SQUARES[1]
            precise = bool(offset > _SINGLE_OFFSET or problem.tolerance < _SINGLE_TOLERANCE or extreme)
        self.single = sums.single and not precise
        centre = moments.mean if self.fit_intercept else np.zeros(self.features)
        if self.single:
            centre = centre.astype(np.float32).astype(float)
        # Without an intercept, X can't be centred. A diagonal curvature then takes the mean as a term of its own.
        self.stiff_mean = moments.mean if not self.fit_intercept and (sums.outputs == 1 or not problem.l1) else None
        if not self.fit_intercept:
            self.spread = np.ones(self.features) if self.stiff_mean is None else np.maximum(self.spread, _LEAST_SPREAD)
        shifted = bool(self.fit_intercept and offset > _DOUBLE_OFFSET and not sums.sparse)
        self.frame = Frame(problem.loss, problem.fit_intercept, centre, not self.single, shifted)

        self.shares = sums.class_totals / sums.total_weight
        outputs = sums.outputs  # a bound on the value at `blank`:
        self.blank_value = 1e-6 + (math.log(outputs) if self.loss.coupled else outputs * math.log(2))
        # Each column's mean square if it had no outliers.
        self.typical_squares = moments.density * moments.typical * moments.typical
        # Added to the diagonal of a summed Hessian: the ridge, and the floor times the objective. Below that, a
        # column's gradient is rounding error.
        self.ridge, self.floor = self.l2 * sums.total_weight, np.zeros(self.shape[1])
        self.floor[: self.features] = np.minimum(self.typical_squares, moments.variance if shifted else self.squares)
        self.floor *= (2e-10 if self.single else 2e-17) * sums.total_weight
        self.ridge += (self.floor == 0) * (1e-30 * sums.total_weight)  # the intercept, and columns that seem constant

    def blank_bends(self) -> np.ndarray:
        """Each output's curvature at `blank`."""
        outputs = len(self.shares)
        if not self.loss.probabilistic:
            return np.full(outputs, self.loss.curvature)
        shares = self.shares if self.fit_intercept else np.full(outputs, 1 / outputs if self.loss.coupled else 0.5)
        return shares * (1 - shares) + _ABSENT

    def blank(self) -> np.ndarray:
        """The best parameters that ignore X."""
        parameters = np.zeros(self.shape)
        if self.fit_intercept:
            parameters[:, -1] = blank_intercepts(self.loss, self.shares)
        return parameters

    @property
    def rounding(self) -> float:
        return 6e-8 if self.single else 1.1e-16

    def refine(self) -> bool:
        """Goes over to float64. Returns whether that is a change."""
        changed, self.single = self.single, False
        if changed:
            self.frame = self.frame._replace(precise=True)
        return changed

    def at(self, parameters: np.ndarray, request: Request) -> Point:
        sums = self.sums.evaluate(self.frame, parameters, request)
        loss = sums.loss / self.sums.total_weight
        penalty = add_penalty(sums.gradient, self.sums.total_weight, parameters, self.l2, self.l1)
        return Point(parameters, loss + penalty, loss, sums.gradient, sums)

    def slope(self, point: Point) -> np.ndarray:
        """The shortest subgradient: zero at the minimum."""
        if self.l1 is None:
            return point.gradient
        w, g = point.parameters, point.gradient
        return g + np.where(w == 0, np.clip(-g, -self.l1, self.l1), np.copysign(self.l1, w))

    def levelled(self, parameters: np.ndarray) -> np.ndarray:
        """Softmax ignores what is added to a column's weights for all classes alike, and steps barely move that way.
        So under L1, each column is shifted to where its penalty is least: the median of its weights and of
        the shifts that would be best between each two of them.
        """
        if self.l1 is None or not self.loss.coupled:
            return parameters
        outputs = len(parameters)
        pull = self.l1 * np.sign(parameters).sum(axis=0) + self.l2 * parameters.sum(axis=0)
        off = np.flatnonzero(np.abs(pull) > self.l1 * (outputs - np.count_nonzero(parameters, axis=0)))
        if len(off):
            weights, ratio = parameters[:, off], self.l1[off] / np.maximum(self.l2[off], 1e-100 * self.l1[off])
            rests = weights.mean(axis=0) + np.outer(np.arange(-outputs, outputs + 1, 2) / outputs, ratio)
            parameters[:, off] = weights - np.sort(np.vstack([weights, rests]), axis=0)[outputs]
        return parameters

    def parameters_of(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        parameters = np.empty(self.shape)
        parameters[:, : self.features] = coef
        if self.fit_intercept:
            parameters[:, -1] = intercept + coef.dot(self.frame.centre)
        return parameters

    def model_of(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights and intercepts on X as it is."""
        coef = parameters[:, : self.features].copy()
        intercept = parameters[:, -1] - coef.dot(self.frame.centre) if self.fit_intercept else np.zeros(len(coef))
        return coef, intercept


def blank_intercepts(loss: Loss, shares: np.ndarray) -> np.ndarray:
    """The best intercepts for zero weights, given each class's share of the rows."""
    if not loss.probabilistic:
        return 2 * shares - 1
    logs = np.log(shares + _ABSENT)
    return logs - logs.sum() / len(logs) if loss.coupled else logs - np.log(np.abs(1 - shares) + _ABSENT)
