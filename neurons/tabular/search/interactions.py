"""Which pairs of columns interact: all are screened at once, and the likeliest are validated one by one."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...fastcore import sum_by_cell, sum_by_two_cells
from ..encoding import Encoding
from ..encoding.encoding import NUMERIC_ROLES
from ..encoding.pairs import Bins, Pair
from ..encoding.parts import Categories
from ..reading import Batch
from ..sampling import Fold
from .residuals import PENALTIES, Residuals, halves

MAX_PAIRS = 16
MAX_COLUMNS = 32
MAX_LEVELS = 64  # of a category column
_SCREENED_BINS = 320
_SCREENING_PENALTIES = (0.25, 2, 16, 64)
_LEAST_EVIDENCE = 2.0
_LEAST_GAIN = 5.0  # of the validation rows' log likelihood


class Axis(NamedTuple):
    bins: Bins
    rows: np.ndarray  # each row's bin
    merges: np.ndarray  # the bin of each bin of its column's finest axis


def candidate_axes(encoding: Encoding, batch: Batch, names: Sequence[str], outputs: int) -> list[list[Axis]]:
    """The axes of as many of these columns as can be screened quickly, the first ones first."""
    numbers = {column.name: column.role for column in encoding.schema if column.role in NUMERIC_ROLES}
    categories = {part.column: part for part in encoding.parts if isinstance(part, Categories)}
    columns, room = [], _SCREENED_BINS * min(1, (4 / outputs) ** 0.5)
    for name in names:
        if name in numbers:
            bins = Bins(name, _edges(batch.columns[name]), is_date=numbers[name] == "date")
        else:
            bins = Bins(name, levels=categories[name].levels, spellings=categories[name].spellings)
        if 2 <= bins.size <= min(MAX_LEVELS, room):
            columns.append(_axes(bins, bins.of(batch)))
            room -= bins.size
        if len(columns) == MAX_COLUMNS:
            break
    return columns


def _edges(values: np.ndarray) -> np.ndarray:
    """Octiles. A spike at the lowest value gets a bin of its own."""
    values = np.sort(values[~np.isnan(values)])
    if not len(values) or values[0] == values[-1]:
        return np.zeros(0)
    edges = values[np.maximum(np.arange(1, 8) * len(values) // 8, np.searchsorted(values, values[0], "right"))]
    # 4.1 is another number in float32 than as text, so an edge lies between values. Whole numbers are exact in both.
    between = edges / 2 + values[np.searchsorted(values, edges) - 1] / 2
    return np.unique(np.where(edges == np.rint(edges), edges, between))


def _axes(finest: Bins, rows: np.ndarray) -> list[Axis]:
    """A number also comes with half as many bins, and half again."""
    axes = [Axis(finest, rows, np.arange(finest.size))]
    while len(edges := axes[-1].bins.edges) > 1:
        edges = edges[1::2]
        merges = np.append(0, np.searchsorted(edges, finest.edges, "right")).astype(np.int32)
        axes.append(
            Axis(Bins(finest.column, edges, is_date=finest.is_date), np.append(merges, np.int32(-1))[rows], merges)
        )
    return axes


def find_pairs(
    columns: Sequence[list[Axis]], residuals: Residuals, folds: Sequence[Fold], least: float
) -> list[tuple[Pair, np.ndarray]]:
    """The pairs, each with its features' penalties. The residuals absorb them."""
    pairs = []
    for first, second in _screen(columns, residuals)[: 2 * MAX_PAIRS] if len(columns) > 1 else ():
        pair = Pair([first.bins, second.bins])
        cells = pair.cells(first.rows, second.rows)
        sums = partial(sum_by_cell, cells, residuals.values, pair.width)
        descent, curvature = halves(sums())
        freedom = (1 - 1 / first.bins.size) * (1 - 1 / second.bins.size)  # the table's margins are in the fit
        evidence = residuals.evidence(descent.reshape(-1, 1), curvature.reshape(-1, 1), PENALTIES, freedom).sum(axis=0)
        if evidence.max() < _LEAST_EVIDENCE:
            continue
        penalty = PENALTIES[evidence.argmax()]
        (g, h), (g_held, h_held) = (
            halves(np.array([sums(rows) for rows in side])) for side in zip(*folds, strict=True)
        )
        steps = g / (h + penalty)
        if (steps * (g_held - h_held * steps / 2)).sum() > max(_LEAST_GAIN, least):
            pairs.append((pair, np.full(pair.width, penalty)))
            steps = descent / (curvature + penalty)
            residuals.absorb(np.concatenate([steps, np.zeros_like(steps[:1])])[cells])
        if len(pairs) == MAX_PAIRS:
            break
    return pairs


def _screen(columns: Sequence[list[Axis]], residuals: Residuals) -> list[tuple[Axis, Axis]]:
    """Each promising pair of columns, with the axes that suit it, in order of evidence."""
    axes = [axis for column in columns for axis in column]
    starts = np.cumsum([0, *(column[0].bins.size + 1 for column in columns)])  # with a bin for what is missing
    cells = np.stack([column[0].rows for column in columns], axis=1) + (starts[:-1] + 1).astype(np.int32)
    sums = sum_by_two_cells(cells, residuals.values, starts[-1]).transpose(2, 0, 1).astype(np.float32, order="C")
    places = np.cumsum([0, *(axis.bins.size for axis in axes)])
    owners = np.repeat(np.arange(len(columns)), [len(column) for column in columns])
    merging = np.zeros((places[-1], starts[-1]), np.float32)
    for axis, place, start in zip(axes, places[:-1], starts[owners], strict=True):
        merging[place + axis.merges, start + 1 + np.arange(len(axis.merges))] = 1
    descent, curvature = np.split(merging @ sums @ merging.T, 2)
    by_cell = np.array(
        [residuals.evidence(descent, curvature, penalty).sum(axis=0) for penalty in _SCREENING_PENALTIES]
    )
    evidence = np.add.reduceat(np.add.reduceat(by_cell, places[:-1], axis=2), places[:-1], axis=1).max(axis=0)
    firsts, seconds = np.nonzero(evidence > _LEAST_EVIDENCE)
    best: dict[tuple[int, int], tuple[Axis, Axis]] = {}
    for at in np.argsort(-evidence[firsts, seconds], kind="stable"):
        best.setdefault((owners[firsts[at]], owners[seconds[at]]), (axes[firsts[at]], axes[seconds[at]]))
    return list(best.values())
