"""The rows of an exact fit on a Dask collection: read once, summarised, and then summed for the solver."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._validation import check_features, class_factors, explain_not_finite, read_offset, read_targets, weigh_classes
from .batches import Batch, labelled_batches
from .statistics import RowStatistics
from .sums import ClusterSums


class DistributedRows:
    """`reader` is an unfitted estimator that knows X's columns. `matrix` is what a 2-D y means to `read_targets`."""

    def __init__(
        self, reader: Any, X: Any, y: Any, sample_weight: Any, offset: Any, matrix: str | None, n_jobs: int | None
    ) -> None:
        self._reader, self._has_offset = reader, offset is not None
        self._batches = labelled_batches(X, y, sample_weight, offset, n_jobs).map(_read, reader, matrix).persist()

    def summarise(self, class_weight: Any) -> RowStatistics:
        """Finds the classes, and numbers and weighs every partition's rows by them."""
        statistics, factors = _weigh(self._batches.map(RowStatistics.of).total(RowStatistics.merge), class_weight)
        if factors is not None or not statistics.shared:
            self._batches = self._batches.map(_relabel, statistics.classes, factors).persist()
        self._statistics = statistics
        return statistics

    def sums(self, outputs: int, threads: int) -> ClusterSums:
        if self._has_offset:  # whose shape depends on the classes
            self._batches = self._batches.map(_read_offset, outputs).persist()
        return ClusterSums(self._batches, self._statistics, outputs, self._has_offset, threads)

    def explain_not_finite(self) -> None:
        """Raises if X holds NaN or infinity, and says where."""
        for fault in filter(None, self._batches.map(_find_fault, self._reader).gather()):
            raise ValueError(fault) from None


def _weigh(statistics: RowStatistics, class_weight: Any) -> tuple[RowStatistics, dict[Any, float] | None]:
    """Folds the class weights in, and gives each class's factor: "balanced" depends on all partitions."""
    if class_weight is None or not statistics.total_weight:
        return statistics, None
    totals = weigh_classes(statistics.in_brief(), class_weight).weights
    assert totals is not None
    factors = class_factors(statistics.classes, statistics.totals, class_weight)
    least = statistics.least_weight * factors.min(initial=np.inf, where=factors > 0)  # a lower bound will do
    weighed = replace(statistics, totals=totals, total_weight=float(totals.sum()), least_weight=least)
    return weighed, dict(zip(statistics.classes.tolist(), factors.tolist(), strict=True))


# These run on the workers.


def _read(batch: Batch, reader: Any, matrix: str | None) -> Batch:
    """Converts X, once for all rounds, and numbers y among the batch's own classes."""
    with batch.named_in_errors():
        X = check_features(reader, batch.X, reset=False)
        targets = read_targets(batch.y, batch.weights, X.shape[0], matrix)
    return replace(batch, X=X, y=targets, weights=None)


def _relabel(batch: Batch, classes: np.ndarray, class_weight: dict[Any, float] | None) -> Batch:
    values = batch.y.values
    if values.ndim == 1:
        values = classes.searchsorted(batch.y.classes).astype(np.int32)[values]
    return replace(batch, y=weigh_classes(batch.y._replace(classes=classes, values=values), class_weight))


def _read_offset(batch: Batch, outputs: int) -> Batch:
    with batch.named_in_errors():
        return replace(batch, offset=read_offset(batch.offset, batch.X.shape[0], outputs, batch.y.multilabel))


def _find_fault(batch: Batch, reader: Any) -> str | None:
    try:
        with batch.named_in_errors():
            explain_not_finite(reader, batch.X)
    except ValueError as error:
        return str(error)
    return None
