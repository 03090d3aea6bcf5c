"""Plots of a path of penalties, and of a search among them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .canvas import labelled_axes, legend, names_of, towards

NAMED_PATHS = 10  # as many as there are colours
DRAWN_PATHS = 200


def plot_coefficient_path(search: Any, feature_names: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """How a `LogisticRegressionCV`'s weights change with C, at the chosen `l1_ratio`.

    Parameters
    ----------
    search : LogisticRegressionCV
        A fitted search.
    feature_names : list of str, optional
        By default, the names that the estimator was fitted with.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> import neurons
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0]] * 5, [0, 0, 1, 1] * 5
    >>> search = neurons.LogisticRegressionCV().fit(X, y)
    >>> plot_coefficient_path(search).get_xscale()
    'log'
    """
    ax = labelled_axes(ax, "Coefficient path", "", "weight")
    order = np.argsort(search.Cs_)
    path = search.coef_path_[search.l1_ratios_.tolist().index(search.l1_ratio_), order]
    # The weights that are largest at the chosen C come first; among zeros, those that grow largest.
    sizes = np.abs(np.nan_to_num(path)).max(axis=0), np.abs(search.coef_[:, search.path_features_])
    ranking = np.lexsort([size.ravel() for size in sizes])[::-1][:DRAWN_PATHS]
    outputs, columns = np.unravel_index(ranking, path.shape[1:])
    names = names_of(search, feature_names, search.path_features_[columns[:NAMED_PATHS]])
    if len(search.coef_) > 1:
        names = towards(names, search.classes_[outputs[:NAMED_PATHS]])
    _draw_weights(ax, _places(search)[order], path[:, outputs, columns], names)
    return _mark_choice(ax, search)


def plot_validation_curve(search: Any, ax: Axes | None = None) -> Axes:
    """A `LogisticRegressionCV`'s mean score for each C and `l1_ratio`.

    Parameters
    ----------
    search : LogisticRegressionCV
        A fitted search.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> import neurons
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0]] * 5, [0, 0, 1, 1] * 5
    >>> search = neurons.LogisticRegressionCV().fit(X, y)
    >>> plot_validation_curve(search).get_xscale()
    'log'
    """
    scoring = "score" if callable(search.scoring) else search.scoring or "accuracy"
    ax = labelled_axes(ax, "Validation curve, ± one standard error", "", f"{scoring} (higher is better)")
    order = np.argsort(search.Cs_)
    places, folds = _places(search)[order], search.scores_[..., order]
    folds = folds[~np.isnan(folds).all(axis=(1, 2))]  # a fold may have no score
    errors = folds.std(axis=0) / np.sqrt(max(len(folds) - 1, 1))
    for l1_ratio, mean, error in zip(search.l1_ratios_, folds.mean(axis=0), errors, strict=True):
        (line,) = ax.plot(places, mean, marker=".", label=f"l1_ratio = {l1_ratio:g}")
        ax.fill_between(places, mean - error, mean + error, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.legend(fontsize="small")
    return _mark_choice(ax, search)


def plot_path(search: Any, feature_names: Sequence[str] | None = None) -> Figure:
    """The coefficient path above the validation curve.

    Parameters
    ----------
    search : LogisticRegressionCV
        A fitted search.
    feature_names : list of str, optional
        By default, the names that the estimator was fitted with.

    Examples
    --------
    >>> import neurons
    >>> X, y = [[0, 1], [1, 0], [2, 1], [3, 0]] * 5, [0, 0, 1, 1] * 5
    >>> search = neurons.LogisticRegressionCV().fit(X, y)
    >>> len(plot_path(search).axes)
    2
    """
    figure = Figure((8, 9), layout="constrained")
    weights, scores = figure.subplots(2)
    plot_coefficient_path(search, feature_names, weights)
    plot_validation_curve(search, scores)
    figure.suptitle(f"Chosen: C = {search.C_:.4g}, l1_ratio = {search.l1_ratio_:g}")
    return figure


def plot_penalty_path(path: Any, feature_names: Sequence[str] | None = None) -> Figure:
    """A path's weights against alpha, above its deviance explained and its count of weights.

    Parameters
    ----------
    path : LogisticPath
        What `logistic_path` returns.
    feature_names : list of str, optional
        By default x0, x1, …

    Examples
    --------
    >>> import neurons
    >>> path = neurons.logistic_path([[0, 1], [1, 0], [2, 1], [3, 0]], [0, 0, 1, 1])
    >>> plot_penalty_path(path).axes[0].get_xscale()
    'log'
    """
    figure = Figure((8, 9), layout="constrained")
    top, bottom = figure.subplots(2, height_ratios=(2, 1))
    order, outputs = np.argsort(-path.alphas), path.intercepts.shape[1]
    alphas, coefs = path.alphas[order], path.coefs[order]
    places = np.where(alphas > 0, alphas, alphas[alphas > 0].min(initial=10 if not alphas.any() else np.inf) / 10)
    # Sizes depend on the columns' units, so the weights that enter first are named, and among those the largest.
    used, first = np.unique(coefs.indices, return_index=True)
    entry = coefs.indptr.searchsorted(first, "right")
    drawn = used[np.lexsort([-np.abs(coefs.data[first]), entry])[:DRAWN_PATHS]]
    classes, features = np.divmod(drawn[:NAMED_PATHS], coefs.shape[1] // outputs)
    names = names_of(None, feature_names, features)
    names = towards(names, path.classes[classes]) if outputs > 1 else names
    _draw_weights(labelled_axes(top, "Coefficient path", "", "weight"), places, coefs[:, drawn].toarray(), names)
    labelled_axes(bottom, "", "", "deviance explained").plot(places, path.deviance_explained[order])
    counts = bottom.twinx()
    counts.step(places, path.n_nonzero[order], color="0.5", where="mid")
    counts.locator_params(axis="y", integer=True)
    counts.set_ylabel("weights that are not 0", color="0.4")
    for ax in (top, bottom):
        ax.set(xscale="log", xlabel="alpha" + " (the last is 0)" * (not alphas[-1]))
        ax.invert_xaxis()
    return figure


def _draw_weights(ax: Axes, places: np.ndarray, lines: np.ndarray, names: list[str]) -> None:
    """`lines` is places × weights, of which the first have `names`."""
    if lines.size:
        ax.plot(places, lines[:, NAMED_PATHS:], color="0.8", linewidth=0.7)
        named = ax.plot(places, lines[:, :NAMED_PATHS], marker="." if len(places) < 50 else "")
        legend(ax, named, names, loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, frameon=False)


def _places(search: Any) -> np.ndarray:
    """Where each C is drawn. No penalty is a step to the right of the weakest."""
    finite = np.isfinite(search.Cs_)
    return np.where(finite, search.Cs_, 10 * search.Cs_[finite].max() if finite.any() else 1)


def _mark_choice(ax: Axes, search: Any) -> Axes:
    places, order = _places(search), np.argsort(search.Cs_)
    ax.axvline(places[search.Cs_.tolist().index(search.C_)], color="0.3", linestyle=":")
    ax.set(xscale="log", xlabel=f"C (larger is a weaker penalty; {search.C_:.3g} was chosen)")
    if np.isinf(search.Cs_).any():
        ax.set_xticks(places[order], [f"{C:.2g}".replace("inf", "∞") for C in search.Cs_[order]])
        ax.minorticks_off()
    return ax
