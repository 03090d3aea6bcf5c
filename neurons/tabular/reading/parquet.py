"""Parquet files, with the columns that Hive partitioning moves into the names of their folders."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from .batch import BATCH_BYTES, Reader, ReadOptions
from .memory import in_one_piece, rows_at_once, stored_order
from .names import renamed_repeats, unique_names
from .origin import Origin


class ParquetReader(Reader):
    is_typed = True

    def __init__(self, origin: Origin, options: ReadOptions, partition: Mapping[str, str | None]) -> None:
        super().__init__(origin, options)
        with self._open() as file:
            schema = file.schema_arrow
        names = schema.names
        stored = [names[at] for at in stored_order(schema)]
        self._partition = {name: value for name, value in partition.items() if name not in stored}
        # The last column is the default target, so a partition column goes last only if it was last in its frame.
        in_frame = (schema.pandas_metadata or {}).get("columns", ())
        last = [column["name"] for column in in_frame if column["name"] is not None][-1:]
        stored = sorted([*self._partition, *stored], key=lambda name: name in self._partition and name in last)
        self.names, self.repeats = unique_names(stored), renamed_repeats(stored)
        self._stored = dict(zip(self.names, stored, strict=True))
        self.orders_categories = bool(in_frame)
        # Parquet itself forgets that numbers were categories.
        self._categorical = {column["name"] for column in in_frame if column["pandas_type"] == "categorical"}

    def read(self, names: Sequence[str]) -> Iterator[tuple[list[pa.Array], None]]:
        stored = [self._stored[name] for name in names]
        if repeated := set(stored) & set(self.repeats.values()):  # Arrow picks columns by name
            raise self.ambiguous(min(repeated))
        with self._open() as file:
            inside = [name for name in stored if name not in self._partition]
            for batch in file.iter_batches(min(rows_at_once(len(names)), _rows_in_a_batch(file)), columns=inside):
                yield [self._column(batch, name) for name in stored], None

    def _open(self) -> pyarrow.parquet.ParquetFile:
        return pyarrow.parquet.ParquetFile(self.origin.open_raw(), buffer_size=1 << 16, pre_buffer=False)

    def _column(self, batch: pa.RecordBatch, name: str) -> pa.Array:
        if name in self._partition:
            return pa.repeat(pa.scalar(self._partition[name], pa.string()), batch.num_rows)
        column = in_one_piece(batch[name])
        if name in self._categorical and pa.types.is_integer(column.type):
            levels = pc.unique(column).drop_null().sort()  # as pandas orders them
            return pa.DictionaryArray.from_arrays(pc.index_in(column, levels), levels)
        return column


def _rows_in_a_batch(file: pyarrow.parquet.ParquetFile) -> int:
    """Few, if the cells are long texts."""
    groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
    row_bytes = max((group.total_byte_size / max(group.num_rows, 1) for group in groups), default=0)
    return max(16, int(2 * BATCH_BYTES / (row_bytes + 1)))
