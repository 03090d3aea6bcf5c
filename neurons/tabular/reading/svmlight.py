"""svmlight (LIBSVM) files. Column j of the matrix is index j, so files line up whichever indices they use."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ...errors import InputError
from ...fastcore import parse_svmlight
from .ahead import map_ahead
from .batch import BATCH_BYTES, LABEL, MAX_INDEX, Reader, ReadOptions
from .origin import Origin


class SvmlightReader(Reader):
    kind = "svmlight"

    def __init__(self, origin: Origin, options: ReadOptions) -> None:
        super().__init__(origin, options)
        self.names = [LABEL]

    def read(self, names: Sequence[str]) -> Iterator[tuple[list[pa.Array], csr_array]]:
        first_line, is_brief, self.brief_rows = 1, True, 0
        runs = self.origin.runs_of_lines(self.options.encoding, BATCH_BYTES)
        try:
            for labels, matrix, lines, brief in map_ahead(_parse, runs):
                is_brief &= brief
                self.brief_rows += is_brief * len(labels)
                yield [labels] * len(names), matrix
                first_line += lines
        except UnicodeError:
            raise self.undecodable() from None
        except _LineError as error:
            raise InputError(f"{self.origin.line(first_line + error.args[0])}: {error.args[1]}.") from None


class _LineError(Exception):
    """A line, counted from the start of its run, and what is wrong with it."""


def _parse(text: np.ndarray) -> tuple[pa.Array, csr_array, int, bool]:
    try:
        rows = parse_svmlight(text, MAX_INDEX)
    except ValueError as error:
        text.tobytes().decode()  # the encoding may be to blame
        raise _LineError(*error.args) from None
    matrix = csr_array((rows.values, rows.indices, rows.indptr), shape=(len(rows.labels), MAX_INDEX + 1))
    if not rows.ordered:
        lengths = np.diff(rows.indptr)
        matrix.sum_duplicates()  # also sorts
        if (repeats := np.diff(matrix.indptr) != lengths).any():
            raise _LineError(int(rows.row_lines[repeats.argmax()]), "an index occurs twice")
    return pa.array(rows.labels, from_pandas=True), matrix, rows.lines, rows.brief
