"""One sheet: the ratio of every race, and objective against time where peers were searched."""

import math
from itertools import accumulate
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import NullFormatter

from .results import Result

WIN, LOSS = "#1b7837", "#b2182b"
FLOOR = 1e-8  # where the logarithmic axis puts a score equal to the best
COLUMNS = 3


def save_sheet(results: list[Result], path: Path) -> None:
    searched = [result for result in results if any(entry.must_reach for entry in result.peers)]
    rows = math.ceil(len(searched) / COLUMNS)
    heights = [1.2 + 0.26 * len(results), 3.4 * rows][: 1 + bool(rows)]
    with rc_context({"text.parse_math": False}):  # a file's name is not a formula
        figure = Figure(figsize=(13, sum(heights)), layout="constrained")
        parts: list[SubFigure] = list(figure.subfigures(len(heights), squeeze=False, height_ratios=heights).flat)
        _draw_ratios(parts[0].subplots(), results)
        for place, result in enumerate(searched, 1):
            _draw_progress(parts[1].add_subplot(rows, min(COLUMNS, len(searched)), place), result)
        figure.savefig(path, dpi=110, format=path.suffix[1:] or "png")


def _draw_ratios(axes: Axes, results: list[Result]) -> None:
    for place, result in enumerate(results):
        ratio = result.ratio
        if ratio:
            axes.barh(place, ratio.value - 1, left=1, color=WIN if ratio.value >= 1 else LOSS)
        label = f"{ratio}  {ratio.peer}" if ratio else "failed" if result.failed else "no peer"
        axes.text(max(1, ratio.value) if ratio else 1, place, f" {label}", va="center", fontsize=9)
    values = [1, *(result.ratio.value for result in results if result.ratio)]
    axes.set(xscale="log", xlim=(min(values) / 1.5, 4 * max(values)), ylim=(len(results) - 0.4, -0.6))
    axes.set_yticks(range(len(results)), [result.title for result in results])
    axes.set_xlabel("The fastest peer's time over ours")
    axes.axvline(1, color="black", linewidth=1)
    _plain_ticks(axes)


def _draw_progress(axes: Axes, result: Result) -> None:
    for entry in result.entries:
        points = sorted((t.seconds, max(FLOOR, result.excess(t))) for t in entry.trials if t.score is not None)
        if points and entry.role not in ("prover", "witness"):
            style = "k*" if entry.role == "ours" else ".-" if entry.role == "peer" else "x"
            seconds, excess = zip(*points, strict=True)
            axes.plot(
                seconds, list(accumulate(excess, min)), style, label=entry.name, markersize=12 if style == "k*" else 5
            )
    axes.axhline(result.goal.tolerance if result.goal else FLOOR, color="grey", linestyle=":")
    axes.set(xscale="log", yscale="log", title=result.title, xlabel="Seconds")
    axes.set_ylabel(f"{result.measure.capitalize()} above the best")
    axes.legend(fontsize=7)
    _plain_ticks(axes)


def _plain_ticks(axes: Axes) -> None:
    """The default labels of a logarithmic axis are formulas, which are switched off."""
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "log":
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(NullFormatter())
