"""What each column is for: the target, one of the roles of a `Column`, or nothing. It is judged without the labels."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError, quoted
from ..reading import Source
from ..reading.cells import ANY_NUMBER, ORNAMENT, flags, matches
from ..values import Column, times
from ..values.numbers import has_digits, has_percent_sign, says_no_value
from ..values.spellings import are_booleans
from .choices import Choices
from .profile import ENOUGH_ROWS, FEW_CODES, ID_NAME, NEARLY_ALL, PADDED, Profile

_SAMPLE = 1000  # distinct values, which are enough to tell a column's look
_TEXT_SAMPLE = 250  # of those, for counting words, which is slow
# What people write around a measurement: limits, quotes, brackets, currencies and units.
_BEFORE = r"""[-<>~≤≥=('" ]*([A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|KRW|INR|CAD|AUD|Rs\.?|Rp|kr)? ?"""
_LETTERS = r"A-Za-z\x{a1}-\x{10ffff}"  # and symbols: Unicode's own class takes milliseconds to compile
_AFTER = rf"""[-)'"*]| ?[{_LETTERS}$+][{_LETTERS}/.]{{0,7}}"""
# A word, or about a word's worth of a script that puts no spaces between them.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]{2}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]{4}|\pL\PL*?\s"


@dataclass
class Roles:
    columns: list[Column] = field(default_factory=list)
    dropped: dict[str, str] = field(default_factory=dict)  # with the reason
    notes: list[str] = field(default_factory=list)
    orders: dict[str, list[str]] = field(default_factory=dict)  # of the categories, where the source declares one

    def having(self, *roles: str) -> list[str]:
        return [column.name for column in self.columns if column.role in roles]


def assign_roles(profiles: Iterable[Profile], choices: Choices, source: Source) -> Roles:
    roles = Roles(dropped=dict.fromkeys(choices.drop, "--drop"))
    for profile in profiles:
        name = profile.name
        if not (profile.number_count or profile.words.total or profile.stored_as & set(times.ROLES)):
            roles.dropped[name] = "empty"
            continue
        is_category = name in choices.categorical or name in choices.reference
        role = "category" if is_category else _role(profile, name in choices.keep)
        # A measurement with a stray word is nearly unique too, but is no identifier.
        may_identify = role == "category" or (role == "number" and (profile.number_count or ID_NAME.search(name)))
        if may_identify and name not in (*choices.keep, *choices.categorical) and (reason := profile.identifier()):
            roles.dropped[name] = reason
            continue
        roles.columns.append(_described(Column(name, role), profile, source))
        if role == "category" and name not in choices.categorical and 0.25 < (share := _numeric(profile)[0]) < 1:
            roles.notes.append(
                f"Column {quoted(name)} mixes numbers ({share:.0%}) and words, and is read as categories."
            )
    roles.columns += [Column(name, "text") for name in choices.text]
    return roles


def guess_column(profile: Profile, source: Source) -> Column:
    return _described(Column(profile.name, _role(profile, is_kept=True)), profile, source)


def _role(profile: Profile, is_kept: bool) -> str:
    if stored := [role for role in times.ROLES if role in profile.stored_as]:
        if profile.number_count or (len(stored) > 1 and "date" in stored):
            raise InputError(f"Column {quoted(profile.name)} holds {stored[0]}s in one file, but not in another.")
        return stored[0]
    if not profile.words.total:
        are_codes = profile.integers and 0 < len(profile.few_numbers) <= FEW_CODES
        return "boolean" if profile.zeros_and_ones else "category" if are_codes else "number"
    values, counts = profile.words.result()
    if len(values) < FEW_CODES and are_booleans(values.to_pylist()):
        return "boolean"
    sample = np.unique(np.linspace(0, len(values) - 1, _SAMPLE).astype(np.intp))
    if role := _time_role(values.take(sample), counts[sample]):
        return role
    if not is_kept and _is_free_text(values.take(sample[:: 1 + len(sample) // _TEXT_SAMPLE]), len(values), profile):
        return "text"
    return "number" if _numeric(profile)[1] and not _are_codes(profile) else "category"


def _described(column: Column, profile: Profile, source: Source) -> Column:
    """With the unit of its numbers, or the order of its dates."""
    values, counts = profile.words.result()
    if column.role == "number" and not len(values):
        return replace(column, unit="")
    if column.role == "number":
        percentages = counts[flags(has_percent_sign(values))].sum()
        others = counts[~says_no_value(values) & ~matches(values, "0+([.,]0+)?")].sum() - percentages
        return replace(column, unit="%" if percentages > others else "")
    if column.role == "date":
        subject = f"{source.title}: column {quoted(column.name)}"
        return replace(column, date_order=source.options.date_order or times.find_order(values, subject))
    return column


def _time_role(values: pa.Array, counts: np.ndarray) -> str | None:
    counts = counts * ~says_no_value(values)
    candidates, enough = times.may_be_times(values), max(NEARLY_ALL * counts.sum(), 1)
    if (
        counts[candidates].sum() < enough
        or counts[candidates := candidates & ~matches(values, ANY_NUMBER)].sum() < enough
    ):
        return None
    values, counts = values.filter(candidates), counts[candidates]
    are_dates = np.any([np.isfinite(times.parse_dates(values, order)) for order in ("dmy", "mdy", "ymd")], axis=0)
    if counts[are_dates].sum() >= enough:
        return "date"
    are_durations = np.isfinite(times.parse_durations(values))
    if counts[are_durations].sum() >= enough:
        return "time" if times.are_clock_times(values)[are_durations].all() else "duration"
    return None


def _is_free_text(sample: pa.Array, distinct: int, profile: Profile) -> bool:
    """Many different values of several words. Short ones must also not be capitalised throughout, as names are."""
    share = profile.words.distinct_share * (profile.words.total >= ENOUGH_ROWS)
    if (distinct <= 20 and share < 0.5) or matches(sample, r"[!-~]*(\s+[!-~]*)?").all():  # two words at most
        return False
    starts = pc.binary_join_element_wise(pc.utf8_slice_codeunits(sample, 0, 200), " ", "")
    words = pc.count_substring_regex(starts, _WORD).to_numpy().mean()
    if words >= 5:
        return True
    are_many = distinct > 100 or (distinct > 20 and share >= 0.2)
    return bool(words >= 2.5 and are_many and matches(starts, r"(\PL*\p{Lu}\S*\s+)+\PL*").mean() < 0.5)


def _are_codes(profile: Profile) -> bool:
    """Whether whole numbers name things: they are padded with zeros, or are few and stored as no measurement is."""
    values, counts = profile.words.result()
    are_whole, are_padded = matches(values, r"-?[0-9]+"), matches(values, PADDED)
    if counts[are_padded].sum() > 1 and not matches(values, r".*[.,][0-9]*[1-9][0-9]*").any():
        lengths = pc.binary_length(values).to_numpy()
        unpadded = counts[are_whole & (lengths < lengths[are_padded].max()) & ~are_padded].sum()
        if 10 * counts[are_padded].sum() >= unpadded:  # else they are slips
            return True
    most = max(FEW_CODES, counts.sum() // 10) if "category" in profile.stored_as else FEW_CODES
    return bool(profile.stored_as and len(values) <= most and (are_whole | says_no_value(values)).all())


def _numeric(profile: Profile) -> tuple[float, bool]:
    """The share of cells that are numbers, and whether the others are just strays among measurements."""
    values, counts = profile.words.result()
    if not has_digits(values):
        return 0, False
    filled = ~says_no_value(values)
    plain = matches(pc.replace_substring_regex(values, ORNAMENT, ""), ANY_NUMBER)
    with_unit = matches(values, f"{_BEFORE}{ANY_NUMBER}({_AFTER})?") & ~plain
    strays = (filled & ~plain & ~with_unit).sum()
    units = pc.unique(pc.replace_substring_regex(values.filter(with_unit), r"^.*[0-9] ?", "")) if strays <= 3 else ()
    share = counts[plain].sum() / max(counts[filled].sum(), 1)
    few_strays = share > 0.5 and counts[filled & ~plain].sum() <= 2
    measured = (plain | with_unit).sum() > 12 and len(units) + strays <= 3
    return share, bool(share >= NEARLY_ALL or few_strays or measured)
