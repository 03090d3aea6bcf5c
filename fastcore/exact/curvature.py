"""Block-diagonal stand-ins M for the Hessian of the smooth part, from its bare diagonal to the whole of it."""

import copy
from functools import cached_property

import numpy as np

from ..dataset import NotFiniteError
from ..loops.cholesky import Cholesky, assemble_softmax
from ..loops.curvature import Form
from ..loops.lasso import gather_blocks
from .objective import Objective, Point
from .sums import Request

_FAR_BLEND = 0.1  # a larger one shows that the minimum is still far off
_DAMPING = 30.0  # in rounding errors: keeps noise in the gradient from moving weights along collinear columns
_LEAST_SINGLE_PIVOT = 2e-5
_COUPLING = 1.6  # two confused classes both step to mend the same rows, which blocks for single classes can't foresee


class TooCoarseError(ArithmeticError):
    """Columns are so nearly collinear that float32 can't tell how."""


class Curvature:
    """M's blocks are scales · (summed matrices + extra diagonal): one for each output, or one for the whole Hessian."""

    def __init__(self, objective: Objective, point: Point, request: Request) -> None:
        summed, bends = point.sums.curvature, point.sums.bends
        assert summed is not None and bends is not None
        form = self.form = request.form
        self.shape, self.value, self.bends = objective.shape, point.value, bends
        self.inherited = False  # from an earlier problem
        self._objective, self._summed = objective, summed
        self._extra = objective.ridge + objective.floor * min(point.value, 1)
        self._scales: np.ndarray | float = 1 / objective.sums.total_weight
        self._damping = _DAMPING * objective.rounding
        self._exact = request.reach is None and not request.blend
        loss = objective.loss
        # Whether M is the Hessian itself, up to sampling and blending, at the point where it was made.
        self.whole = (
            form is Form.PAIRS or (form is Form.BLOCKS and not loss.coupled) or (form is Form.SHARED and loss.quadratic)
        )
        if form is Form.DIAGONAL:
            return
        if form is Form.PAIRS:
            self._assemble_softmax()
        elif form is Form.BLOCKS and loss.coupled:
            self._scales *= _COUPLING
        elif form is Form.SHARED:  # the ridge is scaled too, hence only by the root
            self._scales *= np.sqrt(bends / (bends.mean() + 1e-300) + 1e-6)[:, None]
        if request.blend > _FAR_BLEND and not self.whole:
            self._extra = self._extra + objective.sums.total_weight * _restraint(objective, point)
        self._factorise()

    def heir(self, value: float) -> Curvature:
        """As a stand-in for the next problem on a path, whose objective starts at `value`."""
        heir = copy.copy(self)
        heir.inherited, heir.whole, heir.value = True, False, value
        heir._scales = self._scales * min(value / self.value, 1) ** 1.5  # it falls a little faster than the objective
        return heir

    def is_hessian_at(self, point: Point) -> bool:
        return self.whole and self._exact and (self.value == point.value or self._objective.loss.quadratic)

    def _assemble_softmax(self) -> None:
        """Softmax ignores what is added to all classes alike. Pinning one class removes that flat direction.

        An L2 penalty is then put on the weights less their mean over classes, which `solve` subtracts. With L1 the
        mean matters, and only unpenalised columns are pinned.
        """
        objective, pairs = self._objective, self._summed
        outputs, size = objective.shape
        self._summed = np.zeros((1, outputs * size, outputs * size), pairs.dtype)
        assemble_softmax(pairs, self._summed[0])
        pinned = self.bends.argmax()
        pin = self._bare_diagonal()[pinned] + self._extra
        self._extra = self._extra[None].repeat(outputs, axis=0)
        if objective.l1 is None:
            twins = np.einsum("kjlj->klj", self._summed.reshape(outputs, size, outputs, size))
            twins -= objective.ridge / outputs
            self._extra[pinned] += pin
        else:
            self._extra[pinned] += pin * (objective.l1 == 0)

    def _factorise(self) -> None:
        objective = self._objective
        while self._damping < 1e3:
            self._factors = Cholesky(self._summed, self._extra, self._damping, objective.sums.threads)
            if objective.single and self._factors.least_pivot < _LEAST_SINGLE_PIVOT:
                raise TooCoarseError
            if self._factors.least_pivot > 0.1 * min(self._damping, 1):
                return
            self._damping *= 100
        raise NotFiniteError

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """M⁻¹ times each of a stack of outputs × columns. For softmax, the results are centred across classes."""
        if self.form is Form.DIAGONAL:
            solved = solve_diagonal(self._diagonal, self.spike, vectors)
        else:
            solved = (vectors / self._scales).astype(self._summed.dtype, copy=False)
            self._factors.solve(solved)
            solved = solved.astype(float, copy=False)
        if self._objective.loss.coupled:
            solved -= np.add.reduce(solved, axis=-2, keepdims=True) / len(self.bends)
        return solved

    def _bare_diagonal(self) -> np.ndarray:
        objective = self._objective
        if self.form is not Form.DIAGONAL:
            return self._summed.diagonal(0, 1, 2).reshape(-1, objective.shape[1])
        centred = self._summed if objective.frame.shifted else self._summed * objective.spread
        return np.column_stack([centred, self.bends]) if objective.fit_intercept else centred

    @cached_property
    def _diagonal(self) -> np.ndarray:
        return (self._bare_diagonal() + self._extra) * (self._scales * (1 + self._damping))

    @cached_property
    def spike(self) -> np.ndarray | None:
        """Outputs × columns, or None: each output's diagonal block also has the outer product of its row."""
        mean = self._objective.stiff_mean
        if mean is None or self.form is not Form.DIAGONAL:
            return None
        return np.outer(np.sqrt(self.bends * self._scales), mean)

    def squares(self) -> np.ndarray:
        """Outputs × (features + 1): Σ curvature · x² with the ridge, for x as the squaring kernels read it."""
        objective, features = self._objective, self._objective.features
        bare = self._summed if self.form is Form.DIAGONAL else self._bare_diagonal()
        squares = np.empty((len(self.bends), features + 1))
        squares[:, :-1], squares[:, -1] = bare[:, :features] + objective.ridge[:features], self.bends
        if self.form is not Form.DIAGONAL and objective.fit_intercept and not objective.frame.shifted:
            if self.form is Form.PAIRS:
                sums = np.einsum("kjk->kj", self._summed.reshape(2 * objective.shape)[..., -1])
            else:
                sums = self._summed[..., -1]
            squares[:, :-1] += objective.frame.centre * (2 * sums[:, :-1] + objective.frame.centre * sums[:, -1:])
        return np.abs(squares)

    def restrict(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """M on some flat, sorted coordinates: its blocks as one flat array, their bounds, and its diagonal."""
        diagonal = self._diagonal.ravel()[chosen]
        if self.form is Form.DIAGONAL:
            return diagonal, np.arange(len(chosen) + 1), diagonal
        scales = np.full((1 if self.form is Form.PAIRS else len(self.bends), 1), self._scales).ravel()
        return *gather_blocks(self._summed, scales, chosen, diagonal), diagonal


def solve_diagonal(diagonal: np.ndarray, spike: np.ndarray | None, vectors: np.ndarray) -> np.ndarray:
    """(diagonal + spike spikeᵀ)⁻¹ along the last axis, by Sherman and Morrison's formula."""
    solved = vectors / diagonal
    if spike is not None:
        bent = spike / diagonal
        solved -= (np.vecdot(solved, spike) / (1 + np.vecdot(bent, spike)))[..., None] * bent
    return solved


def _restraint(objective: Objective, point: Point) -> np.ndarray:
    """Extra curvature that keeps a step shorter than the weights themselves, where M has missed a direction."""
    sizes = objective.sums.moments.variance if objective.fit_intercept else objective.squares
    sizes = np.maximum(sizes, np.median(sizes[sizes > 0]) if sizes.any() else 1)
    weights, slope = point.parameters[:, : len(sizes)], objective.slope(point)[:, : len(sizes)]
    length = np.sum(weights * weights @ sizes)
    strength = np.sqrt(np.sum(slope * slope @ (1 / sizes)) / length) if length else 0
    return np.append(strength * sizes, 0)[: objective.shape[1]]
