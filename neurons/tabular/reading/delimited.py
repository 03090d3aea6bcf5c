"""CSV, TSV and their kin. Arrow splits the cells; Python's slower reader, which counts lines, finds a fault's place."""

import csv
import io
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...errors import InputError, counted
from .batch import BATCH_BYTES, DataFile, ReadOptions, open_bytes, open_text
from .cells import flags, strings
from .layout import find_layout

MAX_ROW_BYTES = 2 << 20
MAX_COLUMNS = 50_000
_TOO_LONG = f"a row is longer than the limit of {MAX_ROW_BYTES >> 20} MB"


class DelimitedFile(DataFile):
    def __init__(self, path: Path, options: ReadOptions, expected: Sequence[str] = ()) -> None:
        super().__init__(path, options)
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))
        try:
            with open_text(path, options.encoding, newline="") as text:
                sample = text.read(1 << 17)
                sample += "".join(text.readline(MAX_ROW_BYTES // 32) for _ in range(50))
                complete = not text.read(1)
            if "\0" in sample[:4]:
                raise self.undecodable()
        except UnicodeError:
            raise self.undecodable() from None
        try:
            self.layout = layout = find_layout(sample, complete, options, expected)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        if layout.width > MAX_COLUMNS:
            raise InputError(f"{path} has more than {MAX_COLUMNS:,} columns. Save it as .npy or svmlight.")
        self.names, self.has_header, self.decimal = layout.names, layout.has_header, layout.decimal
        self.repeats = layout.repeats
        below = islice(io.StringIO(sample, newline=""), layout.lines_above_data, None)
        self._has_rows = not complete or any(line.strip(" \r\n") for line in below)
        self._checked = False
        if layout.title_lines:
            self.notes.append(f"Skipped {counted(layout.title_lines, 'line')} above the table in {path}.")

    def read(self, names: Sequence[str]) -> Iterator[tuple[list[pa.Array], None]]:
        if not self._has_rows:
            return
        positions = {name: at for at, name in enumerate(self.names)}
        rows, blanks, total_row = 0, 0, None
        # Arrow takes a quotation mark after a space for text.
        for columns in self._split_slowly() if self.layout.dialect["skipinitialspace"] else self._split():
            # Only a quote that is never closed can swallow rows, and it leaves line breaks in a cell.
            if any(map(_has_line_break, columns)) or not _blank_rows(columns[len(self.names) :], len(columns[0])).all():
                self._check()
            # A table of one column writes a missing value as "", and that is a row.
            empty = _blank_rows(columns, len(columns[0])) & (self.layout.width > 1)
            blanks += int(empty.sum())
            blank = empty & (not self.keeps_empty_rows)
            chosen = [columns[positions[name]] for name in names]
            if (repeat := self._repeated_header(columns)) is not None:
                raise InputError(f"{self.place(rows + int((~blank[:repeat]).sum()))}: the header is repeated.")
            yield [column.filter(~blank) for column in chosen] if blank.any() else chosen, None
            if len(filled := np.flatnonzero(~empty)):
                last = rows + int((~blank[: filled[-1]]).sum())
                total_row = last if _ends_in_total(columns[0].filter(~empty)) else None
            rows += int((~blank).sum())
        treatment = "Took all values as missing for" if self.keeps_empty_rows else "Skipped"
        note = f"{treatment} {counted(blanks, 'row')} of empty cells in {self.path}."
        if blanks and note not in self.notes:
            self.notes.append(note)
        if total_row:
            raise InputError(f"{self.place(total_row)}: the last row is a total, not a case. Delete it.")

    def place(self, row: int) -> str:
        line, _ = next(islice(self._rows(strict=False), row, None))
        return f"{self.path}, line {line}"

    @property
    def _keeps_blank_lines(self) -> bool:
        """That is how a spreadsheet writes an empty row of one column."""
        return self.keeps_empty_rows and self.layout.width == 1

    def _repeated_header(self, columns: list[pa.Array]) -> int | None:
        """As where files were joined end to end. An unnamed first column is not compared."""
        if not self.has_header or len(self.names) < 2:
            return None
        same = np.ones(len(columns[0]), bool)
        for name, column in list(zip(self.names, columns, strict=False))[self.names[0] == "unnamed" :]:
            same &= flags(pc.equal(column, name))
            if not same.any():
                return None
        return int(same.argmax()) if any(name.isidentifier() for name in self.names) else None

    def _split(self) -> Iterator[list[pa.Array]]:
        layout = self.layout
        separator = layout.dialect["delimiter"]
        keys = list(map(str, range(layout.width)))
        batch_bytes = min(max(BATCH_BYTES, layout.width << 14), 8 * BATCH_BYTES)  # each column has a fixed cost
        try:
            reader = pyarrow.csv.open_csv(
                open_bytes(self.path),
                pyarrow.csv.ReadOptions(
                    column_names=keys,
                    skip_rows=layout.lines_above_data,
                    encoding=self.options.encoding,
                    block_size=MAX_ROW_BYTES,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    quote_char=False if "quoting" in layout.dialect else '"',
                    newlines_in_values=True,
                    ignore_empty_lines=not self._keeps_blank_lines,
                    invalid_row_handler=lambda row: "error" if row.text.replace(separator, "").strip() else "skip",
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
            )
            with reader:
                while blocks := list(islice(reader, batch_bytes // MAX_ROW_BYTES)):
                    yield pa.concat_batches(blocks).columns
        except (pa.ArrowInvalid, UnicodeError) as error:
            self._check()
            raise InputError(f"{self.path}: {_TOO_LONG if 'straddl' in str(error) else error}") from None

    def _split_slowly(self) -> Iterator[list[pa.Array]]:
        rows = (cells for _, cells in self._rows(strict=False))
        while run := list(islice(rows, max(1, BATCH_BYTES // 32 // self.layout.width))):
            yield list(map(strings, zip(*run, strict=True)))

    def _check(self) -> None:
        if not self._checked:
            deque(self._rows(strict=True), maxlen=0)
        self._checked = True

    def _rows(self, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """Yields each row that counts with the line where it starts, and refuses the first faulty one."""
        layout = self.layout
        line = first_line = layout.lines_above_data + 1
        keeps_empty_rows = self.keeps_empty_rows or layout.width == 1
        try:
            with open_text(self.path, self.options.encoding, newline="") as text:
                reader = csv.reader(islice(text, layout.lines_above_data, None), strict=strict, **layout.dialect)
                for cells in reader:
                    cells = cells or [""] * self._keeps_blank_lines
                    if "".join(cells).strip() or (len(cells) == layout.width and keeps_empty_rows):
                        if len(cells) != layout.width or "".join(cells[len(self.names) :]).strip():
                            raise InputError(
                                f"{self.path}, line {line}: this row has {counted(len(cells), 'cell')}, but the table "
                                f"has {counted(len(self.names), 'column')} split by {layout.dialect['delimiter']!r}."
                            )
                        yield line, cells
                    line = first_line + reader.line_num
        except csv.Error as error:
            if "field limit" in str(error):
                raise InputError(f"{self.path}, line {line}: {_TOO_LONG}, or a quotation mark is not closed.") from None
            raise InputError(f"{self.path}, line {line}: a quotation mark is not closed where its cell ends.") from None
        except UnicodeError:
            raise self.undecodable() from None


def _ends_in_total(first_cells: pa.Array) -> bool:
    last = first_cells[-1]
    is_total = last.as_py().strip(" :").casefold() in ("total", "totals", "grand total", "sum", "합계")
    return is_total and pc.equal(first_cells, last).true_count == 1


def _has_line_break(column: pa.Array) -> bool:
    characters = column.buffers()[2].to_pybytes()
    return b"\n" in characters or b"\r" in characters


def _blank_rows(columns: list[pa.Array], count: int) -> np.ndarray:
    blank = np.ones(count, bool)
    for column in columns:
        blank &= flags(pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not blank.any():
            break
    return blank
