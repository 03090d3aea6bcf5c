"""What a number column adds to the scores."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..errors import InputError, listed, quoted
from .canvas import FEW_CLASSES, labelled_axes, legend, shown

_TICKS = 5


def plot_curve(model: Any, column: str, ax: Axes | None = None) -> Axes:
    """A column's whole effect, which is its curve and its linear term.

    Parameters
    ----------
    model : Model
        Of a table.
    column : str
        One that has a curve: a key of `model.weights().curves`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> import neurons
    >>> rows = [{"age": age, "works": 20 < age < 65} for age in range(100) for _ in range(3)]
    >>> plot_curve(neurons.train(rows).model, "age").get_xlabel()
    'age'
    """
    curves = model.weights().curves
    if column not in curves:
        raise InputError(f"Column {quoted(column)} has no curve. Those that have: {listed(curves) or 'none'}.")
    return draw_curve(model, column, curves[column], ax)


def draw_curve(model: Any, column: str, curve: Any, ax: Axes | None) -> Axes:
    knots, _, effects = curve
    is_date = any(each.name == column and each.role == "date" for each in model.encoding.schema)
    # A heavy tail would squeeze most rows into a corner.
    is_skewed = not is_date and 4 * np.ptp(np.quantile(knots, [0.1, 0.9])) < np.ptp(knots)
    ax = labelled_axes(ax, "", shown(column) + " (spaced by rank)" * bool(is_skewed), "effect on the score")
    places = np.arange(len(knots)) if is_skewed else (knots * 86_400).astype("M8[s]") if is_date else knots
    strongest = np.sort(np.argsort(-np.ptp(effects, axis=1))[:FEW_CLASSES])
    ax.axhline(0, color="black", linewidth=0.8)
    lines = [ax.plot(places, effects[at], color=f"C{at % 10}")[0] for at in strongest]
    legend(ax, lines, (shown(model.outputs[at]) for at in strongest))
    if is_skewed:
        ticks = np.unique(np.linspace(0, len(knots) - 1, _TICKS).round().astype(int))
        ax.set_xticks(ticks, [f"{knot:,.7g}" for knot in knots[ticks]])
    elif is_date:
        ax.tick_params("x", labelrotation=30)
    return ax
