"""Where the table lies in a delimited text file, judged from its first rows: separator, title, header, decimal mark."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ...errors import InputError
from .batch import ReadOptions
from .cells import EITHER_MARK, NO_NUMBER, NUMBER, is_number, without_ornament
from .names import loose, positional_names, renamed_repeats, unique_names

SEPARATORS = "\t;,|"  # in a tie the earlier wins, as commas may be decimal marks
SAMPLE_ROWS = 500
SAMPLE_CELLS = 20_000
MAX_TITLE_ROWS = 50


class Row(NamedTuple):
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


@dataclass
class Layout:
    dialect: dict[str, Any]  # keywords of csv.reader
    width: int  # cells in a row, counting nameless empty ones at its end
    names: list[str]
    repeats: dict[str, str]
    has_header: bool
    title_lines: int
    lines_above_data: int
    decimal: str | None
    unquotes_cells: bool = False  # with no quoting rule, a cell that is quoted from end to end still loses its marks

    def without_quoting(self) -> Layout:
        return replace(self, dialect=self.dialect | {"quoting": csv.QUOTE_NONE}, unquotes_cells=True)


def find_layout(sample: str, complete: bool, options: ReadOptions, expected: Sequence[str]) -> Layout:
    """`sample` is the file's start, or all of it if `complete`. `expected` are column names to look out for."""
    sample = _without_stray_quotes(sample)
    dialect, rows = _split(sample, complete, options.separator or _no_separator(sample, expected))
    width = _usual_width(rows)
    rows = rows[: MAX_TITLE_ROWS + SAMPLE_CELLS // width]
    top = _first_full_row(rows, width)
    body = [row.cells for row in rows[top + 1 :] if len(row.cells) == width and row.cells != rows[top].cells]
    has_header = _is_header(rows[top].cells, body, expected) if options.header is None else options.header
    if has_header:
        header = rows[top].cells
        if len(header) == width - 1 and any(cells[-1] for cells in body):
            header = ["", *header]  # R's write.table gives the row names no header
        header = [*header, ""][:width]
        lines_above_data = rows[top].last_line
    else:
        # Above data, only a lone cell is a title. Anything else is a row, to be read or refused.
        top = next((at for at, row in enumerate(rows[:top]) if row.filled > 1 or len(row.cells) == width), top)
        header, lines_above_data = [""] * width, rows[top - 1].last_line if top else 0
        body.append(rows[top].cells)
    while len(header) > 1 and not header[-1] and not any(any(cells[len(header) - 1 :]) for cells in body):
        header.pop()
    names = unique_names(header) if has_header else positional_names(len(header))
    decimal = options.decimal or _decimal_mark(body, dialect["delimiter"])
    return Layout(dialect, width, names, renamed_repeats(header), has_header, top, lines_above_data, decimal)


def _without_stray_quotes(sample: str) -> str:
    """Where each line is a whole row of a TSV, a quotation mark that its cell leaves open must not hide the others."""
    tabs = {line.count("\t") for line in sample.split("\n")[:-1] if line.strip()}
    return (
        re.sub(r'(?m)(^|\t)"(?=[^"\t\r\n]*[\t\r\n])(?![^"\r\n]*"(\t|\r?$))', r"\1'", sample)
        if len(tabs) == 1 and 0 not in tabs
        else sample
    )


def _no_separator(sample: str, expected: Sequence[str]) -> str | None:
    """Under a header of one expected name, commas are text or decimal marks. Returns a separator that never occurs."""
    first, *below = sample.lstrip()[:10_000].splitlines()[:4] or [""]
    is_title = any(first.strip() in re.split(f'[{SEPARATORS}"]', line) for line in below)
    return "\x1f" if first.strip() in expected and not is_title else None


def _split(sample: str, complete: bool, separator: str | None) -> tuple[dict[str, Any], list[Row]]:
    """Chooses the separator that gives the most rows of one width."""

    def rows_of(dialect: dict[str, Any]) -> list[Row]:
        reader = csv.reader(io.StringIO(sample, newline=""), **dialect)
        rows = []
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append(Row(reader.line_num, [cell.strip() for cell in cells]))
            if len(rows) == SAMPLE_ROWS:
                return rows
        return rows if complete or len(rows) < 2 else rows[:-1]

    def evenness(split: tuple[dict[str, Any], list[Row]]) -> tuple[bool, float]:
        rows = split[1] or [Row(0, [])]
        width = _usual_width(rows)
        return width > 1, sum(len(row.cells) == width for row in rows) / len(rows)

    dialects: list[dict[str, Any]] = [
        {
            "delimiter": mark,
            "skipinitialspace": bool(
                re.search(rf'[^"]{re.escape(mark)} +"[^"{mark}\r\n]|"{re.escape(mark)} +"', sample)
            ),
        }
        for mark in separator or [mark for mark in SEPARATORS if mark in sample] or ","
    ]
    dialect, rows = max(((dialect, rows_of(dialect)) for dialect in dialects), key=evenness)
    if not rows:
        raise InputError("the file is empty")
    if dialect["skipinitialspace"] and rows_of(usual := dialect | {"skipinitialspace": False}) == rows:
        dialect = usual  # the quotation mark after a space was within a cell, so Arrow's quicker reader will do
    if dialect["delimiter"] == "\t" and re.search(r'(?m)(^|\t)"([^"\t\r\n]|"")*("[^"\t\r\n ]|" +[^\t\r\n ])', sample):
        dialect["quoting"] = csv.QUOTE_NONE  # TSV has no quoting rule, and here quotation marks are part of the text
        rows = rows_of(dialect)
    return dialect, rows


def _usual_width(rows: list[Row]) -> int:
    # In a tie the lower rows win, as titles are on top.
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def _first_full_row(rows: list[Row], width: int) -> int:
    """Passes over titles, export details and group names: rows that are emptier than a header below them."""

    def fits(row: Row) -> bool:
        return len(row.cells) == width or (abs(len(row.cells) - width) == 1 and row.filled > 1)

    top = next((at for at, row in enumerate(rows[:MAX_TITLE_ROWS]) if fits(row)), 0)
    body = [row.cells for row in rows[top + 1 :] if len(row.cells) == width]
    numeric = [at for at, column in enumerate(zip(*body[len(body) // 2 :], strict=True)) if _holds_numbers(column)]
    for at, row in enumerate(rows[top + 1 : MAX_TITLE_ROWS], top + 1):
        if not fits(row) or row.filled <= rows[top].filled:
            continue
        if numeric:
            names = sum(_is_word(cell) for position, cell in enumerate(row.cells) if position in numeric)
            is_below_title = 2 * names > len(numeric)
        else:
            is_below_title = rows[top].filled == 1 and row.filled > 2
        return at if is_below_title and row.cells != rows[top].cells else top
    return top


def _is_word(cell: str) -> bool:
    return cell.lower() not in NO_NUMBER and not is_number(cell)


def _holds_numbers(column: Sequence[str]) -> bool:
    return sum(is_number(cell) for cell in column) > 4 * sum(map(_is_word, column))


def _is_header(top: list[str], body: list[list[str]], expected: Sequence[str]) -> bool:
    wanted = set(map(loose, expected))
    if any(_is_word(cell) and loose(cell) in wanted for cell in top):
        return True
    word_over_numbers = number_over_numbers = recurring = novel = 0
    for cell, column in zip(top, zip(*body, strict=True), strict=False):
        if _holds_numbers(column):
            word_over_numbers += _is_word(cell)
            number_over_numbers += is_number(cell)
        elif _is_word(cell):
            recurring += cell in column
            novel += cell not in column and 10 * len(set(column)) <= len(column)
    if word_over_numbers:
        return not (recurring > novel and number_over_numbers >= word_over_numbers)
    if recurring and recurring >= novel:
        return False
    numbers = [cell for cell in top if is_number(cell)]
    if numbers == list(map(str, range(len(numbers)))) and (len(numbers) > 3 or (numbers and novel)):
        return True  # pandas numbers the columns of an array
    if expected and all(re.fullmatch(r"column\d+", name) for name in expected):
        return False
    if number_over_numbers and novel:
        raise InputError("the first row could be column names or data. Pass --header or --no-header")
    return not numbers


def _decimal_mark(body: list[list[str]], separator: str) -> str | None:
    """The mark that the sample's numbers prove, as 1,5 and 0.125 do and 1,500 does not."""
    cells = {without_ornament(cell) for cells in body for cell in cells if "." in cell or "," in cell}
    point, comma = (set(filter(re.compile(NUMBER[mark]).fullmatch, cells)) for mark in ".,")
    if bool(point - comma) != bool(comma - point):
        return "." if point - comma else ","
    return EITHER_MARK if separator == ";" or (comma - point and separator != ",") else None
