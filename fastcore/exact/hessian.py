"""Block-diagonal stand-ins M for the Hessian of the smooth part, from its bare diagonal to the whole of it."""

import copy
from functools import cached_property

import numpy as np

from ..dataset import NotFiniteError
from ..loops.cholesky import Cholesky, assemble_softmax, gather_blocks
from ..loops.curvature import Form
from .objective import Objective
from .sums import Evaluation, Request

_DAMPING = 30.0  # in rounding errors: keeps noise in the gradient from moving weights along collinear columns
_LEAST_SINGLE_PIVOT = 2e-5
_COUPLING = 1.6  # two confused classes both step to mend the same rows, which blocks for single classes can't foresee


class TooCoarseError(ArithmeticError):
    """Columns are so nearly collinear that float32 can't tell how."""


class Hessian:
    """On its `columns`, M's blocks are scale · (summed matrices + extra diagonal): one for each output, or one for all.
    On any other columns it is diagonal or, for `Form.EXACT`, infinite.
    """

    def __init__(self, objective: Objective, sums: Evaluation, request: Request, value: float, precise: bool) -> None:
        assert sums.totals is not None
        form, loss, (outputs, width) = request.form, objective.loss, objective.shape
        self.form, self.shape, self.value, self.totals = form, objective.shape, value, sums.totals
        self.inherited = False  # from an earlier problem
        self._objective, self._single, self._sums = objective, not precise, sums
        self._scale: np.ndarray | float = 1.0
        # Below this floor, a column's gradient is rounding error.
        floor = objective.typical_squares * ((2e-17 if precise else 2e-10) * min(value, objective.sums.total_weight))
        self._floor = floor + (floor == 0) * 1e-30 * objective.sums.total_weight
        self._summed = sums.exact if form in (Form.DIAGONAL, Form.EXACT) else sums.curvature
        self.columns = np.arange(width * (self._summed is not None)) if request.columns is None else request.columns
        self._covers = len(self.columns) == width
        # Whether M is the Hessian itself, up to sampling, at the point where it was made.
        self.whole = self._covers and (
            form not in (Form.SHARED, Form.BLOCKS) or loss.quadratic or (form is Form.BLOCKS and not loss.coupled)
        )
        if form is Form.PAIRS:
            assert sums.curvature is not None
            self._summed = np.zeros((1, outputs * width, outputs * width), sums.curvature.dtype)
            assemble_softmax(sums.curvature, self._summed[0])
        elif form is Form.BLOCKS and loss.coupled:
            self._scale = _COUPLING
        elif form is Form.SHARED:  # the ridge is scaled too, hence only by the root
            self._scale = np.sqrt(self.totals / (self.totals.mean() + 1e-300) + 1e-6)[:, None]
        self._extra = (objective.ridge + self._floor)[self.columns]
        if self._summed is not None:
            if self._summed.shape[1] > len(self.columns):
                self._pin_softmax(self._summed[0])
            if objective.penalty.is_smooth or self._single:  # otherwise the proximal step factorises what it needs
                _ = self.factors

    def heir(self, objective: Objective, value: float) -> Hessian:
        """As a stand-in for the next problem on a path, whose objective starts at `value`."""
        heir = copy.copy(self)
        heir.__dict__.pop("diagonal", None)
        heir.inherited, heir.whole, heir.value, heir._objective = True, False, value, objective
        heir._scale = (
            self._scale * min(value / (self.value + 1e-300), 1) ** 1.5
        )  # it falls a little faster than the objective
        return heir

    def _pin_softmax(self, matrix: np.ndarray) -> None:
        """Softmax ignores what is added to all classes alike. Pinning one class removes that flat direction.

        A ridge is then put on the weights less their mean over classes, which `solve` subtracts. Under other
        penalties the mean matters, and only columns that have none are pinned.
        """
        objective, outputs, size = self._objective, self.shape[0], len(self.columns)
        pinned, penalty = self.totals.argmax(), objective.penalty
        pin = matrix.diagonal().reshape(outputs, size)[pinned] + self._extra
        self._extra = self._extra[None].repeat(outputs, axis=0)
        if penalty.is_smooth:
            twins = np.einsum("kjlj->klj", matrix.reshape(outputs, size, outputs, size))
            twins -= objective.ridge[self.columns] / outputs
        else:
            free = np.isin(self.columns, objective.unpenalised) & (not penalty.is_bounded)
            pin *= free | (self.columns == objective.features)
        self._extra[pinned] += pin

    @cached_property
    def factors(self) -> Cholesky:
        assert self._summed is not None
        damping = _DAMPING * np.finfo(self._summed.dtype).epsneg
        while damping < 1e3:
            factors = Cholesky(self._summed, self._extra, damping, self._objective.sums.threads)
            if self._single and factors.least_pivot < _LEAST_SINGLE_PIVOT:
                raise TooCoarseError
            if factors.least_pivot > 0.1 * min(damping, 1):
                return factors
            damping *= 100
        raise NotFiniteError

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """M⁻¹ times each of a stack of outputs × columns. For softmax, the results are centred across classes."""
        if self._covers:
            solved = self._solve_blocks(vectors)
        else:
            solved = vectors / self.diagonal
            if len(self.columns):
                solved[..., self.columns] = self._solve_blocks(vectors[..., self.columns])
        if self._objective.loss.coupled:
            solved -= np.add.reduce(solved, axis=-2, keepdims=True) / self.shape[0]
        return solved

    def _solve_blocks(self, vectors: np.ndarray) -> np.ndarray:
        assert self._summed is not None
        solved = (vectors / self._scale).astype(self._summed.dtype, order="C", copy=False)
        self.factors.solve(solved)
        return solved.astype(float, copy=False)

    def _block_diagonals(self) -> np.ndarray:
        assert self._summed is not None
        return self._summed.diagonal(0, 1, 2).reshape(-1, len(self.columns))

    @cached_property
    def diagonal(self) -> np.ndarray:
        """Of M: outputs × columns."""
        objective, diagonal = self._objective, np.full(self.shape, np.inf)
        if self.form is Form.DIAGONAL:
            assert self._sums.curvature is not None
            np.multiply(self._sums.curvature, objective.spread, out=diagonal[:, : objective.features])
            diagonal[:, objective.features :] = self.totals[:, None]
            diagonal += objective.ridge + self._floor
        if len(self.columns):
            diagonal[:, self.columns] = self._block_diagonals() + self._extra
        diagonal *= self._scale
        return diagonal

    def squares(self) -> np.ndarray:
        """Outputs × (features + 1): Σ curvature · x² with the ridge, for x as the squaring kernels read it."""
        objective, features, summed = self._objective, self._objective.features, self._summed
        bare = self._sums.curvature if self.form is Form.DIAGONAL else self._block_diagonals()
        assert bare is not None
        squares = np.empty((self.shape[0], features + 1))
        squares[:, :-1], squares[:, -1] = bare[:, :features] + objective.ridge[:features], self.totals
        if self.form is not Form.DIAGONAL and objective.fit_intercept and not objective.frame.shifted:
            assert summed is not None
            joint = summed.shape[1] > self.shape[1]
            sums = np.einsum("kjk->kj", summed.reshape(2 * self.shape)[..., -1]) if joint else summed[..., -1]
            squares[:, :-1] += objective.frame.centre * (2 * sums[:, :-1] + objective.frame.centre * sums[:, -1:])
        return np.abs(squares)

    def restrict(self, playing: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """M on the weights marked in outputs × columns: their flat numbers, listed by block; the blocks as one flat
        array; and where in the list each starts.
        """
        diagonal, alone = self.diagonal.ravel(), playing & (self.form is Form.DIAGONAL)
        alone[:, self.columns] = False
        lone = alone.ravel().nonzero()[0]
        if self._summed is None:
            return lone, diagonal[lone], np.arange(len(lone) + 1)
        outputs, places = playing[:, self.columns].nonzero()
        chosen = outputs * self.shape[1] + self.columns[places]
        scales = np.full((self.shape[0] * len(self.columns) // self._summed.shape[1], 1), self._scale).ravel()
        blocks, bounds = gather_blocks(self._summed, scales, outputs * len(self.columns) + places, diagonal[chosen])
        if not len(lone):
            return chosen, blocks, bounds
        bounds = np.append(bounds, bounds[-1] + 1 + np.arange(len(lone)))
        return np.append(chosen, lone), np.append(blocks, diagonal[lone]), bounds
