"""One page of plots about a training."""

from collections.abc import Callable
from functools import partial
from itertools import batched, islice
from types import SimpleNamespace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .canvas import FEW_CLASSES
from .curves import draw_curve
from .fit import plot_loss, plot_regions, plot_weights
from .scores import plot_calibration, plot_confusion
from .search import plot_coefficient_path, plot_validation_curve

MOST_CURVES = 48


def plot_sheet(training: Any) -> Figure:
    """All the plots that apply, of the model that was judged, and its columns' curves, the strongest first.

    Parameters
    ----------
    training : Training
        What `neurons.train` returns.

    Examples
    --------
    >>> import neurons
    >>> training = neurons.train("data/iris.csv", linear=True)
    >>> len(plot_sheet(training).axes)
    4
    """
    model, evaluation, (X, y) = training.judged, training.test or training.train, training.sample
    estimator, names, weights = model.estimator, model.encoding.feature_names(), model.weights(original_units=False)
    axis_names = [name + " (scaled)" * model.encoding.is_standardised for name in names[:2]]
    is_search = hasattr(estimator, "coef_path_")
    strongest = list(islice(weights.features.items(), 12))  # a curve's own weights mean little one by one
    straight = SimpleNamespace(coef_=np.transpose([of for _, of in strongest]), classes_=estimator.classes_)
    regions = partial(plot_regions, decision_function=training.scores_at if training.tuning.terms else None)
    plots: list[tuple[Any, Callable[..., Axes]]] = [
        (is_search, partial(plot_coefficient_path, estimator, names)),
        (is_search, partial(plot_validation_curve, estimator)),
        (not is_search and estimator.history_.get("loss"), partial(plot_loss, estimator)),
        (evaluation.confusion is not None, partial(plot_confusion, evaluation)),
        (evaluation.has_probabilities, partial(plot_calibration, evaluation)),
        (True, partial(plot_weights, straight, [name for name, _ in strongest])),
        (
            X.shape[1] == 2 and len(evaluation.classes) <= FEW_CLASSES,
            partial(regions, estimator, X, estimator.classes_[y], axis_names),
        ),
    ]
    chosen, curves = [plot for applies, plot in plots if applies], list(weights.curves.items())[:MOST_CURVES]
    rows, curve_rows = (len(chosen) + 1) // 2, (len(curves) + 2) // 3
    heights = [4.3 + is_search / rows] * rows + [2.8] * curve_rows
    figure = Figure((12, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(len(heights), 1, height_ratios=heights)
    drawings: list[Callable[..., Axes]] = [partial(draw_curve, model, *curve) for curve in curves]
    for start, across, panels in ((0, 2, chosen), (rows, 3, drawings)):
        for row, run in enumerate(batched(panels, across, strict=False), start):
            places = grid[row].subgridspec(1, across)
            for at, plot in enumerate(run):
                plot(ax=figure.add_subplot(places[at]))
    return figure
