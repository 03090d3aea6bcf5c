"""Numbers and truth values, as programs and people write them."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..reading.cells import EITHER_MARK, FEW_VALUES, NO_NUMBER, NUMBER, ORNAMENT, constant, flags, matches, normalized
from .words import is_text

TRUTH = {"true": 1, "t": 1, "1": 1, "1.0": 1, "false": 0, "f": 0, "0": 0, "0.0": 0}
# These stay categories in training, which reads better in a report, but can stand in for the others later.
ANSWERS = TRUTH | {"yes": 1, "y": 1, "no": 0, "n": 0}
_find_digit = re.compile(r"\d").search


def plain_numbers(cells: pa.Array, decimal: str | None, missing: Sequence[str]) -> np.ndarray | None:
    """The quick way, where every cell is missing or a finite number as a program writes it; else None."""
    try:
        if is_text(cells.type):
            if decimal == "," or (decimal == EITHER_MARK and pc.match_substring(cells, ".").true_count):
                return None
            absent = constant("", *missing)
            _without(cells[:32], absent).cast(pa.float64())  # a failing cast is slow, so let it fail on a few cells
            cells = _without(cells, absent)
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return None
    if markers := missing_markers(missing):
        values = np.where(np.isin(values, markers), np.nan, values)
    return None if np.isinf(values).any() else values


def missing_markers(missing: Sequence[str]) -> list[float]:
    """The words for "no value" that are numbers, such as -999."""
    return [float(word) for word in missing if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", word)]


def _without(cells: pa.Array, words: pa.Array) -> pa.Array:
    is_word = pc.is_in(cells, words)
    return pc.if_else(is_word, None, cells) if is_word.true_count else cells


def has_digits(values: pa.Array) -> bool:
    """Whether any of the texts has one. Most columns of words have none, and so need no pattern compiled for them."""
    if len(values) <= FEW_VALUES:
        return any(map(_find_digit, values.to_pylist()))
    return bool(pc.match_substring_regex(values, "[0-9０-９]").true_count)


def says_no_value(values: pa.Array) -> np.ndarray:
    return flags(pc.is_in(pc.utf8_lower(values), constant(*NO_NUMBER)))


def has_percent_sign(values: pa.Array) -> pa.Array:
    return pc.or_(pc.ends_with(values, "%"), pc.ends_with(values, "％"))


def parse_booleans(values: pa.Array) -> np.ndarray:
    """1 or 0, and infinity for any other text."""
    found = pc.index_in(pc.utf8_lower(values), constant(*ANSWERS)).fill_null(-1).to_numpy()
    return np.array([*ANSWERS.values(), np.inf])[found]


def parse_numbers(values: pa.Array, decimal: str | None, missing: Sequence[str] = ()) -> np.ndarray:
    """Numbers as people write them: NaN for no value, and infinity for a cell that is no finite number.

    Where the decimal mark is unknown, 1,5 and 1.5 are both read, and 1,500 is not. With EITHER_MARK, nor is 1.500.
    """
    values = pc.replace_substring(normalized(values, "NFKC"), "−", "-")
    numbers = np.where(says_no_value(values), np.nan, np.inf)
    if not has_digits(values):
        return numbers
    percent = flags(has_percent_sign(values))
    values = pc.replace_substring_regex(values, ORNAMENT, "")
    fits = {mark: matches(values, NUMBER[mark]) for mark in decimal or NUMBER}
    if len(fits) == 2:
        unclear = fits["."] & fits[","] & flags(pc.match_substring_regex(values, f"[{decimal or ','}]"))
        fits = {".": fits["."] & ~unclear, ",": fits[","] & ~fits["."]}
    for mark, fitting in fits.items():
        bare = pc.replace_substring_regex(values.filter(fitting), f"[^-+0-9eE{mark}]", "")
        numbers[fitting] = pc.replace_substring(bare, ",", ".").cast(pa.float64()).to_numpy()
    numbers[percent] /= 100
    numbers[np.isin(numbers, missing_markers(missing))] = np.nan
    return numbers
