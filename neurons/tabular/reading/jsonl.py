"""JSON Lines. Arrow parses the runs of lines in which each key keeps its type, and Python's parser the others."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from ...errors import InputError, listed
from .batch import BATCH_BYTES, Reader, ReadOptions
from .memory import USUAL_RECORDS, in_one_piece, in_usual_order, to_arrow
from .names import unique_names
from .origin import Origin


class JsonLinesReader(Reader):
    """The columns are the keys in the first run of lines. A key that a line lacks is a missing value."""

    is_typed = True

    def __init__(self, origin: Origin, options: ReadOptions) -> None:
        super().__init__(origin, options)
        self._text_keys: set[str] = set()
        keys = in_usual_order(next(self._runs(), (0, {}))[1], self._first_records())
        self.names = unique_names(keys)
        self._keys = dict(zip(self.names, keys, strict=True))

    def read(self, names: Sequence[str]) -> Iterator[tuple[list[pa.Array], None]]:
        for rows, columns in self._runs():
            if late := columns.keys() - self._keys.values():
                self.notes["keys"] = f"Ignored {listed(sorted(late))} in {self.origin}: its first lines lack them."
            yield [columns.get(self._keys[name], pa.nulls(rows)) for name in names], None

    def place(self, row: int) -> str:
        with self.origin.open_text(self.options.encoding) as text:
            return self.origin.line(next(islice((at for at, line in enumerate(text, 1) if line.strip()), row, None)))

    def _first_records(self) -> Iterator[dict[str, Any]]:
        """A fault in them is for the reading proper to name."""
        with self.origin.open_text(self.options.encoding) as text, suppress(ValueError, RecursionError):
            for line in islice(text, USUAL_RECORDS):
                if line.strip() and isinstance(record := json.loads(line), dict):
                    yield record

    def _runs(self) -> Iterator[tuple[int, dict[str, pa.Array]]]:
        lines = 0
        try:
            for run in self.origin.runs_of_lines(self.options.encoding, BATCH_BYTES):
                yield self._parse_quickly(run) or self._parse_slowly(run, lines)
                lines += int(np.count_nonzero(run == ord("\n")))
        except UnicodeError:
            raise self.undecodable() from None

    def _parse_quickly(self, run: np.ndarray) -> tuple[int, dict[str, pa.Array]] | None:
        with suppress(pa.ArrowInvalid):
            table = pyarrow.json.read_json(pa.BufferReader(run), parse_options=self._as_text())
            keys = table.column_names
            # Arrow takes some text for times. What a cell means is not for a reader to say.
            if times := {field.name for field in table.schema if pa.types.is_timestamp(field.type)}:
                self._text_keys |= times
                table = pyarrow.json.read_json(pa.BufferReader(run), parse_options=self._as_text())
            table.validate(full=True)
            return table.num_rows, {key: in_one_piece(table[key]) for key in keys}
        return None

    def _as_text(self) -> pyarrow.json.ParseOptions:
        return pyarrow.json.ParseOptions(pa.schema(dict.fromkeys(self._text_keys, pa.string())))

    def _parse_slowly(self, run: np.ndarray, lines_above: int) -> tuple[int, dict[str, pa.Array]]:
        records: list[Any] = []
        for number, line in enumerate(run.tobytes().splitlines(), lines_above + 1):
            if line.strip():
                try:
                    records.append(json.loads(line.decode()))
                except (json.JSONDecodeError, RecursionError) as error:
                    problem = getattr(error, "msg", "nested too deeply")
                    raise InputError(f"{self.origin.line(number)} is not one whole JSON object: {problem}.") from None
                if not isinstance(records[-1], dict):
                    raise InputError(f"{self.origin.line(number)} is not a JSON object.")
        keys = dict.fromkeys(chain.from_iterable(records))
        return len(records), {key: to_arrow([record.get(key) for record in records]) for key in keys}
