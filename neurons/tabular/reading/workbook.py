"""Workbooks. A sheet is laid out as freely as a CSV file, with titles and totals, so it is read as one."""

import csv
import io
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from ...errors import InputError, listed, quoted
from .batch import ReadOptions
from .delimited import DelimitedReader
from .origin import Origin


def open_workbook(origin: Origin, options: ReadOptions, expected: Sequence[str]) -> DelimitedReader:
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(origin.open_bytes().read())) as book:
            sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
            if options.sheet not in (None, *(sheet.name for sheet in sheets)):
                raise InputError(f"{origin} has no sheet {quoted(str(options.sheet))}. Its sheets are {listed(names)}.")
            candidates = map(
                partial(book.get_sheet_by_name, load_merged_cells=False), [options.sheet] if options.sheet else names
            )
            if (sheet := next((each for each in candidates if each.height), None)) is None:
                raise InputError(f"{origin}: the sheet is empty.")
            rows = sheet.to_python(preserve_errors=True)
    except CalamineError as error:
        raise InputError(f"{origin} is a damaged workbook, or an archive that needs unpacking: {error}.") from None
    text = io.StringIO()
    csv.writer(text).writerows([_written(cell, options.decimal or ".") for cell in row] for row in rows)
    content = pa.py_buffer(text.getvalue().encode())
    options = replace(options, encoding="utf-8", separator=",", decimal=options.decimal or ".")
    reader = DelimitedReader(Origin(origin.name, None, content, (sheet.start or (0, 0))[0]), options, expected)
    if len(names) > 1 and options.sheet is None:
        reader.notes["sheet"] = f"Read the sheet {quoted(sheet.name)} of {origin}. --sheet names another."
    return reader


def _written(cell: Any, decimal: str) -> Any:
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, float):  # a workbook holds whole numbers as floats too
        return int(cell) if cell.is_integer() else str(cell).replace(".", decimal)
    return cell
