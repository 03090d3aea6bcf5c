"""The step of a proximal quasi-Newton method (Lee, Sun and Saunders 2014): the minimum of a quadratic model of the
smooth part, plus the rest of the penalty. The model's Hessian is M, in blocks, with L-BFGS's low-rank correction.
"""

from contextlib import suppress
from itertools import pairwise

import numpy as np

from ..loops.quadratic import BlockQuadratic
from .hessian import Hessian
from .lbfgs import LBFGSMemory
from .objective import Objective

NEAR = 0.9  # a zero weight whose slope is further below its penalty is left out of the model


def proximal_step(
    objective: Objective,
    parameters: np.ndarray,
    gradient: np.ndarray,
    playing: np.ndarray,
    hessian: Hessian,
    memory: LBFGSMemory | None,
    accuracy: float,
) -> tuple[np.ndarray, float]:
    """The step in the weights that are `playing`, and the decrease that it would bring if the smooth part were linear.
    `accuracy` is the share of the model's decrease that may be missed. With 0, the step is finer than the weights' own
    rounding.
    """
    if memory:  # so that its steps lie wholly within the chosen weights
        playing = playing | memory.pairs()[0].any(axis=0).reshape(playing.shape)
    chosen, blocks, bounds = hessian.restrict(playing)
    terms = objective.penalty.without_ridge().on(chosen % objective.shape[1], objective.features)
    start, slope, model = parameters.take(chosen), gradient.take(chosen), None
    if memory:
        with suppress(np.linalg.LinAlgError):  # rounding may leave it short of positive
            model = BlockQuadratic(terms, start, slope, *_corrected(blocks, bounds, memory, chosen))
    model = model or BlockQuadratic(terms, start, slope, blocks, bounds)
    target, decrease = model.minimise(max(accuracy, 1e-14), 100)
    step = np.zeros(parameters.shape)
    step.flat[chosen] = target - start
    if not accuracy:
        rest, further = model.remainder()
        step.flat[chosen] += rest
        decrease = abs(decrease) + further
    return step, decrease


def _corrected(
    blocks: np.ndarray, bounds: np.ndarray, memory: LBFGSMemory, chosen: np.ndarray
) -> tuple[np.ndarray, ...]:
    """BFGS in compact form, from a multiple of M, as `BlockQuadratic` takes it."""
    steps, changes, ages = memory.pairs()
    used, newest, steps = len(ages), ages.argmax(), steps.take(chosen, axis=1)
    sides = np.concatenate([_times(blocks, bounds, steps), changes.take(chosen, axis=1)])
    products = steps @ sides.T
    bent, crossed = products[:, :used], products[:, used:]
    size = crossed[newest, newest] / bent[newest, newest]  # fits M's size to the newest pair
    inverse = np.zeros((2 * used, 2 * used))
    inverse[:used, :used], inverse[:used, used:] = -bent / size, crossed * (ages[:, None] > ages) / -size
    inverse[used:, :used] = inverse[:used, used:].T
    diagonal = np.append((-1 - 1e-10) / size * bent.diagonal(), crossed.diagonal())
    np.fill_diagonal(inverse, diagonal)
    norms = np.abs(diagonal) ** -0.5
    U = np.ascontiguousarray(sides.T * norms)
    return size * blocks, bounds, U, U @ np.linalg.inv(inverse * norms * norms[:, None])


def _times(blocks: np.ndarray, bounds: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Blocks of one weight come last."""
    product, at = np.empty(vectors.shape), 0
    joint = bounds[: np.flatnonzero(np.diff(bounds) != 1).max(initial=-1) + 2].tolist()
    for first, last in pairwise(joint):
        size = last - first
        product[:, first:last] = vectors[:, first:last] @ blocks[at : at + size * size].reshape(size, size)
        at += size * size
    product[:, joint[-1] :] = vectors[:, joint[-1] :] * blocks[at:]
    return product
