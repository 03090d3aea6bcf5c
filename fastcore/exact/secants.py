"""What recent steps have shown of the Hessian beyond M: limited-memory BFGS (Byrd, Nocedal and Schnabel 1994)."""

import numpy as np

from ..loops.curvature import Form
from .curvature import Curvature

_BYTES = 256 << 20


class Secants:
    """Pairs of a step and the change that it made in the gradient, in a ring."""

    def __init__(self, shape: tuple[int, int], most: int) -> None:
        self._shape, self._size, self._added = shape, shape[0] * shape[1], 0
        self._room = max(3, min(most, _BYTES // (16 * self._size)))
        self._steps: np.ndarray | None = None
        self._size_of_m = 1.0

    def __len__(self) -> int:
        return min(self._added, self._room)

    def clear(self) -> None:
        self._added = 0

    def add(self, step: np.ndarray, change: np.ndarray) -> None:
        bend = np.vdot(step, change)
        if not bend > 1e-290:
            return
        if self._steps is None:
            self._steps, self._changes = np.empty((2, self._room, self._size))
            self._bends, self._inverse = np.empty(self._room), np.empty((self._room, self._room))
        self._newest = slot = self._added % self._room
        self._added += 1
        used = len(self)
        self._steps[slot], self._changes[slot], self._bends[slot] = step.ravel(), change.ravel(), bend
        # The inverse of R[i, j] = steps[i] · changes[j] for i no newer than j: drop the oldest, and border it.
        inverse = self._inverse[:used, :used]
        inverse[slot] = inverse[:, slot] = 0
        inverse[:, slot] = inverse.dot(self._steps[:used].dot(self._changes[slot])) / -bend
        inverse[slot, slot] = 1 / bend

    def solve(self, curvature: Curvature, gradient: np.ndarray) -> np.ndarray:
        """The two-loop recursion, with each loop as a product with R⁻¹."""
        used = len(self)
        if not used or self._steps is None:
            return curvature.solve(gradient)
        steps, changes, inverse = self._steps[:used], self._changes[:used], self._inverse[:used, :used]
        shares = inverse.dot(steps.dot(gradient.ravel()))
        rest = gradient - shares.dot(changes).reshape(gradient.shape)
        if self._added % 3 == 1 or curvature.form is Form.DIAGONAL:  # fits M's size to the newest pair
            change = changes[self._newest].reshape(gradient.shape)
            solved, probe = curvature.solve(np.stack([rest, change]))
            self._size_of_m = float(np.vdot(probe, change) / self._bends[self._newest])
        else:  # that size drifts slowly, and costs a solve
            solved = curvature.solve(rest)
        solved = solved.ravel() / self._size_of_m
        solved += (self._bends[:used] * shares - changes.dot(solved)).dot(inverse).dot(steps)
        return solved.reshape(gradient.shape)

    def pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The steps, the changes, and each pair's rank from the oldest up."""
        used = len(self)
        assert self._steps is not None
        return self._steps[:used], self._changes[:used], (np.arange(used) - self._newest - 1) % used

    def moved(self, columns: np.ndarray, new_columns: np.ndarray) -> Secants:
        """The same pairs for a problem on other columns of X. Those that lean on a column that leaves are lost."""
        outputs, intercepts = self._shape[0], self._shape[1] - len(columns)
        moved = Secants((outputs, len(new_columns) + intercepts), self._room)
        if len(self):
            _, *places = np.intersect1d(columns, new_columns, assume_unique=True, return_indices=True)
            old, new = (np.append(side, np.full(intercepts, -1)) for side in places)
            steps, changes, ages = self.pairs()
            step, change = np.zeros((2, *moved._shape))
            for slot in ages.argsort():
                step[:, new] = steps[slot].reshape(self._shape)[:, old]
                change[:, new] = changes[slot].reshape(self._shape)[:, old]
                if np.vdot(step, change) > 0.9 * self._bends[slot]:
                    moved.add(step, change)
        return moved
