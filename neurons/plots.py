"""Plots. Each draws on the axes given, or on new ones, and returns them. None needs a display."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, font_manager
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import sparse

from .errors import InputError, printable
from .estimators.folds import mean_scores
from .storage.output import FilePath, write_atomically
from .workflow.evaluation import Evaluation
from .workflow.training import Training

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
FEW_CLASSES = 10
# Matplotlib's own font lacks these scripts.
_EAST_ASIAN_FONTS = ("Noto Sans CJK JP", "NanumGothic", "Malgun Gothic", "Microsoft YaHei", "Arial Unicode MS")


def plot_loss(estimator: Any, ax: Axes | None = None) -> Axes:
    """The training loss, and any held-out loss, by epoch or iteration."""
    ax = _axes(ax, "Loss", "epoch or iteration", "loss")
    for key, label in (("loss", "training"), ("validation_loss", "held out")):
        if losses := list(estimator.history_.get(key, ())):
            ax.plot(range(1, len(losses) + 1), losses, label=label, marker="." if len(losses) < 40 else "")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.legend()
    return ax


def plot_confusion(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Counts, shaded by their share of the true class."""
    if evaluation.confusion is None:
        raise InputError("There are too many classes for a confusion matrix.")
    ax = _axes(ax, f"Confusion on {evaluation.rows:,} rows", "predicted", "true")
    counts = evaluation.confusion if evaluation.abstentions else evaluation.confusion[:, :-1]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if len(counts) <= 3 * FEW_CLASSES:
        names = [*map(_text, evaluation.classes), "(abstained)"]
        ax.set_xticks(range(counts.shape[1]), names[: counts.shape[1]], rotation=35, ha="right", **_font())
        ax.set_yticks(range(len(counts)), names[:-1], **_font())
    if len(counts) <= FEW_CLASSES:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.6 else "black"
            ax.text(column, row, f"{count:,}", ha="center", va="center", color=colour, fontsize="small")
    return ax


