"""fastText's lines: a text, among whose words those that start with `__label__` are its labels."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .batch import BATCH_BYTES, LABEL, Reader, ReadOptions
from .cells import flags
from .origin import Origin

PREFIX = "__label__"
TEXT = "text"


class FastTextReader(Reader):
    texts = (TEXT,)

    def __init__(self, origin: Origin, options: ReadOptions) -> None:
        super().__init__(origin, options)
        self.names = [TEXT, LABEL]

    def read(self, names: Sequence[str]) -> Iterator[tuple[list[pa.Array], None]]:
        try:
            for run in self.origin.runs_of_lines(self.options.encoding, BATCH_BYTES):
                lines = pa.array(run.tobytes().splitlines(), pa.binary()).cast(pa.string())
                if not self.keeps_empty_rows:
                    lines = lines.filter(pc.not_equal(pc.ascii_trim_whitespace(lines), ""))
                columns = _split(lines)
                yield [columns[name] for name in names], None
        except UnicodeError, pa.ArrowInvalid:
            raise self.undecodable() from None

    def place(self, row: int) -> str:
        with self.origin.open_text(self.options.encoding) as text:
            lines = (at for at, line in enumerate(text, 1) if self.keeps_empty_rows or line.strip())
            return self.origin.line(next(islice(lines, row, None)))


def _split(lines: pa.Array) -> dict[str, pa.Array]:
    lists = pc.ascii_split_whitespace(lines)
    words = lists.flatten()
    is_label, offsets = flags(pc.starts_with(words, PREFIX)), lists.offsets.to_numpy()
    label_offsets = np.flatnonzero(is_label).searchsorted(offsets)
    labels = pc.utf8_slice_codeunits(words.filter(is_label), len(PREFIX))
    return {
        TEXT: pc.binary_join(pa.ListArray.from_arrays(offsets - label_offsets, words.filter(~is_label)), " "),
        LABEL: pa.ListArray.from_arrays(label_offsets, labels, mask=pa.array(np.diff(label_offsets) == 0)),
    }
