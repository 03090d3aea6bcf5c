"""The picture of a cross-validation: how the weights and the score change with C."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .estimators.folds import mean_scores, scored_folds

if TYPE_CHECKING:
    from .estimators import LogisticRegressionCV

_NAMED = 10  # lines: as many as there are colours
_DRAWN = 200
_LONGEST_NAME = 40


def plot_path(model: "LogisticRegressionCV", feature_names: list[str]) -> Figure:
    figure = Figure(figsize=(9, 7), layout="constrained")
    weights, scores = figure.subplots(2, sharex=True)
    order = np.argsort(model.Cs_)
    places = _places(model.Cs_[order])
    _draw_weights(weights, model, places, order, feature_names)
    _draw_scores(scores, model, places, order)
    chosen = places[model.Cs_[order].searchsorted(model.C_)]
    for axes in (weights, scores):
        axes.axvline(chosen, color="0.3", linestyle=":")
    scores.set(xscale="log", xlabel="C (larger is a weaker penalty)")
    if np.isinf(model.Cs_).any():
        scores.set_xticks(places, [f"{C:.2g}".replace("inf", "∞") for C in model.Cs_[order]])
        scores.minorticks_off()
    figure.suptitle(f"Chosen: C = {model.C_:.4g}, l1_ratio = {model.l1_ratio_:g}")
    return figure


def _places(Cs: np.ndarray) -> np.ndarray:
    """No penalty is drawn a step to the right of the weakest."""
    finite = np.isfinite(Cs)
    return np.where(finite, Cs, 10 * Cs[finite].max() if finite.any() else 1)


def _draw_weights(
    axes: Axes, model: "LogisticRegressionCV", places: np.ndarray, order: np.ndarray, names: list[str]
) -> None:
    path = model.coef_path_[model.l1_ratios_.tolist().index(model.l1_ratio_), order]
    # The weights that are largest at the chosen C come first; among zeros, those that grow largest.
    sizes = np.abs(model.coef_[:, model.path_features_]), np.abs(np.nan_to_num(path)).max(axis=0)
    ranking = np.lexsort([size.ravel() for size in reversed(sizes)])[::-1][:_DRAWN]
    outputs, columns = np.unravel_index(ranking, path.shape[1:])
    lines = path[:, outputs, columns]
    axes.plot(places, lines[:, _NAMED:], color="0.8", linewidth=0.7)
    named = axes.plot(places, lines[:, :_NAMED], marker=".")
    labels = [_shown(names[feature]) for feature in model.path_features_[columns[:_NAMED]]]
    if len(model.coef_) > 1:
        labels = [f"{label} → {_shown(str(model.classes_[k]))}" for label, k in zip(labels, outputs, strict=False)]
    legend = axes.legend(named, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text in legend.get_texts():
        text.set(parse_math=False, usetex=False)
    axes.set(title="Coefficient path", ylabel="weight, averaged over the folds")


def _draw_scores(axes: Axes, model: "LogisticRegressionCV", places: np.ndarray, order: np.ndarray) -> None:
    folds = scored_folds(model.scores_)
    errors = folds.std(axis=0) / np.sqrt(max(len(folds) - 1, 1))
    for l1_ratio, mean, error in zip(model.l1_ratios_, mean_scores(folds)[:, order], errors[:, order], strict=True):
        (line,) = axes.plot(places, mean, marker=".", label=f"l1_ratio = {l1_ratio:g}")
        axes.fill_between(places, mean - error, mean + error, color=line.get_color(), alpha=0.2, linewidth=0)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    scoring = "score" if callable(model.scoring) else model.scoring or "accuracy"
    axes.set(title="Validation curve, ± one standard error", ylabel=f"{scoring} (higher is better)")


def _shown(name: str) -> str:
    name = name if name.isprintable() else repr(name)
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
