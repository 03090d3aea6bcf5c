"""The objective, in centred coordinates and in a precision that suits the data."""

import math
from typing import NamedTuple

import numpy as np

from ..data import NotFiniteError
from ..losses import Loss
from .problem import Problem
from .sums import Evaluation, Frame, Request, Sums

_ABSENT = 1e-18  # the probability given to a class that has no weight
_SINGLE_OFFSET = 30.0  # means of more spreads than this would cost float32 sums too many digits
_DOUBLE_OFFSET = 1e3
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
        if not self.fit_intercept:
            self.spread = np.ones(self.features)
        shifted = bool(self.fit_intercept and offset > _DOUBLE_OFFSET and not sums.sparse)
        self.frame = Frame(problem.loss, problem.fit_intercept, centre, not self.single, shifted)

        self._floor: np.ndarray | None = None
        self.shares = sums.class_totals / sums.total_weight
        self.blank_value, self.blank_bends = _blank_loss_and_bends(problem.loss, self.shares, self.fit_intercept)

    @property
    def floor(self) -> np.ndarray:
        """The least curvature of each column, for each unit of the loss's: below it, the gradient is rounding error."""
        if self._floor is None:
            raw = self.sums.moments.variance if self.frame.shifted else self.squares
            self._floor = np.append(np.where(raw > 0, raw, 1e-100), 1)[: self.shape[1]] * (1e-7 * self.rounding)
        return self._floor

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
        loss, pull = sums.loss / self.sums.total_weight, self.l2 * parameters
        gradient = sums.gradient
        gradient *= 1 / self.sums.total_weight
        gradient += pull
        return Point(parameters, loss + 0.5 * np.vdot(pull, parameters) + self.l1_norm(parameters), loss, gradient, sums)

    def l1_norm(self, parameters: np.ndarray) -> float:
        return 0.0 if self.l1 is None else float(np.abs(parameters).dot(self.l1).sum())

    def slope(self, point: Point) -> np.ndarray:
        """The shortest subgradient: zero at the minimum."""
        if self.l1 is None:
            return point.gradient
        w, g = point.parameters, point.gradient
        return g + np.where(w == 0, np.clip(-g, -self.l1, self.l1), np.copysign(self.l1, w))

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


def _blank_loss_and_bends(loss: Loss, shares: np.ndarray, fit_intercept: bool) -> tuple[float, np.ndarray]:
    """Bounds on the loss at `Objective.blank`, and on each output's curvature there."""
    outputs = len(shares)
    if not loss.probabilistic:
        return float(outputs), np.full(outputs, loss.curvature)
    if not fit_intercept:
        shares = np.full(outputs, 1 / outputs if loss.coupled else 0.5)
    return (math.log(outputs) if loss.coupled else outputs * math.log(2)) + 1e-6, shares * (1 - shares) + _ABSENT
