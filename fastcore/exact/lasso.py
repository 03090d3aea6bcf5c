"""The proximal step: the minimum of a quadratic model of the smooth part, plus the L1 penalty.

Coordinate descent finds which weights are zero. Where correlated columns make it crawl, a direct solve finishes the
others. The model's Hessian is M, in blocks, plus the low-rank correction V Uᵀ that the secant pairs give.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg.lapack import dposv

from ..native import descend
from .curvature import Curvature
from .objective import Point
from .secants import Secants

_ROUNDS = 30
_SWEEPS = 30


def proximal_step(point: Point, l1: np.ndarray, curvature: Curvature, secants: Secants, accuracy: float) -> np.ndarray:
    """`accuracy` is the share of the model's decrease that may be missed."""
    w, g = point.parameters, point.gradient
    movable = ((w != 0) | (np.abs(g) >= 0.9 * l1)).ravel()
    if len(secants):
        movable |= secants.pairs()[0].any(axis=0)  # so that the steps lie wholly within the chosen coordinates
    chosen = np.flatnonzero(movable)
    step = np.zeros(w.shape)
    if len(chosen):
        model = _Model(curvature, secants, chosen)
        start = w.ravel()[chosen]
        step.ravel()[chosen] = model.minimise(start, g.ravel()[chosen], l1[chosen % len(l1)], accuracy) - start
    return step


class _Model:
    def __init__(self, curvature: Curvature, secants: Secants, chosen: np.ndarray) -> None:
        self.blocks, self.bounds, self.diagonal = curvature.restrict(chosen)
        self.separable = len(self.blocks) == len(chosen)
        self.U = self.V = np.zeros((len(chosen), 0))
        if len(secants):
            self._correct(secants, chosen)

    def _correct(self, secants: Secants, chosen: np.ndarray) -> None:
        """BFGS in compact form."""
        steps, changes, ages = secants.pairs()
        steps, changes = steps.take(chosen, axis=1)[ages], changes.take(chosen, axis=1)[ages]
        pushed = self._times_blocks(steps.T)
        crossed, bent = steps @ changes.T, steps @ pushed
        size = crossed[-1, -1] / bent[-1, -1]  # fits M's size to the newest pair
        lower = np.tril(crossed, -1)
        middle = np.block([[size * bent, lower], [lower.T, -np.diag(crossed.diagonal())]])
        norms = np.abs(middle.diagonal()) ** -0.5
        U = np.hstack([size * pushed, changes.T]) * norms
        V = U @ -np.linalg.pinv(middle * norms * norms[:, None], hermitian=True)
        diagonal = size * self.diagonal + np.einsum("ij,ij->i", U, V)
        if (diagonal > 0).all():  # as it is, but for rounding
            self.blocks, self.diagonal, self.U, self.V = size * self.blocks, diagonal, np.ascontiguousarray(U), V

    def _each_block(self) -> Iterator[tuple[slice, np.ndarray]]:
        at = 0
        for first, last in zip(self.bounds[:-1].tolist(), self.bounds[1:].tolist(), strict=True):
            size = last - first
            yield slice(first, last), self.blocks[at : at + size * size].reshape(size, size)
            at += size * size

    def _times_blocks(self, vectors: np.ndarray) -> np.ndarray:
        if self.separable:
            return (self.blocks * vectors.T).T
        return np.concatenate([block @ vectors[span] for span, block in self._each_block()])

    def minimise(self, start: np.ndarray, gradient: np.ndarray, thresholds: np.ndarray, accuracy: float) -> np.ndarray:
        x, slope, echo, gained = start.copy(), gradient.copy(), np.zeros(self.U.shape[1]), 0.0
        fixed = (thresholds, self.diagonal, self.blocks, self.bounds, self.U, self.V)
        for _ in range(_ROUNDS):
            # A sweep's gain says little of what remains, so it must be far below the accuracy.
            gained, settled = descend(x, slope, echo, *fixed, _SWEEPS, 1e-3 * accuracy, gained)
            if settled and self.separable:
                break
            gain, whole = self._jump(x, slope, echo, thresholds)
            gained += gain
            if (whole and settled) or gain <= 0.1 * accuracy * gained:
                break
        return x

    def _jump(self, x: np.ndarray, slope: np.ndarray, echo: np.ndarray, thresholds: np.ndarray) -> tuple[float, bool]:
        """Moves towards the minimum with x's signs. Returns the gain, and whether no weight reached zero on the way."""
        face, gradient = (x != 0) | (thresholds == 0), slope + self.V @ echo
        direction = self._solve_on(face, -(gradient + np.copysign(thresholds, x)))
        closing = (direction * x < 0) & (thresholds > 0)
        reaches_zero = np.divide(-x, direction, out=np.full(len(x), np.inf), where=closing)
        nearest, length = min(reaches_zero.min(), 1.0), 1.0
        while True:  # up to the nearest zero, the step is sure to gain
            target = np.where(reaches_zero <= length, 0, x + length * direction)
            move = target - x
            pushed, echoed = self._times_blocks(move), move @ self.U
            gain = -move @ (gradient + 0.5 * (pushed + self.V @ echoed)) - thresholds @ (np.abs(target) - np.abs(x))
            if gain > 0 or length <= nearest:
                break
            length = nearest if length < 0.01 else max(nearest, 0.4 * length)
        if not gain > 0:
            return 0.0, True
        x[:] = target
        slope += pushed
        echo += echoed
        return gain, nearest == 1

    def _solve_on(self, face: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """Solves with the Hessian's rows and columns in `face`, by Woodbury's identity."""
        sides = np.column_stack([vector, self.V])
        solved = np.zeros(sides.shape)
        if self.separable:
            solved[face] = sides[face] / self.blocks[face, None]
        else:
            for span, block in self._each_block():
                own = np.flatnonzero(face[span])
                if len(own):
                    _, part, failed = dposv(block.take(own, 0).take(own, 1).T, sides[span][own], lower=1, overwrite_a=1)
                    solved[span][own] = 0 if failed else part
        if not self.U.size:
            return solved[:, 0]
        echoes = self.U.T @ solved
        inner = np.eye(len(echoes)) + echoes[:, 1:]
        return solved[:, 0] - solved[:, 1:] @ np.linalg.lstsq(inner, echoes[:, 0])[0]
