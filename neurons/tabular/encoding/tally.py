"""Counting distinct words in bounded memory."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..reading.cells import constant
from ..values import Words

MAX_DISTINCT = 200_000
MAX_BYTES = 32 << 20  # of them all, which long texts reach first


class Tally:
    """Exact up to `MAX_DISTINCT` values and `MAX_BYTES`. Beyond that it keeps the commonest."""

    def __init__(self) -> None:
        self._values, self._counts = [constant()], [np.zeros(0, np.int64)]
        self._pending = self._pending_bytes = 0
        self.total = 0
        self.distinct_share = 0.0  # of the cells seen until the limit was reached
        self.overflowed = False

    def add(self, words: Words) -> None:
        counts = words.counts()
        self._values.append(words.values if counts.all() else words.values.filter(counts > 0))
        self._counts.append(counts[counts > 0])
        self.total += int(counts.sum())
        self._pending += len(counts)
        self._pending_bytes += self._values[-1].nbytes
        if self._pending > MAX_DISTINCT or self._pending_bytes > MAX_BYTES or len(self._values) > 64:
            self.result()

    def result(self) -> tuple[pa.Array, np.ndarray]:
        if len(self._values) == 1:
            return self._values[0], self._counts[0]
        merged = pa.concat_arrays(self._values).dictionary_encode()
        values = merged.dictionary
        counts = np.bincount(merged.indices.to_numpy(), np.concatenate(self._counts)).astype(np.int64)
        if not self.overflowed:
            self.distinct_share = len(values) / max(self.total, 1)
        if len(values) > MAX_DISTINCT or values.nbytes > MAX_BYTES + 4 * len(values):
            commonest = np.argsort(-counts, kind="stable")[:MAX_DISTINCT]
            sizes = pc.binary_length(values).to_numpy()[commonest]
            commonest = commonest[sizes.cumsum() - sizes < MAX_BYTES]
            values, counts, self.overflowed = values.take(commonest), counts[commonest], True
        self._values, self._counts, self._pending, self._pending_bytes = [values], [counts], 0, 0
        return values, counts
