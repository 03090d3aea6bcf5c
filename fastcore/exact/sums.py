"""All that the proximal Newton solver knows of the data: sums over rows. They add up across any split of the rows."""

from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from ..columns import ColumnTally, Moments
from ..dataset import Dataset, spread_out
from ..kernels.plan import Plan, plan_for
from ..loops.centred import DualPoint
from ..loops.columns import sparse_power_sums
from ..loops.curvature import Form, LossCurvature
from ..loops.hessian import SelectedHessian
from ..losses import ADALINE, Loss
from .stopping import EPSILON

_TALLY_ENTRIES = 1 << 16
_TALLY_ROWS = 256
_ROWS_PER_MEAN = 4


class Frame(NamedTuple):
    """The coordinates of the parameters: outputs × (X's columns less `centre`, then the intercept if there is one)."""

    loss: Loss
    fit_intercept: bool
    centre: np.ndarray
    precise: bool  # compute in float64,
    shifted: bool  # and subtract the centre from each entry of a dense X rather than from the sums


class Request(NamedTuple):
    """What to sum besides the loss and its gradient. See `loops/curvature.pyx`."""

    form: Form = Form.NONE
    reach: np.ndarray | None = None  # outputs × (features + 1): sets each row's chance of being drawn. None takes all.
    columns: np.ndarray | None = None  # ascending, with the intercept's if there is one: for the exact Hessian
    full: np.ndarray | None = None  # whether each of them is mostly not 0
    blend: float = 0.0  # see `policy.blend_for`


class Evaluation(NamedTuple):
    """Weighted sums over rows."""

    loss: float
    gradient: np.ndarray
    totals: np.ndarray | None = None  # each output's second derivative
    curvature: np.ndarray | None = None  # outputs × features for a diagonal, else a stack of upper triangles
    exact: np.ndarray | None = None  # the Hessian on the `columns`: a stack of one matrix, or of one for each output


class DualSums(NamedTuple):
    """Weighted sums over a dual point G: see `loops.centred.DualPoint`."""

    loss: float
    loss_gap: float
    large_moves: float
    products: np.ndarray  # Xᵀ(s · G), shaped as the parameters
    squares: np.ndarray  # outputs × features: the sums of its terms' squares


class Sums(Protocol):
    count: int  # of rows
    features: int
    outputs: int
    row_entries: float  # stored, on average
    sparse: bool
    single: bool  # X is float32 or float16
    has_offsets: bool
    total_weight: float
    latency: float  # the fixed cost of an evaluation, in multiplications: some 7e10 a second
    threads: int  # that the solver itself may use

    @property
    def least_weight(self) -> float:
        """Above 0."""

    @property
    def class_totals(self) -> np.ndarray: ...

    @property
    def moments(self) -> Moments:
        """Of a sample: they only steer."""

    def evaluate(self, frame: Frame, parameters: np.ndarray, request: Request) -> Evaluation: ...

    def dualise(self, frame: Frame, parameters: np.ndarray, steps: np.ndarray) -> DualSums:
        """For the loss's gradient after two `steps`, linearised. The frame must be precise.

        Each step's moves are rounded alone, so a small second step can mend the rounding of the first.
        """

    def power_sums(self, centre: np.ndarray) -> np.ndarray:
        """Σ s · (x − centre) and Σ s · (x − centre)², for each column."""

    def sample(self, stride: int, reweighted: bool) -> Sums:
        """Over `thinned` rows."""


