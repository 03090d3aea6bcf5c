"""The proximal step: the minimum of a quadratic model of the smooth part, plus the L1 penalty.

The model's Hessian is M, in blocks, plus the low-rank correction that the secant pairs give.
"""

from itertools import pairwise

import numpy as np

from ..native import Lasso
from .curvature import Curvature
from .objective import Point
from .secants import Secants

_NEAR = 0.9  # a zero weight whose slope is further below its penalty is left out of the model


def proximal_step(point: Point, l1: np.ndarray, curvature: Curvature, secants: Secants, accuracy: float) -> np.ndarray:
    """`accuracy` is the share of the model's decrease that may be missed."""
    w, g = point.parameters.ravel(), point.gradient
    movable = (np.abs(g) >= _NEAR * l1).ravel() | (w != 0)
    if len(secants):
        movable |= secants.pairs()[0].any(axis=0)  # so that the steps lie wholly within the chosen coordinates
    chosen = movable.nonzero()[0]
    target = w.copy()
    if len(chosen):
        blocks, bounds, diagonal = curvature.restrict(chosen)
        U = V = None
        if len(secants):
            size, U, V = _correction(secants, chosen, blocks, bounds)
            corrected = size * diagonal + np.einsum("ij,ij->i", U, V)
            if corrected.min() > 0:  # as it is, but for rounding
                blocks, diagonal = size * blocks, corrected
            else:
                U = V = None
        x = w[chosen]
        Lasso(x, g.take(chosen), l1[chosen % len(l1)], diagonal, blocks, bounds, U, V).minimise(accuracy)
        target[chosen] = x
    return (target - w).reshape(g.shape)


def _correction(
    secants: Secants, chosen: np.ndarray, blocks: np.ndarray, bounds: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """BFGS in compact form: the Hessian is size · M + V Uᵀ."""
    steps, changes, ages = secants.pairs()
    used, steps = len(ages), steps.take(chosen, axis=1)
    sides = np.concatenate([_times_blocks(steps, blocks, bounds), changes.take(chosen, axis=1)])
    products = steps @ sides.T
    bent, crossed, newest = products[:, :used], products[:, used:], ages.argmax()
    size = crossed[newest, newest] / bent[newest, newest]  # fits M's size to the newest pair
    if len(blocks) == len(chosen):  # for a diagonal M that is too bold, so it is averaged with the cautious fit
        change = sides[used + newest]
        size = np.sqrt(change @ (change / blocks) / bent[newest, newest])
    sides[:used] *= size
    middle = np.zeros((2 * used, 2 * used))
    middle[:used, :used], middle[:used, used:] = size * bent, crossed * (ages[:, None] > ages)
    middle[used:, :used] = middle[:used, used:].T
    middle.flat[:: 2 * used + 1] = np.append((1 + 1e-10) * size * bent.diagonal(), -crossed.diagonal())
    norms = np.abs(middle.diagonal()) ** -0.5
    U = np.multiply(sides.T, norms, order="C")
    return size, U, U @ -np.linalg.inv(middle * norms * norms[:, None])


def _times_blocks(vectors: np.ndarray, blocks: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    if len(blocks) == vectors.shape[1]:
        return vectors * blocks
    product, at = np.empty(vectors.shape), 0
    for first, last in pairwise(bounds.tolist()):
        size = last - first
        product[:, first:last] = vectors[:, first:last] @ blocks[at : at + size * size].reshape(size, size)
        at += size * size
    return product
