"""People read words, so what a piece of a word adds to a score is told as part of that word."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..reading import Batch
from ..reading.cells import flags, strings
from .text import Ngrams, as_texts, plain_spelling

_EDGES = r"^[^\pL\pN\pM]+|[^\pL\pN\pM]+$"
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"


def by_word(
    part: Ngrams, batch: Batch, rows: np.ndarray, features: np.ndarray, amounts: np.ndarray
) -> tuple[np.ndarray, pa.DictionaryArray, np.ndarray]:
    """Turns amounts by row and feature into amounts by row and name. A row may have a name several times.

    A piece's amount is shared among the row's words that have it. In a script without spaces it stands for itself.
    """
    texts, picks = part.cells(batch)
    lists = pc.utf8_split_whitespace(texts.take(pa.array(picks, mask=picks < 0)))
    tokens = lists.flatten().dictionary_encode()
    words = tokens.dictionary
    word_of, row_of = tokens.indices.to_numpy(), pc.list_parent_indices(lists).to_numpy()
    is_spaced = ~flags(pc.match_substring_regex(words, _UNSPACED))[word_of]
    word_of, row_of = word_of[is_spaced], row_of[is_spaced]
    held = part.vectoriser.encode(as_texts(words, np.arange(len(words))), 1)[word_of].tocoo()
    is_piece = part.are_pieces[held.col]
    holders, pieces = held.row[is_piece], held.col[is_piece]

    entries = rows.astype(np.int64) * part.width + features
    order, wanted = np.argsort(entries), row_of[holders].astype(np.int64) * part.width + pieces
    found = order[np.searchsorted(entries[order], wanted)]  # a word's pieces are among its row's features
    sharers = np.bincount(found, minlength=len(entries))
    shares = np.bincount(holders, amounts[found] / sharers[found], len(word_of))

    own, places = np.unique(features[sharers == 0], return_inverse=True)
    forms = np.where(part.are_pieces[own], 0, part.forms[own]).tolist()
    bare = pc.replace_substring_regex(words, _EDGES, "")
    names = [part.phrase(plain_spelling(word)) for word in pc.if_else(pc.equal(bare, ""), words, bare).to_pylist()]
    names += map(part.phrase, part.spelt(own), forms, strict=True)
    distinct = strings(names).dictionary_encode()
    named = distinct.take(np.concatenate([word_of, len(words) + places]))
    return np.concatenate([row_of, rows[sharers == 0]]), named, np.concatenate([shares, amounts[sharers == 0]])
