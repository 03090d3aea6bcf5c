"""What a model knows of a column, and the one function that gives the column's values."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...errors import InputError, quoted
from ..reading import Batch
from ..reading.cells import DATE_ORDERS, flags, is_number
from . import times
from .numbers import has_percent_sign, parse_booleans, parse_numbers, plain_numbers
from .words import Words, plain, read_words

WORDY_ROLES = ("category", "text")
_HOLDS = {"number": "numbers", "boolean": "true or false", "date": "dates", "time": "times", "duration": "durations"}


@dataclass(frozen=True)
class Column:
    """A plain description, which the model file stores.

    role        canonical value
    number      itself; 45% is 0.45
    boolean     1 or 0
    date        days since 1970, in UTC
    time        seconds since midnight
    duration    seconds
    category    `Words`: trimmed text, with a number or a truth value as it would be written
    text        `Words`
    """

    name: str
    role: str
    unit: str | None = None  # of a number: "%" or "", which every cell must bear; None lets both pass
    date_order: str | None = None  # of dates such as 01/02/2024, if training met any

    def is_sound(self) -> bool:
        return self.role in (*_HOLDS, *WORDY_ROLES) and self.date_order in (None, *DATE_ORDERS)


def canonical(batch: Batch, column: Column, advice: str = "") -> np.ndarray | Words:
    """The column's values: `Words`, or float64 with NaN where a cell is missing. Canonical values stay as they are.

    A cell that has no such value is an error, which ends with `advice`.
    """
    cells = batch.columns[column.name]
    if column.role in WORDY_ROLES:
        return read_words(batch, column.name)
    if isinstance(cells, np.ndarray):
        return cells
    if isinstance(cells, pa.Array) and (values := _at_once(plain(cells), column, batch)) is not None:
        return values
    words = read_words(batch, column.name)
    values = words.spread(_parse(words, column, batch), np.nan)
    if np.isinf(values).any():
        raise _unreadable(batch, column, words, int(np.isinf(values).argmax()), advice)
    if column.role == "number" and column.unit is not None:
        _require_unit(batch, column, words, values)
    return values


def _at_once(cells: pa.Array, column: Column, batch: Batch) -> np.ndarray | None:
    """The values of cells whose type gives them, or that are numbers as a program writes them."""
    if stored := times.role_of(cells.type):
        if stored == column.role or {stored, column.role} == {"time", "duration"}:
            return times.typed_values(cells)
        if cells.null_count < len(cells) and (column.role, column.unit) != ("number", None):
            raise InputError(
                f"{batch.reader.origin}: column {quoted(column.name)} holds {_HOLDS[stored]}, "
                f"where {_HOLDS[column.role]} are expected."
            )
    elif column.role == "boolean" or (column.role == "number" and column.unit != "%" and cells.type != pa.bool_()):
        return plain_numbers(cells, batch.reader.decimal, batch.reader.missing)
    return None


def _parse(words: Words, column: Column, batch: Batch) -> np.ndarray:
    """For each distinct text its value: NaN if it says "no value", and infinity if it has none."""
    match column.role:
        case "date":
            return times.parse_dates(words.values, _date_order(words, column, batch))
        case "time" | "duration":
            return times.parse_durations(words.values)
    numbers = parse_numbers(words.values, batch.reader.decimal, batch.reader.missing)
    return (
        np.fmin(parse_booleans(words.values), numbers, where=np.isinf(numbers), out=numbers)
        if column.role == "boolean"
        else numbers
    )


def _date_order(words: Words, column: Column, batch: Batch) -> str | None:
    reader = batch.reader
    order = reader.options.date_order or column.date_order or reader.date_orders.get(column.name)
    if order is None and (order := times.find_order(words.values, f"{reader.origin}: column {quoted(column.name)}")):
        reader.date_orders[column.name] = order
    return order


def _unreadable(batch: Batch, column: Column, words: Words, row: int, advice: str) -> InputError:
    cell = words.text(row)
    if column.role == "number" and is_number(cell) and ("," in cell or "." in cell):
        advice = " Say which mark is the decimal one, with --decimal . or --decimal ,"
    elif column.role == "date" and times.needs_order(cell):
        advice = " If its day and month come in another order, pass --date-order dmy, mdy or ymd."
    return InputError(
        f"{batch.place(row)}: column {quoted(column.name)} holds {_HOLDS[column.role]}, "
        f"but {quoted(cell)} cannot be read as one.{advice}"
    )


def _require_unit(batch: Batch, column: Column, words: Words, values: np.ndarray) -> None:
    """45 among percentages could be 45% or 4,500%. Only zero is the same either way."""
    is_odd = words.spread(flags(has_percent_sign(words.values)) != (column.unit == "%"), False) & (np.abs(values) > 0)
    if is_odd.any():
        row = int(is_odd.argmax())
        problem = "percentages, but {} has no" if column.unit == "%" else "plain numbers, but {} has a"
        raise InputError(
            f"{batch.place(row)}: column {quoted(column.name)} holds {problem.format(quoted(words.text(row)))} % sign, "
            "and so could be 100 times off. Write all its cells alike."
        )
