"""Free text as the TF-IDF of its n-grams, of tokens and of the characters within words."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from ..._validation import thread_count
from ...fastcore import NgramCounter, Texts, Vectoriser
from ..reading import Batch
from ..values.words import read_words

MAX_NGRAMS = 1 << 21
MAX_WEIGHTS = 1 << 25  # n-grams × outputs
LONG_TEXT = 500  # characters, on average
TABLE_BITS = 22  # of the table that counts one order of n-gram. A slot takes 16 bytes
BETWEEN_COLUMNS = "\n"
PIECE = 4  # in an n-gram's form: it is made of characters. 1 and 2 say that it starts and ends at a boundary
_PHRASES = ("has {}", "starts with {}", "ends with {}", "is {}", "has …{}…", "has {}…", "has …{}", "has ‹{}›")


def _no_bytes() -> np.ndarray:
    return np.zeros(0, np.uint8)


@dataclass(eq=False)
class Ngrams:
    """All of a table's text columns, read as one text: a word means much the same in a title and in a body."""

    columns: list[str]
    words: list[int]  # the orders of n-gram
    characters: list[int]
    most: int  # the commonest are kept
    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # each n-gram's hash,
    idf: np.ndarray = field(default_factory=lambda: np.zeros(0))
    forms: np.ndarray = field(default_factory=_no_bytes)
    lengths: np.ndarray = field(default_factory=_no_bytes)  # and the bytes of `spellings` that name it
    spellings: np.ndarray = field(default_factory=_no_bytes)

    def __post_init__(self) -> None:
        self.entries = self._rows = 0
        self._counter: NgramCounter | None = NgramCounter(self.words, self.characters, TABLE_BITS)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, each.name) for each in fields(self))

    @property
    def width(self) -> int:
        return len(self.keys)

    @property
    def are_pieces(self) -> np.ndarray:
        return self.forms >= PIECE

    def names(self) -> list[str]:
        return self.names_of(np.arange(self.width))

    def names_of(self, features: np.ndarray) -> list[str]:
        return list(map(self.phrase, self.spelt(features), self.forms[features].tolist(), strict=True))

    def phrase(self, ngram: str, form: int = 0) -> str:
        return f"{' + '.join(self.columns)} {_PHRASES[form].format(ngram)}"

    def spelt(self, features: np.ndarray) -> list[str]:
        """As in a training row, but in lower case."""
        letters, ends = self.spellings.data, self._ends[features]
        spans = zip((ends - self.lengths[features]).tolist(), ends.tolist(), strict=True)
        return [plain_spelling(str(letters[start:end], errors="ignore")) for start, end in spans]

    def learn(self, batch: Batch) -> None:
        assert self._counter is not None
        self._counter.add(as_texts(*self.cells(batch)), thread_count(None))
        self._rows += len(batch)

    def finish(self) -> None:
        assert self._counter is not None
        (keys, rows, forms, lengths, spellings), self._counter = self._counter.result(), None
        if len(keys) > self.most:
            kept = np.zeros(len(keys), bool)
            kept[np.argsort(-rows, kind="stable")[: self.most]] = True
            spellings = spellings[kept.repeat(lengths)]
            keys, rows, forms, lengths = keys[kept], rows[kept], forms[kept], lengths[kept]
        self.keys, self.forms, self.lengths, self.spellings = keys, forms, lengths, spellings
        self.idf, self.entries = 1 + np.log((1 + self._rows) / (1 + rows)), int(rows.sum())

    def transform(self, batch: Batch) -> csr_array:
        return self.vectoriser.encode(as_texts(*self.cells(batch)), thread_count(None))

    def cells(self, batch: Batch) -> tuple[pa.Array, np.ndarray]:
        """Some texts, and each row's position among them; -1 where it has none."""
        columns = [read_words(batch, name) for name in self.columns]
        if len(columns) == 1:
            return columns[0].values, columns[0].codes
        cells = [column.values.take(pa.array(column.codes, mask=column.codes < 0)).fill_null("") for column in columns]
        return pc.binary_join_element_wise(*cells, BETWEEN_COLUMNS), np.arange(len(batch))

    @cached_property
    def vectoriser(self) -> Vectoriser:
        return Vectoriser(self.words, self.characters, self.keys, self.idf)

    @cached_property
    def _ends(self) -> np.ndarray:
        return self.lengths.cumsum(dtype=np.int64)

    def is_sound(self) -> bool:
        arrays = self.keys, self.idf, self.forms, self.lengths
        return (
            bool(self.columns)
            and self.width <= MAX_NGRAMS
            and [array.dtype for array in (*arrays, self.spellings)] == [np.int64, np.float64, *[np.uint8] * 3]
            and all(array.shape == (self.width,) for array in arrays)
            and self.spellings.shape == (self.lengths.sum(dtype=np.int64),)
            and bool((self.forms < len(_PHRASES)).all() and ((self.idf >= 1) & (self.idf < 100)).all())
        )


def new_ngrams(columns: Sequence[str], batches: Iterable[Batch], outputs: int) -> list[Ngrams]:
    """One part for all these columns, if there are any. A long text has nearly every pair of letters, to no purpose."""
    if not columns:
        return []
    rows = size = 0
    for batch in batches:
        rows += len(batch)
        for cells in (read_words(batch, name) for name in columns):
            size += int(cells.spread(pc.utf8_length(cells.values).to_numpy(), 0).sum())
    characters = [4] if size > LONG_TEXT * rows else [2, 4]
    return [Ngrams(list(columns), [1, 2, 3], characters, min(MAX_NGRAMS, MAX_WEIGHTS // outputs))]


def as_texts(strings: pa.Array, picks: np.ndarray) -> Texts:
    _, offsets, data = strings.buffers()
    offsets = np.frombuffer(offsets or bytes(4), np.int32)[strings.offset : strings.offset + len(strings) + 1]
    return Texts.of_buffers(np.frombuffer(data or b"", np.uint8), offsets, picks.astype(np.int64))


def plain_spelling(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())
