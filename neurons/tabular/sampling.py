"""How the training rows came about: what each weighs, and which belong together. Every split follows from that."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ..errors import InputError, counted, quoted
from . import split

FOLDS = 5  # scikit-learn's default

type Fold = tuple[np.ndarray, np.ndarray]  # the numbers of its training rows, and of its validation rows


@dataclass(frozen=True, eq=False)
class Sampling:
    """Each array has an entry for each row. In all splits, each class keeps a training row."""

    weights: np.ndarray | None = None
    keys: np.ndarray | None = None  # rows with one key stay on one side of a split; NaN on the training side
    are_times: bool = False  # whether the highest keys are to be held out, or random ones
    key_column: str = ""
    clusters: np.ndarray | None = None  # for a summary; NaN where it is unknown

    def take(self, rows: np.ndarray | None) -> Sampling:
        """For the rows of a mask, or with these numbers; None is all."""
        if rows is None:
            return self
        weights, keys, clusters = (of if of is None else of[rows] for of in (self.weights, self.keys, self.clusters))
        return replace(self, weights=weights, keys=keys, clusters=clusters)

    def hold_out(self, y: np.ndarray, size: float, seed: int) -> np.ndarray:
        """A mask of about `size` rows, which is a share below 1 or a number. Without keys, it is stratified."""
        if self.keys is None or not size:
            return split.hold_out(y, int(y.max()) + 1, size, seed)
        places = split.places_in_line(self.keys, self.are_times, y, seed)
        held = self._sparing_classes(places < split.nearest_cut(places, split.row_count(size, len(y), len(y) - 1)), y)
        if not held.any():
            raise InputError(
                f"Column {quoted(self.key_column)} has too few different values to hold some out and leave each "
                "class a training row. Give --split-by another column."
            )
        return held

    def folds(self, y: np.ndarray, count: int, seed: int) -> list[Fold]:
        """Up to `count`, and none if the rows cannot be split.

        Times give the later half in parts, the latest first, each with only the rows before it to train on.
        """
        keys = np.arange(len(y), dtype=float) if self.keys is None else self.keys
        places = split.places_in_line(keys, self.are_times, y, seed)
        end = np.count_nonzero(places < len(y)) / (2 if self.are_times else 1)
        cuts = [0, *(split.nearest_cut(places, end * part / count) for part in range(1, count + 1))]
        cuts[-1] = cuts[-1] if self.are_times else len(y)
        folds = []
        for start, stop in pairwise(cuts):
            is_withheld = self._sparing_classes((places < stop) & (self.are_times | (places >= start)), y)
            if len(validation := np.flatnonzero(is_withheld & (places >= start))):
                folds.append((np.flatnonzero(~is_withheld), validation))
        return folds

    def describe(self, held: np.ndarray) -> list[str]:
        """Notes on a split by keys."""
        if self.keys is None or not held.any():
            return []
        column, count = quoted(self.key_column), len(np.unique(self.keys[held]))
        if self.are_times:
            notes = [f"Held out the rows with the latest {counted(count, 'value')} of {column}."]
            if late := np.count_nonzero(self.keys[~held] >= self.keys[held].min()):
                notes.append(f"Trained on {counted(int(late), 'row')} from that time, each the first of a new class.")
        else:
            notes = [f"Held out {counted(count, 'whole group')} of {column}."]
        if keyless := np.count_nonzero(np.isnan(self.keys)):
            notes.append(f"Trained on {counted(int(keyless), 'row')} with no value in {column}.")
        return notes

    def _sparing_classes(self, held: np.ndarray, y: np.ndarray) -> np.ndarray:
        """A class that would have no training row gets its earliest, or one of its groups."""
        if y.ndim == 2:
            return held
        counts = np.bincount(y)
        for label in np.flatnonzero((np.bincount(y[held], minlength=len(counts)) == counts) & (counts > 0)):
            rows = np.flatnonzero(y == label)
            if held[rows].all():  # a group spared for another class may have held it too
                row = rows[0] if self.keys is None else rows[self.keys[rows].argmin()]
                held[row if self.keys is None or self.are_times else self.keys == self.keys[row]] = False
        return held
