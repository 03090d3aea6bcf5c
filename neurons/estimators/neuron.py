"""One trainable neuron. The classifiers differ only in their loss and their defaults."""

import copy
import math
from operator import attrgetter, is_
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.callback import CallbackSupportMixin

from .._validation import (
    Targets,
    check_features,
    explain_not_finite,
    find_classes,
    is_dask,
    read_targets,
    require_two_classes,
    require_within_limits,
    weigh_classes,
)
from ..fastcore import (
    Dataset,
    Loss,
    NotFiniteError,
    Problem,
    Settings,
    Solution,
    Trainer,
    mean_loss,
    require_finite,
    solve,
)
from . import settings
from .convergence import divergence, not_distributed, overflow, warn_of_epochs, warn_of_worsening, warn_unless_converged
from .holdout import hold_out, laid_out_like
from .linear_model import LinearModel
from .per_feature import penalty_shape, standardized
from .progress import Progress, callback_tasks, has_callbacks, reporting
from .training_rows import TrainingRows, read_rows

_ALARMING_LOSS = 1e3  # zero weights lose under 1, but a piece of a stream may fairly lose far more
_parameter_values = attrgetter(*settings.NAMES)


class _Stopped(Exception):
    """A callback ends an exact fit at these weights and intercepts."""


class _MinibatchMethod:
    """scikit-learn's `available_if` would hide the reason why a model lacks it."""

    def __init__(self, method: Any) -> None:
        self._method = method

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is not None and (name := settings.exact_only_setting(model)):
            raise settings.needs_exact_fit(model, name)
        return self._method.__get__(model, owner)


