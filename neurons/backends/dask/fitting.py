"""The exact fit on a Dask collection: read the partitions, survey them, and give the solver their sums."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._validation import check_features, explain_not_finite
from ...estimators import settings
from ...estimators.convergence import overflow
from ...estimators.neuron import Neuron
from ...estimators.targets import class_factors, read_targets, require_two_classes, weigh_classes
from ...fastcore import NotFiniteError, Problem, Solution, solve_sums
from .batches import Batch, check_columns, labelled_batches
from .spread import Spread
from .start import coarse_start
from .sums import ClusterSums
from .survey import Survey


def fit(model: Neuron, X: Any, y: Any, sample_weight: Any, X_val: Any, y_val: Any) -> None:
    _require_exact_fit(model, X_val, y_val)
    check_columns(model, X, reset=True)
    reader = object.__new__(type(model))  # knows the columns, and carries no earlier fit to the workers
    check_columns(reader, X, reset=True)
    batches = labelled_batches(X, y, sample_weight, model.n_jobs).map(_read, reader).persist()
    try:
        survey = batches.map(Survey.of).total(Survey.merge)
        survey, class_weight = _weigh(survey, model.class_weight)
        targets = survey.in_brief()
        require_two_classes(targets)
        loss, data = model._describe(np.empty((len(targets.values), 1)), targets)
        warm = model._adopt(targets, data.outputs)
        if class_weight is not None or not survey.shared:
            batches = batches.map(_relabel, survey.classes, class_weight).persist()

        def solver(problem: Problem, threads: int, start: Solution | None) -> Solution:
            sums = ClusterSums(batches, survey, data.outputs, threads)
            return solve_sums(sums, problem, start or coarse_start(batches, survey, sums, problem))

        model._fit_exactly(loss, solver, survey.total_weight, warm)
    except NotFiniteError:
        fault = _first_fault(batches, reader)
        raise (ValueError(fault) if fault else overflow()) from None


def _require_exact_fit(model: Neuron, X_val: Any, y_val: Any) -> None:
    advice = "If the rows fit on one machine, pass them as an array or a memory map."
    if not model._loss_and_outputs(2)[0].curvature:
        raise ValueError(
            f"{type(model).__name__} can't be distributed: its rule takes one row after another. "
            f"Use LogisticRegression, SoftmaxRegression or Adaline. {advice}"
        )
    if requests := settings.minibatch_requests(model):
        given = ", ".join(f"{name}={getattr(model, name)!r}" for name in requests)
        raise ValueError(
            f"Minibatch training, which {given} asks for, can't be distributed: each step waits for the last. "
            f"Leave that out to get the exact optimum. {advice}"
        )
    if X_val is not None or y_val is not None:
        raise ValueError("X_val and y_val can't be used in a distributed fit. Call score on them afterwards.")


def _weigh(survey: Survey, class_weight: Any) -> tuple[Survey, dict[Any, float] | None]:
    """The survey with the class weights folded in, and each class's factor: "balanced" depends on all partitions."""
    if class_weight is None or not survey.total_weight:
        return survey, None
    totals = weigh_classes(survey.in_brief(), class_weight).weights
    assert totals is not None
    factors = class_factors(survey.classes, survey.totals, class_weight)
    least = survey.least_weight * factors.min(initial=np.inf, where=factors > 0)  # a lower bound will do
    weighed = replace(survey, totals=totals, total_weight=float(totals.sum()), least_weight=least)
    return weighed, dict(zip(survey.classes.tolist(), factors.tolist(), strict=True))


def _first_fault(batches: Spread, reader: Neuron) -> str | None:
    return next(filter(None, batches.map(_find_fault, reader).gather()), None)


# These run on the workers.


def _read(batch: Batch, reader: Neuron) -> Batch:
    """Converts X, once for all rounds, and numbers y among the batch's own classes."""
    with batch.named_in_errors():
        X = check_features(reader, batch.X, reset=False)
        targets = read_targets(batch.y, batch.weights, X.shape[0], reader._matrix_targets)
    return replace(batch, X=X, y=targets, weights=None)


def _relabel(batch: Batch, classes: np.ndarray, class_weight: dict[Any, float] | None) -> Batch:
    values = batch.y.values
    if values.ndim == 1:
        values = classes.searchsorted(batch.y.classes).astype(np.int32)[values]
    return replace(batch, y=weigh_classes(batch.y._replace(classes=classes, values=values), class_weight))


def _find_fault(batch: Batch, reader: Neuron) -> str | None:
    try:
        with batch.named_in_errors():
            explain_not_finite(reader, batch.X)
    except ValueError as error:
        return str(error)
    return None
