"""Parquet files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from ...errors import InputError, quoted
from .batch import BATCH_BYTES, DataFile, ReadOptions
from .names import renamed_repeats, unique_names


class ParquetFile(DataFile):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        with self._open() as file:
            schema = file.schema_arrow
        # pandas appends its row index, which must not pass for the last column. In CSV it comes first.
        index = (schema.pandas_metadata or {}).get("index_columns", ())
        stored = [name for name in schema.names if not name.startswith("__index_level_")]
        stored.sort(key=lambda name: name not in index)
        self.names, self.repeats = unique_names(stored), renamed_repeats(stored)
        self._stored = dict(zip(self.names, stored, strict=True))

    def read(self, names: Sequence[str]) -> Iterator[tuple[list[pa.Array], None]]:
        stored = [self._stored[name] for name in names]
        if repeated := set(stored) & set(self.repeats.values()):  # Arrow picks columns by name
            raise self.ambiguous(min(repeated))
        with self._open() as file:
            for batch in file.iter_batches(max(1024, BATCH_BYTES // 8 // len(names)), columns=stored):
                yield [self._plain(name, batch[name]) for name in stored], None

    def _open(self) -> pyarrow.parquet.ParquetFile:
        return pyarrow.parquet.ParquetFile(pa.OSFile(bytes(self.path)), buffer_size=1 << 16, pre_buffer=False)

    def _plain(self, name: str, column: pa.Array) -> pa.Array:
        """Numbers stay numbers, and everything else becomes the text that a CSV file would hold."""
        if pa.types.is_integer(column.type):
            return column
        if pa.types.is_floating(column.type):
            return pc.if_else(pc.is_nan(column), None, column)
        try:
            return column.cast(pa.string())
        except pa.ArrowInvalid, pa.ArrowNotImplementedError:
            raise InputError(
                f"{self.path}: column {quoted(name)} holds {column.type}, not numbers or text. Use --drop."
            ) from None
