"""The maximum-likelihood estimate of a logistic or softmax model, and its covariance.

Parameters are contrasts: the weights of each class but the first, less those of the first.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack
from scipy.special import softmax

from ..dataset import Dataset, NotFiniteError
from ..loops.cholesky import assemble_softmax
from ..loops.curvature import Form
from ..loops.prediction import Answer
from ..losses import Loss
from ..prediction import predict, weighty
from ..runtime.blas import serial_blas
from .degeneracy import CollinearError, explain_flatness, require_independent, separation_along
from .objective import Objective
from .problem import Problem, Solution, Stop
from .solve import solve
from .sums import LocalSums, Request

_NEWTON_STEPS = 8
_SETTLED = 5e-7  # a change in scores that changes the Hessian by about this fraction
_ACCEPTABLE = 1e-4
_LEAST_PIVOT = 1e-12
_CHUNK_ENTRIES = 1 << 19


class Estimate(NamedTuple):
    contrasts: np.ndarray  # (classes − 1) × terms. The intercept, if any, is the first term.
    covariance: np.ndarray  # of the flattened contrasts
    log_likelihood: float


class _Point(NamedTuple):
    contrasts: np.ndarray  # in the solvers' coordinates
    loss: float
    hessian: np.ndarray
    settled: bool


def maximum_likelihood(
    data: Dataset, loss: Loss, fit_intercept: bool, start: Solution, threads: int, *, robust: bool
) -> Estimate:
    """A row's weight counts its repeats. Raises a `DegenerateError` where there is no unique, finite estimate."""
    data = weighty(data)
    problem = Problem(loss, 0.0, 0.0, fit_intercept, tolerance=1e-14, max_iterations=300)
    with serial_blas(), np.errstate(all="ignore"):
        likelihood = _Likelihood(data, problem, threads)
        point = _settle(likelihood, likelihood.contrasts_of(start))
        if not (point.settled and likelihood.is_independent(point.hessian)):
            point = _search(likelihood, problem, start, threads)
        covariance = cho_solve(cho_factor(point.hessian), np.eye(point.contrasts.size))
        if robust:
            covariance = covariance @ likelihood.gradient_products(point.contrasts) @ covariance
        return Estimate(likelihood.uncentred(point.contrasts), likelihood.uncentred_covariance(covariance), -point.loss)


def _settle(likelihood: _Likelihood, contrasts: np.ndarray) -> _Point:
    """Takes whole Newton steps from near the maximum, until no score moves.

    That also proves that the maximum exists. The probabilities, extrapolated linearly along a Newton step, solve the
    likelihood equations; if no score moves by ½ they are all positive, which separable classes would make impossible.
    """
    point = None
    for left in reversed(range(_NEWTON_STEPS)):
        loss, gradient, hessian = likelihood.derivatives(contrasts)
        if point and not loss <= point.loss * (1 + 1e-9):
            break
        point = _Point(contrasts, loss, hessian, settled=False)
        factor, failed = lapack.dpotrf(hessian)
        if failed or not (factor.diagonal() ** 2 > _LEAST_PIVOT * hessian.diagonal()).all():
            break
        step = cho_solve((factor, False), -gradient.ravel(), check_finite=False).reshape(contrasts.shape)
        contrasts = contrasts + step
        if likelihood.largest_score(step) <= (_SETTLED if left else _ACCEPTABLE):
            return point._replace(contrasts=contrasts, settled=True)
    assert point
    return point


def _search(likelihood: _Likelihood, problem: Problem, start: Solution, threads: int) -> _Point:
    """For a start that is too far for whole steps, or has no maximum to go to: finds the maximum, or the reason."""
    data, gram = likelihood.data, likelihood.gram()
    likelihood.require_independent(gram)
    solution = solve(data, problem, threads, start)
    contrasts = likelihood.contrasts_of(solution)
    if solution.stop is Stop.SEPARABLE:
        raise separation_along(contrasts, data.X)
    point = _settle(likelihood, contrasts)
    if not point.settled:
        raise explain_flatness(point.hessian, gram, point.contrasts, data.X)
    return point


