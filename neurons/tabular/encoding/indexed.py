"""Features that come numbered: svmlight's indices, and the hashed words of version 1 models."""

import zlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from ...fastcore import csr_around, look_up_indices, mark_indices, rank_table
from ..reading import Batch
from ..reading.ahead import map_ahead
from ..reading.batch import MAX_INDEX
from ..reading.cells import flags, normalized
from .fields import are_indices, nothing

TEXT_BUCKETS = 1 << 20
_RUN_ENTRIES = 1 << 23
_HUGE_ENTRIES = 100_000_000


@dataclass(eq=False)
class Indexed:
    """The svmlight indices that training met. Others are passed over, so a far-out index costs no weights."""

    rescale: bool = False  # divide by the largest magnitude, which keeps zeros zero
    indices: np.ndarray = field(default_factory=nothing)
    scale: np.ndarray = field(default_factory=nothing)

    def __post_init__(self) -> None:
        self.entries = 0
        self._peaks = np.zeros(0, float if self.rescale else np.uint8)  # by index; 0 for one not met

    def names(self) -> list[str]:
        return list(map(str, self.indices.tolist()))

    @property
    def width(self) -> int:
        return len(self.indices)

    def learn(self, batch: Batch) -> None:
        matrix = self._matrix(batch)
        if (size := matrix.indices.max(initial=-1) + 1) > len(self._peaks):
            met = np.flatnonzero(self._peaks)
            held, self._peaks = self._peaks[met], np.zeros(size + size // 8, self._peaks.dtype)
            self._peaks[met] = held
        if self.rescale:
            np.maximum.at(self._peaks, matrix.indices, np.abs(matrix.data))
        else:
            mark_indices(matrix.indices, self._peaks)
        self.entries += matrix.nnz

    def finish(self) -> None:
        self.indices = np.flatnonzero(self._peaks)
        self.scale, self._peaks = self._peaks[self.indices] if self.rescale else nothing(), nothing()

    def fill_gaps(self) -> None:
        """Where a huge file leaves few indices unused, giving them weights costs less than renumbering its entries."""
        if self.entries > _HUGE_ENTRIES and not self.rescale and self.width > 0.9 * self.indices[-1]:
            self.indices = np.arange(self.indices[-1] + 1)

    def transform(self, batch: Batch) -> csr_array:
        matrix = self._matrix(batch)
        values, indptr = matrix.data, matrix.indptr
        positions = np.empty_like(matrix.indices)
        look_up_indices(matrix.indices, self._ranks, positions)
        if not (known := positions >= 0).all():
            indptr = indptr - np.searchsorted(np.flatnonzero(~known), indptr).astype(indptr.dtype)
            values, positions = values[known], positions[known]
        values = values / self.scale[positions] if self.rescale else values
        return csr_array((values, positions, indptr), shape=(len(batch), self.width))

    def transform_in_place(self, matrix: csr_array) -> csr_array:
        """For the very rows that it learnt from, without `rescale`."""
        if self.width <= self.indices[-1]:
            ranks, runs = self._ranks, np.array_split(matrix.indices, matrix.nnz // _RUN_ENTRIES + 1)
            list(map_ahead(lambda run: look_up_indices(run, ranks, run), runs))
        return csr_around(matrix.data, matrix.indices, matrix.indptr, self.width)

    @cached_property
    def _ranks(self) -> np.ndarray:
        return rank_table(self.indices)

    def _matrix(self, batch: Batch) -> csr_array:
        return batch.matrix

    def is_sound(self) -> bool:
        scaled = self.scale.shape == self.indices.shape and bool(self.scale.all())
        return are_indices(self.indices, MAX_INDEX + 1) and (scaled or not self.rescale)


@dataclass(eq=False)
class Text(Indexed):
    """The text columns of version 1 models: whether each word occurs, with words hashed into buckets."""

    column: str = ""
    words: list[str] = field(default_factory=list)  # one from each bucket, to name its weight

    def names(self) -> list[str]:
        return [f"{self.column} has {word}" for word in self.words]

    def _matrix(self, batch: Batch) -> csr_array:
        cells = batch.columns[self.column]
        texts = pc.utf8_lower(normalized(cells.values.take(pa.array(cells.codes, mask=cells.codes < 0)), "NFKC"))
        # Splitting at spaces is quick, and leaves the slow pattern only the distinct pieces to cut.
        pieces, has_piece = _occurrences(pc.utf8_split_whitespace(texts.fill_null("")))
        pieces = pc.replace_substring_regex(pieces, r"[\p{Han}\p{Hiragana}\p{Katakana}]", r" \0 ")  # no spaces there
        words, has_word = _occurrences(pc.split_pattern_regex(pieces, r"[^\pL\pN\pM]+"))
        buckets = np.array([zlib.crc32(word.encode()) % TEXT_BUCKETS for word in words.to_pylist()], np.int32)
        has_word.data = flags(pc.not_equal(words, ""))[has_word.indices].astype(float)
        counts = has_piece @ has_word
        matrix = csr_array((counts.data, buckets[counts.indices], counts.indptr), shape=(len(batch), TEXT_BUCKETS))
        matrix.sum_duplicates()
        matrix.data[:] = 1
        return matrix

    def is_sound(self) -> bool:
        return super().is_sound() and len(self.words) == self.width


def _occurrences(lists: pa.ListArray) -> tuple[pa.Array, csr_array]:
    """The distinct items, and a matrix of which list holds which."""
    items = lists.flatten().dictionary_encode()
    entries = (np.ones(len(items)), items.indices.to_numpy(), lists.offsets.to_numpy())
    return items.dictionary, csr_array(entries, shape=(len(lists), len(items.dictionary)))
