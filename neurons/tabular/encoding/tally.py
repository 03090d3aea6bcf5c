"""Counting distinct words in bounded memory."""

import numpy as np
import pyarrow as pa

from ..reading.cells import constant
from ..values import Words

MAX_DISTINCT = 200_000


class Tally:
    """Exact up to `MAX_DISTINCT` values. Beyond that it keeps the commonest."""

    def __init__(self) -> None:
        self._values, self._counts = [constant()], [np.zeros(0, np.int64)]
        self._pending = 0
        self.total = 0
        self.distinct_share = 0.0  # of the cells seen until the limit was reached
        self.overflowed = False

    def add(self, words: Words) -> None:
        counts = words.counts()
        self._values.append(words.values if counts.all() else words.values.filter(counts > 0))
        self._counts.append(counts[counts > 0])
        self.total += int(counts.sum())
        self._pending += len(counts)
        if self._pending > MAX_DISTINCT or len(self._values) > 64:
            self.result()

    def result(self) -> tuple[pa.Array, np.ndarray]:
        if len(self._values) == 1:
            return self._values[0], self._counts[0]
        merged = pa.concat_arrays(self._values).dictionary_encode()
        values = merged.dictionary
        counts = np.bincount(merged.indices.to_numpy(), np.concatenate(self._counts)).astype(np.int64)
        if not self.overflowed:
            self.distinct_share = len(values) / max(self.total, 1)
        if len(values) > MAX_DISTINCT:
            commonest = np.argsort(-counts, kind="stable")[:MAX_DISTINCT]
            values, counts, self.overflowed = values.take(commonest), counts[commonest], True
        self._values, self._counts, self._pending = [values], [counts], 0
        return values, counts
