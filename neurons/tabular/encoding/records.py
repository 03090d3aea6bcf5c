"""A few records, encoded in plain Python: each call into Arrow costs as much as a whole record does here.

This is a shortcut, not a second meaning. It takes only a float that is plainly a number, and a text that is exactly a
level. Any other cell goes through `canonical` once, and its answer is remembered.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import isfinite, nan
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ...errors import InputError
from ...fastcore import Texts
from ..reading import Batch, Source
from ..reading.cells import tidy
from ..values import Column, canonical
from ..values.numbers import missing_markers
from .blocks import sparse_matrix
from .curves import Curve
from .encoding import Encoding
from .pairs import Pair
from .parts import Categories, Numbers
from .text import BETWEEN_COLUMNS, Ngrams

type Record = dict[str, Any]
type Seen = dict[str, Any]  # a record's numbers and its categories' positions, with None for what it lacks
type Entries = Callable[[Record, Seen, list[int], list[float]], None]  # appends a record's non-zero features

_REMEMBERED = 4096  # cells of each column
_is_plain_number = re.compile(r"-?[0-9]{1,15}(\.[0-9]{1,2}|\.[0-9]{4,30})?").fullmatch  # 1.500 may be in doubt


class RecordEncoder:
    def __init__(self, encoding: Encoding, missing: Sequence[str], open: Callable[[Any], Source]) -> None:
        self._encoding, self._open, self._width = encoding, open, encoding.width
        self._markers = frozenset(missing_markers(missing))
        self._missing = frozenset(missing)
        self._steps: list[Entries] = []
        columns, start = {column.name: column for column in encoding.schema}, 0
        for part in encoding.parts:
            if isinstance(part, Numbers):
                self._steps.append(self._numbers(part, columns, start))
            elif isinstance(part, Categories):
                self._steps.append(self._categories(part, start))
            elif isinstance(part, Curve):
                self._steps.append(_curve(part, start))
            elif isinstance(part, Pair):
                self._steps.append(_pair(part, start))
            elif isinstance(part, Ngrams):
                self._steps.append(partial(self._ngrams, part, start))
            else:
                self._steps.append(partial(self._through_arrow, part, start))
            start += part.width

    def encode(self, records: Sequence[Record]) -> Any:
        """X, just as `Encoding.transform` gives it; None if the records need that to mend them or name their fault."""
        indices: list[int] = []
        values: list[float] = []
        ends = [0]
        try:
            for record in records:
                seen: Seen = {}
                for step in self._steps:
                    step(record, seen, indices, values)
                ends.append(len(indices))
        except KeyError, TypeError, OverflowError, UnicodeError, InputError:
            return None
        if self._encoding.is_sparse:
            X = csr_array.__new__(csr_array)  # SciPy's constructor takes longer than all the rest
            X.__dict__ = _blank(len(records), self._width) | {
                "data": np.array(values),
                "indices": np.array(indices, np.int32),
                "indptr": np.array(ends, np.int32),
            }
            return X
        rows = np.zeros((len(records), self._width))
        for row in range(len(records)):
            rows[row].put(indices[ends[row] : ends[row + 1]], values[ends[row] : ends[row + 1]])
        return rows

    def _numbers(self, part: Numbers, columns: dict[str, Column], start: int) -> Entries:
        flags = {at: start + len(part.columns) + rank for rank, at in enumerate(part.flagged.tolist())}
        markers, standardise = self._markers, part.standardise
        plan = [
            (name, start + at, mean, scale, flags.get(at), _is_bare(columns[name]), self._remembered(columns[name]))
            for at, (name, mean, scale) in enumerate(
                zip(part.columns, part.mean.tolist(), part.scale.tolist(), strict=True)
            )
        ]

        def add(record: Record, seen: Seen, indices: list[int], values: list[float]) -> None:
            raised = []
            for name, position, mean, scale, flag, is_bare, look_up in plan:
                cell = record[name]
                if cell is None or (isinstance(cell, float) and cell != cell):
                    value = nan
                elif is_bare and (type(cell) in _NUMBERS or (type(cell) is str and _is_plain_number(cell))):
                    if (value := float(cell)) in markers or not isfinite(value):
                        value = look_up(cell)
                else:
                    value = look_up(cell)
                seen[name] = value
                if value != value:
                    seen[name], value = None, mean
                    if flag is not None:
                        raised.append(flag)
                if value := (value - mean) / scale if standardise else value:
                    indices.append(position)
                    values.append(value)
            indices += raised
            values += [1.0] * len(raised)

        return add

    def _remembered(self, column: Column) -> Callable[[Any], float]:
        @lru_cache(_REMEMBERED, typed=True)
        def look_up(cell: Any) -> float:
            return np.asarray(canonical(self._batch(column.name, cell), column)).item()

        return look_up

    def _categories(self, part: Categories, start: int) -> Entries:
        name, known = part.column, {level: at for at, level in enumerate(part.levels)}

        @lru_cache(_REMEMBERED, typed=True)
        def look_up(cell: Any) -> int | None:
            position = part.transform(self._canonical(name, cell)).positions.item()
            return None if position < 0 else position

        def add(record: Record, seen: Seen, indices: list[int], values: list[float]) -> None:
            cell = record[name]
            if (position := known.get(cell)) is None:
                position = look_up(None if isinstance(cell, float) and cell != cell else cell)
            seen[name] = position
            if position is not None:
                indices.append(start + position)
                values.append(1.0)

        return add

    def _ngrams(
        self, part: Ngrams, start: int, record: Record, seen: Seen, indices: list[int], values: list[float]
    ) -> None:
        text = BETWEEN_COLUMNS.join([self._text(name, record[name]) for name in part.columns])
        row = part.vectoriser.encode(Texts.of_strings([text]), 1)
        indices += (start + row.indices).tolist()
        values += row.data.tolist()

    def _text(self, name: str, cell: Any) -> str:
        if type(cell) is str and tidy(cell) not in self._missing:
            return cell
        words = self._canonical(name, cell).columns[name]
        return "" if words.codes[0] < 0 else words.text(0)

    def _through_arrow(
        self, part: Any, start: int, record: Record, seen: Seen, indices: list[int], values: list[float]
    ) -> None:
        row = sparse_matrix([part.transform(self._canonical(part.column, record[part.column]))], np.float64)
        indices += (start + row.indices).tolist()
        values += row.data.tolist()

    def _batch(self, name: str, cell: Any) -> Batch:
        (batch,) = self._open([{name: cell}]).batches()
        return batch

    def _canonical(self, name: str, cell: Any) -> Batch:
        return self._encoding.canonical(self._batch(name, cell))


@lru_cache(256)
def _blank(rows: int, width: int) -> dict[str, Any]:
    return vars(csr_array((rows, width)))


def _curve(part: Curve, start: int) -> Entries:
    """With the arithmetic of `Curve.transform`, step for step."""
    name, knots = part.column, part.knots.tolist()
    low, *inner, high = knots
    segments = [
        (left, right - left, [(start + at, value, rise) for at, value, rise in zip(*slots, strict=True) if at >= 0])
        for left, right, *slots in zip(knots, knots[1:], *(table.tolist() for table in part.segments), strict=False)
    ]

    def add(record: Record, seen: Seen, indices: list[int], values: list[float]) -> None:
        if (number := seen[name]) is not None:
            left, length, slots = segments[bisect_right(inner, number)]
            fraction = 0.0 if number < low else 1.0 if number > high else (number - left) / length
            for index, value, rise in slots:
                if value := rise * fraction + value:
                    indices.append(index)
                    values.append(value)

    return add


def _pair(part: Pair, start: int) -> Entries:
    (first, rows, first_edges), (second, columns, second_edges) = (
        (axis.column, axis.size, axis.edges.tolist()) for axis in part.axes
    )

    def add(record: Record, seen: Seen, indices: list[int], values: list[float]) -> None:
        if (row := seen[first]) is not None and (column := seen[second]) is not None:
            row = bisect_right(first_edges, row) if first_edges else row
            column = bisect_right(second_edges, column) if second_edges else column
            if row < rows and column < columns:  # a missing category comes after the levels
                indices.append(start + row * columns + column)
                values.append(1.0)

    return add


_NUMBERS = frozenset({int, float, np.int64, np.int32, np.float64, np.float32})


def _is_bare(column: Column) -> bool:
    return column.role in ("number", "boolean") and column.unit != "%"
