"""The parts of an encoding. Each learns from canonical values (`learn`, then `finish`), and makes features of them.

A part's fields are all that it learnt, and all that the model file stores of it.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from ...errors import InputError, quoted
from ...fastcore import csr_around, look_up_indices, mark_indices, rank_table
from ..reading import Batch
from ..reading.ahead import map_ahead
from ..reading.batch import MAX_INDEX
from ..reading.cells import flags, normalized
from ..values import Vocabulary
from ..values.spellings import code, look_alikes, merge_spellings, respelt_note
from .blocks import OneHot
from .curves import Curve
from .cycles import Cycles
from .pairs import Pair
from .tally import Tally
from .text import Ngrams

TEXT_BUCKETS = 1 << 20
_BLOCK_CELLS = 1 << 16
_RUN_ENTRIES = 1 << 23
_HUGE_ENTRIES = 100_000_000


def _nothing() -> np.ndarray:
    return np.zeros(0)


@dataclass(eq=False)
class Numbers:
    """A table's columns whose canonical values are numbers or all columns of an array.

    A missing value becomes the mean, and raises a flag.
    """

    columns: list[str]
    standardise: bool
    mean: np.ndarray = field(default_factory=_nothing)
    scale: np.ndarray = field(default_factory=_nothing)
    flagged: np.ndarray = field(default_factory=_nothing)  # the columns in which training met a missing value

    def __post_init__(self) -> None:
        self.entries = 0
        self._count, self._weight, self._sum, self._squares = np.zeros((4, len(self.columns)))
        self._origin = np.full(len(self.columns), np.nan)
        self._pending = np.zeros((0, len(self.columns)))

    def names(self) -> list[str]:
        return self.columns + [f"{self.columns[at]} is missing" for at in self.flagged]

    @property
    def width(self) -> int:
        return len(self.columns) + len(self.flagged)

    def learn(self, batch: Batch) -> None:
        """Rows are added up in blocks of a fixed size, so that the sums don't depend on where a reader cuts them."""
        values, size = self._values(batch), max(64, _BLOCK_CELLS // len(self.columns))
        if batch.weights is not None:  # they ride along, as a last column
            values = np.column_stack([values, batch.weights])
        start = size - len(self._pending)
        self._pending = np.concatenate([self._pending.reshape(-1, values.shape[1]), values[:start]])
        while len(self._pending) == size:
            self._add(self._pending)
            self._pending, start = values[start : start + size], start + size

    def _add(self, block: np.ndarray) -> None:
        block, weights = np.hsplit(block, [len(self.columns)])
        values = np.array(block, order="F" if len(block) > block.shape[1] else "C")
        absent = np.isnan(values)
        # Sums are taken about each column's first value, so that a large offset costs no precision.
        first = values[absent.argmin(axis=0), np.arange(len(self.columns))]
        self._origin = np.where(np.isnan(self._origin), first, self._origin)
        with np.errstate(over="ignore", invalid="ignore"):
            values -= self._origin
            values[absent] = 0
            weighted = values * weights if weights.size else values
            self._sum += weighted.sum(axis=0)
            self._squares += np.einsum("ij,ij->j", weighted, values)
        self._count += (count := len(values) - np.count_nonzero(absent, axis=0))
        self._weight += (weights * ~absent).sum(axis=0) if weights.size else count
        self.entries += values.size

    def finish(self) -> None:
        if len(self._pending):
            self._add(self._pending)
        self._pending = np.zeros((0, len(self.columns)))
        if not np.isfinite(self._squares).all():
            raise InputError(
                f"Column {quoted(self.columns[np.isfinite(self._squares).argmin()])} has numbers too large to square."
            )
        count = np.where(self._weight > 0, self._weight, 1)
        deviation = np.sqrt(np.maximum(self._squares / count - (self._sum / count) ** 2, 0))
        self.mean = np.nan_to_num(self._origin) + self._sum / count
        self.scale = np.where(self.standardise & (deviation > 0), deviation, 1.0)
        self.flagged = np.flatnonzero(self._count < self.entries // len(self.columns))
        self.entries += int(self.entries - self._count.sum())

    def transform(self, batch: Batch) -> np.ndarray:
        values = self._values(batch)
        absent = np.isnan(values)
        np.copyto(values, self.mean, where=absent)
        if self.standardise:
            values -= self.mean
            values /= self.scale
        return np.concatenate([values.T, absent.T[self.flagged]]).T if len(self.flagged) else values

    def _values(self, batch: Batch) -> np.ndarray:
        if batch.matrix is None:
            return np.array([batch.columns[name] for name in self.columns]).T
        if batch.matrix.shape[1] != len(self.columns):
            raise InputError(f"{batch.reader.origin} has {batch.matrix.shape[1]:,} columns, not {len(self.columns):,}.")
        return batch.matrix.astype(np.float64)

    def is_sound(self) -> bool:
        size = len(self.columns)
        return (
            self.mean.shape == self.scale.shape == (size,)
            and bool(self.scale.all())
            and _are_indices(self.flagged, size)
        )


@dataclass(eq=False)
class Categories:
    """One feature for each category, and one for a missing value if training met any. A new category has none."""

    column: str
    has_reference: bool = False  # leave out one category, as a fit with no penalty needs
    levels: list[str] = field(default_factory=list)
    flagged: bool = False
    reference: str = ""
    as_given: bool = False  # merge no spellings in training
    spellings: dict[str, str] = field(default_factory=dict)  # those that training met and merged, with their level
    seen_once: float = 1.0  # the share of training's cells whose value occurred once: how many new ones to expect

    def __post_init__(self) -> None:
        self.entries = 0
        self.notes: list[str] = []
        self._tally = Tally()
        self._chosen: object = None
        self._declared: Sequence[str] = ()

    def prefer(self, chosen: object, declared: Sequence[str]) -> None:
        """The reference is the category `chosen`, or else the first of those `declared`, or else the commonest."""
        self._chosen, self._declared = chosen, declared

    def names(self) -> list[str]:
        return [f"{self.column} = {level}" for level in self.levels] + [f"{self.column} is missing"] * self.flagged

    @property
    def width(self) -> int:
        return len(self.levels) + self.flagged

    def learn(self, batch: Batch) -> None:
        self._tally.add(batch.columns[self.column])
        self.entries += len(batch)

    def finish(self) -> None:
        tally, subject = self._tally, f"column {quoted(self.column)}"
        values, counts = tally.result()
        self.spellings = {} if self.as_given else merge_spellings(values, counts, code)
        totals = dict(zip(values.to_pylist(), counts.tolist(), strict=True))
        for spelling, level in self.spellings.items():
            totals[level] += totals.pop(spelling)
        self.levels, self.flagged = sorted(totals), tally.total < self.entries
        self.seen_once = 1 - sum(count for count in totals.values() if count > 1) / max(tally.total, 1)
        if self.spellings:
            self.notes.append(respelt_note(subject, self.spellings))
        if tally.overflowed:
            self.notes.append(f"In {subject}, only the commonest {len(values):,} categories are used.")
        elif twins := look_alikes(pa.array(self.levels, pa.string())):
            self.notes.append(f"In {subject}, {quoted(twins[0])} and {quoted(twins[1])} count as different categories.")
        if self.has_reference and self.levels:
            known = Vocabulary(self.levels, self.spellings)
            at = known.first_of(self._declared)
            if self._chosen is not None:
                at = known.position_of(self._chosen, "The reference", f"the categories of {subject} in the rows used")
            self.reference = max(self.levels, key=totals.__getitem__) if at is None else self.levels[at]
            self.levels.remove(self.reference)
        self._tally = Tally()

    def transform(self, batch: Batch) -> OneHot:
        words = batch.columns[self.column]
        found = self.vocabulary.positions(words.values)
        found = np.where(found == len(self.levels), -1, found)  # the reference
        return OneHot(words.spread(found, len(self.levels) if self.flagged else -1), (len(batch), self.width))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.levels + [self.reference] * bool(self.reference), self.spellings)

    def is_sound(self) -> bool:
        return 0 <= self.seen_once <= 1


@dataclass(eq=False)
class Indexed:
    """The svmlight indices that training met. Others are passed over, so a far-out index costs no weights."""

    rescale: bool = False  # divide by the largest magnitude, which keeps zeros zero
    indices: np.ndarray = field(default_factory=_nothing)
    scale: np.ndarray = field(default_factory=_nothing)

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
        self.scale, self._peaks = self._peaks[self.indices] if self.rescale else _nothing(), _nothing()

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
        return _are_indices(self.indices, MAX_INDEX + 1) and (scaled or not self.rescale)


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


def _are_indices(values: np.ndarray, size: int) -> bool:
    return values.dtype.kind == "i" and values.ndim == 1 and bool((np.diff(values, prepend=-1, append=size) > 0).all())


LinearPart = Numbers | Categories | Cycles | Indexed | Ngrams
Part = LinearPart | Curve | Pair  # these two come from a search, which looks at the labels
