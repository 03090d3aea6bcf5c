"""The state of a minibatch fit, which outlives a call so that training can resume."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..columns import ColumnTally, Moments, present_moments, sample_of
from ..dataset import Dataset, NotFiniteError
from ..kernels.plan import Plan, plan_for
from ..loops.columns import longest_row
from ..loops.epochs import Epochs
from ..loops.passes import LossGradient
from ..losses import Loss
from ..runtime.buffers import is_finite
from .outliers import find_outliers, without
from .rates import Scaling, tune
from .settings import Settings, Stopping

_TALLY_ROWS = 2048
_TALLY_ENTRIES = 1 << 15  # of a sparse X, unless that is under a quarter of those rows
_FEW_ROWS = 32  # moments from fewer are too unsteady to outlast one call,
_MANY_FEATURES = 4096  # unless a row has so many that its length shows when they are off
_STEADY_STRIDE = 7  # once a stream has shown its columns, one piece in this many keeps track of them
_MANY_WEIGHTS = 1 << 18  # worth threads, however few the rows
_FEW_STEPS = 16  # with fewer, the running loss says little about where the last step landed
_NEGLIGIBLE_SHARE = 1e-3  # of the loss
_UNSCALED = Scaling(np.ones(1), np.zeros(1))  # broadcast to every feature
_ONE_EPOCH = Stopping(1)

Parameters = tuple[np.ndarray, np.ndarray]  # outputs × features, and an intercept for each output


class Run(NamedTuple):
    losses: list[float]
    validation_losses: list[float]
    converged: bool
    worsened: bool  # it ended above its starting loss


class _Columns(NamedTuple):
    """A `Scaling` and the penalty factors, as the kernels read them. The arrays are None if all columns are alike."""

    common_scale: float
    adjusted: np.ndarray
    scale: np.ndarray | None = None
    shift: np.ndarray | None = None
    factor: np.ndarray | None = None
    defers: np.ndarray | None = None  # see `LazyPenalty`


def _columns(plan: Plan, scaling: Scaling, settings: Settings) -> _Columns:
    adjusted, factor, defers = scaling.adjusted, settings.factor, None
    if factor is not None and settings.rule == "sgd":
        adjusted = np.union1d(adjusted, np.flatnonzero(factor != 1))
    if not len(adjusted) and (factor is None or settings.rule == "sgd"):
        return _Columns(scaling.common, adjusted)
    if plan.sparse and settings.rule == "sgd":
        defers = plan.per_feature(1)
        defers[adjusted] = 0
    scale, shift, factor = map(plan.per_feature, (scaling.scale, scaling.shift, 1.0 if factor is None else factor))
    return _Columns(scaling.common, adjusted, scale, shift, factor, defers)


class Trainer:
    """Weights, the optimiser's memory and the counters. The buffers follow the layout of the X last seen."""

    plan: Plan
    settings: Settings
    columns: _Columns
    weights: np.ndarray
    model: np.ndarray  # what users see: the weights, their average, or the best epoch's
    fused: bool  # whether the backward kernel writes straight into the weights
    gradient: np.ndarray | None  # None if it does so for every feature
    first: np.ndarray | None
    second: np.ndarray | None
    summed: np.ndarray | None
    shown: np.ndarray  # `model` if that is the weights. Else a copy, so that a user's edits can be noticed
    coef: np.ndarray  # views of `shown`
    intercept: np.ndarray

    def __init__(self, loss: Loss, start: Parameters | None, seed: int) -> None:
        """With no `start`, the weights are zero."""
        self.loss, self.seed = loss, seed
        self.epochs = self.steps = self.seen = self.averaged = 0
        self.rate = 0.0
        self._scaling = _UNSCALED
        self._tally: ColumnTally | None = None
        self._tuned_at: tuple[int, float, Settings | None] = (0, 0.0, None)  # the tally's rows, the longest row
        self._stowed: dict[str, Parameters] | None = {"weights": start, "model": start} if start else {}

    def fit(
        self,
        data: Dataset,
        settings: Settings,
        stopping: Stopping,
        validation: Dataset | None,
        threads: int,
        progress: Callable[[int, float], None],
        observe: Callable[[np.ndarray, np.ndarray], bool] | None = None,
    ) -> Run:
        """`observe` is shown each epoch's weights and intercepts, and returns whether to stop."""

        def run(rows: Dataset) -> Run:
            return self._run(rows, settings, stopping, validation, threads, progress, observe)

        if settings.rate is not None:
            return run(data)
        start, sample = self.__getstate__(), self._rows_to_tally(data)
        result = self._run_tuned(data, settings, sample, run)
        if result.worsened and data.count >= 2 * sample:  # the sample may have missed an outlier
            self.__dict__ = start
            return self._run_tuned(data, settings, data.count, run)
        return result

    def _run_tuned(self, data: Dataset, settings: Settings, sample: int, run: Callable[[Dataset], Run]) -> Run:
        """Runs at the automatic rate, without the outliers that turn out to have no say."""
        start, present = self.__getstate__(), present_moments(data, sample)
        if self.loss.unbounded or not (outliers := find_outliers(data, *present)):
            self._tune(data, settings, present)
            return run(data)
        while True:
            self.__dict__, rest = dict(start), without(data, outliers)
            self._tune(rest, settings, present_moments(rest, sample))
            result = run(rest)
            most = _NEGLIGIBLE_SHARE * result.losses[-1] * data.total_weight / max(len(outliers), 1)
            silent = [rows for rows in outliers if self.loss_pass(data.subset(rows), 1).total_loss(self.model) <= most]
            if len(silent) == len(outliers):
                return result
            outliers = silent

    def _run(
        self,
        data: Dataset,
        settings: Settings,
        stopping: Stopping,
        validation: Dataset | None,
        threads: int,
        progress: Callable[[int, float], None],
        observe: Callable[[np.ndarray, np.ndarray], bool] | None,
    ) -> Run:
        resumed = self._stowed != {}
        self._arrange(data, settings)
        start = self.model.copy() if resumed else None
        blank_loss = self._blank_loss(data, self.plan.zeros() if resumed else self.model)
        losses: list[float] = []
        validation_losses: list[float] = []
        epochs = Epochs(self, data, stopping, validation, settings.rate or self.rate, threads)
        while epochs.run(losses, validation_losses, observe is not None):
            progress(len(losses), losses[-1])
            if observe and observe(*self.plan.views(self.model)):
                epochs.cut_short()
                observe = None
        if not (epochs.finite and is_finite(self.weights)):
            raise NotFiniteError
        self._show()
        progress(len(losses), losses[-1])
        if observe:
            observe(self.coef, self.intercept)
        worsened = self._has_worsened(data, start, blank_loss, losses[-1], threads)
        return Run(losses, validation_losses, epochs.converged, worsened)

    def step_through(self, data: Dataset, settings: Settings, threads: Callable[[], int]) -> float:
        """One epoch over a piece of a stream, whose X must be finite. Returns its mean loss.

        If it fails, the model is put back as it was, and the optimiser forgets.
        """
        backup = None
        try:
            if settings.rate is None:
                self._follow(data, settings)
            self._arrange(data, settings)
            is_large = data.count > 32 or self.weights.size > _MANY_WEIGHTS
            epochs = Epochs(self, data, _ONE_EPOCH, None, settings.rate or self.rate, threads() if is_large else 1)
            backup = epochs.backup()
            loss = epochs.take_steps()
            if not (epochs.finite and backup.is_finite()):
                raise NotFiniteError
        except BaseException:
            self._tally = None
            if backup:
                backup.restore()
                model = self.plan.views(self.model)
                self._stowed, self.averaged = {"weights": model, "model": model}, 0
            raise
        epochs.finish()
        self._show()
        return loss

    def _follow(self, data: Dataset, settings: Settings) -> None:
        """Chooses the rate anew whenever a stream has outgrown it."""
        seen, longest, tuned_for = self._tuned_at
        sample = sample_of(data, self._rows_to_tally(data))
        if self._tally is None:
            self._tally, seen = ColumnTally(data.X.shape[1]), 0
        enough = _FEW_ROWS if data.X.shape[1] < _MANY_FEATURES else 1
        steady = seen >= enough and settings._replace(factor=None) == tuned_for
        steady = steady and longest_row(sample, self._scaling) <= 3 * longest
        if steady and seen >= _TALLY_ROWS // 2 and self.epochs % _STEADY_STRIDE and not self.loss.unbounded:
            return
        self._tally.add(sample, sample.count)
        if not steady or self._tally.rows >= 2 * seen:
            self._tune(data, settings, self._tally.present())
            self._tuned_at = (self._tally.rows, longest_row(sample, self._scaling), settings._replace(factor=None))

    def _show(self) -> None:
        if self.shown is not self.model:
            self.shown[:] = self.model

    def shows(self, coef: np.ndarray, intercept: np.ndarray) -> bool:
        """Whether these are still its model. A user may have replaced or edited them."""
        if self._stowed is None and coef is self.coef and intercept is self.intercept:
            return self.shown is self.model or np.array_equal(self.shown, self.model)
        own = self.plan.views(self.model) if self._stowed is None else self._stowed["model"]
        return np.array_equal(coef, own[0]) and np.array_equal(intercept, own[1])

    def loss_pass(self, data: Dataset, threads: int) -> LossGradient:
        plan = plan_for(data.X, data.outputs, one_row=self.plan.one_row)
        return LossGradient(data, plan, plan.loss(self.loss.name, soft=data.soft), threads, differentiate=False)

    def _rows_to_tally(self, data: Dataset) -> int:
        if self.loss.unbounded:  # one unseen outlier could blow up a squared loss
            return data.count
        enough = int(_TALLY_ENTRIES / (data.row_entries + 1)) if data.sparse else _TALLY_ROWS
        return min(max(enough, _TALLY_ROWS // 4), _TALLY_ROWS)

    def _tune(self, data: Dataset, settings: Settings, present: tuple[np.ndarray, Moments]) -> None:
        self._scaling, self.rate = tune(data, *present, self.loss, settings)
        self._stow()

    def _blank_loss(self, data: Dataset, zeros: np.ndarray) -> float:
        """The loss of zero weights, which is the same for every row."""
        first_row = Dataset(data.X, data.targets, data.outputs, rows=np.zeros(1, np.int64))
        return self.loss_pass(first_row, 1).total_loss(zeros)

    def _has_worsened(
        self, data: Dataset, start: np.ndarray | None, start_loss: float, last_loss: float, threads: int
    ) -> bool:
        if self.loss.mistake_driven:  # zero weights have no loss
            return False
        if last_loss < start_loss and self.steps > _FEW_STEPS:
            return False
        whole = self.loss_pass(data, threads)
        if start is not None:
            start_loss = max(start_loss, whole.total_loss(start) / data.total_weight)
        final_loss = whole.total_loss(self.model) / data.total_weight
        if not np.isfinite(final_loss):
            raise NotFiniteError
        return final_loss > start_loss * (1 + 1e-5)

    def _arrange(self, data: Dataset, settings: Settings) -> None:
        """Lays the buffers out for this X and these settings, unless they are so already."""
        plan = plan_for(data.X, data.outputs, one_row=settings.batch_size < 4)
        if self._stowed is None and plan is self.plan and settings is self.settings:
            return
        stowed = self._stow()
        self.plan, self.settings, self._stowed = plan, settings, None
        if settings.rule != ("adam" if "second" in stowed else "momentum" if "first" in stowed else "sgd"):
            stowed = {name: kept for name, kept in stowed.items() if name not in ("first", "second")}
            self.steps = 0  # Adam's memory is as young as this

        def buffer(name: str, needed: bool, dtype: str | None = None) -> Any:
            if not needed:
                return None
            if name not in stowed:
                return plan.zeros(dtype)
            return plan.laid_out(stowed[name][0], stowed[name][1] * settings.fit_intercept, dtype)

        self.columns = _columns(plan, self._scaling if settings.rate is None else _UNSCALED, settings)
        averages = settings.average_from >= 0
        fusible = not (averages and settings.l1) if plan.sparse else not settings.l1 and self.columns.scale is None
        self.fused = settings.rule == "sgd" and fusible
        self.weights = buffer("weights", True)
        self.gradient = None if self.fused and self.columns.scale is None else plan.zeros()
        if plan.sparse and self.gradient is not None and not self.fused:
            self.gradient[:] = -0.0  # see `Step.blank`
            plan.views(self.gradient)[0][:, self.columns.adjusted] = 0
        self.first, self.second = buffer("first", settings.rule != "sgd"), buffer("second", settings.rule == "adam")
        self.summed = buffer("summed", averages, "float64")
        self.averaged *= averages
        self.model = buffer("model", True) if averages else self.weights
        self.shown = buffer("model", True) if averages else self.model
        self.coef, self.intercept = plan.views(self.shown)

    def _stow(self) -> dict[str, Parameters]:
        """Turns the buffers into plain arrays, which suit any layout and any CPU."""
        if self._stowed is None:
            self._stowed = self._plain_buffers()
        return self._stowed

    def _plain_buffers(self) -> dict[str, Parameters]:
        buffers = {name: getattr(self, name) for name in ("weights", "model", "first", "second", "summed")}
        plain = {name: self.plan.views(flat) for name, flat in buffers.items() if flat is not None}
        return {**plain, "model": plain["weights"]} if self.model is self.weights else plain

    def __getstate__(self) -> dict[str, Any]:
        laid_out = Trainer.__annotations__
        state = {name: value for name, value in vars(self).items() if name not in laid_out}
        return {**state, "_stowed": self._plain_buffers() if self._stowed is None else self._stowed}
