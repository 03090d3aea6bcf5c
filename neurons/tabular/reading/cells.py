"""What a cell says: a number, a word or nothing."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?")
# Among words some of these are categories, but among numbers they can only mean "no value".
NO_NUMBER = frozenset({"", "none", "-", "--", "–", "—", ".", *(word.lower() for word in MISSING)})
EITHER_MARK = ".,"  # as a decimal mark: the file gives cause to doubt 1.500 as well as 1,500
_SPACES = " \u00a0\u202f"


def _number_pattern(point: str, thousands: str) -> str:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}([{thousands}{_SPACES}'’][0-9]{{3}})+"
    if point == ".":
        whole += "|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}"  # lakhs and crores
    return rf"[-+−]?(({whole})([{point}][0-9]*)?|[{point}][0-9]+)([eE][-+]?[0-9]+)?"


NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}  # by decimal mark
ANY_NUMBER = f"({NUMBER['.']}|{NUMBER[',']})"
ORNAMENT = f"[{_SPACES}]?([$€£¥₩₹][{_SPACES}]?|%$)"
_match_number = re.compile(ANY_NUMBER).fullmatch
without_ornament = partial(re.compile(ORNAMENT).sub, "")


@dataclass
class Words:
    """A column as its distinct values and, for each row, a position among them; -1 where the cell is missing."""

    values: pa.Array
    codes: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Words:
        return Words(self.values, self.codes[rows])

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def spread(self, per_value: np.ndarray, missing: float) -> np.ndarray:
        """Turns one entry for each distinct value into one for each row."""
        return np.append(per_value, np.array(missing, per_value.dtype)).take(self.codes)


def strings(texts: Iterable[str]) -> pa.Array:
    return pa.array(list(texts), pa.string())


def flags(array: pa.Array) -> np.ndarray:
    return array.fill_null(False).to_numpy(zero_copy_only=False)


def matches(values: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(values, f"^(?:{pattern})$"))


def normalized(values: pa.Array, form: str) -> pa.Array:
    if pc.all(pc.string_is_ascii(values), min_count=0).as_py():
        return values
    return strings(text and unicodedata.normalize(form, text) for text in values.to_pylist())  # type: ignore[arg-type]


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def whole_number(text: str) -> str:
    """One spelling for 1, +1 and 1.0. Anything else stays as it is, 007 and 1.10 included."""
    if re.fullmatch(r"[-+]?(0|[1-9][0-9]*)([.,][0-9]*)?([eE][-+]?[0-9]+)?", text) and not text.endswith(",000"):
        value = float(text.replace(",", "."))
        if value.is_integer() and abs(value) < 2**53:
            return str(int(value))
    return text


def folded(text: str) -> str:
    """What is left of a value without the differences that typing brings: case, width, spacing, a full stop."""
    return whole_number(" ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".") or text)


def to_words(column: pa.Array, missing: Sequence[str]) -> Words:
    raw = (column if column.type == pa.float64() else column.cast(pa.string())).dictionary_encode()
    values = normalized(pc.utf8_trim_whitespace(raw.dictionary.cast(pa.string())), "NFC")
    absent = pc.is_in(values, strings(["", *missing]))
    clean = pc.if_else(absent, None, values).dictionary_encode()
    codes = Words(values, raw.indices.fill_null(-1).to_numpy()).spread(clean.indices.fill_null(-1).to_numpy(), -1)
    return Words(clean.dictionary, codes)


def plain_numbers(column: pa.Array, decimal: str | None, missing: Sequence[str]) -> np.ndarray | None:
    """The quick way, for a column in which every cell is missing or a number as a program writes it; else None."""
    if pa.types.is_string(column.type):
        if decimal == "," or (decimal == EITHER_MARK and pc.match_substring(column, ".").true_count):
            return None
        absent = pc.is_in(column, strings(["", *missing]))
        if absent.true_count:
            column = pc.if_else(absent, None, column)
    try:
        column[:32].cast(pa.float64(), safe=False)  # a failing cast is slow, so let it fail on a few cells
        values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return None
    markers = [float(word) for word in missing if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", word)]
    if markers:
        values = np.where(np.isin(values, markers), np.nan, values)
    return values


def says_no_number(values: pa.Array) -> np.ndarray:
    return flags(pc.is_in(pc.utf8_lower(values), strings(NO_NUMBER)))


def is_number(cell: str) -> bool:
    """With either decimal mark, and any currency or per cent sign."""
    return bool(_match_number(without_ornament(cell)))


def parse_numbers(values: pa.Array, decimal: str | None) -> np.ndarray:
    """Numbers as people write them: NaN for no value, and infinity for a cell that is no finite number.

    Where the decimal mark is unknown, 1,5 and 1.5 are both read, and 1,500 is not. With EITHER_MARK, nor is 1.500.
    """
    values = pc.replace_substring(normalized(values, "NFKC"), "−", "-")
    numbers = np.where(says_no_number(values), np.nan, np.inf)
    percent = flags(pc.ends_with(values, "%"))
    values = pc.replace_substring_regex(values, ORNAMENT, "")
    fits = {mark: matches(values, NUMBER[mark]) for mark in decimal or NUMBER}
    if len(fits) == 2:
        unclear = fits["."] & fits[","] & flags(pc.match_substring_regex(values, f"[{decimal or ','}]"))
        fits = {".": fits["."] & ~unclear, ",": fits[","] & ~fits["."]}
    for mark, fitting in fits.items():
        bare = pc.replace_substring_regex(values.filter(fitting), f"[^-+0-9eE{mark}]", "")
        numbers[fitting] = pc.replace_substring(bare, ",", ".").cast(pa.float64()).to_numpy()
    numbers[percent] /= 100
    return numbers
