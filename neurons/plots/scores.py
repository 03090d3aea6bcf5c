"""Plots of how well a model does on labelled rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..errors import InputError
from .canvas import FEW_CLASSES, font, labelled_axes, shown


def plot_confusion(evaluation: Any, ax: Axes | None = None) -> Axes:
    """Counts, shaded by their share of the true class.

    Parameters
    ----------
    evaluation : Evaluation
        What `neurons.evaluate` returns, or a training's `train` or `test`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> import neurons
    >>> training = neurons.train("data/iris.csv")
    >>> plot_confusion(training.test).get_title()
    'Confusion on 30 rows'
    """
    if evaluation.confusion is None:
        raise InputError("There are too many classes for a confusion matrix.")
    ax = labelled_axes(ax, f"Confusion on {evaluation.rows:,} rows", "predicted", "true")
    counts = evaluation.confusion if evaluation.abstentions else evaluation.confusion[:, :-1]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if len(counts) <= 3 * FEW_CLASSES:
        names = [*map(shown, evaluation.classes), "(abstained)"]
        across = names[: counts.shape[1]]
        slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if len(across) * max(map(len, across)) > 40 else {}
        ax.set_xticks(range(len(across)), across, **slant, **font())
        ax.set_yticks(range(len(counts)), names[:-1], **font())
    if len(counts) <= FEW_CLASSES:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.6 else "black"
            ax.text(
                column,
                row,
                f"{count:,.0f}" if count >= 100 else f"{count:.3g}",
                ha="center",
                va="center",
                color=colour,
                fontsize="small",
            )
    return ax


def plot_calibration(evaluation: Any, ax: Axes | None = None) -> Axes:
    """How often a probability comes true: that of the second class, or with more classes that of the likeliest.

    Parameters
    ----------
    evaluation : Evaluation
        What `neurons.evaluate` returns, or a training's `train` or `test`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> import neurons
    >>> training = neurons.train("data/iris.csv")
    >>> plot_calibration(training.test).get_ylabel()
    'observed share'
    """
    subject = shown(evaluation.classes[1]) if len(evaluation.classes) == 2 else "the likeliest class"
    ax = labelled_axes(ax, "Calibration (dot area: rows)", f"predicted probability of {subject}", "observed share")
    rows, claimed, true = evaluation.calibration[:, evaluation.calibration[0] > 0]
    ax.plot([0, 1], [0, 1], "--", color="grey", linewidth=1)
    ax.plot(claimed / rows, true / rows, linewidth=1)
    ax.scatter(claimed / rows, true / rows, s=10 + 150 * rows / rows.max(initial=1e-300))
    return ax
