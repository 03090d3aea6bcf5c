"""What each column is for: the target, numbers, categories, text, or nothing. It is judged without the labels."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from ...errors import InputError, listed, quoted
from ..reading import Batch, Source
from ..reading.cells import ANY_NUMBER, ORNAMENT, Words, folded, matches, says_no_number
from .tally import MAX_DISTINCT, Tally

NEARLY_ALL = 0.9
ENOUGH_ROWS = 10  # in fewer, values are distinct or consecutive by chance
_THING = (
    "row|record|case|sample|subject|patient|participant|respondent|student|employee|member|passenger|user|customer"
    "|client|account|item|product|order|invoice|transaction|session|phone|code"
)
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|ids|uid|uuid|idx|rowid|rownames?|serial)($|[\W_\d])|(^|[\W_])key$)|[a-z](Id|ID)$"
    r"|(?i:^(unnamed\b.*|index|no\.?|nr\.?|#|row)$)"
    rf"|(?i:({_THING})[\W_]?(id|number|num|no|nr)\.?$)|번호$"
)
# These may also name a measurement, and so count only if the file is in their order.
_COUNTER_NAME = re.compile(
    rf"(?i:^({_THING}|obs|observation|n)$|([^aeiou]id|number|num)$|[\W_](no|nr)\.?$)|[a-z]N[or]$"
)
# What people write around a measurement: limits, quotes, brackets, currencies and units.
_BEFORE = r"""[-<>~≤≥=('" ]*([A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|KRW|INR|CAD|AUD|Rs\.?|Rp|kr)? ?"""
_AFTER = r"""[-)'"*]| ?[\pL\p{Sc}°+][\pL°/²³.]{0,7}"""


@dataclass(frozen=True)
class Choices:
    """What the user says about columns. It overrules every guess."""

    target: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()

    def resolved(self, source: Source) -> Choices:
        """With the names as the file spells them."""

        def find(names: Sequence[str]) -> list[str]:
            names = [names] if isinstance(names, str) else names
            parts = [part for name in names for part in ([name] if name in source.names else name.split(","))]
            return [source.column(part) for part in parts]

        target = source.column(self.target if self.target is not None else (source.names or ["label"])[-1])
        drop, keep, categorical, text = map(find, (self.drop, self.keep, self.categorical, self.text))
        if target in (*drop, *keep, *text):
            raise InputError(f"{quoted(target)} is the target, so it cannot be an input. Name another with --target.")
        if both := set(drop) & {*keep, *categorical, *text} | set(categorical) & set(text):
            raise InputError(f"{listed(sorted(both))} cannot have two roles at once.")
        return Choices(target, drop, keep, categorical, text)


@dataclass
class Roles:
    numbers: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    dropped: dict[str, str] = field(default_factory=dict)  # with the reason
    notes: list[str] = field(default_factory=list)


class Profile:
    """What the rows so far show of one column."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.words = Tally()
        self.number_count = 0
        self.integers = True
        self._unit_steps = np.zeros(2, np.int64)  # up and down
        self._rises = 0
        self._last = np.nan
        self._sample: list[np.ndarray] = []

    def add(self, column: np.ndarray | Words) -> None:
        if isinstance(column, Words):
            self.words.add(column)
            return
        values = column[~np.isnan(column)]
        self.integers = self.integers and bool((values == np.rint(values)).all())
        if self.integers and len(values):
            steps, self._last = np.diff(values, prepend=self._last), values[-1]
            self._unit_steps += np.count_nonzero(steps == 1), np.count_nonzero(steps == -1)
            self._rises += int(np.count_nonzero(steps > 0))
            if self.number_count < MAX_DISTINCT and _ID_NAME.search(self.name):
                self._sample.append(values)
        self.number_count += len(values)

    def identifier(self) -> str | None:
        """Why the column names rows instead of describing them, if it does."""
        if self.words.total:
            self.words.result()
            enough = self.words.total >= ENOUGH_ROWS or _ID_NAME.search(self.name)
            return "nearly unique text" if enough and self.words.distinct_share >= NEARLY_ALL else None
        if not self.integers:
            return None
        in_order = self._rises if _COUNTER_NAME.search(self.name) else 0
        if self.number_count >= ENOUGH_ROWS and max(*self._unit_steps, in_order) >= NEARLY_ALL * (
            self.number_count - 1
        ):
            return "running row number"
        sample = np.concatenate([[], *self._sample])
        return "identifier" if len(np.unique(sample)) >= NEARLY_ALL * len(sample) > 0 else None

    def numeric_share(self) -> tuple[float, bool]:
        """The share of cells that are numbers, and whether the others are just strays among measurements."""
        values, counts = self.words.result()
        filled = ~says_no_number(values)
        plain = matches(pc.replace_substring_regex(values, ORNAMENT, ""), ANY_NUMBER)
        with_unit = matches(values, f"{_BEFORE}{ANY_NUMBER}({_AFTER})?") & ~plain
        units = pc.unique(pc.replace_substring_regex(values.filter(with_unit), r"^.*[0-9] ?", ""))
        share = counts[plain].sum() / max(counts[filled].sum(), 1)
        few_strays = share > 0.5 and counts[filled & ~plain].sum() <= 2
        measured = (plain | with_unit).sum() > 12 and len(units) + (filled & ~plain & ~with_unit).sum() <= 3
        return share, bool(share >= NEARLY_ALL or few_strays or measured)


def assign_roles(profiles: Iterable[Profile], choices: Choices, batches: Iterable[Batch]) -> Roles:
    roles = Roles(texts=list(choices.text), dropped=dict.fromkeys(choices.drop, "--drop"))
    for profile in profiles:
        name = profile.name
        if name in choices.categorical:
            share, is_numeric = 0.0, False
        else:
            share, is_numeric = profile.numeric_share() if profile.words.total else (1.0, True)
        # A measurement with a stray word is nearly unique too, but is no identifier.
        may_identify = not (is_numeric and profile.words.total) or _ID_NAME.search(name)
        if not profile.number_count and not profile.words.total:
            roles.dropped[name] = "empty"
        elif name not in (*choices.keep, *choices.categorical) and may_identify and (reason := profile.identifier()):
            roles.dropped[name] = reason
        elif is_numeric:
            if profile.words.total:
                advice = " Mend the cell, or pass --missing WORD, --categorical COLUMN or --drop COLUMN."
                for batch in batches:
                    batch.numbers(name, advice)
            roles.numbers.append(name)
        else:
            roles.categories.append(name)
            roles.notes += _category_notes(profile, share)
    return roles


def _category_notes(profile: Profile, numeric_share: float) -> Iterable[str]:
    name = quoted(profile.name)
    if numeric_share > 0.25:
        yield f"Column {name} mixes numbers ({numeric_share:.0%}) and words, and is read as categories."
    if profile.words.overflowed:
        yield f"Column {name} has over {MAX_DISTINCT:,} categories; only the commonest are used."
    elif twins := look_alikes(profile.words.result()[0].to_pylist()):
        yield f"Column {name} has both {quoted(twins[0])} and {quoted(twins[1])}, which count as different categories."


def look_alikes(values: Iterable[str]) -> tuple[str, str] | None:
    """Two spellings of what may be one value. A single letter's case is taken as meant."""
    seen: dict[str, str] = {}
    for value in values:
        if len(value) > 1 and (first := seen.setdefault(folded(value), value)) != value:
            return first, value
    return None
