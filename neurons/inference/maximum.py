"""The maximum-likelihood estimate to full precision, and Firth's."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, lapack

from ..errors import InputError
from .likelihood import Derivatives, Likelihood

_SETTLED = 5e-7  # a change in scores, which changes the Hessian by about this fraction
_POLISHED = 1e-8  # where rounding allows: a p-value moves by z² times as much
_ACCEPTABLE = 1e-4
_NEAR = 0.9  # a shorter step needs no line search
_POLISHING_STEPS = 5
_LEAST_PIVOT = 1e-10
_FIRTH_ROUNDS = 1000
_FIRTH_SETTLED = 1e-8  # standard errors


class Estimate(NamedTuple):
    contrasts: np.ndarray
    loss: float
    hessian: np.ndarray
    moved: float  # the largest change in a score, in the Newton step from where the Hessian was taken

    @property
    def exists(self) -> bool:
        """The probabilities, extrapolated linearly along a Newton step, solve the likelihood equations. If no score
        moves by ½ they are all positive, which separable classes would make impossible.
        """
        return self.moved <= _ACCEPTABLE

    def covariance(self) -> np.ndarray:
        return cho_solve((lapack.dpotrf(self.hessian)[0], False), np.eye(len(self.hessian)), check_finite=False)


def maximum_likelihood(likelihood: Likelihood, start: np.ndarray, at_start: Derivatives | None = None) -> Estimate:
    """Finding the maximum is the solver's job, which a fit has mostly done already."""
    estimate = _polished(likelihood, start, at_start)
    return estimate if estimate.moved <= _SETTLED else _polished(likelihood, likelihood.solve(estimate.contrasts))


def _polished(likelihood: Likelihood, contrasts: np.ndarray, known: Derivatives | None = None) -> Estimate:
    """A solver stops by the objective, which fixes only half of the weights' digits. Whole Newton steps on the Hessian,
    which the covariance needs anyway, give the rest.
    """
    estimate = _stepped(likelihood, contrasts, known)
    for _ in range(_POLISHING_STEPS):
        if not _POLISHED < estimate.moved < _NEAR:
            break
        estimate = _stepped(likelihood, estimate.contrasts)
    return estimate


def _stepped(likelihood: Likelihood, contrasts: np.ndarray, known: Derivatives | None = None) -> Estimate:
    loss, gradient, hessian = known or likelihood.derivatives(contrasts)
    factor, failed = lapack.dpotrf(hessian)
    if failed or not (factor.diagonal() ** 2 > _LEAST_PIVOT * hessian.diagonal()).all():
        return Estimate(contrasts, loss, hessian, np.inf)
    step = cho_solve((factor, False), -gradient.ravel(), check_finite=False).reshape(contrasts.shape)
    moved = likelihood.largest_score(step)
    return Estimate(contrasts + step if moved < _NEAR else contrasts, loss, hessian, moved)


def firth(likelihood: Likelihood) -> Estimate:
    """Maximises the log likelihood + ½ log |information|, whose maximum is finite even if classes are separable.

    Firth (1993), "Bias reduction of maximum likelihood estimates". The penalty's gradient is that of half of each
    row's leverage, added as observations, so each round is a plain fit with the last round's leverages.
    """
    contrasts = np.zeros((likelihood.classes - 1, likelihood.terms))
    loss, _, hessian = likelihood.derivatives(contrasts)
    for _ in range(_FIRTH_ROUNDS):
        augmented = likelihood.with_counts(_leverages(likelihood, Estimate(contrasts, loss, hessian, 0)) / 2)
        step = maximum_likelihood(augmented, contrasts).contrasts - contrasts
        contrasts = contrasts + step
        loss, _, hessian = likelihood.derivatives(contrasts)
        if step.ravel() @ hessian @ step.ravel() <= _FIRTH_SETTLED**2:
            return Estimate(contrasts, loss, hessian, 0)
    raise InputError("Firth's estimate was not found: rounding error hides it. Drop nearly collinear columns.")


def _leverages(likelihood: Likelihood, estimate: Estimate) -> np.ndarray:
    """Rows × classes: weight · probability · the variance of the class's score less the row's expected score."""
    classes, terms = likelihood.classes, likelihood.terms
    covariance, leverages = estimate.covariance().reshape(-1, terms), np.zeros((len(likelihood.y), classes))
    for rows, x in likelihood.blocks():
        p = likelihood.probabilities(rows, x, estimate.contrasts)
        of_scores = np.zeros((len(x), classes, classes))
        of_scores[:, 1:, 1:] = np.einsum("iktl,it->ikl", (x @ covariance.T).reshape(len(x), classes - 1, terms, -1), x)
        with_mean = np.einsum("ikl,il->ik", of_scores, p)
        variances = np.einsum("ikk->ik", of_scores) - 2 * with_mean + (p * with_mean).sum(axis=1, keepdims=True)
        leverages[rows] = likelihood.row_weights[rows, None] * p * np.maximum(variances, 0)
    return leverages
