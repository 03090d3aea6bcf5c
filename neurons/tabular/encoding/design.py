"""The columns that describe the sample instead of a row: weights, what to split by, and clusters."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from ...errors import InputError, quoted
from ..reading import Batch, Source
from ..reading.cells import matches
from ..sampling import Sampling
from ..spool import ArraySpool
from ..values import Column, canonical
from ..values.spellings import code, merge_spellings
from ..values.words import read_words
from .choices import Choices
from .profile import Profile
from .roles import guess_column

_TIME_NAME = re.compile(
    r"(?i:(^|[\W_])(year|yr|quarter|month|week|day|date|time|timestamp|ts|period|season|wave)($|[\W_]))"
    r"|[a-z](Year|Month|Week|Day|Date|Time|DT)"
)
_CALENDAR_NUMBER = r"(19|20)\d\d((0[1-9]|1[0-2])([0-3]\d)?)?"  # 2024, 202401 or 20240131


def read_weights(batch: Batch, name: str, may_be_missing: bool = False) -> np.ndarray:
    weights = np.asarray(canonical(batch, Column(name, "number")))
    if (is_bad := (weights < 0) | (np.isnan(weights) & (not may_be_missing))).any():
        row = int(is_bad.argmax())
        problem = "is missing" if np.isnan(weights[row]) else f"is {weights[row]:g}"
        raise InputError(f"{batch.place(row)}: the weight in column {quoted(name)} {problem}. It must be 0 or more.")
    return weights


def read_sampling(
    batches: Iterable[Batch], profiles: Mapping[str, Profile], choices: Choices, source: Source
) -> Sampling:
    """`batches` hold the weights as numbers, and the other two columns as words. They are read several times."""

    def gathered(runs: Iterable[np.ndarray]) -> np.ndarray:
        spool = ArraySpool(np.float64, source.is_in_memory)
        for run in runs:
            spool.append(run)
        return spool.array()

    weights = keys = clusters = time = None
    if choices.weight is not None:
        weights = gathered(batch.columns[choices.weight] for batch in batches)
    if choices.split_by is not None:
        time = _as_time(profile := profiles[choices.split_by], source)
        keys = gathered((np.asarray(canonical(b, time)) for b in batches) if time else _group_numbers(batches, profile))
    if choices.clusters is not None:
        clusters = gathered(_group_numbers(batches, profiles[choices.clusters]))
    return Sampling(weights, keys, time is not None, choices.split_by or "", clusters)


def _as_time(profile: Profile, source: Source) -> Column | None:
    """Dates, and numbers that count time. To take groups for times does little harm: they too stay whole."""
    values = profile.words.result()[0]
    column = guess_column(profile, source)
    if column.role in ("date", "time", "duration"):
        return column
    are_numbers = matches(values, r"-?[0-9]+(\.[0-9]+)?").all()
    if are_numbers and (_TIME_NAME.search(profile.name) or matches(values, _CALENDAR_NUMBER).all()):
        return Column(profile.name, "number")
    return None


def _group_numbers(batches: Iterable[Batch], profile: Profile) -> Iterable[np.ndarray]:
    """They follow the values' order, so that they don't depend on where a reader cuts the rows."""
    values: set[str] = set()
    for batch in batches:
        values.update(read_words(batch, profile.name).values.to_pylist())
    spellings = merge_spellings(*profile.words.result(), code)
    numbers = {value: at for at, value in enumerate(sorted(values - spellings.keys()))}
    for batch in batches:
        words = read_words(batch, profile.name)
        found = [numbers[spellings.get(value, value)] for value in words.values.to_pylist()]
        yield words.spread(np.array(found, float), np.nan)
