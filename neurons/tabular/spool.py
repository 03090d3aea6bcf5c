"""Sequences that grow in memory while small, and in a temporary file once large.

The files have no name, so the system reclaims them however the process ends. They are filled by `write`,
not through a memory map, so that a full disk is an error and not a crash.
"""

import io
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from ..fastcore import csr_around
from .reading import Batch
from .reading.ahead import map_ahead
from .reading.batch import MAX_INDEX, Reader

MEMORY_BYTES = 16 << 20
MAX_INT32 = 2**31 - 1
LARGE_ENTRIES = 4_000_000  # from here on, values are stored as float32 if that does no harm


class _Spool:
    def __init__(self, in_memory: bool = False) -> None:
        self._in_memory = in_memory  # however large: for data that came in memory
        self._file: IO[bytes] = io.BytesIO()

    def _write(self, data: Any) -> None:
        try:
            is_large = not self._in_memory and self._file.tell() + len(data) > MEMORY_BYTES
            if is_large and isinstance(self._file, io.BytesIO):
                held, self._file = self._file, tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, _discard, self._file)
                self._file.write(held.getbuffer())
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            advice = "Free some space there, or set TMPDIR to a folder on a larger disk"
            message = f"Cannot write temporary data in {tempfile.gettempdir()}: {error.strerror}. {advice}"
            raise OSError(error.errno, message) from None


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # after a failed write, closing tries that write again
        file.close()


class ArraySpool(_Spool):
    def __init__(self, dtype: DTypeLike, in_memory: bool = False) -> None:
        super().__init__(in_memory)
        self.dtype = np.dtype(dtype)
        self.size = 0

    def append(self, values: np.ndarray) -> None:
        self._write(np.ascontiguousarray(values, self.dtype).reshape(-1).view(np.uint8).data)
        self.size += values.size

    def array(self) -> np.ndarray:
        """All values, without a copy. Nothing can be appended afterwards."""
        if isinstance(self._file, io.BytesIO):
            return np.frombuffer(self._file.getbuffer(), self.dtype)
        return np.memmap(self._file, self.dtype, mode="r+")  # type: ignore[call-overload]

    def converted(self, dtype: DTypeLike) -> ArraySpool:
        if dtype == self.dtype:
            return self
        values, copy = self.array(), ArraySpool(dtype, self._in_memory)
        for run in np.array_split(values, values.nbytes // MEMORY_BYTES + 1):
            copy.append(run)
        return copy


class MatrixSpool:
    """Stacks runs of dense or CSR rows."""

    def __init__(self, width: int, dtype: DTypeLike, sparse: bool, in_memory: bool = False) -> None:
        self._width, self._sparse = width, sparse
        self.values, self._indices, self._indptr = (ArraySpool(kind, in_memory) for kind in (dtype, np.int32, np.int32))
        self._indptr.append(np.zeros(1))

    def append(self, rows: Any) -> None:
        if not self._sparse:
            self.values.append(rows)
            return
        if self.values.size + rows.nnz > MAX_INT32:  # SciPy wants one type for both index arrays
            self._indices, self._indptr = self._indices.converted(np.int64), self._indptr.converted(np.int64)
        self._indptr.append(rows.indptr[1:].astype(np.int64) + self.values.size)
        # Side by side, since writing takes as long as parsing does.
        list(map_ahead(lambda pair: pair[0].append(pair[1]), [(self.values, rows.data), (self._indices, rows.indices)]))

    def matrix(self) -> Any:
        if not self._sparse:
            return self.values.array().reshape(-1, self._width)
        return csr_around(self.values.array(), self._indices.array(), self._indptr.array(), self._width)


def row_run(X: Any, start: int, stop: int) -> Any:
    """X[start:stop], which shares X's entries."""
    if isinstance(X, np.ndarray):
        return X[start:stop]
    indptr = X.indptr[start : stop + 1]
    entries = slice(indptr[0], indptr[-1])
    return csr_around(X.data[entries], X.indices[entries], indptr - indptr[0], X.shape[1])


class BatchSpool(_Spool):
    """Keeps parsed batches, so that a file is parsed once however many passes follow.

    The rows of svmlight files are stacked apart from the rest, so that a fit can use them where they lie. If it
    `rounds`, many values of few digits become float32. Should longer ones follow, it `has_rounded`, and is of no use.
    """

    def __init__(self, in_memory: bool = False, rounds: bool = True) -> None:
        super().__init__()
        self.has_rounded = False
        self._held: list[Batch] | None = [] if in_memory else None
        self._entries: list[tuple[Reader, list[int]]] = []
        self._stack, self._is_brief = MatrixSpool(MAX_INDEX + 1, np.float64, sparse=True), rounds

    @cached_property
    def matrix(self) -> csr_array:
        return self._stack.matrix()

    def append(self, batch: Batch) -> None:
        if self._held is not None:
            self._held.append(batch)
            return
        if batch.reader.kind == "svmlight":
            stack, self._is_brief = self._stack, self._is_brief and batch.rows[-1] < batch.reader.brief_rows
            single = self._is_brief and stack.values.size > LARGE_ENTRIES
            self.has_rounded |= stack.values.dtype == np.float32 and not single
            stack.values = stack.values.converted(np.float32) if single else stack.values
            stack.append(batch.matrix)
            batch = replace(batch, matrix=None)
        buffers: list[pickle.PickleBuffer] = []
        frame = pickle.dumps(replace(batch, reader=None), 5, buffer_callback=buffers.append)  # type: ignore[arg-type]
        parts = [memoryview(frame), *(buffer.raw() for buffer in buffers)]
        for part in parts:
            self._write(part)
        self._entries.append((batch.reader, [len(part) for part in parts]))

    def __iter__(self) -> Iterator[Batch]:
        yield from self._held or ()
        position = row = 0
        for reader, sizes in self._entries:
            self._file.seek(position)
            frame, *buffers = map(self._file.read, sizes)
            position += sum(sizes)
            batch = replace(pickle.loads(frame, buffers=buffers), reader=reader)
            if reader.kind == "svmlight":
                batch.matrix = row_run(self.matrix, row, row + len(batch))
            row += len(batch)
            yield batch
