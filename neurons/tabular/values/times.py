"""Dates, times and durations. Each is counted in whole microseconds first, so that every source gives the same bits."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError, quoted
from ..reading.cells import DATE_ORDERS, flags, matches, normalized, strings
from .numbers import has_digits, says_no_value

ROLES = ("date", "duration", "time")
SECOND = 1_000_000
DAY = 86_400 * SECOND
_LAST_SHORT_YEAR = 68  # as in POSIX, 68 is 2068 and 69 is 1969
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_NAME = rf"(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_SECONDS = r"(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d+))?"
_PAST_THE_HOUR = rf":(?P<minute>[0-5]\d)(?::{_SECONDS})?"
_CLOCK = rf"(?P<hour>[01]?\d|2[0-3]){_PAST_THE_HOUR}(?: ?(?P<half>[ap])\.?m\.?)?"
_ZONE = r"(?: ?(?:z|utc|gmt))?(?: ?(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = rf"(?:(?:t|,? ){_CLOCK}{_ZONE})?"
_DAY, _MONTH, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>\d\d?)", r"(?P<year>\d{4}|\d\d)"
_CLEAR_DATES = (
    rf"(?P<year>\d{{4}})[-/.年년] ?(?P<month>\d\d?|{_NAME})[-/.月월] ?{_DAY}[.日일]?",
    rf"{_DAY}[-/. ]*(?P<month>{_NAME})[-/., ]*{_YEAR}",
    rf"(?P<month>{_NAME})[-/. ]+{_DAY}[-/, ]+{_YEAR}",
    r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
    r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
)
_ORDERED_DATES = {
    "dmy": rf"{_DAY}[-/.] ?{_MONTH}[-/.] ?{_YEAR}",
    "mdy": rf"{_MONTH}[-/.] ?{_DAY}[-/.] ?{_YEAR}",
    "ymd": rf"(?P<year>\d\d)[-/.] ?{_MONTH}[-/.] ?{_DAY}",
}
_NEEDS_ORDER = r"^(?:[A-Za-z]+,? )?(?P<date>(?P<first>\d\d?)[-/.] ?\d\d?[-/.] ?(?P<last>\d{4}|\d\d))(?:[Tt, ]|$)"
_DURATIONS = (
    _CLOCK,
    rf"(?P<minus>-)?(?P<hour>\d{{1,6}}){_PAST_THE_HOUR}",
    rf"(?P<days>-?\d{{1,6}}) days?(?:,? \+?(?P<hour>\d\d?){_PAST_THE_HOUR})?",  # as Python and pandas write them
    r"(?P<minus>-)?p(?P<days>\d{1,6})d",
    r"(?P<minus>-)?p(?:(?P<days>\d{1,6})d)?t(?:(?P<hour>\d{1,6})h)?(?:(?P<minute>\d{1,8})m)?"
    r"(?:(?P<second>\d{1,10})(?:\.(?P<fraction>\d+))?s)?",
)
_TELLTALES = rf"\d[-/.:年년] ?\d|\d{{8}}|{'|'.join(_MONTHS)}|\d day|^-?pt?\d"


def role_of(kind: pa.DataType) -> str | None:
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "date"
    return "time" if pa.types.is_time(kind) else "duration" if pa.types.is_duration(kind) else None


def typed_values(cells: pa.Array) -> np.ndarray:
    """Days for dates, else seconds. A time with no zone is taken as UTC."""
    role = role_of(cells.type)
    kind = {"time": pa.time64("us"), "duration": pa.duration("us")}.get(str(role))
    counts = cells.cast(kind or pa.timestamp("us", getattr(cells.type, "tz", None)), safe=False).cast(pa.int64())
    return counts.to_numpy(zero_copy_only=False) / (DAY if role == "date" else SECOND)


def may_be_times(values: pa.Array) -> np.ndarray:
    """A quick sieve: each form of date, time and duration passes it."""
    starts = pc.utf8_slice_codeunits(values, 0, 40)
    return (
        flags(pc.match_substring_regex(_tidy(starts), _TELLTALES))
        if has_digits(starts)
        else np.zeros(len(values), bool)
    )


def parse_dates(values: pa.Array, order: str | None) -> np.ndarray:
    """Days since 1970: NaN for no value, and infinity for a text that is no date."""
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            values[:8].cast(kind)  # a failing cast is slow, so let it fail on a few cells
            return typed_values(values.cast(kind))
    forms = (_ORDERED_DATES[order or DATE_ORDERS[0]], *_CLEAR_DATES)
    return _parse(values, (_WEEKDAY + form + _TIME for form in forms), _moments) / DAY


def parse_durations(values: pa.Array) -> np.ndarray:
    """Seconds, which for a time of day are those since midnight."""
    return _parse(values, _DURATIONS, _lengths) / SECOND


def are_clock_times(values: pa.Array) -> np.ndarray:
    return matches(_tidy(values), _CLOCK)


def needs_order(cell: str) -> bool:
    return bool(re.match(_NEEDS_ORDER, cell))


def find_order(values: pa.Array, subject: str) -> str | None:
    """The order of day, month and year that the dates prove, or None if it makes no difference to them."""
    found = pc.extract_regex(normalized(values, "NFKC"), _NEEDS_ORDER).drop_null()
    dates = pc.unique(found.field("date"))
    if not len(dates):
        return None
    # Nearly any 31/01/24 could be in 2031. But years vary less than days do.
    may_start_with_year = len(pc.unique(found.field("first"))) <= len(pc.unique(found.field("last")))
    readings = {order: parse_dates(dates, order) for order in DATE_ORDERS[: 2 + may_start_with_year]}
    fewest = min(np.isinf(days).sum() for days in readings.values())
    best, *rivals = (order for order, days in readings.items() if np.isinf(days).sum() == fewest)
    for rival in rivals:
        if (differs := readings[rival] != readings[best]).any():
            raise InputError(
                f"{subject} has dates such as {quoted(dates[differs.argmax()].as_py())}, which leave the order of day "
                f"and month open. Pass --date-order {best} or --date-order {rival}."
            )
    return None if rivals else best


class _Fields:
    """What a pattern's groups matched. A group that is absent counts as 0."""

    def __init__(self, found: pa.StructArray) -> None:
        self._found = found

    def text(self, name: str) -> pa.Array:
        return self._found.field(name) if name in self._found.type.names else pa.repeat("", len(self._found))

    def says(self, name: str, text: str) -> np.ndarray:
        return flags(pc.equal(self.text(name), text))

    def __getitem__(self, name: str) -> np.ndarray:
        return _integers(self.text(name))


