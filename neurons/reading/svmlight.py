"""svmlight (LIBSVM) files. Column j of the matrix is index j, so files line up whichever indices they use."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ..errors import InputError
from ..fastcore import parse_svmlight
from .batch import BATCH_BYTES, LABEL, MAX_INDEX, DataFile, ReadOptions, open_text

MAX_LINE_BYTES = 64 << 20


class SvmlightFile(DataFile):
    kind = "svmlight"

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        self.names = [LABEL]

    def read(self, names: Sequence[str]) -> Iterator[tuple[list[pa.Array], csr_array]]:
        first_line = 1
        for lines in self._runs_of_lines():
            try:
                labels, line_numbers, values, indices, indptr = parse_svmlight(lines, first_line, MAX_INDEX)
            except ValueError as error:
                raise InputError(f"{self.path}, {error}.") from None
            matrix = csr_array((values, indices, indptr), shape=(len(labels), MAX_INDEX + 1))
            if not matrix.has_canonical_format:
                lengths = np.diff(indptr)
                matrix.sum_duplicates()  # also sorts
                if (repeats := np.diff(matrix.indptr) != lengths).any():
                    raise InputError(f"{self.path}, line {line_numbers[repeats.argmax()]}: an index occurs twice.")
            yield [pa.array(labels, from_pandas=True) for _ in names], matrix
            first_line += int(np.count_nonzero(np.frombuffer(lines, np.uint8) == ord("\n")))

    def _runs_of_lines(self) -> Iterator[bytes]:
        try:
            with open_text(self.path, self.options.encoding) as text:
                while run := text.read(BATCH_BYTES):
                    rest = text.readline(MAX_LINE_BYTES)
                    if len(rest) == MAX_LINE_BYTES:
                        raise InputError(f"{self.path}: a line is longer than the limit of {MAX_LINE_BYTES >> 20} MB.")
                    yield (run + rest.removesuffix("\n") + "\n").encode()
        except UnicodeError:
            raise self.undecodable() from None