class LocalSums:
    """Sums over the rows of an array or a memory map."""

    latency = 6e6

    def __init__(self, data: Dataset, threads: int) -> None:
        self.data, self.threads = data, threads
        self.count, self.features, self.outputs = data.count, data.X.shape[1], data.outputs
        self.row_entries, self.sparse, self.single = data.row_entries, data.sparse, data.X.dtype.itemsize < 8
        self.total_weight, self.has_offsets = data.total_weight, data.offsets is not None
        self._frame: Frame | None = None

    @cached_property
    def least_weight(self) -> float:
        weights, targets = self.data.weights, self.data.targets
        least = 1.0 if weights is None else float(weights.min(initial=np.inf, where=weights > 0))
        if self.data.soft and targets.itemsize == 8:  # a row of shares stands for lighter rows, one for each class
            least *= float(targets.min(initial=1, where=targets > 0))
        return least

    @cached_property
    def class_totals(self) -> np.ndarray:
        return self.data.class_totals()

    @cached_property
    def moments(self) -> Moments:
        # Centring on the means of m sparse rows leaves one direction that is features / m times as stiff as the rest.
        rows = _ROWS_PER_MEAN * self.features * self.sparse + int(_TALLY_ENTRIES / (self.row_entries + 1))
        return ColumnTally(self.features).add(self.data, max(_TALLY_ROWS, min(rows, self.count // 8))).moments()

    def sample(self, stride: int, reweighted: bool) -> LocalSums:
        sample = LocalSums(thinned(self.data, stride, reweighted), self.threads)
        sample.moments = self.moments
        return sample

    def evaluate(self, frame: Frame, parameters: np.ndarray, request: Request) -> Evaluation:
        if frame is not self._frame:
            self._frame, self._plan = frame, self._plan_for(frame)
            self._pass = LossCurvature(self.data, self._plan, *self._arguments(frame))
        gradient, form, columns = np.empty(parameters.shape), request.form, request.columns
        if form is Form.NONE:
            return Evaluation(self._pass.evaluate(parameters, gradient), gradient)

        totals, out, selected, reach = np.empty(self.outputs), None, None, request.reach
        if form is Form.DIAGONAL:
            out = np.empty((self.outputs, self.features))
        elif form is not Form.EXACT:
            size, matrices = parameters.shape[1], matrix_count(form, self.outputs)
            parts = 1 if matrices > 4 or self.count * size * size < 2e6 else 2 if size > 256 else 8 // matrices
            out = np.zeros((parts, matrices, size, size), self._plan.dtype)
        reach = None if reach is None else self._plan.laid_out(reach[:, :-1], reach[:, -1])
        if columns is not None:
            # A sparse row stays sparse: columns that are mostly 0 are centred afterwards, which costs them few digits.
            centres = np.append(frame.centre, -1)[columns]
            later = centres * ~request.full if self.sparse and request.full is not None else 0 * centres
            weights = np.arange(self.outputs).repeat(len(columns)), np.tile(columns, self.outputs)
            now = np.tile(centres - later, self.outputs)
            selected = SelectedHessian(self.data, *weights, now, frame.loss.coupled, self.threads)
            selected.begin()
        loss = self._pass.evaluate(parameters, gradient, form, totals, out, reach, selected, request.blend)
        if out is not None and out.ndim > 2:
            out = out[0] if len(out) == 1 else out.sum(axis=0)
        exact = None if selected is None else _centred(selected.finish(), later, selected.block_count, self.outputs)
        return Evaluation(loss, gradient, totals, out, exact)

    def dualise(self, frame: Frame, parameters: np.ndarray, steps: np.ndarray) -> DualSums:
        products, squares = np.empty(parameters.shape), np.empty((self.outputs, self.features))
        point = DualPoint(self.data, self._plan_for(frame), *self._arguments(frame))
        return DualSums(*point.evaluate(parameters, steps, products, squares), products, squares)

    def sums_of_duals(
        self, loss: Loss, coef: np.ndarray, intercept: np.ndarray, duals: np.ndarray
    ) -> tuple[float, float, np.ndarray, np.ndarray]:
        """For duals that are kept in memory: the loss, its gap, and their products with X and with a column of ones."""
        plan = plan_for(self.data.X, self.outputs, precise=True)
        point = DualPoint(self.data, plan, loss, np.zeros(self.features), True, self.threads, duals)
        loss_value, loss_gap, products = point.evaluate_given(plan.laid_out(coef, intercept))
        return loss_value, loss_gap, plan.views(products)[0], point.total_gradients()

    def power_sums(self, centre: np.ndarray) -> np.ndarray:
        """For dense rows, they are the derivatives of a squared error whose every residual is 1."""
        data = self.data
        if self.sparse:
            return sparse_power_sums(data, np.ascontiguousarray(centre))
        unit = LocalSums(Dataset(data.X, np.zeros(data.X.shape[0], np.int32), 1, data.weights, data.rows), self.threads)
        frame = Frame(ADALINE, True, centre, precise=True, shifted=True)
        sums = unit.evaluate(frame, np.zeros((1, self.features + 1)), Request(Form.DIAGONAL))
        assert sums.curvature is not None
        return np.array([sums.gradient[0, :-1], sums.curvature[0]])

    def _plan_for(self, frame: Frame) -> Plan:
        return plan_for(self.data.X, self.outputs, precise=frame.precise, shifted=frame.shifted and not self.sparse)

    def _arguments(self, frame: Frame) -> tuple[Loss, np.ndarray, bool, int]:
        return frame.loss, frame.centre, frame.fit_intercept, self.threads


def _centred(flat: np.ndarray, centres: np.ndarray, blocks: int, outputs: int) -> np.ndarray:
    """The blocks for columns less these multiples of the last, which is the intercept's."""
    if centres.any():
        grid = flat.reshape(blocks, outputs // blocks, len(centres), outputs // blocks, len(centres))
        grid -= grid[..., -1:] * centres
        grid -= grid[:, :, -1:] * centres[:, None, None]
    side = outputs // blocks * len(centres)
    return flat.reshape(blocks, side, side)


def blur(sums: Sums, weights: np.ndarray, loss: float) -> float:
    """The rounding error of a summed loss whose scores are differences of large terms."""
    terms = np.abs(weights[:, : sums.features]) @ (sums.moments.typical * np.sqrt(sums.moments.density))
    return float(EPSILON * terms.max() * np.sqrt(loss * sums.total_weight / sums.count))


def matrix_count(form: Form, outputs: int) -> int:
    return outputs * (outputs - 1) // 2 if form is Form.PAIRS else outputs if form is Form.BLOCKS else 1


def thinned(data: Dataset, stride: int, reweighted: bool) -> Dataset:
    """One row in `stride`, which stands for the others if it is `reweighted`, and all rows of rare classes."""
    run = data.run_length
    picked = (run * spread_out(data.count // run, stride)[:, None] + np.arange(run)).ravel()
    weights = np.full(len(picked), data.count / max(len(picked), 1))
    if not data.soft:
        labels, classes = data.own_targets(), max(data.outputs, 2)
        scarce = np.bincount(labels[picked], minlength=classes) < len(picked) / (10 * classes)
        if scarce.any():
            common, rare = ~scarce[labels[picked]], np.flatnonzero(scarce[labels])
            picked, weights = np.append(picked[common], rare), np.append(weights[common], np.ones(len(rare)))
    return data.subset(picked, weights if reweighted else None)


def deviations(sums: Sums, of_constant: float = 1.0) -> np.ndarray:
    """Each column's weighted standard deviation, or `of_constant`."""
    centre = sums.moments.mean
    for _ in range(2):  # the second time round the true mean, where the sample's was far from it
        offset, square = sums.power_sums(centre) / sums.total_weight
        centre, variance = centre + offset, square - offset * offset
        if not (offset * offset > 1e4 * variance).any():
            break
    noise = 1e-28 * centre * centre
    return np.sqrt(np.where(variance > noise, variance, of_constant**2))
