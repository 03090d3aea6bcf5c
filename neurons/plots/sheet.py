"""One page of plots about a training."""

from collections.abc import Callable
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .canvas import FEW_CLASSES
from .fit import plot_loss, plot_regions, plot_weights
from .scores import plot_calibration, plot_confusion
from .search import plot_coefficient_path, plot_validation_curve


def plot_sheet(training: Any) -> Figure:
    """All the plots that apply, of the model that was judged.

    Parameters
    ----------
    training : Training
        What `neurons.train` returns.

    Examples
    --------
    >>> import neurons
    >>> training = neurons.train("data/iris.csv")
    >>> len(plot_sheet(training).axes)
    4
    """
    estimator, names = training.judged.estimator, training.judged.encoding.feature_names()
    evaluation, (X, y) = training.test or training.train, training.sample
    axis_names = [name + " (scaled)" * training.judged.encoding.is_standardised for name in names[:2]]
    is_search = hasattr(estimator, "coef_path_")
    plots: list[tuple[Any, Callable[..., Axes]]] = [
        (is_search, partial(plot_coefficient_path, estimator, names)),
        (is_search, partial(plot_validation_curve, estimator)),
        (not is_search and estimator.history_.get("loss"), partial(plot_loss, estimator)),
        (evaluation.confusion is not None, partial(plot_confusion, evaluation)),
        (evaluation.has_probabilities, partial(plot_calibration, evaluation)),
        (True, partial(plot_weights, estimator, names)),
        (
            len(names) == 2 and len(evaluation.classes) <= FEW_CLASSES,
            partial(plot_regions, estimator, X, estimator.classes_[y], axis_names),
        ),
    ]
    chosen = [plot for applies, plot in plots if applies]
    rows = (len(chosen) + 1) // 2
    figure = Figure((12, 4.3 * rows + is_search), layout="constrained")
    for at, plot in enumerate(chosen, 1):
        plot(ax=figure.add_subplot(rows, 2, at))
    return figure
