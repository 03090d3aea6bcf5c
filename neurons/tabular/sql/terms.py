"""What each part of an encoding adds to one score, as SQL over canonical values."""

from collections.abc import Iterator, Mapping

import numpy as np

from ..encoding.curves import Curve
from ..encoding.cycles import FIRST_WEEKDAY, PERIODS, Cycles
from ..encoding.pairs import Bins, Pair
from ..encoding.parts import Categories, Numbers, Part
from .dialects import Dialect, case, real


def terms_of(part: Part, weights: np.ndarray, values: Mapping[str, str], sql: Dialect) -> Iterator[str]:
    """`values` names each column's canonical value, which for a category is its position among the part's levels."""
    match part:
        case Numbers():
            yield from _numbers(part, weights, values)
        case Categories():
            yield sql.looked_up(values[part.column], weights)
        case Cycles():
            yield from _cycles(part, weights, f"{values[part.column]} / {real(part.units_per_day)}", sql)
        case Curve():
            yield _curve(values[part.column], part.knots, part.heights(weights))
        case Pair():
            first, second = (_bin(axis, values[axis.column]) for axis in part.axes)
            yield sql.looked_up(f"{first} * {part.axes[1].size} + {second}", weights)
        case _:
            raise TypeError(f"{type(part).__name__} has no SQL.")


def _curve(value: str, knots: np.ndarray, heights: np.ndarray) -> str:
    lines = zip(knots[1:], heights, np.diff(heights) / np.diff(knots), knots, strict=False)
    branches = [
        (f"{value} < {real(knots[0])}", real(heights[0])),
        *(
            (f"{value} < {real(end)}", f"{real(y)} + {real(slope)} * ({value} - {real(x)})")
            for end, y, slope, x in lines
        ),
        (f"{value} IS NOT NULL", real(heights[-1])),
    ]
    return case("", branches, "0e0")


def _bin(axis: Bins, value: str) -> str:
    """NULL where there is none."""
    if axis.levels:
        return case("", [(f"{value} BETWEEN 0 AND {axis.size - 1}", value)], "NULL")
    below = [(f"{value} < {real(edge)}", str(at)) for at, edge in enumerate(axis.edges)]
    return case("", [*below, (f"{value} IS NOT NULL", str(len(below)))], "NULL")


def _numbers(part: Numbers, weights: np.ndarray, values: Mapping[str, str]) -> Iterator[str]:
    flags = dict(zip(part.flagged.tolist(), weights[len(part.columns) :], strict=True))
    for at, name in enumerate(part.columns):
        value, mean, flag = values[name], part.mean[at], flags.get(at, 0.0)
        if part.standardise:
            yield f"coalesce({real(weights[at] / part.scale[at])} * ({value} - {real(mean)}), {real(flag)})"
        elif np.isnan(mean):  # an estimator that was fitted in Python has no answer for a missing value
            yield f"{real(weights[at])} * {value}"
        else:
            yield f"coalesce({real(weights[at])} * {value}, {real(weights[at] * mean + flag)})"


def _cycles(part: Cycles, weights: np.ndarray, days: str, sql: Dialect) -> Iterator[str]:
    waves = part.waves()
    if weekdays := len(weights) - len(waves):
        weekday = f"(CAST(floor({days}) AS BIGINT) % 7 + {7 + FIRST_WEEKDAY}) % 7"
        yield sql.looked_up(weekday, np.append(np.zeros(7 - weekdays), weights[:weekdays]))
    for (cycle, harmonic, wave), weight in zip(waves, weights[weekdays:], strict=True):
        turns = f"{days} / {real(PERIODS[cycle])}"
        angle = f"{real(2 * np.pi * harmonic)} * ({turns} - floor({turns}))"
        yield f"coalesce({real(weight)} * {wave.__name__}({angle}), 0e0)"
