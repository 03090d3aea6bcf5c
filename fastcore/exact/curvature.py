"""Block-diagonal stand-ins M for the Hessian of the smooth part, from its bare diagonal to the whole of it."""

from functools import cached_property

import numpy as np
from scipy.linalg import get_lapack_funcs

from ..data import NotFiniteError
from ..native import Cholesky, Form, assemble_softmax, gather_blocks, mirror
from .objective import Objective, Point
from .sums import Request

_FAR_BLEND = 0.1  # a larger one shows that the minimum is still far off
_DAMPING = 30.0  # in rounding errors: keeps noise in the gradient from moving weights along collinear columns
_LEAST_SINGLE_PIVOT = 2e-5


class TooCoarseError(ArithmeticError):
    """Columns are so nearly collinear that float32 can't tell how."""


class Curvature:
    """M[k] = scales[k] · (matrices[k] with `diagonal`), for k over outputs or, for the whole Hessian, one block."""

    def __init__(self, objective: Objective, point: Point, request: Request) -> None:
        summed, bends = point.sums.curvature, point.sums.bends
        assert summed is not None and bends is not None
        self.form, self.value = request.form, point.value
        self._objective, self._weight = objective, objective.sums.total_weight
        self._scales: np.ndarray | float = 1 / self._weight
        self._matrices = None if self.form is Form.DIAGONAL else summed
        self._bends = bends
        self._ridge = objective.l2 * self._weight
        self.mean_bend = bends / self._weight
        coupled, outputs = objective.loss.coupled, len(bends)
        # Whether M is the Hessian itself, up to sampling, at the point where it was made.
        self.whole = self.form is Form.PAIRS or (self.form is Form.BLOCKS and not coupled)
        self.whole |= self.form is Form.SHARED and objective.loss.quadratic

        if self.form is Form.DIAGONAL:
            self._squares = summed
            centred = summed if objective.frame.shifted else summed * objective.spread
            diagonal = np.column_stack([centred, bends]) if objective.fit_intercept else centred
        elif self.form is Form.PAIRS:
            self._matrices = np.zeros((1, outputs * summed.shape[1], outputs * summed.shape[1]), summed.dtype)
            assemble_softmax(summed, self._matrices[0])
            diagonal = self._matrices[0].diagonal().reshape(objective.shape)
        else:
            diagonal = summed.diagonal(0, 1, 2)
            if self.form is Form.SHARED:  # the ridge is scaled too, hence only by the root
                self._scales = np.sqrt(bends / (bends.mean() + 1e-300) + 1e-6)[:, None] / self._weight
        self._bare_diagonal = diagonal
        self._diagonal = diagonal + self._ridge + objective.floor * (bends.max() + 1e-30 * self._weight)
        if request.blend > _FAR_BLEND and not self.whole and self.form is not Form.DIAGONAL:
            self._diagonal[:, : objective.features] += self._weight * _restraint(objective, point)
        if self.form is Form.PAIRS:
            self._fix_gauge()
        if self._matrices is not None:
            self._factorise()

    def _fix_gauge(self) -> None:
        """Softmax ignores what is added to all classes alike. Pinning one class removes that flat direction.

        An L2 penalty is then put on the weights less their mean over classes, which `solve` subtracts. With L1 the
        mean matters, and only unpenalised columns are pinned.
        """
        assert self._matrices is not None
        objective, pinned = self._objective, self._bends.argmax()
        if objective.l1 is None:
            outputs, size = objective.shape
            twins = np.einsum("kjlj->klj", self._matrices.reshape(outputs, size, outputs, size))
            self._bare_diagonal = self._bare_diagonal.copy()
            twins -= self._ridge / outputs
            self._diagonal -= self._ridge / outputs
            self._diagonal[pinned] *= 2
        else:
            self._diagonal[pinned] *= 1 + (objective.l1 == 0)

    def _factorise(self) -> None:
        assert self._matrices is not None
        objective, damping = self._objective, _DAMPING * self._objective.rounding
        while damping < 1e3:
            diagonal = self._diagonal * (1 + damping)
            self._factors = Cholesky(self._matrices, diagonal.reshape(len(self._matrices), -1), objective.sums.threads)
            if objective.single and self._factors.least_pivot < _LEAST_SINGLE_PIVOT:
                raise TooCoarseError
            if self._factors.least_pivot > 0.1 * min(damping, 1):
                self._diagonal = diagonal
                return
            damping *= 100
        raise NotFiniteError

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """M⁻¹ times each of a stack of outputs × columns. For softmax, the results are centred across classes."""
        if self._matrices is None:
            solved = vectors * self._inverse
        else:
            solved = np.divide(vectors, self._scales, dtype=self._matrices.dtype)
            if self.form is Form.SHARED:
                factor = self._factors.factors[0].T
                (potrs,) = get_lapack_funcs(("potrs",), (factor,))
                potrs(factor, solved.reshape(-1, len(factor)).T, lower=True, overwrite_b=True)
            else:
                self._factors.solve(solved)
            solved = solved.astype(float, copy=False)
        if self._objective.loss.coupled:
            solved -= np.add.reduce(solved, axis=-2, keepdims=True) / len(self._bends)
        return solved

    @cached_property
    def _inverse(self) -> np.ndarray:
        return self._weight / self._diagonal

    @cached_property
    def squares(self) -> np.ndarray:
        """Outputs × (features + 1): Σ curvature · x² with the ridge, for x as the squaring kernels read it."""
        objective = self._objective
        squares = np.empty((len(self._bends), objective.features + 1))
        bare = self._squares if self.form is Form.DIAGONAL else self._bare_diagonal[:, : objective.features]
        squares[:, :-1], squares[:, -1] = bare + self._ridge[: objective.features], self._bends
        if self.form is not Form.DIAGONAL and objective.fit_intercept and not objective.frame.shifted:
            centre = objective.frame.centre
            squares[:, :-1] += centre * (2 * self._intercept_column() + centre * self._bare_diagonal[:, -1:])
        return np.abs(squares)

    def _intercept_column(self) -> np.ndarray:
        assert self._matrices is not None
        if self.form is Form.PAIRS:
            return np.einsum("kjk->kj", self._matrices.reshape(2 * self._objective.shape)[..., -1])[:, :-1]
        return self._matrices[:, :-1, -1]

    @cached_property
    def _symmetric(self) -> np.ndarray:
        assert self._matrices is not None
        self.squares  # noqa: B018  (reads the diagonal that is replaced here)
        mirror(self._matrices)
        return self._matrices

    def restrict(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """M on some flat, sorted coordinates: its blocks as one flat array, their bounds, and its diagonal."""
        diagonal = np.broadcast_to(self._diagonal * self._scales, self._objective.shape).ravel()[chosen]
        if self._matrices is None:
            return diagonal, np.arange(len(chosen) + 1), diagonal
        size = self._matrices.shape[1]
        bounds = chosen.searchsorted(np.arange(0, self._bends.size * self._objective.shape[1] + 1, size))
        blocks, sizes = gather_blocks(self._symmetric, chosen % size, bounds), np.diff(bounds)
        blocks *= np.repeat(self._scales, sizes * sizes) if self.form is Form.SHARED else self._scales
        starts = np.cumsum(sizes * sizes) - sizes * sizes
        own = np.repeat(np.arange(len(sizes)), sizes)
        blocks[starts[own] + (np.arange(len(chosen)) - bounds[own]) * (sizes[own] + 1)] = diagonal
        return blocks, bounds, diagonal


def _restraint(objective: Objective, point: Point) -> np.ndarray:
    """Extra curvature that keeps a step shorter than the weights themselves, where M has missed a direction."""
    sizes = objective.sums.moments.variance if objective.fit_intercept else objective.squares
    sizes = np.maximum(sizes, np.median(sizes[sizes > 0]) if sizes.any() else 1)
    weights, slope = point.parameters[:, : len(sizes)], objective.slope(point)[:, : len(sizes)]
    length = np.sum(weights * weights @ sizes)
    return sizes * (np.sqrt(np.sum(slope * slope @ (1 / sizes)) / length) if length else 0)
