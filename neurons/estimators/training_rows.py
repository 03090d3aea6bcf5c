"""The rows of a fit, checked and ready for the core, whether they lie in this process or on Dask's workers."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from .._validation import (
    Targets,
    check_features,
    explain_not_finite,
    is_dask,
    read_offset,
    read_targets,
    require_two_classes,
    require_within_limits,
    weigh_classes,
)
from ..fastcore import Loss, NotFiniteError
from .convergence import overflow
lazy from ..backends.dask import DistributedRows, check_columns


class TrainingRows(NamedTuple):
    source: Any  # a `Dataset`, or `Sums` on the workers
    targets: Targets  # of distributed rows, only in brief
    loss: Loss
    has_offset: bool
    explain_not_finite: Callable[[], None]  # raises if X holds NaN or infinity


def read_rows(model: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> TrainingRows:
    """Records X's columns in the model, whose settings say what y means and how its classes weigh."""
    if is_dask(X):
        return _read_on_workers(model, X, y, sample_weight, offset)
    X = check_features(model, X, reset=True)
    targets = weigh_classes(read_targets(y, sample_weight, X.shape[0], model._matrix_targets), model.class_weight)
    require_two_classes(targets)
    loss, data = model._describe(X, targets)
    data.offsets = read_offset(offset, data.count, data.outputs, targets.multilabel)
    return TrainingRows(data, targets, loss, offset is not None, partial(explain_not_finite, model, X))


def _read_on_workers(model: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> TrainingRows:
    reader = object.__new__(type(model))  # knows the columns, and carries no earlier fit to the workers
    for each in (model, reader):
        check_columns(each, X, reset=True)
    require_within_limits(model.n_features_in_, 1)
    rows = DistributedRows(reader, X, y, sample_weight, offset, model._matrix_targets, model.n_jobs)
    try:
        targets = rows.summarise(model.class_weight).in_brief()
    except NotFiniteError:
        rows.explain_not_finite()
        raise overflow() from None
    require_two_classes(targets)
    loss, outputs = model._loss_for(targets, model.n_features_in_)
    sums = rows.sums(outputs, model._threads())
    return TrainingRows(sums, targets, loss, offset is not None, rows.explain_not_finite)
