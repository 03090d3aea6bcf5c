"""Which spellings are one category or label."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError, listed, quoted
from ..reading.cells import FEW_VALUES, folded, normalized, strings, tidy
from .numbers import ANSWERS, TRUTH

NEW = -1
RARE = 0.1  # of the cells in its group: a rarer spelling is a slip
_WHOLE = re.compile(r"[-+]?(0|[1-9][0-9]*)([.,][0-9]*)?([eE][-+]?[0-9]+)?").fullmatch
_PADDED = re.compile(r"0+([0-9]+(\.0*)?)").fullmatch
_IDLE_ZEROS = re.compile(r"^(-?[0-9]*\.[0-9]*[1-9])0+$|^([-0-9]{10})[ t]00:00:00(?:\.0+)?$")


def whole_number(text: str) -> str:
    """One spelling for 1, +1 and 1.0. Anything else stays as it is, 007 and 1.10 included."""
    if _WHOLE(text) and not text.endswith(",000"):
        value = float(text.replace(",", "."))
        if value.is_integer() and abs(value) < 2**53:
            return str(int(value))
    return text


def code(text: str) -> str:
    """One spelling for 007, 7 and 7.0."""
    return whole_number(found[1] if (found := _PADDED(text)) else text)


def are_booleans(values: Iterable[str], words: Mapping[str, int] = TRUTH) -> bool:
    return all(value.lower() in words for value in values)


def merge_spellings(values: pa.Array, counts: np.ndarray, same: Callable[[str], str]) -> dict[str, str]:
    """Maps each spelling that stands for another to that one.

    Those that `same` makes equal always merge. Those that differ only as typing makes them merge into their group's
    common spelling. A group with several, such as the genotypes AA, Aa and aa, means its differences.
    """
    if len(values) <= 4 * len(TRUTH) and are_booleans(values.to_pylist()):
        same = lambda text: str(TRUTH[text.lower()])  # noqa: E731
    elif len(values) > 1000:
        values, counts = _with_look_alikes(values, counts)
    groups: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for value, count in sorted(zip(values.to_pylist(), counts.tolist(), strict=True), key=lambda p: (-p[1], p[0])):
        groups[same(folded(value))].append((value, count))
    merged: dict[str, str] = {}
    for group in groups.values():
        if len(group) > 1:
            commonest: dict[str, str] = {}
            totals: Counter[str] = Counter()
            for value, count in group:
                totals[commonest.setdefault(same(value), value)] += count
            are_slips = sum(count >= RARE * totals.total() for count in totals.values()) <= 1
            usual = totals.most_common(1)[0][0]
            merged |= {value: usual if are_slips else commonest[same(value)] for value, _ in group}
    return {value: usual for value, usual in merged.items() if value != usual}


def look_alikes(values: pa.Array) -> tuple[str, str] | None:
    """Two spellings of what may be one value. A single letter's case is taken as meant."""
    seen: dict[str, str] = {}
    values = _with_look_alikes(values, np.zeros(len(values)))[0] if len(values) > FEW_VALUES else values
    for value in values.to_pylist():
        if len(value) > 1 and (first := seen.setdefault(folded(value), value)) != value:
            return first, value
    return None


def _with_look_alikes(values: pa.Array, counts: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """A quick sieve, so that Python looks at few of a column's many values."""
    rough = pc.utf8_lower(normalized(values, "NFKC"))
    rough = pc.replace_substring_regex(rough, r"""^[+0]+|[.,]0*$|[\s'"‘’“”]""", "")
    groups = rough.dictionary_encode().indices.to_numpy()
    is_shared = np.bincount(groups)[groups] > 1
    return values.filter(is_shared), counts[is_shared]


def respelt_note(subject: str, spellings: Mapping[str, str]) -> str:
    pairs = [f"{quoted(spelling)} as {quoted(usual)}" for spelling, usual in list(spellings.items())[:3]]
    more = f" and {len(spellings) - 3:,} more" if len(spellings) > 3 else ""
    return f"In {subject}, read {', '.join(pairs)}{more}."


class Vocabulary:
    """Finds values among the levels that training met. A new spelling finds the only level that it can stand for."""

    def __init__(self, levels: Sequence[str], spellings: Mapping[str, str] | None = None) -> None:
        self.levels = list(levels)
        self._spellings = spellings or {}
        self._last: tuple[pa.Array | None, np.ndarray] = None, np.zeros(0)

    def positions(self, values: pa.Array) -> np.ndarray:
        """Each value's position among the levels, or NEW."""
        asked, found = self._last  # a batch is looked up twice: to count what is new, and to encode it
        if asked is not values:
            if len(values) <= FEW_VALUES:
                found = np.array([self._places.get(value, NEW) for value in values.to_pylist()], np.int32)
            else:
                found = pc.index_in(values, self._known).fill_null(NEW).to_numpy().copy()
            if len(others := np.flatnonzero(found == NEW)):
                found[others] = list(map(self._nearest, values.take(others).to_pylist()))
            self._last = values, found
        return found

    def first_of(self, values: Sequence[str]) -> int | None:
        """The position of the first of these values that is a level."""
        return next((at for at in self.positions(strings(map(tidy, values))).tolist() if at != NEW), None)

    def position_of(self, value: object, subject: str, among: str) -> int:
        """For a value that a user names."""
        if (at := self.first_of([str(value)])) is None:
            raise InputError(f"{subject} {quoted(str(value))} is not among {among}: {listed(self.levels)}.")
        return at

    def respelt(self, values: pa.Array, counts: np.ndarray) -> dict[str, str]:
        """The values that occur and stand for a level spelt otherwise, each with that level."""
        found = self.positions(values)
        at = np.flatnonzero((found != NEW) & (counts > 0))
        at = at[pc.not_equal(values.take(at), self._known.take(found[at])).to_numpy(zero_copy_only=False)]
        return dict(zip(values.take(at).to_pylist(), self._known.take(found[at]).to_pylist(), strict=True))

    def _nearest(self, value: str) -> int:
        value = self._spellings.get(value, value)
        candidates = self._groups.get(self._key(value), ())
        if len(candidates) == 1:
            return candidates[0]
        for same in (str, whole_number, code):
            if len(equal := [at for at in candidates if same(self.levels[at]) == same(value)]) == 1:
                return equal[0]
        return NEW

    def _key(self, value: str) -> str:
        key = code(folded(value))
        if self._is_boolean and key in ANSWERS:
            return str(ANSWERS[key])
        return found[1] or found[2] if (found := _IDLE_ZEROS.match(key)) else key

    @cached_property
    def _known(self) -> pa.Array:
        return strings(self.levels)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {level: at for at, level in enumerate(self.levels)}

    @cached_property
    def _is_boolean(self) -> bool:
        return are_booleans(self.levels, ANSWERS)

    @cached_property
    def _groups(self) -> dict[str, list[int]]:
        groups = defaultdict(list)
        for at, level in enumerate(self.levels):
            groups[self._key(level)].append(at)
        return groups
