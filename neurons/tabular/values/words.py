"""Cells as text: a typed value reads as a CSV file would hold it."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError, quoted
from ..reading import Batch
from ..reading.cells import constant, normalized

_UUID_BYTES = pa.binary(16)


@dataclass
class Words:
    """A column as its distinct values and, for each row, a position among them; -1 where the cell is missing."""

    values: pa.Array
    codes: np.ndarray

    def take(self, rows: np.ndarray) -> Words:
        return Words(self.values, self.codes[rows])

    def text(self, row: int) -> str:
        return self.values[self.codes[row]].as_py()

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def spread(self, per_value: np.ndarray, missing: float | None) -> np.ndarray:
        """Turns one entry for each distinct value into one for each row."""
        return np.append(per_value, np.array(missing, per_value.dtype)).take(self.codes)


def read_words(batch: Batch, name: str) -> Words:
    cells = batch.columns[name]
    if isinstance(cells, Words):
        return cells
    try:
        return to_words(pa.array(cells) if isinstance(cells, np.ndarray) else cells, batch.reader.missing)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        raise not_text(batch, name) from None


def declared_order(batch: Batch, name: str) -> list[str]:
    """The categories of an ordered or a pandas categorical column, in their order; else none."""
    cells = batch.columns[name]
    if pa.types.is_dictionary(cells.type) and (cells.type.ordered or batch.reader.orders_categories):
        return as_text(cells.dictionary).drop_null().to_pylist()
    return []


def not_text(batch: Batch, name: str) -> InputError:
    return InputError(
        f"{batch.reader.origin}: column {quoted(name)} holds {batch.columns[name].type}, where each cell should be "
        "one number, date or text. Use --drop."
    )


def to_words(cells: pa.Array, missing: Sequence[str]) -> Words:
    if not pa.types.is_dictionary(cells.type):
        is_hashable = is_text(cells.type) or pa.types.is_integer(cells.type) or cells.type == pa.float64()
        cells = (cells if is_hashable else as_text(cells)).dictionary_encode()
    values = normalized(pc.utf8_trim_whitespace(as_text(cells.dictionary)), "NFC")
    is_missing = pc.is_in(values, constant("", *missing))
    clean = (pc.if_else(is_missing, None, values) if is_missing.true_count else values).dictionary_encode()
    codes = cells.indices if cells.indices.type == pa.int32() else cells.indices.cast(pa.int32())
    raw = Words(values, (codes.fill_null(-1) if codes.null_count else codes).to_numpy())
    if len(clean.dictionary) == len(values):
        return raw
    return Words(clean.dictionary, raw.spread(clean.indices.fill_null(-1).to_numpy(), -1))


def as_text(cells: pa.Array) -> pa.Array:
    """Whole numbers get all their digits and no decimals, whatever their type."""
    if (cells := plain(cells)).type == pa.string():
        return cells
    if cells.type == _UUID_BYTES:
        return pa.array([cell and str(uuid.UUID(bytes=cell)) for cell in cells.to_pylist()], pa.string())
    if not pa.types.is_floating(cells.type):
        return cells.cast(pa.string())
    numbers = cells.to_numpy(zero_copy_only=False).astype(np.float64)
    is_whole = (numbers == np.rint(numbers)) & (np.abs(numbers) < 2.0**63)
    digits = pa.array(np.where(is_whole, numbers, 0).astype(np.int64), mask=np.isnan(numbers)).cast(pa.string())
    return pc.if_else(is_whole | np.isnan(numbers), digits, cells.cast(pa.string()))


def plain(cells: pa.Array) -> pa.Array:
    """Without the wrapping of a dictionary or an extension type. Decimals become text, which rounds rightly."""
    if pa.types.is_dictionary(cells.type):
        return plain(cells.dictionary_decode())
    if isinstance(cells, pa.ExtensionArray):
        return cells.storage
    return cells.cast(pa.string()) if pa.types.is_decimal(cells.type) or cells.type == pa.string_view() else cells


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)
