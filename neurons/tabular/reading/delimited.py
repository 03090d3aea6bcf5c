"""CSV, TSV and their kin. Arrow splits the cells; Python's slower reader, which counts lines, finds a fault's place."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...errors import InputError, counted
from .batch import BATCH_BYTES, Reader, ReadOptions
from .cells import flags, strings
from .layout import find_layout
from .origin import Origin

MAX_ROW_BYTES = 2 << 20
MAX_COLUMNS = 50_000
_TOO_LONG = f"a row is longer than the limit of {MAX_ROW_BYTES >> 20} MB"
_WHOLE_ROWS = re.compile(rb'(?:(?:[^"\n]++|(?<=[^\n,;|\t])"|"(?:[^"]++|"")*+")*+\n)*+')
_QUOTED_CELL = re.compile('"((?:[^"]|"")*)"')


class _BeyondArrow(Exception):
    """The rows are sound, but Arrow's reader would refuse or misread them."""


class DelimitedReader(Reader):
    def __init__(self, origin: Origin, options: ReadOptions, expected: Sequence[str] = ()) -> None:
        super().__init__(origin, options)
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))
        try:
            with origin.open_text(options.encoding, newline="") as text:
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
            raise InputError(f"{origin}: {error}") from None
        if layout.width > MAX_COLUMNS:
            raise InputError(f"{origin} has more than {MAX_COLUMNS:,} columns. Save it as .npy or svmlight.")
        self.names, self.has_header, self.decimal = layout.names, layout.has_header, layout.decimal
        self.repeats = layout.repeats
        below = islice(io.StringIO(sample, newline=""), layout.lines_above_data, None)
        self._has_rows = not complete or any(line.strip(" \r\n") for line in below)
        self._checked = False
        self._blanks: Counter[str] = Counter()  # shared by the pieces of a pipe
        if layout.title_lines:
            self.notes["title"] = f"Skipped {counted(layout.title_lines, 'line')} above the table in {origin}."

    def read(self, names: Sequence[str]) -> Iterator[tuple[list[pa.Array], None]]:
        if not self._has_rows:
            return
        positions = {name: at for at, name in enumerate(self.names)}
        rows, total_row = 0, None
        if not self.origin.lines_before:
            self._blanks.clear()
        for columns, empty in self._runs():
            self._blanks["rows"] += int(empty.sum())
            blank = empty & (not self.keeps_empty_rows)
            chosen = [columns[positions[name]] for name in names]
            if (repeat := self._repeated_header(columns)) is not None:
                raise InputError(f"{self.place(rows + int((~blank[:repeat]).sum()))}: the header is repeated.")
            yield [column.filter(~blank) for column in chosen] if blank.any() else chosen, None
            if len(filled := np.flatnonzero(~empty)):
                last = rows + int((~blank[: filled[-1]]).sum())
                total_row = last if _ends_in_total(columns[0].filter(~empty)) else None
            rows += int((~blank).sum())
        if blanks := self._blanks["rows"]:
            treatment = "Took all values as missing for" if self.keeps_empty_rows else "Skipped"
            self.notes["blanks"] = f"{treatment} {counted(blanks, 'row')} of empty cells in {self.origin}."
        if total_row:
            raise InputError(f"{self.place(total_row)}: the last row is a total, not a case. Delete it.")

    def continued(self, origin: Origin) -> Self:
        later = super().continued(origin)
        later.layout, later._checked = replace(self.layout, lines_above_data=0), False
        later._has_rows = later._keeps_blank_lines or bool(origin.open_raw().read().strip(b" \r\n"))
        return later

    def _runs(self) -> Iterator[tuple[list[pa.Array], np.ndarray]]:
        """Runs of cells, and which of their rows are empty. From where Arrow can't go on, Python's reader does."""
        rows = 0
        # Arrow takes a quotation mark after a space for text.
        if not (self.layout.dialect["skipinitialspace"] or self.layout.unquotes_cells):
            with suppress(_BeyondArrow):
                for columns in self._split():
                    empty = self._empty_rows(columns)
                    yield columns, empty
                    rows += len(empty) - (0 if self.keeps_empty_rows else int(empty.sum()))
                return
        rest = islice((cells for _, cells in self._rows(strict=False)), rows, None)
        while run := _next_run(rest):
            columns = list(map(strings, zip(*run, strict=True)))
            if any(map(_has_line_break, columns)):
                self._check()
            yield columns, self._empty_rows(columns)

    def _empty_rows(self, columns: list[pa.Array]) -> np.ndarray:
        """A table of one column writes a missing value as "", and that is a row."""
        return _blank_rows(columns, len(columns[0])) & (self.layout.width > 1)

    def place(self, row: int) -> str:
        line, _ = next(islice(self._rows(strict=False), row, None))
        return self.origin.line(line)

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
        ignorable = " \r\n" if self.keeps_empty_rows else f" \t\r\n{separator}"  # in a row of the wrong length
        keys = list(map(str, range(layout.width)))
        batch_bytes = min(max(BATCH_BYTES, layout.width << 14), 8 * BATCH_BYTES)  # each column has a fixed cost
        try:
            reader = pyarrow.csv.open_csv(
                self.origin.open_bytes(),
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
                    invalid_row_handler=lambda row: "error" if row.text.strip(ignorable) else "skip",
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
            )
            with reader:
                while blocks := list(islice(reader, batch_bytes // MAX_ROW_BYTES)):
                    columns = pa.concat_batches(blocks).columns
                    nameless = columns[len(self.names) :]
                    # Only a stray quotation mark can swallow rows, and it leaves line breaks in a cell.
                    if any(map(_has_line_break, columns)) or not _blank_rows(nameless, len(columns[0])).all():
                        self._mend_or_refuse()
                    yield columns
        except (pa.ArrowInvalid, UnicodeError) as error:
            self._mend_or_refuse()
            raise (InputError(f"{self.origin}: {_TOO_LONG}") if "straddl" in str(error) else _BeyondArrow) from None

    def _mend_or_refuse(self) -> None:
        """TSV has no quoting rule. If each line is a whole row, a quotation mark that runs past its line is text."""
        try:
            self._check()
        except InputError:
            if self.layout.dialect["delimiter"] != "\t" or "quoting" in self.layout.dialect:
                raise
            quoting, self.layout = self.layout, self.layout.without_quoting()
            with suppress(InputError):
                self._check()
                raise _BeyondArrow from None
            self.layout = quoting
            raise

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
            with self.origin.open_text(self.options.encoding, newline="") as text:
                reader = csv.reader(islice(text, layout.lines_above_data, None), strict=strict, **layout.dialect)
                for cells in reader:
                    cells = cells or [""] * self._keeps_blank_lines
                    if layout.unquotes_cells:
                        cells = list(map(_unquoted, cells))
                    if strict and first_line + reader.line_num > line + 1 and self._swallows_rows(cells):
                        raise csv.Error
                    is_filled = bool("".join(cells).strip())
                    if not is_filled and self.keeps_empty_rows and (len(cells) > 1 or cells == [""]):
                        cells = [""] * layout.width
                    if is_filled or (len(cells) == layout.width and keeps_empty_rows):
                        if len(cells) != layout.width or "".join(cells[len(self.names) :]).strip():
                            raise InputError(
                                f"{self.origin.line(line)}: this row has {counted(len(cells), 'cell')}, but the table "
                                f"has {counted(len(self.names), 'column')} split by {layout.dialect['delimiter']!r}."
                            )
                        yield line, cells
                    line = first_line + reader.line_num
        except csv.Error as error:
            if "field limit" in str(error):
                raise InputError(f"{self.origin.line(line)}: {_TOO_LONG}, or a quotation mark is not closed.") from None
            raise InputError(f"{self.origin.line(line)}: a quotation mark is not closed where its cell ends.") from None
        except UnicodeError:
            raise self.undecodable() from None

    def _swallows_rows(self, cells: list[str]) -> bool:
        """Whether a cell holds a row's worth of tabs for each of its line breaks."""
        tabs = (self.layout.width - 1) * (self.layout.dialect["delimiter"] == "\t")
        return any(cell.count("\t") >= tabs * (cell.count("\n") or cell.count("\r")) > 0 for cell in cells)


def _next_run(rows: Iterator[list[str]]) -> list[list[str]]:
    run, size = [], 0
    while size < BATCH_BYTES and (cells := next(rows, None)) is not None:
        run.append(cells)
        size += 32 * len(cells) + len("".join(cells))
    return run


def _unquoted(cell: str) -> str:
    return found[1].replace('""', '"') if (found := _QUOTED_CELL.fullmatch(cell)) else cell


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


def rows_end(text: bytearray) -> int:
    """The length of the whole rows at the start of the text. A line break within quotation marks ends none."""
    if b'"' not in text:
        return text.rfind(b"\n") + 1
    return _WHOLE_ROWS.match(text).end()  # type: ignore[union-attr]
