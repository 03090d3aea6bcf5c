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
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from ..reading import Batch
from ..reading.batch import DataFile

MEMORY_BYTES = 16 << 20


class _Spool:
    def __init__(self) -> None:
        self._file: IO[bytes] = io.BytesIO()

    def _write(self, data: Any) -> None:
        try:
            if isinstance(self._file, io.BytesIO) and self._file.tell() + len(data) > MEMORY_BYTES:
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
    def __init__(self, dtype: DTypeLike) -> None:
        super().__init__()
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

    def converted(self, dtype: DTypeLike) -> np.ndarray:
        values, copy = self.array(), ArraySpool(dtype)
        if copy.dtype == self.dtype:
            return values
        for run in np.array_split(values, values.nbytes // MEMORY_BYTES + 1):
            copy.append(run)
        return copy.array()


class MatrixSpool:
    """Stacks runs of dense or CSR rows."""

    def __init__(self, width: int, dtype: DTypeLike, sparse: bool) -> None:
        self._width, self._sparse = width, sparse
        self._values, self._indices, self._indptr = ArraySpool(dtype), ArraySpool(np.int32), ArraySpool(np.int64)
        self._indptr.append(np.zeros(1))

    def append(self, rows: Any) -> None:
        if self._sparse:
            self._indptr.append(rows.indptr[1:].astype(np.int64) + self._values.size)
            self._indices.append(rows.indices)
        self._values.append(rows.data if self._sparse else rows)

    def matrix(self) -> Any:
        if not self._sparse:
            return self._values.array().reshape(-1, self._width)
        # SciPy wants one type for both index arrays, and its constructor would convert them in memory.
        index_type = np.int32 if self._values.size < 2**31 else np.int64
        matrix = csr_array((self._indptr.size - 1, self._width), dtype=self._values.dtype)
        matrix.data = self._values.array()
        matrix.indices, matrix.indptr = (spool.converted(index_type) for spool in (self._indices, self._indptr))
        return matrix


class BatchSpool(_Spool):
    """Keeps parsed batches, so that a file is parsed once however many passes follow."""

    def __init__(self) -> None:
        super().__init__()
        self._entries: list[tuple[DataFile, list[int]]] = []

    def append(self, batch: Batch) -> None:
        buffers: list[pickle.PickleBuffer] = []
        frame = pickle.dumps(replace(batch, file=None), 5, buffer_callback=buffers.append)  # type: ignore[arg-type]
        parts = [memoryview(frame), *(buffer.raw() for buffer in buffers)]
        for part in parts:
            self._write(part)
        self._entries.append((batch.file, [len(part) for part in parts]))

    def __iter__(self) -> Iterator[Batch]:
        position = 0
        for file, sizes in self._entries:
            self._file.seek(position)
            frame, *buffers = map(self._file.read, sizes)
            position += sum(sizes)
            yield replace(pickle.loads(frame, buffers=buffers), file=file)
