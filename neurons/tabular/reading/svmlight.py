"""svmlight (LIBSVM) files. Column j of the matrix is index j, so files line up whichever indices they use."""

import codecs
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ...errors import InputError
from ...fastcore import parse_svmlight, whole_lines
from .ahead import map_ahead
from .batch import BATCH_BYTES, LABEL, MAX_INDEX, DataFile, ReadOptions, open_bytes

MAX_LINE_BYTES = 64 << 20


class SvmlightFile(DataFile):
    kind = "svmlight"

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        self.names = [LABEL]

    def read(self, names: Sequence[str]) -> Iterator[tuple[list[pa.Array], csr_array]]:
        first_line, is_brief, self.brief_rows = 1, True, 0
        try:
            for labels, matrix, lines, brief in map_ahead(_parse, self._runs_of_lines()):
                is_brief &= brief
                self.brief_rows += is_brief * len(labels)
                yield [labels] * len(names), matrix
                first_line += lines
        except UnicodeError:
            raise self.undecodable() from None
        except _LineError as error:
            raise InputError(f"{self.path}, line {first_line + error.args[0]}: {error.args[1]}.") from None

    def _runs_of_lines(self) -> Iterator[np.ndarray]:
        with pa.transcoding_input_stream(open_bytes(self.path), self.options.encoding, "utf-8") as stream:
            rest = np.frombuffer(stream.read(3).removeprefix(codecs.BOM_UTF8), np.uint8)
            while len(rest) < MAX_LINE_BYTES:
                text = np.empty(len(rest) + BATCH_BYTES + 1, np.uint8)
                text[: len(rest)] = rest
                size = len(rest) + stream.readinto(text[len(rest) : -1])
                if size < len(text) - 1:  # Arrow's streams fall short only at their end
                    text[size] = ord("\n")
                    yield text[: size + 1]
                    return
                if end := whole_lines(text[:size]):
                    yield text[:end]
                rest = text[end:size]
        raise InputError(f"{self.path}: a line is longer than the limit of {MAX_LINE_BYTES >> 20} MB.")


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
