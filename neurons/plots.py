"""Plots. Each draws on the axes given, or on new ones, and returns them. None needs a display."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps, font_manager
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import sparse

from ._output import FilePath, write_atomically
from .errors import InputError, printable
from .estimators.folds import mean_scores, scored_folds

if TYPE_CHECKING:
    from .tabular.evaluation import Evaluation
    from .tabular.training import Training

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
FEW_CLASSES = 10
NAMED_PATHS = 10  # as many as there are colours
DRAWN_PATHS = 200
# Matplotlib's own font lacks these scripts.
_EAST_ASIAN_FONTS = ("Noto Sans CJK JP", "NanumGothic", "Malgun Gothic", "Microsoft YaHei", "Arial Unicode MS")


def plot_loss(estimator: Any, ax: Axes | None = None) -> Axes:
    """What the fit minimised, and any held-out loss. An exact fit's loss alone may rise as its penalty falls."""
    is_exact = "objective" in estimator.history_
    ax = _axes(ax, "Loss", "iteration" if is_exact else "epoch", "loss")
    training = ("objective", "training, with penalty") if is_exact else ("loss", "training")
    for key, label in (training, ("validation_loss", "held out")):
        if losses := list(estimator.history_.get(key, ())):
            ax.plot(range(1, len(losses) + 1), losses, label=label, marker="." if len(losses) < 40 else "")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.legend()
    return ax


def plot_confusion(evaluation: "Evaluation", ax: Axes | None = None) -> Axes:
    """Counts, shaded by their share of the true class."""
    if evaluation.confusion is None:
        raise InputError("There are too many classes for a confusion matrix.")
    ax = _axes(ax, f"Confusion on {evaluation.rows:,} rows", "predicted", "true")
    counts = evaluation.confusion if evaluation.abstentions else evaluation.confusion[:, :-1]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if len(counts) <= 3 * FEW_CLASSES:
        names = [*map(_text, evaluation.classes), "(abstained)"]
        across = names[: counts.shape[1]]
        slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if len(across) * max(map(len, across)) > 40 else {}
        ax.set_xticks(range(len(across)), across, **slant, **_font())
        ax.set_yticks(range(len(counts)), names[:-1], **_font())
    if len(counts) <= FEW_CLASSES:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.6 else "black"
            ax.text(column, row, f"{count:,}", ha="center", va="center", color=colour, fontsize="small")
    return ax


def plot_calibration(evaluation: "Evaluation", ax: Axes | None = None) -> Axes:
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
    names = _names(estimator, feature_names, strongest)
    coef, places = coef[:, strongest], np.arange(len(strongest))
    if len(coef) <= 6:
        height = 0.8 / len(coef)
        bars = [ax.barh(places - 0.4 + (at + 0.5) * height, weights, height) for at, weights in enumerate(coef)]
        _legend(ax, bars, map(_text, classes))
    else:
        moved = np.abs(coef).argmax(axis=0)
        ax.barh(places, coef[moved, places])
        names = _towards(names, classes[moved])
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
    ax = _axes(ax, "Decision regions", *_names(estimator, feature_names, np.arange(2)))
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
    _legend(ax, dots, map(_text, classes))
    return ax


def plot_coefficient_path(search: Any, feature_names: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """How a `LogisticRegressionCV`'s weights change with C, at the chosen `l1_ratio`."""
    ax = _axes(ax, "Coefficient path", "", "weight, averaged over the folds")
    order = np.argsort(search.Cs_)
    path = search.coef_path_[search.l1_ratios_.tolist().index(search.l1_ratio_), order]
    # The weights that are largest at the chosen C come first; among zeros, those that grow largest.
    sizes = np.abs(np.nan_to_num(path)).max(axis=0), np.abs(search.coef_[:, search.path_features_])
    ranking = np.lexsort([size.ravel() for size in sizes])[::-1][:DRAWN_PATHS]
    outputs, columns = np.unravel_index(ranking, path.shape[1:])
    places, lines = _places(search)[order], path[:, outputs, columns]
    ax.plot(places, lines[:, NAMED_PATHS:], color="0.8", linewidth=0.7)
    named = ax.plot(places, lines[:, :NAMED_PATHS], marker=".")
    names = _names(search, feature_names, search.path_features_[columns[:NAMED_PATHS]])
    if len(search.coef_) > 1:
        names = _towards(names, search.classes_[outputs[:NAMED_PATHS]])
    _legend(ax, named, names, loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, frameon=False)
    return _mark_choice(ax, search)


def plot_validation_curve(search: Any, ax: Axes | None = None) -> Axes:
    """A `LogisticRegressionCV`'s mean score for each C and `l1_ratio`."""
    scoring = "score" if callable(search.scoring) else search.scoring or "accuracy"
    ax = _axes(ax, "Validation curve, ± one standard error", "", f"{scoring} (higher is better)")
    order = np.argsort(search.Cs_)
    places, folds = _places(search)[order], scored_folds(search.scores_)[..., order]
    errors = folds.std(axis=0) / np.sqrt(max(len(folds) - 1, 1))
    for l1_ratio, mean, error in zip(search.l1_ratios_, mean_scores(folds), errors, strict=True):
        (line,) = ax.plot(places, mean, marker=".", label=f"l1_ratio = {l1_ratio:g}")
        ax.fill_between(places, mean - error, mean + error, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.legend(fontsize="small")
    return _mark_choice(ax, search)


def plot_path(search: Any, feature_names: Sequence[str] | None = None) -> Figure:
    """The coefficient path above the validation curve."""
    figure = Figure((8, 9), layout="constrained")
    weights, scores = figure.subplots(2)
    plot_coefficient_path(search, feature_names, weights)
    plot_validation_curve(search, scores)
    figure.suptitle(f"Chosen: C = {search.C_:.4g}, l1_ratio = {search.l1_ratio_:g}")
    return figure


def plot_sheet(training: "Training") -> Figure:
    """All the plots that apply, of the model that was judged."""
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
    return [f"x{at}" if names is None else _text(names[at]) for at in features]


def _towards(names: Sequence[str], classes: Any) -> list[str]:
    return [f"{name} → {_text(label)}" for name, label in zip(names, classes, strict=True)]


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


def _text(label: Any) -> str:
    text = printable(str(label))
    return text if len(text) <= 32 else text[:15] + "…" + text[-16:]


def _font() -> dict[str, Any]:
    """For users' text: dollar signs start no formula."""
    installed = font_manager.get_font_names()
    family = ["sans-serif", *(name for name in _EAST_ASIAN_FONTS if name in installed)]
    return {"parse_math": False, "usetex": False, "family": family}


def _legend(ax: Axes, handles: Sequence[Any], labels: Iterable[str], **placing: Any) -> None:
    legend = ax.legend(handles, ["-"] * len(handles), fontsize="small", **placing)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **_font())
