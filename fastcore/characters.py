"""What each character of a text counts as. Saved models depend on it."""

import unicodedata
from enum import IntEnum
from functools import partial


class Kind(IntEnum):
    SPACE = 1
    LETTER = 2  # a run of them is one token
    SINGLE = 3  # a token by itself
    MARK = 4  # part of the character before it


# Scripts that put no spaces between words. Their n-grams of tokens stand in for words.
_UNSPACED = (
    (0x0E00, 0x0FFF),  # Thai, Lao, Tibetan
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x19FF),  # Tai Le, New Tai Lue
    (0x1A00, 0x1AAF),  # Buginese, Tai Tham
    (0x1B00, 0x1B7F),  # Balinese
    (0x3000, 0x312F),  # kana, Bopomofo
    (0x31A0, 0xA4CF),  # Han, Yi
    (0xA980, 0xA9FF),  # Javanese
    (0xF900, 0xFAFF),  # Han
    (0x20000, 0x3FFFF),  # Han
)
_TYPED_AS = {"‘": "'", "’": "'", "ʼ": "'", "“": '"', "”": '"'}
_decomposed = partial(unicodedata.normalize, "NFKD")


def fold(character: str) -> list[tuple[Kind, str]]:
    """As for Unicode's compatibility caseless match (D146), and without what is invisible or only picks a glyph."""
    letters = _decomposed(_decomposed(character.casefold()).casefold())
    kinds = [(_kind(letter), letter) for letter in letters if not _is_invisible(letter)]
    return [(kind, " " if kind is Kind.SPACE else _TYPED_AS.get(letter, letter)) for kind, letter in kinds]


def _is_invisible(letter: str) -> bool:
    return unicodedata.category(letter) == "Cf" or "VARIATION SELECTOR" in unicodedata.name(letter, "")


def _kind(letter: str) -> Kind:
    category = unicodedata.category(letter)
    if category[0] == "Z" or category == "Cc":
        return Kind.SPACE
    if category[0] == "M":
        return Kind.MARK
    if category[0] not in "LN" or letter in _TYPED_AS or any(low <= ord(letter) <= high for low, high in _UNSPACED):
        return Kind.SINGLE
    return Kind.LETTER
