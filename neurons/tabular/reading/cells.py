"""What cells look like, which is enough to find a table in a file. `tabular.values` says what they mean."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?")
# Among words some of these are categories, but among numbers they can only mean "no value".
NO_NUMBER = frozenset({"", "none", "-", "--", "–", "—", ".", *(word.lower() for word in MISSING)})
EITHER_MARK = ".,"  # as a decimal mark: the file gives cause to doubt 1.500 as well as 1,500
FEW_VALUES = 64  # up to here, Python goes through them sooner than Arrow compiles a pattern or hashes a set
DATE_ORDERS = ("dmy", "mdy", "ymd")
_SPACES = " \u00a0\u202f"
_STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")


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


def strings(texts: Iterable[str]) -> pa.Array:
    return pa.array(list(texts), pa.string())


@lru_cache(64)
def constant(*texts: str) -> pa.Array:
    """`strings`, for those that every column is compared with."""
    return strings(texts)


def flags(array: pa.Array) -> np.ndarray:
    return (array.fill_null(False) if array.null_count else array).to_numpy(zero_copy_only=False)


def matches(values: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(values, f"^(?:{pattern})$"))


def normalized(values: pa.Array, form: str) -> pa.Array:
    """Python sees only the texts that are not ASCII, and most of those need no change."""
    is_ascii = pc.string_is_ascii(values)
    if not is_ascii.false_count:
        return values
    texts = values.filter(others := pc.invert(is_ascii).fill_null(False)).to_pylist()
    changed = list(map(partial(unicodedata.normalize, form), texts))  # type: ignore[arg-type]
    return values if changed == texts else pc.replace_with_mask(values, others, pa.array(changed, values.type))


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def is_number(cell: str) -> bool:
    """With either decimal mark, and any currency or per cent sign."""
    return bool(_match_number(without_ornament(cell)))


def folded(text: str) -> str:
    """What is left of a text without the differences that typing brings: case, width, spacing, quotes, a full stop."""
    words = unicodedata.normalize("NFKC", text).casefold().translate(_STRAIGHT_QUOTES).split()
    return " ".join(words).removesuffix(".") or text