def _integers(digits: pa.Array) -> np.ndarray:
    return pc.ascii_lpad(digits, 1, "0").cast(pa.int64()).to_numpy()


def _tidy(values: pa.Array) -> pa.Array:
    return pc.utf8_lower(normalized(values, "NFKC"))


def _parse(values: pa.Array, patterns: Iterable[str], count: Callable[[_Fields], np.ndarray]) -> np.ndarray:
    values = _tidy(values)
    counts = np.where(says_no_value(values) | flags(pc.equal(values, "nat")), np.nan, np.inf)
    for pattern in patterns:
        if len(left := np.flatnonzero(np.isinf(counts))):
            found = pc.extract_regex(values.take(left), f"^{pattern}$")
            counts[left[flags(found.is_valid())]] = count(_Fields(found.drop_null()))
    return counts


def _lengths(fields: _Fields) -> np.ndarray:
    hours = np.where(fields.says("half", ""), fields["hour"], fields["hour"] % 12 + 12 * fields.says("half", "p"))
    fractions = _integers(pc.utf8_slice_codeunits(pc.ascii_rpad(fields.text("fraction"), 6, "0"), 0, 6))
    counts = fields["days"] * DAY + ((60 * hours + fields["minute"]) * 60 + fields["second"]) * SECOND + fractions
    return np.where(fields.says("minus", "-"), -counts, counts)


def _moments(fields: _Fields) -> np.ndarray:
    years, written = fields["year"], fields.text("month")
    is_short = pc.binary_length(fields.text("year")).to_numpy() == 2
    years = years + is_short * np.where(years <= _LAST_SHORT_YEAR, 2000, 1900)
    by_name = pc.add(pc.index_in(pc.utf8_slice_codeunits(written, 0, 3), strings(_MONTHS)), 1)
    months = _integers(pc.coalesce(by_name.cast(pa.string()), written))
    days = fields["day"] + fields.says("day", "")
    month = (12 * (years - 1970) + months - 1).astype("M8[M]")
    date = month.astype("M8[D]") + (days - 1).astype("m8[D]")
    is_real = (months >= 1) & (months <= 12) & (date.astype("M8[M]") == month)
    zones = (60 * fields["zone_hour"] + fields["zone_minute"]) * np.where(fields.says("sign", "-"), -60, 60) * SECOND
    return np.where(is_real, date.astype(np.int64) * DAY + _lengths(fields) - zones, np.inf)