class _Likelihood:
    """Sums over rows, in the solvers' coordinates: centred columns, and then the intercept."""

    def __init__(self, data: Dataset, problem: Problem, threads: int) -> None:
        self.data, self._threads, self._loss = data, threads, problem.loss
        self._sums = LocalSums(data, threads)
        self._objective = Objective(self._sums, problem, precise=True)
        self.centre, self._fit_intercept = self._objective.frame.centre, problem.fit_intercept
        self._classes, self._terms = max(data.outputs, 2), self._objective.shape[1]

    def contrasts_of(self, solution: Solution) -> np.ndarray:
        parameters = self._objective.parameters_of(solution.coef, solution.intercept)
        return parameters[1:] - parameters[0] if self._loss.coupled else parameters

    def gram(self) -> np.ndarray:
        """The weighted mean of x xᵀ."""
        sums = self._sums.evaluate(self._objective.frame, np.zeros(self._objective.shape), Request(Form.SHARED))
        assert sums.curvature is not None and sums.bends is not None
        if not np.isfinite(sums.curvature).all():
            raise NotFiniteError
        return _symmetric(sums.curvature[0]) / sums.bends.mean()

    def require_independent(self, gram: np.ndarray) -> None:
        require_independent(
            gram, self.centre, self._fit_intercept, float(np.finfo(np.promote_types(self.data.X.dtype, "f")).eps)
        )

    def is_independent(self, hessian: np.ndarray) -> bool:
        """A block of the Hessian is a weighted Gram matrix, so it can clear the columns without a pass of their own."""
        try:
            self.require_independent(hessian[: self._terms, : self._terms])
        except CollinearError:
            return False
        return True

    def derivatives(self, contrasts: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The summed loss, its gradient and its Hessian."""
        coupled, terms = self._loss.coupled, self._terms
        parameters = np.vstack([np.zeros(terms), contrasts]) if coupled else contrasts
        sums = self._sums.evaluate(self._objective.frame, parameters, Request(Form.PAIRS if coupled else Form.BLOCKS))
        hessian = np.zeros((1, self._classes * terms, self._classes * terms))
        assemble_softmax(sums.curvature, hessian[0])  # a sigmoid's block is that of the one pair of two classes
        return sums.loss, sums.gradient[-len(contrasts) :], _symmetric(hessian[0, terms:, terms:])

    def largest_score(self, contrasts: np.ndarray) -> float:
        model = self._objective.model_of(contrasts)
        try:
            scores = predict(self.data.X, *model, Answer.SCORES, lambda: self._threads, rows=self.data.rows)
        except NotFiniteError:
            return np.inf
        return float(max(scores.max(), -scores.min()))

    def gradient_products(self, contrasts: np.ndarray) -> np.ndarray:
        """Σ weight · g gᵀ over the observations' gradients g: the filling of the sandwich estimator."""
        rows, labels, weights = _observations(self.data)
        total = np.zeros((contrasts.size, contrasts.size))
        step = max(256, _CHUNK_ENTRIES // contrasts.size)
        for start in range(0, len(rows), step):
            chunk = slice(start, start + step)
            x = self.data.X[rows[chunk]]
            x = (x.toarray() if self.data.sparse else x) - self.centre
            if self._fit_intercept:
                x = np.column_stack([x, np.ones(len(x))])
            errors = softmax(np.column_stack([np.zeros(len(x)), x @ contrasts.T]), axis=1)
            errors[np.arange(len(x)), labels[chunk]] -= 1
            errors *= np.sqrt(weights[chunk, None])
            gradients = (errors[:, 1:, None] * x[:, None, :]).reshape(len(x), -1)
            total += gradients.T @ gradients
        return total

    def uncentred(self, values: np.ndarray) -> np.ndarray:
        """Maps the last axis to X as it is, with the intercept first."""
        if not self._fit_intercept:
            return values
        weights = values[..., :-1]
        return np.concatenate([values[..., -1:] - weights @ self.centre[:, None], weights], axis=-1)

    def uncentred_covariance(self, covariance: np.ndarray) -> np.ndarray:
        for _ in ("columns", "rows"):
            covariance = (
                self.uncentred(covariance.reshape(len(covariance), -1, self._terms)).reshape(covariance.shape).T
            )
        return covariance


def _symmetric(upper: np.ndarray) -> np.ndarray:
    return upper + np.triu(upper, 1).T


def _observations(data: Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row of X, class and weight of each. A row of shares stands for one observation of each class in it."""
    rows = np.arange(data.count) if data.rows is None else data.rows
    targets, weights = data.own_targets(), np.ones(data.count) if data.weights is None else data.weights
    if not data.soft:
        return rows, targets, weights
    examples, labels = np.nonzero(targets)
    return rows[examples], labels, weights[examples] * targets[examples, labels]