def plot_calibration(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """How often a probability comes true: that of the second class, or with more classes that of the likeliest."""
    subject = _text(evaluation.classes[1]) if len(evaluation.classes) == 2 else "the likeliest class"
    ax = _axes(ax, "Calibration (dot area: rows)", f"predicted probability of {subject}", "observed share")
    rows, claimed, true = evaluation.calibration[:, evaluation.calibration[0] > 0]
    ax.plot([0, 1], [0, 1], "--", color="grey", linewidth=1)
    ax.plot(claimed / rows, true / rows, linewidth=1)
    ax.scatter(claimed / rows, true / rows, s=10 + 150 * rows / rows.max(initial=1))
    return ax


def plot_weights(estimator: Any, feature_names: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """The largest weights: a bar for each class or, with many classes, for the one that a feature moves most."""
    ax = _axes(ax, "Strongest weights", "weight", "")
    coef, classes = estimator.coef_, estimator.classes_[-len(estimator.coef_) :]
    strongest = np.argsort(-np.abs(coef).max(axis=0), kind="stable")[:12]
    names = [_text(name) for name in _names(estimator, feature_names, strongest)]
    coef, places = coef[:, strongest], np.arange(len(strongest))
    if len(coef) <= 6:
        height = 0.8 / len(coef)
        bars = [ax.barh(places - 0.4 + (at + 0.5) * height, weights, height) for at, weights in enumerate(coef)]
        _legend(ax, bars, classes)
    else:
        moved = np.abs(coef).argmax(axis=0)
        ax.barh(places, coef[moved, places])
        names = [f"{name} → {_text(label)}" for name, label in zip(names, classes[moved], strict=True)]
    ax.set_yticks(places, names, **_font())
    ax.axvline(0, color="black", linewidth=0.8)
    ax.invert_yaxis()
    return ax


def plot_regions(
    estimator: Any, X: Any, y: Any, feature_names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Where a model of two features answers which class, under the rows X with their labels y."""
    X, y, classes = X.toarray() if sparse.issparse(X) else np.asarray(X, float), np.asarray(y), estimator.classes_
    if X.ndim != 2 or X.shape[1] != 2:
        raise InputError(f"Decision regions need two features, but X has shape {X.shape}.")
    ax = _axes(ax, "Decision regions", *map(_text, _names(estimator, feature_names, np.arange(2))))
    margin = np.where(np.ptp(X, axis=0) > 0, 0.08 * np.ptp(X, axis=0), 1)
    across, up = np.linspace(X.min(axis=0) - margin, X.max(axis=0) + margin, 400).T
    scores = np.stack(np.meshgrid(across, up), axis=-1) @ estimator.coef_.T + estimator.intercept_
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
    _legend(ax, dots, classes)
    return ax


def plot_validation_curve(search: Any, ax: Axes | None = None) -> Axes:
    """A `LogisticRegressionCV`'s mean score for each C."""
    ax = _axes(ax, f"Cross-validation chose C = {search.C_:.3g}", "C", "mean score (higher is better)")
    order = np.argsort(search.Cs_)
    for l1_ratio, scores in zip(search.l1_ratios_, mean_scores(search.scores_), strict=True):
        ax.semilogx(search.Cs_[order], scores[order], marker=".", label=f"l1_ratio = {l1_ratio:g}")
    ax.axvline(search.C_, color="grey", linestyle="--")
    ax.legend()
    return ax


def plot_sheet(training: Training) -> Figure:
    """All the plots that apply, of the model that was judged."""
    estimator, names = training.judged.estimator, training.judged.encoding.feature_names()
    evaluation, (X, y) = training.test or training.train, training.sample
    axis_names = [name + " (scaled)" * training.judged.encoding.is_standardised for name in names[:2]]
    plots: list[tuple[Any, Callable[..., Axes]]] = [
        (not hasattr(estimator, "C_") and estimator.history_.get("loss"), partial(plot_loss, estimator)),
        (evaluation.confusion is not None, partial(plot_confusion, evaluation)),
        (evaluation.has_probabilities, partial(plot_calibration, evaluation)),
        (True, partial(plot_weights, estimator, names)),
        (
            len(names) == 2 and len(evaluation.classes) <= FEW_CLASSES,
            partial(plot_regions, estimator, X, estimator.classes_[y], axis_names),
        ),
        (hasattr(estimator, "C_"), partial(plot_validation_curve, estimator)),
    ]
    chosen = [plot for applies, plot in plots if applies]
    rows = (len(chosen) + 1) // 2
    figure = Figure((12, 4.3 * rows), layout="constrained")
    for at, plot in enumerate(chosen, 1):
        plot(ax=figure.add_subplot(rows, 2, at))
    return figure


def picture_format(path: FilePath) -> str:
    format = Path(path).suffix[1:].lower() or "png"
    if format not in FORMATS:
        raise InputError(f"{path}: a plot's name must end in one of {', '.join(FORMATS)}.")
    return format


def save_figure(figure: Figure, path: FilePath) -> None:
    with write_atomically(path) as file, warnings.catch_warnings(record=True) as caught:
        figure.savefig(file, format=picture_format(path), dpi=110)
    if any("missing from font" in str(warning.message) for warning in caught):
        warnings.warn(f"Some letters in {path} show as boxes. Install Noto Sans CJK, or plot to .svg.", stacklevel=2)


def _axes(ax: Axes | None, title: str, across: str, up: str) -> Axes:
    ax = ax or Figure(layout="constrained").add_subplot()
    ax.set_title(title)
    ax.set_xlabel(across, **_font())
    ax.set_ylabel(up, **_font())
    return ax


def _names(estimator: Any, names: Any, features: np.ndarray) -> list[str]:
    names = getattr(estimator, "feature_names_in_", None) if names is None else names
    return [f"x{at}" if names is None else names[at] for at in features]


def _text(label: Any) -> str:
    text = printable(str(label))
    return text if len(text) <= 32 else text[:15] + "…" + text[-16:]


def _font() -> dict[str, Any]:
    """For users' text: dollar signs start no formula."""
    installed = font_manager.get_font_names()
    return {"parse_math": False, "family": ["sans-serif", *(name for name in _EAST_ASIAN_FONTS if name in installed)]}


def _legend(ax: Axes, handles: Sequence[Any], labels: Any) -> None:
    legend = ax.legend(handles, ["-"] * len(handles), fontsize="small")
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=_text(label), **_font())
