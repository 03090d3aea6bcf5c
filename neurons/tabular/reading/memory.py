"""Data that is in memory already: pandas and Polars frames, Arrow tables, and records."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InputError
from .batch import BATCH_BYTES, Reader, ReadOptions
from .names import renamed_repeats, unique_names
from .origin import Origin

USUAL_RECORDS = 200  # enough to show their keys' order
_UNCONVERTIBLE = (pa.ArrowException, OverflowError, TypeError, ValueError)
_FRAMES = ("pandas", "polars")
_LISTS = (list, tuple, set, frozenset, np.ndarray)


class MemoryReader(Reader):
    """Only the columns that are read get converted to Arrow."""

    is_typed = True

    def __init__(self, title: str, options: ReadOptions, stored: Sequence[Any]) -> None:
        super().__init__(Origin(title), options)
        self.names, self.repeats = unique_names(list(map(str, stored))), renamed_repeats(list(map(str, stored)))
        self._positions = {name: at for at, name in enumerate(self.names)}

    def column(self, position: int) -> pa.Array | pa.ChunkedArray:
        raise NotImplementedError

    def read(self, names: Sequence[str]) -> Iterator[tuple[list[pa.Array], None]]:
        columns = [self.column(self._positions[name]) for name in names]
        step = rows_at_once(len(names))
        for start in range(0, len(columns[0]), step):
            yield [in_one_piece(column.slice(start, step)) for column in columns], None


class ArrowReader(MemoryReader):
    """Anything that offers Arrow's stream protocol, as Polars and DuckDB do."""

    def __init__(self, data: Any, options: ReadOptions) -> None:
        self._table = data if isinstance(data, pa.Table) else pa.table(data)
        self._order = stored_order(self._table.schema)
        super().__init__("The table", options, [self._table.column_names[at] for at in self._order])

    def column(self, position: int) -> pa.ChunkedArray:
        return self._table.column(self._order[position])


class PandasReader(MemoryReader):
    """A named index comes first, as in the CSV file that pandas would write."""

    orders_categories = True

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self._frame, self._levels = frame, [at for at, name in enumerate(frame.index.names) if name is not None]
        self._levels = [at for at in self._levels if frame.index.names[at] not in frame.columns]
        super().__init__("The frame", options, [*(frame.index.names[at] for at in self._levels), *frame.columns])

    def column(self, position: int) -> pa.Array | pa.ChunkedArray:
        frame, levels = self._frame, self._levels
        is_index = position < len(levels)
        series = frame.index.get_level_values(levels[position]) if is_index else frame.iloc[:, position - len(levels)]
        with suppress(*_UNCONVERTIBLE):
            column = pa.array(series, from_pandas=True)
            if series.dtype != object or column.type == pa.string():  # Arrow would cut a time off to fit among dates
                return column
        return to_arrow(series.tolist())


class RecordsReader(MemoryReader):
    """The columns are the keys that any record has."""

    def __init__(self, records: Sequence[Mapping[Any, Any]], options: ReadOptions, title: str | None = None) -> None:
        if not all(issubclass(kind, Mapping) for kind in set(map(type, records))):
            at = next(at for at, record in enumerate(records) if not isinstance(record, Mapping))
            raise InputError(f"Record {at + 1} is a {type(records[at]).__name__}, where a dict is expected.")
        self._records, self._keys = records, in_usual_order(chain.from_iterable(records), records[:USUAL_RECORDS])
        super().__init__(title or ("The record" if len(records) == 1 else "The list"), options, self._keys)

    def column(self, position: int) -> pa.Array:
        key = self._keys[position]
        return to_arrow([record.get(key) for record in self._records])

    def place(self, row: int) -> str:
        return str(self.origin) if len(self._records) == 1 else f"{self.origin}, record {row + 1}"


def in_usual_order(keys: Iterable[Any], records: Iterable[Mapping[Any, Any]]) -> list[Any]:
    """As most of these records have them, and ending as they do: the last column is the default target."""
    usual, _ = max(Counter(map(tuple, records)).items(), key=lambda item: item[1], default=((), 0))
    return [*(key for key in dict.fromkeys(chain(usual, keys)) if key not in usual[-1:]), *usual[-1:]]


def open_in_memory(data: Any, options: ReadOptions) -> MemoryReader:
    library = {kind.__module__.partition(".")[0] for kind in type(data).__mro__}
    if isinstance(data, Mapping):
        return RecordsReader([data], options)
    if isinstance(data, list | tuple):
        return RecordsReader(data, options)
    if "pandas" in library and hasattr(data, "to_dict"):
        return PandasReader(data, options) if data.ndim == 2 else RecordsReader([data.to_dict()], options)
    if hasattr(data, "__arrow_c_stream__"):
        return ArrowReader(data, options)
    raise TypeError(
        f"Data must be file names, a data frame, an Arrow table, a dict or a list of dicts, not {type(data).__name__}."
    )


def as_records(data: Any, most: int) -> list[Any] | None:
    """Records or a frame as dicts, if they have no more than `most` rows."""
    if type(data) is dict:
        return [data]
    if type(data) is list:
        return data if len(data) <= most and all(type(record) is dict for record in data) else None
    if type(data).__name__ != "DataFrame" or (library := type(data).__module__.partition(".")[0]) not in _FRAMES:
        return None
    if len(data) > most:
        return None
    if library == "polars":
        return data.to_dicts()
    names = data.columns.tolist()
    return [dict(zip(names, row, strict=True)) for row in data.to_numpy(object)] if data.columns.is_unique else None


def to_arrow(cells: Sequence[Any]) -> pa.Array:
    """Python's values as a column. Those of several types become the text that a CSV file would hold."""
    kinds = set(map(type, cells)) - {type(None)}
    if any(issubclass(kind, _LISTS) for kind in kinds):
        lists = [cell if isinstance(cell, _LISTS) else None if is_absent(cell) else [cell] for cell in cells]
        offsets = np.cumsum([0, *(0 if items is None else len(items) for items in lists)])
        items = to_arrow([item for items in lists if items is not None for item in items])
        return pa.ListArray.from_arrays(offsets, items, mask=pa.array([items is None for items in lists]))
    if len(kinds) <= 1 or kinds == {int, float} or dict in kinds:
        with suppress(*_UNCONVERTIBLE):
            return in_one_piece(pa.array(cells, from_pandas=True))
    return pa.array([None if is_absent(cell) else str(cell) for cell in cells], pa.string())


def is_absent(cell: Any) -> bool:
    """None, or what NumPy and pandas put in its place."""
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def in_one_piece(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Also turns Polars' string views, for which Arrow has few kernels, into plain strings."""
    if column.type == pa.string_view():
        column = column.cast(pa.large_string())
    if isinstance(column, pa.ChunkedArray):
        if pa.types.is_dictionary(column.type) and column.type.value_type == pa.string_view():
            return pa.concat_arrays([in_one_piece(chunk) for chunk in column.chunks])
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        return pa.DictionaryArray.from_arrays(
            column.indices, in_one_piece(column.dictionary), ordered=column.type.ordered
        )
    return column


def rows_at_once(columns: int) -> int:
    return max(1024, BATCH_BYTES // 8 // max(columns, 1))


def stored_order(schema: pa.Schema) -> list[int]:
    """pandas appends its row index, which must not pass for the last column. In CSV it comes first, if it is named."""
    index, names = (schema.pandas_metadata or {}).get("index_columns", ()), schema.names
    named = [at for at, name in enumerate(names) if not name.startswith("__index_level_")]
    return sorted(named, key=lambda at: names[at] not in index)
