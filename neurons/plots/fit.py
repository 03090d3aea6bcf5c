"""Plots of one fitted estimator."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator
from scipy import sparse

from ..errors import InputError
from .canvas import font, labelled_axes, legend, names_of, shown, towards


def plot_loss(estimator: Any, ax: Axes | None = None) -> Axes:
    """What the fit minimised, and any held-out loss. An exact fit's loss alone may rise as its penalty falls.

    Parameters
    ----------
    estimator : fitted estimator
        One of this package's classifiers.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> import neurons
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0]], [0, 0, 1, 1]
    >>> estimator = neurons.LogisticRegression().fit(X, y)
    >>> plot_loss(estimator).get_title()
    'Loss'
    """
    is_exact = "objective" in estimator.history_
    ax = labelled_axes(ax, "Loss", "iteration" if is_exact else "epoch", "loss")
    training = ("objective", "training, with penalty") if is_exact else ("loss", "training")
    for key, label in (training, ("validation_loss", "held out")):
        if losses := list(estimator.history_.get(key, ())):
            ax.plot(range(1, len(losses) + 1), losses, label=label, marker="." if len(losses) < 40 else "")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.legend()
    return ax


def plot_weights(estimator: Any, feature_names: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """The largest weights: a bar for each class or, with many classes, for the one that a feature moves most.

    Parameters
    ----------
    estimator : fitted estimator
        One of this package's classifiers.
    feature_names : list of str, optional
        By default, the names that the estimator was fitted with.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> import neurons
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0]], [0, 0, 1, 1]
    >>> estimator = neurons.LogisticRegression().fit(X, y)
    >>> plot_weights(estimator, ["age", "member"]).get_yticklabels()[0].get_text()
    'age'
    """
    ax = labelled_axes(ax, "Strongest weights", "weight", "")
    coef, classes = estimator.coef_, estimator.classes_[-len(estimator.coef_) :]
    strongest = np.argsort(-np.abs(coef).max(axis=0), kind="stable")[:12]
    names = names_of(estimator, feature_names, strongest)
    coef, places = coef[:, strongest], np.arange(len(strongest))
    if len(coef) <= 6:
        height = 0.8 / len(coef)
        bars = [ax.barh(places - 0.4 + (at + 0.5) * height, weights, height) for at, weights in enumerate(coef)]
        legend(ax, bars, map(shown, classes))
    else:
        moved = np.abs(coef).argmax(axis=0)
        ax.barh(places, coef[moved, places])
        names = towards(names, classes[moved])
    ax.set_yticks(places, names, **font())
    ax.axvline(0, color="black", linewidth=0.8)
    ax.invert_yaxis()
    return ax


def plot_regions(
    estimator: Any,
    X: Any,
    y: Any,
    feature_names: Sequence[str] | None = None,
    ax: Axes | None = None,
    *,
    decision_function: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Axes:
    """Where a model of two features answers which class, under the rows X with their labels y.

    Parameters
    ----------
    estimator : fitted estimator
        One of this package's classifiers.
    X : array of shape (rows, 2)
        The rows to draw.
    y : array of shape (rows,)
        Their labels.
    feature_names : list of str, optional
        By default, the names that the estimator was fitted with.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    decision_function : callable, optional
        The scores of points, for a model that makes more features of the two.

    Examples
    --------
    >>> import neurons
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0]], [0, 0, 1, 1]
    >>> estimator = neurons.LogisticRegression().fit(X, y)
    >>> plot_regions(estimator, X, y).get_xlabel()
    'x0'
    """
    X, y, classes = X.toarray() if sparse.issparse(X) else np.asarray(X, float), np.asarray(y), estimator.classes_
    if X.ndim != 2 or X.shape[1] != 2:
        raise InputError(f"Decision regions need two features, but X has shape {X.shape}.")
    ax = labelled_axes(ax, "Decision regions", *names_of(estimator, feature_names, np.arange(2)))
    margin = np.where(np.ptp(X, axis=0) > 0, 0.08 * np.ptp(X, axis=0), 1)
    across, up = np.linspace(X.min(axis=0) - margin, X.max(axis=0) + margin, 400).T
    points = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    scores = decision_function(points) if decision_function else points @ estimator.coef_.T + estimator.intercept_
    scores = scores.reshape(len(up), len(across), -1)
    choices = scores[..., 0] > 0 if scores.shape[-1] == 1 else scores.argmax(axis=-1)
    colours = colormaps["tab10"](np.arange(len(classes)) % 10)
    extent = (across[0], across[-1], up[0], up[-1])
    ax.imshow(
        choices,
        ListedColormap(colours),
        vmin=0,
        vmax=len(classes) - 1,
        alpha=0.2,
        origin="lower",
        extent=extent,
        aspect="auto",
        interpolation="nearest",
    )
    dots = [
        ax.scatter(X[y == label, 0], X[y == label, 1], s=14, color=colour)
        for label, colour in zip(classes, colours, strict=True)
    ]
    legend(ax, dots, map(shown, classes))
    return ax
