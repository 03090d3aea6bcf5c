"""Average marginal effects on the probabilities, with the delta method's Jacobian."""

from collections.abc import Iterable

import numpy as np

from .likelihood import Likelihood


def find_levels(likelihood: Likelihood, groups: Iterable[list[int]]) -> dict[int, list[int]]:
    """For each term of only 0 and 1, the terms that are 0 at its reference level.

    Those are its whole group if at most one of that is ever 1, as with the levels of a category.
    """
    groups = list(groups)
    binary, exclusive = np.ones(likelihood.terms, bool), np.ones(len(groups), bool)
    for _, x in likelihood.blocks():
        binary &= ((x == 0) | (x == 1)).all(axis=0)
        exclusive &= np.array([x[:, group].sum(axis=1).max() <= 1 for group in groups], bool)
    levels = {term: [term] for term in np.flatnonzero(binary).tolist()}
    for group, is_exclusive in zip(groups, exclusive, strict=True):
        if is_exclusive and binary[group].all():
            levels |= dict.fromkeys(group, group)
    return levels


def average_effects(
    likelihood: Likelihood, contrasts: np.ndarray, basis: np.ndarray, levels: dict[int, list[int]]
) -> tuple[np.ndarray, np.ndarray]:
    """Classes × features, and their derivatives by the flattened contrasts.

    The likelihood's terms are the user's terms @ `basis`. A level's effect is the change from its reference level, and
    any other term's is a derivative.
    """
    classes, terms, first = likelihood.classes, likelihood.terms, int(likelihood.fit_intercept)
    effects, jacobian = np.zeros((classes, terms)), np.zeros((classes, terms, classes - 1, terms))
    slopes, inverse = np.vstack([np.zeros(terms), contrasts @ basis.T]), np.linalg.inv(basis)
    for rows, x in likelihood.blocks():
        shares = likelihood.row_weights[rows] / likelihood.row_weights.sum()
        p = likelihood.probabilities(rows, x, contrasts)
        for term in range(first, terms):
            if term in levels:
                at_reference = x - x @ inverse[:, levels[term]] @ basis[levels[term]]
                for sign, terms_then in ((1, at_reference + basis[term]), (-1, at_reference)):
                    p_then = likelihood.probabilities(rows, terms_then, contrasts)
                    effects[:, term] += sign * shares @ p_then
                    jacobian[:, term] += sign * _covariances(p_then, p_then, shares, terms_then)
            else:
                change = p * (slopes[:, term] - (p @ slopes[:, term])[:, None])
                effects[:, term] += shares @ change
                jacobian[:, term] += _covariances(change, p, shares, x) - _products(p, change, shares, x)
                jacobian[:, term] += _covariances(p, p, shares, np.ones((len(x), 1))) * basis[term]
    return effects[:, first:], jacobian[:, first:].reshape(-1, contrasts.size)


def _products(a: np.ndarray, b: np.ndarray, shares: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Σ share · a[c] · b[k] · x, for every class c, and every class k but the first."""
    return (a.T[:, None, :] * (b.T[1:] * shares)) @ x


def _covariances(a: np.ndarray, p: np.ndarray, shares: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Σ share · a[c] · (1[c = k] − p[k]) · x: with a = p, the derivative of the mean probabilities."""
    total, later = -_products(a, p, shares, x), np.arange(1, a.shape[1])
    total[later, later - 1] += (a.T[1:] * shares) @ x
    return total
