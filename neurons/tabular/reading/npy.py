"""A matrix in a .npy file, with its labels in a second file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from tokenize import TokenError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from .batch import BATCH_BYTES, LABEL, Reader, ReadOptions
from .cells import strings
from .delimited import DelimitedReader
from .origin import Origin


class ArrayReader(Reader):
    kind = "array"

    def __init__(self, origin: Origin, options: ReadOptions, labels: Origin | None) -> None:
        super().__init__(origin, options)
        self._matrix = matrix = _load(origin)
        if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not matrix.shape[1]:
            raise InputError(f"{origin} must hold a matrix of numbers, but has shape {matrix.shape} of {matrix.dtype}.")
        if labels is not None:
            self.names = [LABEL]
            self._labels = _read_labels(labels, options, len(matrix))
            if len(self._labels) != len(matrix):
                raise InputError(f"{origin} has {len(matrix):,} rows, but {labels} has {len(self._labels):,} labels.")

    def read(self, names: Sequence[str]) -> Iterator[tuple[list[pa.Array], np.ndarray]]:
        step = max(1, BATCH_BYTES // 8 // self._matrix.shape[1])
        for start in range(0, len(self._matrix), step):
            rows = np.asarray(self._matrix[start : start + step])
            if np.isinf(rows).any():
                row, column = np.argwhere(np.isinf(rows))[0]
                raise InputError(f"{self.place(start + row)}: column {column + 1} is infinite.")
            yield [self._labels[start : start + step] for _ in names], rows


def _load(origin: Origin) -> np.ndarray:
    try:
        if origin.path is None or origin.compression:
            return np.lib.format.read_array(origin.open_bytes())
        return np.lib.format.open_memmap(origin.path, mode="r")
    except (ValueError, SyntaxError, TokenError) as error:
        raise InputError(f"{origin} is not a whole .npy file of numbers or text: {error}") from None


def _read_labels(origin: Origin, options: ReadOptions, count: int) -> pa.Array:
    """A .npy vector, or the last column of a text file."""
    with origin.open_bytes() as stream:
        is_array = stream.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX
    if is_array:
        labels = _load(origin)
        if labels.shape[1:] not in ((), (1,)) or labels.dtype.kind not in "biufUS":
            raise InputError(
                f"{origin} must hold one label for each row, but has shape {labels.shape} of {labels.dtype}."
            )
        return pa.array(labels.ravel().astype(labels.dtype.newbyteorder("=")), from_pandas=True)
    file = DelimitedReader(origin, replace(options, header=False))
    labels = pa.concat_arrays([strings([]), *(column for (column,), _ in file.read(file.names[-1:]))])
    # One line too many is a header only if it is no label: otherwise the rows would be paired wrongly.
    has_header = len(labels) == count + 1 and pc.equal(labels, labels[0]).true_count == 1
    return labels[1:] if (has_header if options.header is None else options.header) else labels
