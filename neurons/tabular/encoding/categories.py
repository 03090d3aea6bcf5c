"""A column of categories as indicators."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from ...errors import quoted
from ..reading import Batch
from ..values import Vocabulary
from ..values.spellings import code, look_alikes, merge_spellings, respelt_note
from .blocks import OneHot
from .tally import Tally


@dataclass(eq=False)
class Categories:
    """One feature for each category, and one for a missing value if training met any. A new category has none."""

    column: str
    has_reference: bool = False  # leave out one category, as a fit with no penalty needs
    levels: list[str] = field(default_factory=list)
    flagged: bool = False
    reference: str = ""
    as_given: bool = False  # merge no spellings in training
    spellings: dict[str, str] = field(default_factory=dict)  # those that training met and merged, with their level
    seen_once: float = 1.0  # the share of training's cells whose value occurred once: how many new ones to expect

    def __post_init__(self) -> None:
        self.entries = 0
        self.notes: list[str] = []
        self._tally = Tally()
        self._chosen: object = None
        self._declared: Sequence[str] = ()

    def prefer(self, chosen: object, declared: Sequence[str]) -> None:
        """The reference is the category `chosen`, or else the first of those `declared`, or else the commonest."""
        self._chosen, self._declared = chosen, declared

    def names(self) -> list[str]:
        return [f"{self.column} = {level}" for level in self.levels] + [f"{self.column} is missing"] * self.flagged

    @property
    def width(self) -> int:
        return len(self.levels) + self.flagged

    def learn(self, batch: Batch) -> None:
        self._tally.add(batch.columns[self.column])
        self.entries += len(batch)

    def finish(self) -> None:
        tally, subject = self._tally, f"column {quoted(self.column)}"
        values, counts = tally.result()
        self.spellings = {} if self.as_given else merge_spellings(values, counts, code)
        totals = dict(zip(values.to_pylist(), counts.tolist(), strict=True))
        for spelling, level in self.spellings.items():
            totals[level] += totals.pop(spelling)
        self.levels, self.flagged = sorted(totals), tally.total < self.entries
        self.seen_once = 1 - sum(count for count in totals.values() if count > 1) / max(tally.total, 1)
        if self.spellings:
            self.notes.append(respelt_note(subject, self.spellings))
        if tally.overflowed:
            self.notes.append(f"In {subject}, only the commonest {len(values):,} categories are used.")
        elif twins := look_alikes(pa.array(self.levels, pa.string())):
            self.notes.append(f"In {subject}, {quoted(twins[0])} and {quoted(twins[1])} count as different categories.")
        if self.has_reference and self.levels:
            known = Vocabulary(self.levels, self.spellings)
            at = known.first_of(self._declared)
            if self._chosen is not None:
                at = known.position_of(self._chosen, "The reference", f"the categories of {subject} in the rows used")
            self.reference = max(self.levels, key=totals.__getitem__) if at is None else self.levels[at]
            self.levels.remove(self.reference)
        self._tally = Tally()

    def transform(self, batch: Batch) -> OneHot:
        words = batch.columns[self.column]
        found = self.vocabulary.positions(words.values)
        found = np.where(found == len(self.levels), -1, found)  # the reference
        return OneHot(words.spread(found, len(self.levels) if self.flagged else -1), (len(batch), self.width))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.levels + [self.reference] * bool(self.reference), self.spellings)

    def is_sound(self) -> bool:
        return 0 <= self.seen_once <= 1
