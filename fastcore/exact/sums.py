"""All that the quasi-Newton solver knows of the data: sums over rows. They add up across any split of the rows."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..columns import ColumnTally, Moments
from ..dataset import Dataset
from ..kernels.plan import plan_for
from ..loops.curvature import Form, LossCurvature
from ..losses import Loss
from .problem import Problem, Solution

_TALLY_ENTRIES = 1 << 16
_TALLY_ROWS = 256


class Frame(NamedTuple):
    """The coordinates of the parameters: outputs × (X's columns less `centre`, then the intercept if there is one)."""

    loss: Loss
    fit_intercept: bool
    centre: np.ndarray
    precise: bool  # compute in float64,
    shifted: bool  # and subtract the centre from each entry of a dense X rather than from the sums


class Request(NamedTuple):
    """Which curvature to sum as well. See `loops/curvature.pyx`."""

    form: Form = Form.NONE
    reach: np.ndarray | None = None  # outputs × (features + 1): sets each row's chance of being drawn. None takes all.
    blend: float = 0.0  # how far the probabilities are first moved towards their targets


class Evaluation(NamedTuple):
    """Weighted sums over rows."""

    loss: float
    gradient: np.ndarray
    curvature: np.ndarray | None  # outputs × features for a diagonal, else a stack of upper triangles
    bends: np.ndarray | None  # each output's second derivative


class Sums(Protocol):
    count: int  # of rows
    features: int
    outputs: int
    row_entries: float  # stored, on average
    sparse: bool
    single: bool  # X is float32
    total_weight: float
    least_weight: float  # above 0
    latency: float  # the fixed cost of an evaluation, in multiplications: some 7e10 a second
    threads: int  # that the solver itself may use

    @property
    def class_totals(self) -> np.ndarray: ...

    @property
    def moments(self) -> Moments: ...

    def evaluate(self, frame: Frame, parameters: np.ndarray, request: Request) -> Evaluation: ...


class LocalSums:
    """Sums over the rows of an array or a memory map."""

    latency = 6e6

    def __init__(self, data: Dataset, threads: int) -> None:
        self.data, self.threads = data, threads
        self.count, self.features, self.outputs = data.count, data.X.shape[1], data.outputs
        self.row_entries, self.sparse, self.single = data.row_entries, data.sparse, data.X.dtype.itemsize < 8
        self.total_weight = data.total_weight
        self.least_weight = (
            1.0 if data.weights is None else float(data.weights.min(initial=np.inf, where=data.weights > 0))
        )
        if data.soft and data.targets.itemsize == 8:  # a row of shares stands for lighter rows, one for each class
            self.least_weight *= float(data.targets.min(initial=1, where=data.targets > 0))
        self._frame: Frame | None = None

    def over(self, X: Any) -> LocalSums:
        """The same examples with other columns."""
        data = self.data
        return LocalSums(Dataset(X, data.targets, data.outputs, data.weights, data.rows), self.threads)

    @cached_property
    def class_totals(self) -> np.ndarray:
        return self.data.class_totals()

    @cached_property
    def moments(self) -> Moments:
        rows = max(_TALLY_ROWS, min(int(_TALLY_ENTRIES / (self.row_entries + 1)), self.count // 8))
        return ColumnTally(self.features).add(self.data, rows).moments()

    def evaluate(self, frame: Frame, parameters: np.ndarray, request: Request) -> Evaluation:
        if frame is not self._frame:
            shifted = frame.shifted and not self.sparse
            self._plan = plan_for(self.data.X, self.outputs, precise=frame.precise, shifted=shifted)
            self._sweep = LossCurvature(
                self.data, self._plan, frame.loss, frame.centre, frame.fit_intercept, self.threads
            )
            self._frame = frame
        gradient = np.empty(parameters.shape)
        form, reach, bends = request.form, None, np.empty(self.outputs)
        if form is Form.NONE:
            return Evaluation(
                self._sweep.evaluate(parameters, gradient, form, 0, None, None, None), gradient, None, None
            )
        if form is Form.DIAGONAL:
            out = np.empty((self.outputs, self.features))
            return Evaluation(
                self._sweep.evaluate(parameters, gradient, form, request.blend, None, out, bends), gradient, out, bends
            )

        if request.reach is not None:
            reach = self._plan.laid_out(request.reach[:, :-1], request.reach[:, -1])
        size, matrices = parameters.shape[1], matrix_count(form, self.outputs)
        parts = 1 if matrices > 4 or self.count * size * size < 2e6 else 2 if size > 256 else 8 // matrices
        out = np.zeros((parts, matrices, size, size), self._plan.dtype)
        loss = self._sweep.evaluate(parameters, gradient, form, request.blend, reach, out, bends)
        return Evaluation(loss, gradient, out[0] if parts == 1 else out.sum(axis=0), bends)


Method = Callable[[LocalSums, Problem, Solution | None], Solution]  # its last argument is a start


def matrix_count(form: Form, outputs: int) -> int:
    return outputs * (outputs - 1) // 2 if form is Form.PAIRS else outputs if form is Form.BLOCKS else 1
