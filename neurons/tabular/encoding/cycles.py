"""The features that a date or a time of day has beside its trend."""

from dataclasses import dataclass, field

import numpy as np

from ..reading import Batch

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
PERIODS = {"year": 365.2425, "day": 1.0}  # in days
HARMONICS = (1, 2)
FIRST_WEEKDAY = WEEKDAYS.index("Thursday")  # of 1970
_MOST_OF_A_YEAR = 300


@dataclass(eq=False)
class Cycles:
    """A feature for each weekday, and sines and cosines round the year and the day. All are 0 for a missing value.

    A cycle counts only if the training rows go round it: over less, it would be a second trend that bends back.
    """

    column: str
    units_per_day: float = 1.0  # 86,400 for a time of day
    has_reference: bool = False  # leave out Monday, as a fit with no penalty needs
    cycles: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.entries, self._weekdays = 0, np.zeros(0)
        self._lows, self._highs = np.full(2, np.inf), np.full(2, -np.inf)  # of the days, and of their fractions

    def names(self) -> list[str]:
        names = [f"{self.column} is a {weekday}" for weekday in WEEKDAYS[self.has_reference :] if "week" in self.cycles]
        return names + [f"{self.column}: {wave.__name__} {k}× a {cycle}" for cycle, k, wave in self.waves()]

    @property
    def width(self) -> int:
        return len(self.names())

    def learn(self, batch: Batch) -> None:
        days = batch.columns[self.column] / self.units_per_day
        both = np.array([days, days % 1])
        self._lows = np.fmin(self._lows, np.fmin.reduce(both, axis=1))
        self._highs = np.fmax(self._highs, np.fmax.reduce(both, axis=1))
        if self.has_reference:
            self._weekdays = np.union1d(self._weekdays, np.floor(days[~np.isnan(days)]) % 7)
        self.entries += len(batch)

    def finish(self) -> None:
        days, of_a_day = self._highs - self._lows
        is_covered = {"week": days >= 6, "year": days >= _MOST_OF_A_YEAR, "day": of_a_day > 1e-6}
        if self.has_reference:  # with no penalty, a weekday that never occurs has no estimate
            is_covered["week"] = len(self._weekdays) == 7
        self.cycles = [cycle for cycle, covered in is_covered.items() if covered]
        self.entries *= ("week" in self.cycles) + len(self.waves())

    def transform(self, batch: Batch) -> np.ndarray:
        days = batch.columns[self.column] / self.units_per_day
        weekdays = (np.floor(days) + FIRST_WEEKDAY) % 7
        features = [weekdays == day for day in range(self.has_reference, 7) if "week" in self.cycles]
        angles = {cycle: 2 * np.pi * (days / PERIODS[cycle] % 1) for cycle in self.cycles if cycle in PERIODS}
        features += [np.nan_to_num(wave(k * angles[cycle])) for cycle, k, wave in self.waves()]
        return np.array(features, float).T

    def waves(self) -> list[tuple[str, int, np.ufunc]]:
        cycles = [cycle for cycle in PERIODS if cycle in self.cycles]
        return [(cycle, k, wave) for cycle in cycles for k in HARMONICS for wave in (np.sin, np.cos)]

    def is_sound(self) -> bool:
        return self.units_per_day > 0 and set(self.cycles) <= {"week", *PERIODS}
