"""A run of rows, and what every reader offers."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ...errors import InputError, quoted
from .cells import MISSING
from .origin import Origin

BATCH_BYTES = 8 << 20
TEXT_BYTES = 4 << 20  # of one column in a batch, unless it is one cell. Its n-grams take some 20 times as much
MAX_INDEX = 100_000_000  # in an svmlight file
LABEL = "label"  # the only named column of a file that holds a matrix


@dataclass(frozen=True)
class ReadOptions:
    """How to read data. What is None is worked out from the data, or taken from the model.

    Parameters
    ----------
    format : {"csv", "parquet", "jsonl", "xlsx", "arff", "fasttext", "npy", "svmlight"}, optional
        The kind of file.
    encoding : str, default "utf-8"
        The encoding of a text file.
    separator : str, optional
        The character between cells, or "tab".
    decimal : {".", ","}, optional
        The decimal mark of numbers that are written as text.
    header : bool, optional
        Whether the first row names the columns.
    missing : list of str, optional
        The words that mean "no value", in place of NA, ? and the like.
    date_order : {"dmy", "mdy", "ymd"}, optional
        How to read a date such as 01/02/2024.
    sheet : str, optional
        The sheet of a workbook. By default, the first that is visible and not empty.
    allow_new : bool, default False
        Predict even where most of a column's categories are new to the model.

    Examples
    --------
    >>> import neurons
    >>> neurons.Source("data/iris.csv", neurons.ReadOptions(header=False)).names[0]
    'column1'
    """

    format: str | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    missing: Sequence[str] | None = None
    date_order: str | None = None
    sheet: str | None = None
    allow_new: bool = False


class Reader:
    """One file, frame or list of records. `kind` is "table" for named columns, or "array" or "svmlight"."""

    kind = "table"
    is_typed = False  # whether it tells numbers from text
    orders_categories = False  # whether a dictionary has its values in a chosen order, even if not marked so
    has_header = True
    keeps_empty_rows = False
    texts: Sequence[str] = ()  # the columns that the format declares as free text
    brief_rows = 0  # svmlight: in so many of its first rows, float32 keeps every digit of the values

    def __init__(self, origin: Origin, options: ReadOptions) -> None:
        self.origin = origin
        self.options = options
        self.missing = MISSING if options.missing is None else tuple(options.missing)
        self.decimal: str | None = options.decimal or "."
        self.names: list[str] = []
        self.repeats: dict[str, str] = {}  # see `renamed_repeats`
        self.date_orders: dict[str, str] = {}  # by column, as the rows so far have shown them
        self.notes: dict[str, str] = {}  # by subject

    def read(self, names: Sequence[str]) -> Iterator[tuple[list[pa.Array], Any]]:
        """Yields the named columns and the matrix, if any, for one run of rows after another."""
        raise NotImplementedError

    def continued(self, origin: Origin) -> Self:
        """The reader of a later piece of the same pipe."""
        later = copy.copy(self)
        later.origin = origin
        return later

    def place(self, row: int) -> str:
        return f"{self.origin}, row {row + 1}"

    def ambiguous(self, name: str) -> InputError:
        return InputError(f"{self.origin} has more than one column named {quoted(name)}. Rename or delete all but one.")

    def undecodable(self) -> InputError:
        return InputError(
            f"{self.origin} is not {self.options.encoding} text. Name its encoding, such as --encoding cp1252 "
            "(Western), cp949 (Korean) or utf-16 (Excel's Unicode text)."
        )


@dataclass
class Batch:
    """Each column is an Arrow array as the reader gave it, or its canonical values."""

    reader: Reader
    rows: np.ndarray  # positions among the reader's rows
    columns: dict[str, Any]
    matrix: Any = None
    weights: np.ndarray | None = None  # of training rows

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, mask: np.ndarray) -> Batch:
        if mask.all():
            return self
        rows = np.flatnonzero(mask)
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        matrix = None if self.matrix is None else self.matrix[rows]
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, rows=self.rows[rows], columns=columns, matrix=matrix, weights=weights)

    def place(self, row: int) -> str:
        return self.reader.place(int(self.rows[row]))


def in_short_runs(columns: list[pa.Array]) -> Iterator[list[pa.Array]]:
    """The same rows, in halves for as long as a column has too much text."""
    texts = [column for column in columns if column.type in (pa.string(), pa.large_string())]
    if any(len(column) > 1 and column.nbytes > TEXT_BYTES + 8 * len(column) for column in texts):
        middle = len(columns[0]) // 2
        yield from in_short_runs([column[:middle] for column in columns])
        yield from in_short_runs([column[middle:] for column in columns])
    else:
        yield columns