class Neuron(CallbackSupportMixin, LinearModel):
    """The parameters and the training that the classifiers share. Each of those supplies its loss."""

    _matrix_targets: ClassVar[str | None] = None  # what a 2-D y means: see `read_targets`
    _default_C: ClassVar[float] = 1.0
    _trainer: Trainer | None = None
    _stream: tuple[tuple[Any, ...], Settings] | None = None  # partial_fit's settings, and the parameters behind them
    history_: dict[str, list[float]]
    loss_: float | None
    total_weight_: float | None

    def __init__(
        self,
        *,
        C: float | None = None,
        alpha: float | None = None,
        weight_decay: float | None = None,
        l1_ratio: float = 0.0,
        penalty_factor: Any = None,
        standardize: bool = False,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        feature_groups: Any = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        solver: str = "auto",
        tol: float | None = 1e-4,
        max_iter: int = 1000,
        batch_size: int | None = None,
        learning_rate: float | str | None = None,
        schedule: str | None = None,
        momentum: float | None = None,
        average: bool | int = False,
        init: str = "zeros",
        shuffle: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.C = C
        self.alpha = alpha
        self.weight_decay = weight_decay
        self.l1_ratio = l1_ratio
        self.penalty_factor = penalty_factor
        self.standardize = standardize
        self.lower_bounds = lower_bounds
        self.upper_bounds = upper_bounds
        self.feature_groups = feature_groups
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.momentum = momentum
        self.average = average
        self.init = init
        self.shuffle = shuffle
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _loss_and_outputs(self, classes: int) -> tuple[Loss, int]:
        raise NotImplementedError

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Train the model. A failed or interrupted fit leaves it as it was.

        Parameters
        ----------
        X : array, sparse matrix, data frame or Dask collection of shape (rows, features)
            The training rows.
        y : array of shape (rows,)
            Each row's class. `LogisticRegression` also takes a 0/1 matrix of labels, and `SoftmaxRegression` a matrix
            of probabilities or counts.
        sample_weight : array of shape (rows,), optional
            How many times each row counts.
        offset : array of shape (rows,) or (rows, classes), optional
            A known part of each score, shaped as `decision_function`'s result. Predictions then need one too.
        X_val, y_val : optional
            Validation rows. `history_` gets their loss, which early stopping follows.

        Returns
        -------
        self

        Examples
        --------
        >>> from neurons import LogisticRegression
        >>> LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"]).coef_.round(2)
        array([[0.96]])
        """
        settings.check_parameters(self)
        exact = settings.is_exact(self)
        step, quantity, steps = ("iteration", "objective", None) if exact else ("epoch", "loss", self.max_iter)
        metadata = {"sample_weight": sample_weight, "offset": offset, "X_val": X_val, "y_val": y_val}
        with reporting(self, step, quantity, steps, X, y, **metadata) as progress:
            draft = self._draft()
            draft._fit(X, y, sample_weight, offset, X_val, y_val, exact, progress)
            self.__dict__ = draft.__dict__
        return self

    @_MinibatchMethod
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one epoch of minibatches on these rows. It updates `coef_` in place.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, features)
            A piece of the stream.
        y : array of shape (rows,)
            Each row's class, or a matrix as in `fit`.
        classes : array, optional
            All the classes that the stream will hold. The first call needs them.
        sample_weight : array of shape (rows,), optional
            Each row's weight.

        Returns
        -------
        self

        Examples
        --------
        >>> from neurons import LogisticRegression
        >>> model = LogisticRegression().partial_fit([[-1], [1]], [0, 1], classes=[0, 1])
        >>> model.partial_fit([[-2], [2]], [0, 1]).predict([[3]])
        array([1])
        """
        if has_callbacks(self):
            with callback_tasks(self, "partial_fit", "", 0, X, y, {"sample_weight": sample_weight}):
                return self._take_piece(X, y, classes, sample_weight)
        return self._take_piece(X, y, classes, sample_weight)

    def _take_piece(self, *piece: Any) -> Self:
        model = self if hasattr(self, "coef_") else self._draft()
        model._partial_fit(*piece)
        self.__dict__ = model.__dict__
        return self

    def _draft(self) -> Self:
        """A fit works on a shallow copy, so that a failure leaves the estimator as it was."""
        draft = object.__new__(type(self))
        draft.__dict__.update(self.__dict__)
        return draft

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, X_val: Any, y_val: Any, exact: bool, progress: Progress
    ) -> None:
        if not exact and is_dask(X):
            raise not_distributed(self)
        if not exact and (name := settings.exact_only_setting(self) if offset is None else "offset"):
            raise settings.needs_exact_fit(self, name)
        if (X_val is not None or y_val is not None) and (offset is not None or is_dask(X)):
            fit = "a distributed fit" if offset is None else "a fit with an offset"
            raise ValueError(f"X_val and y_val can't be used in {fit}. Call score on them afterwards.")
        rows = read_rows(self, X, y, sample_weight, offset)
        warm, validation = self._adopt(rows), self._read_validation(X_val, y_val)
        try:
            if exact:
                self._fit_exactly(rows, warm, progress, validation)
            else:
                self._fit_by_minibatch(rows.loss, rows.source, warm, validation, progress)
        except NotFiniteError:
            rows.explain_not_finite()
            if validation is not None:
                explain_not_finite(self, validation.X, "X_val")
            raise (overflow() if exact else divergence(self.learning_rate)) from None

    def _loss_for(self, targets: Targets, features: int) -> tuple[Loss, int]:
        """The loss, and the number of outputs."""
        loss, outputs = self._loss_and_outputs(2 if targets.multilabel else len(targets.classes))
        outputs = len(targets.classes) if targets.multilabel else outputs
        require_within_limits(features, outputs)
        return loss, outputs

    def _describe(self, X: Any, targets: Targets) -> tuple[Loss, Dataset]:
        loss, outputs = self._loss_for(targets, X.shape[1])
        return loss, Dataset(X, targets.values, outputs, targets.weights)

    def _adopt(self, rows: TrainingRows) -> bool:
        """Takes on the classes, and returns whether the present weights are the start."""
        targets, outputs = rows.targets, rows.source.outputs
        warm = self.warm_start and hasattr(self, "coef_")
        if warm and hasattr(self, "classes_") and not np.array_equal(self.classes_, targets.classes):
            raise ValueError(
                f"warm_start needs the classes of the last fit, {self.classes_}, but y has {targets.classes}."
            )
        if warm and np.shape(self.coef_) != (outputs, self.n_features_in_):
            raise ValueError(
                f"warm_start needs the shape of the last fit, {np.shape(self.coef_)}, "
                f"but this one has {outputs} outputs and {self.n_features_in_} features."
            )
        self.classes_, self.multilabel_, self._stream = targets.classes, targets.multilabel, None
        self.has_offset_ = rows.has_offset
        return warm

    def _read_validation(self, X: Any, y: Any) -> Dataset | None:
        if (X is None) != (y is None):
            raise ValueError("X_val and y_val must be given together.")
        if X is None:
            return None
        X = check_features(self, X, reset=False)
        return self._describe(X, self._read_known_targets(y, None, X.shape[0]))[1]

    def _read_known_targets(self, y: Any, sample_weight: Any, rows: int) -> Targets:
        targets = read_targets(y, sample_weight, rows, self._matrix_targets, self.classes_)
        if targets.multilabel != self.multilabel_:
            raise ValueError(
                f"The model was {'' if self.multilabel_ else 'not '}fitted on a multilabel y, unlike this one."
            )
        return targets

    # Exact fits

    def _problem(self, rows: TrainingRows) -> Problem:
        assert self.tol is not None
        self.total_weight_, shape = rows.source.total_weight, penalty_shape(self)
        if self.standardize:
            shape = standardized(shape, rows.source, self._threads())
        penalty = settings.with_strength(shape, settings.alpha(self, rows.source.total_weight), self.l1_ratio)
        return Problem(rows.loss, penalty, self.fit_intercept, self.tol, self.max_iter)

    def _fit_exactly(self, rows: TrainingRows, warm: bool, progress: Progress, validation: Dataset | None) -> None:
        problem, threads, tasks = self._problem(rows), self._threads(), progress.tasks
        losses: list[float] = []
        objectives: list[float] = []
        validation_losses: list[float] = []

        def show(iteration: int, objective: float) -> None:
            objectives.append(objective)
            progress.show(iteration, objective)

        def observe(coef: np.ndarray, intercept: np.ndarray) -> None:
            if validation is not None:
                validation_losses.append(mean_loss(validation, rows.loss, coef, intercept, threads))
            if tasks:
                losses.append(objectives[-1] - problem.penalty.value(coef) / rows.source.total_weight)
                if tasks.end_step(self._so_far(coef, intercept)):
                    raise _Stopped(coef.copy(), intercept.copy())

        problem = problem._replace(progress=show, observe=observe if tasks or validation is not None else None)
        try:
            solution = solve(rows.source, problem, threads, Solution(*self._parameters()) if warm else None)
        except _Stopped as stop:
            solution = Solution(stop.args[0], stop.args[1], objectives=objectives[-len(losses) :], losses=losses)
        else:
            warn_unless_converged(solution, problem, self, stacklevel=5)
        self._take(solution, validation_loss=validation_losses)

    def _take(self, solution: Solution, **history: list[float]) -> None:
        self.coef_, self.intercept_, self._trainer = solution.coef, solution.intercept, None
        self.loss_ = solution.losses[-1]
        self.n_iter_, self.converged_ = len(solution.objectives), solution.converged
        self.dual_gap_, self._methods = solution.gap, solution.methods
        self._record(loss=solution.losses, objective=solution.objectives, **history)

    def _so_far(self, coef: np.ndarray, intercept: np.ndarray) -> dict[str, Any]:
        """The attributes of a model that predicts with these weights."""
        return vars(self) | {"coef_": coef.copy(), "intercept_": intercept.copy()}

    # Minibatch fits

    def _fit_by_minibatch(
        self, loss: Loss, data: Dataset, warm: bool, validation: Dataset | None, progress: Progress
    ) -> None:
        trainer = copy.deepcopy(self._resumed(loss)) if warm else self._fresh(loss, data.outputs)
        if self.early_stopping and validation is None:
            data, validation = hold_out(data, self.validation_fraction, trainer.seed)
        elif validation is not None:
            validation.X = laid_out_like(validation.X, data.X)
        l2, l1 = settings.penalties(self, data.total_weight)
        self.total_weight_, mean_weight = data.total_weight, data.total_weight / data.count
        if loss.mistake_driven:  # Rosenblatt's rule adds each row times its own weight
            l2, l1 = l2 * mean_weight, l1 * mean_weight
        elif data.weights is not None:
            data = Dataset(data.X, data.targets, data.outputs, data.weights / mean_weight, data.rows)
        chosen = settings.minibatch_settings(self, l2, l1), settings.stopping(self)
        tasks = progress.tasks
        observe = (lambda coef, intercept: tasks.end_step(self._so_far(coef, intercept))) if tasks else None
        run = trainer.fit(data, *chosen, validation, self._threads(), progress.show, observe)
        self.coef_, self.intercept_, self._trainer = trainer.coef, trainer.intercept, trainer
        self.n_iter_, self.converged_, self.loss_ = len(run.losses), run.converged, None
        self.dual_gap_ = math.nan
        self._record(loss=run.losses, validation_loss=run.validation_losses)
        if run.worsened:
            warn_of_worsening(self.learning_rate)
        elif self.tol is not None and not run.converged and self.n_iter_ == self.max_iter:
            warn_of_epochs(self.max_iter)

    def _partial_fit(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> None:
        first = not hasattr(self, "coef_")
        if self.has_offset_:
            raise settings.needs_exact_fit(self, "A model with an offset")
        X = check_features(self, X, reset=first)
        chosen = self._stream_settings(not isinstance(X, np.ndarray))
        if classes is not None and (first or not np.array_equal(classes, self.classes_)):
            classes = find_classes(np.ravel(classes))[0]
            if not first and not np.array_equal(classes, self.classes_):
                raise ValueError(
                    f"classes={classes} is not the same as on the last call to partial_fit: {self.classes_}."
                )
        if first:
            if classes is None and (np.ndim(y) != 2 or np.shape(y)[1] == 1):
                raise ValueError("classes must be passed on the first call to partial_fit.")
            targets = read_targets(y, sample_weight, X.shape[0], self._matrix_targets, classes)
            if len(targets.classes) < 2:
                require_two_classes(targets._replace(weights=None))
            self.classes_, self.multilabel_ = targets.classes, targets.multilabel
        else:
            targets = self._read_known_targets(y, sample_weight, X.shape[0])
        loss, data = self._describe(X, weigh_classes(targets, self.class_weight))
        trainer = self._fresh(loss, data.outputs) if first else self._resumed(loss)
        try:
            require_finite(X)
            mean = trainer.step_through(data, chosen, self._threads)
        except NotFiniteError:
            explain_not_finite(self, X)
            raise divergence(self.learning_rate) from None
        if trainer is not self._trainer or "validation_loss" in self.history_:
            self._record(loss=[])
        self.history_["loss"].append(mean)
        self.coef_, self.intercept_, self._trainer = trainer.coef, trainer.intercept, trainer
        self.n_iter_, self.converged_, self.loss_, self.total_weight_ = 1, False, None, None
        self.dual_gap_ = math.nan
        if mean > _ALARMING_LOSS * data.outputs and not loss.mistake_driven:
            warn_of_worsening(self.learning_rate)

    def _stream_settings(self, is_sparse: bool) -> Settings:
        values = (*_parameter_values(self), is_sparse)
        if self._stream is None or not all(map(is_, values, self._stream[0], strict=True)):
            settings.check_parameters(self)
            for name, value in (("early_stopping", True), ("class_weight", "balanced"), ("schedule", "cosine")):
                if getattr(self, name) == value:
                    raise ValueError(
                        f"partial_fit can't use {name}={value!r}, which needs the whole data set: use fit."
                    )
            self._stream = values, settings.stream_settings(self, is_sparse)
        return self._stream[1]

    def _fresh(self, loss: Loss, outputs: int) -> Trainer:
        seed, start = settings.draw_seed(self.random_state), None
        if self.init == "random":
            coef = np.random.default_rng(seed).normal(0, 0.01, (outputs, self.n_features_in_))
            start = coef - coef.mean(axis=0) if loss.coupled else coef, np.zeros(outputs)
        return Trainer(loss, start, seed)

    def _resumed(self, loss: Loss) -> Trainer:
        trainer = self._trainer
        if trainer is not None and trainer.loss == loss and trainer.shows(self.coef_, self.intercept_):
            return trainer
        return Trainer(loss, self._parameters(), settings.draw_seed(self.random_state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._matrix_targets == "multilabel"
        return tags

    def _record(self, loss: list[float], **more: list[float]) -> None:
        self.history_ = {"loss": loss, **{name: values for name, values in more.items() if values}}
