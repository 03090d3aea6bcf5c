"""A run of rows from one file, and what every kind of file offers."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InputError, quoted
from .cells import MISSING, Words, is_number, parse_numbers, plain_numbers, to_words

BATCH_BYTES = 8 << 20
MAX_INDEX = 100_000_000  # in an svmlight file
LABEL = "label"  # the only named column of a file that holds a matrix
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh91AY": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. What is None is worked out from the file."""

    format: str | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    missing: Sequence[str] | None = None


class DataFile:
    """One file. `kind` is "table" for named columns, and "array" or "svmlight" for a matrix with labels."""

    kind = "table"
    decimal: str | None = "."
    has_header = True
    keeps_empty_rows = False
    brief_rows = 0  # svmlight: in so many of its first rows, float32 keeps every digit of the values

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self.options = options
        self.missing = MISSING if options.missing is None else tuple(options.missing)
        self.names: list[str] = []
        self.repeats: dict[str, str] = {}  # see `renamed_repeats`
        self.notes: list[str] = []

    def read(self, names: Sequence[str]) -> Iterator[tuple[list[pa.Array], Any]]:
        """Yields the named columns and the matrix, if any, for one run of rows after another."""
        raise NotImplementedError

    def place(self, row: int) -> str:
        return f"{self.path}, row {row + 1}"

    def ambiguous(self, name: str) -> InputError:
        return InputError(f"{self.path} has more than one column named {quoted(name)}. Rename or delete all but one.")

    def undecodable(self) -> InputError:
        return InputError(
            f"{self.path} is not {self.options.encoding} text. Name its encoding, such as --encoding cp1252 "
            "(Western), cp949 (Korean) or utf-16 (Excel's Unicode text)."
        )


def open_bytes(path: Path) -> pa.NativeFile:
    with path.open("rb") as file:
        start = file.read(8)
    compression = next((name for magic, name in _COMPRESSIONS.items() if start.startswith(magic)), None)
    return pa.input_stream(pa.OSFile(bytes(path)), compression)


def open_text(path: Path, encoding: str, newline: str | None = None) -> io.TextIOWrapper:
    return io.TextIOWrapper(open_bytes(path), "utf-8-sig" if encoding == "utf-8" else encoding, newline=newline)


@dataclass
class Batch:
    """Each column is as the file gave it (an Arrow array), or already read as numbers or as words."""

    file: DataFile
    rows: np.ndarray  # positions in the file
    columns: dict[str, pa.Array | np.ndarray | Words]
    matrix: Any = None

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, mask: np.ndarray) -> Batch:
        if mask.all():
            return self
        rows = np.flatnonzero(mask)
        columns = {name: c.take(rows) if isinstance(c, pa.Array) else c[rows] for name, c in self.columns.items()}
        matrix = None if self.matrix is None else self.matrix[rows]
        return replace(self, rows=self.rows[rows], columns=columns, matrix=matrix)

    def place(self, row: int) -> str:
        return self.file.place(int(self.rows[row]))

    def words(self, name: str) -> Words:
        column = self.columns[name]
        if isinstance(column, Words):
            return column
        return to_words(
            pa.array(column, from_pandas=True) if isinstance(column, np.ndarray) else column, self.file.missing
        )

    def numbers_or_words(self, name: str) -> np.ndarray | Words:
        """Numbers, with NaN for missing cells, if the column has some and holds nothing else."""
        values, words = self._read_numbers(name)
        if np.isinf(values).any() or np.isnan(values).all():
            return words or self.words(name)
        return values

    def numbers(self, name: str, advice: str = "") -> np.ndarray:
        values, _ = self._read_numbers(name)
        if not np.isinf(values).any():
            return values
        row, words = int(np.isinf(values).argmax()), self.words(name)
        cell = words.values[words.codes[row]].as_py()
        if is_number(cell) and ("," in cell or "." in cell):
            advice = " Say which mark is the decimal one, with --decimal . or --decimal ,"
        raise InputError(
            f"{self.place(row)}: column {quoted(name)} holds numbers, but {quoted(cell)} cannot be read as one.{advice}"
        )

    def _read_numbers(self, name: str) -> tuple[np.ndarray, Words | None]:
        column = self.columns[name]
        if isinstance(column, pa.Array):
            column = plain_numbers(column, self.file.decimal, self.file.missing)
        if isinstance(column, np.ndarray):
            return column, None
        words = self.words(name)
        return words.spread(parse_numbers(words.values, self.file.decimal), np.nan), words
