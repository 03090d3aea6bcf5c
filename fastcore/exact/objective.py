"""The objective, in centred coordinates and in a precision that suits the data."""

import math
from typing import NamedTuple

import numpy as np

from ..dataset import NotFiniteError
from ..loops.curvature import Form
from .problem import Problem
from .stopping import EPSILON, StoppingCriterion
from .sums import Evaluation, Frame, Request, Sums

_SINGLE_OFFSET = 30.0  # means of more spreads than this would cost float32 sums too many digits
_DOUBLE_OFFSET = 1e3
_OUTLYING_MEAN = 1e3  # typical entries
_SINGLE_TOLERANCE = 1e-6
_SINGLE_SQUARES = (1e-20, 1e20)


class Point(NamedTuple):
    parameters: np.ndarray
    value: float
    gradient: np.ndarray  # of the smooth part: the loss and the ridge
    sums: Evaluation  # of the loss alone
    precise: bool


class Objective:
    def __init__(self, sums: Sums, problem: Problem) -> None:
        self.sums, self.loss, self.fit_intercept = sums, problem.loss, problem.fit_intercept
        self.features, self.shape = sums.features, (sums.outputs, sums.features + problem.fit_intercept)
        self.criterion = StoppingCriterion(problem, sums.total_weight, sums.class_totals)
        self.penalty = penalty = problem.penalty
        columns = np.arange(self.shape[1])
        self.terms = penalty.on(np.tile(columns, sums.outputs) if penalty.is_grouped else columns, self.features)
        self.ridge = np.zeros(self.shape[1])
        self.ridge[: self.features] = penalty.ridges()
        self.unpenalised = penalty.unpenalised(self.features)

        moments = sums.moments
        self.squares = moments.square
        if not np.isfinite(self.squares.sum()):
            raise NotFiniteError
        # The share of a column's mean square, as the kernels read it, that centring leaves.
        self.spread = (moments.variance + 1e-300) / (self.squares + 1e-300)
        offset = (self.spread.min() + 1e-300) ** -0.5
        self.single = sums.single
        if self.single:
            present = self.squares[self.squares > 0]
            extreme = len(present) and not _SINGLE_SQUARES[0] < present.min() <= present.max() < _SINGLE_SQUARES[1]
            self.single = not (offset > _SINGLE_OFFSET or problem.tolerance < _SINGLE_TOLERANCE or extreme)
        # A mean that a few huge cells have dragged away would round off the other rows' entries.
        is_central = self.fit_intercept & (np.abs(moments.mean) <= _OUTLYING_MEAN * moments.typical)
        centre = moments.mean * is_central
        if self.single:
            centre = centre.astype(np.float32).astype(float)
        shifted = bool(self.fit_intercept and offset > _DOUBLE_OFFSET and not sums.sparse)
        if shifted or not self.fit_intercept:
            self.spread = np.ones(self.features)
        self.precise_frame = Frame(problem.loss, problem.fit_intercept, centre, True, shifted)
        self.frame = self.precise_frame._replace(precise=False) if self.single else self.precise_frame

        self.shares = sums.class_totals / sums.total_weight
        outputs = sums.outputs  # a bound on the value at zero weights:
        self.blank_value = sums.total_weight * (1e-6 + (math.log(outputs) if self.loss.coupled else outputs))
        # Each column's mean square if it had no outliers. The intercept's comes last.
        typical = moments.density * moments.typical * moments.typical
        self.typical_squares = np.append(np.minimum(typical, moments.variance if shifted else self.squares), 1)
        self.typical_squares = self.typical_squares[: self.shape[1]]

    def blank_curvature(self) -> np.ndarray:
        """Each output's mean curvature at `blank`."""
        even = np.full(len(self.shares), 1 / len(self.shares) if self.loss.coupled else 0.5)
        return self.loss.curvature_at(self.shares if self.fit_intercept else even)

    def blank(self) -> np.ndarray:
        """The best parameters that ignore X, as far as the bounds let them."""
        parameters = np.zeros(self.shape)
        parameters[:, : self.features] = self.penalty.clip(parameters[:, : self.features])
        if self.fit_intercept:
            parameters[:, -1] = self.loss.link(self.shares)
        return parameters

    @property
    def rounding(self) -> float:
        return 6e-8 if self.single else EPSILON

    def refine(self) -> bool:
        """Goes over to float64. Returns whether that is a change."""
        changed, self.single, self.frame = self.single, False, self.precise_frame
        return changed

    def at(self, parameters: np.ndarray, request: Request, *, precise: bool = False) -> Point:
        frame = self.precise_frame if precise else self.frame
        sums = self.sums.evaluate(frame, parameters, request)
        gradient = self.ridge * parameters
        gradient += sums.gradient
        return Point(parameters, sums.loss + self.terms.value(parameters), gradient, sums, frame.precise)

    def request(self, form: Form, columns: np.ndarray) -> Request:
        """With the exact Hessian on these features, and on the intercept."""
        full = np.append(self.sums.moments.density[columns] > 0.5, np.ones(int(self.fit_intercept), bool))
        columns = np.append(columns, np.arange(self.features, self.shape[1]))
        return Request(form, None, columns, full)

    def in_play(self, point: Point, margin: float) -> np.ndarray:
        """Outputs × columns: the weights that are not 0, or whose slope is within `margin` of what would move them."""
        playing = np.ones(self.shape, bool)
        if self.penalty.l1:
            weights, own = point.parameters[:, : self.features], playing[:, : self.features]
            np.greater_equal(self.penalty.kkt_violation(point.sums.gradient[:, : self.features]), margin, out=own)
            own |= weights != 0
            own[:, self.unpenalised] = True
            self.penalty.table(self.features).complete_groups(playing.view(np.uint8))
        return playing

    def feasible(self, parameters: np.ndarray) -> np.ndarray:
        """Brings them within the bounds. Softmax ignores what is added to a column's weights for all classes alike,
        and steps barely move that way, so it also shifts each column to where its penalty is least.
        """
        weights = parameters[:, : self.features]
        if self.penalty.is_bounded:
            weights[...] = self.penalty.clip(weights)
        if self.loss.coupled:
            weights[...] = self.penalty.clip(weights - self.penalty.best_shift(weights))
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
