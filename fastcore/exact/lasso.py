"""The proximal step: the minimum of a quadratic model of the smooth part, plus the L1 penalty.

The model's Hessian is M, in blocks, plus the low-rank correction that the secant pairs give.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..loops.lasso import Lasso
from .curvature import Curvature, solve_diagonal
from .objective import Point
from .secants import Secants

_NEAR = 0.9  # a zero weight whose slope is further below its penalty is left out of the model
_GUESSES = 12
_LEAST_GUESSED = 200  # weights: coordinate descent on fewer is quicker than NumPy's calls


class _Hessian(NamedTuple):
    """blocks + Sᵀ middle S, where S is `sides`. See `Curvature.restrict` for the first three."""

    blocks: np.ndarray
    bounds: np.ndarray
    diagonal: np.ndarray  # of the blocks
    sides: np.ndarray  # rank × weights
    middle: np.ndarray


def proximal_step(point: Point, l1: np.ndarray, curvature: Curvature, secants: Secants, accuracy: float) -> np.ndarray:
    """`accuracy` is the share of the model's decrease that may be missed."""
    w, g = point.parameters.ravel(), point.gradient
    movable = (np.abs(g) >= _NEAR * l1).ravel() | (w != 0)
    if len(secants):
        movable |= secants.pairs()[0].any(axis=0)  # so that the steps lie wholly within the chosen coordinates
    chosen = movable.nonzero()[0]
    target = w.copy()
    if len(chosen):
        spike = np.empty((0, len(chosen))) if curvature.spike is None else curvature.spike[:, chosen]
        plain = _Hessian(*curvature.restrict(chosen), spike, np.eye(len(spike)))
        model = w[chosen], g.take(chosen), l1[chosen % len(l1)], accuracy
        x = _minimum(_corrected(plain, secants, chosen), *model) if len(secants) else None
        target[chosen] = _minimum(plain, *model) if x is None else x
    return (target - w).reshape(g.shape)


def _minimum(H: _Hessian, x: np.ndarray, slope: np.ndarray, l1: np.ndarray, accuracy: float) -> np.ndarray | None:
    """None if rounding has left H short of positive."""
    diagonal, U, V = H.diagonal, None, None
    if len(H.sides):
        if len(H.blocks) == len(x) >= _LEAST_GUESSED and (found := _guess_signs(H, x, slope, l1, accuracy)) is not None:
            return found
        U, V = np.ascontiguousarray(H.sides.T), H.sides.T @ H.middle
        diagonal = diagonal + np.vecdot(U, V)
        if not diagonal.min() > 0:
            return None
    Lasso(x, slope, l1, diagonal, H.blocks, H.bounds, U, V).minimise(accuracy)
    return x


def _guess_signs(H: _Hessian, x: np.ndarray, slope: np.ndarray, l1: np.ndarray, accuracy: float) -> np.ndarray | None:
    """For diagonal blocks. Given the minimum's signs, it takes only a system of H's low rank to find it, and that
    gives better signs. None if they don't settle.
    """
    D, S = H.diagonal, H.sides
    pull = D * x - slope
    signs = np.where(x == 0, np.sign(pull) * (np.abs(pull) > l1), np.sign(x))
    for _ in range(_GUESSES):
        ease = np.abs(signs) / D
        system = H.middle @ ((S * ease) @ S.T) + np.eye(len(S))
        try:
            echo = np.linalg.solve(system, H.middle @ (S @ ((pull - l1 * signs) * ease - x)))
        except np.linalg.LinAlgError:
            return None
        rest = pull - echo @ S
        target = (rest - np.clip(rest, -l1, l1)) / D
        step = target - x
        moved = S @ step
        error = (H.middle @ moved - echo) @ S  # of the slope at `target`: 0 if the signs were right
        gain = l1 @ (np.abs(x) - np.abs(target)) - step @ (slope + 0.5 * D * step) - 0.5 * moved @ H.middle @ moved
        if error @ (error / D) < accuracy * gain:
            return target
        signs = np.sign(target)
    return None


def _corrected(M: _Hessian, secants: Secants, chosen: np.ndarray) -> _Hessian:
    """BFGS in compact form, from a multiple of M."""
    steps, changes, ages = secants.pairs()
    used, steps = len(ages), steps.take(chosen, axis=1)
    sides = np.concatenate([_times(M, steps), changes.take(chosen, axis=1), M.sides])
    products = steps @ sides[: 2 * used].T
    bent, crossed, newest = products[:, :used], products[:, used:], ages.argmax()
    size = crossed[newest, newest] / bent[newest, newest]  # fits M's size to the newest pair
    if len(M.blocks) == len(chosen):  # for a diagonal M that is too bold, so it is averaged with the cautious fit
        change = sides[used + newest]
        size = np.sqrt(
            change @ solve_diagonal(M.blocks, M.sides[0] if len(M.sides) else None, change) / bent[newest, newest]
        )
    inverse = np.zeros((len(sides), len(sides)))
    inverse[:used, :used], inverse[:used, used : 2 * used] = -bent / size, crossed * (ages[:, None] > ages) / -size
    inverse[used : 2 * used, :used] = inverse[:used, used : 2 * used].T
    diagonal = np.concatenate(
        [(-1 - 1e-10) / size * bent.diagonal(), crossed.diagonal(), np.full(len(M.sides), 1 / size)]
    )
    np.fill_diagonal(inverse, diagonal)
    norms = np.abs(diagonal) ** -0.5
    sides *= norms[:, None]
    middle = np.linalg.inv(inverse * norms * norms[:, None])
    return _Hessian(size * M.blocks, M.bounds, size * M.diagonal, sides, middle)


def _times(M: _Hessian, vectors: np.ndarray) -> np.ndarray:
    if len(M.blocks) == vectors.shape[1]:
        return vectors * M.blocks + (vectors @ M.sides.T * M.sides if len(M.sides) else 0)
    product, at = np.empty(vectors.shape), 0
    for first, last in pairwise(M.bounds.tolist()):
        size = last - first
        product[:, first:last] = vectors[:, first:last] @ M.blocks[at : at + size * size].reshape(size, size)
        at += size * size
    return product
