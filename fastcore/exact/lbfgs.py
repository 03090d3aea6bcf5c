"""What recent steps have shown of the Hessian beyond M: limited-memory BFGS (Byrd, Nocedal and Schnabel 1994)."""

import numpy as np

from ..loops.curvature import Form
from .hessian import Hessian


class LBFGSMemory:
    """Pairs of a step and the change that it made in the gradient, in a ring."""

    def __init__(self, size: int, most: int, room: float) -> None:
        """It keeps up to `most` pairs, and fewer if they would take over `room` bytes."""
        self._size, self._added = size, 0
        self._room = max(4, min(most, int(room / (16 * size))))
        self._steps: np.ndarray | None = None
        self._size_of_m = 1.0

    def __len__(self) -> int:
        return min(self._added, self._room)

    def clear(self) -> None:
        self._added = 0

    def add(self, step: np.ndarray, change: np.ndarray) -> None:
        curvature = np.vdot(step, change)
        if not curvature > 1e-290:
            return
        if self._steps is None:
            self._steps, self._changes = np.empty((2, self._room, self._size))
            self._curvatures, self._inverse = np.empty(self._room), np.empty((self._room, self._room))
        self._newest = slot = self._added % self._room
        self._added += 1
        used = len(self)
        self._steps[slot], self._changes[slot], self._curvatures[slot] = step.ravel(), change.ravel(), curvature
        # The inverse of R[i, j] = steps[i] · changes[j] for i no newer than j: drop the oldest, and border it.
        inverse = self._inverse[:used, :used]
        inverse[slot] = inverse[:, slot] = 0
        inverse[:, slot] = inverse.dot(self._steps[:used].dot(self._changes[slot])) / -curvature
        inverse[slot, slot] = 1 / curvature

    def solve(self, hessian: Hessian, gradient: np.ndarray) -> np.ndarray:
        """The two-loop recursion, with each loop as a product with R⁻¹."""
        used = len(self)
        if not used or self._steps is None:
            return hessian.solve(gradient)
        steps, changes, inverse = self._steps[:used], self._changes[:used], self._inverse[:used, :used]
        shares = inverse.dot(steps.dot(gradient.ravel()))
        rest = gradient - shares.dot(changes).reshape(gradient.shape)
        if self._added % 3 == 1 or hessian.form is Form.DIAGONAL:  # fits M's size to the newest pair
            change = changes[self._newest].reshape(gradient.shape)
            solved, probe = hessian.solve(np.stack([rest, change]))
            self._size_of_m = float(np.vdot(probe, change) / self._curvatures[self._newest])
        else:  # that size drifts slowly, and costs a solve
            solved = hessian.solve(rest)
        solved = solved.ravel() / self._size_of_m
        solved += (self._curvatures[:used] * shares - changes.dot(solved)).dot(inverse).dot(steps)
        return solved.reshape(gradient.shape)

    def pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The steps, the changes, and each pair's rank from the oldest up."""
        used = len(self)
        assert self._steps is not None
        return self._steps[:used], self._changes[:used], (np.arange(used) - self._newest - 1) % used
