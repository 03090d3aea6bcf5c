"""From the target column to classes. Labels stay text, as the file spells them."""

import re
from collections.abc import Sequence

import numpy as np

from ...errors import InputError, listed, quoted
from ..reading import Batch
from ..reading.cells import Words, whole_number
from .roles import look_alikes
from .tally import Tally

MAX_CLASSES = 10_000
FEW_VALUES = 20
_is_number = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?").fullmatch


class Classes:
    """The labels in a fixed order: by value if all are numbers, else alphabetical. 1, +1 and 1.0 are one label."""

    UNKNOWN = -2

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = list(labels)
        self._positions = {whole_number(label): at for at, label in enumerate(labels)}

    def positions(self, words: Words) -> np.ndarray:
        """Each row's class: -1 where it has no label, and UNKNOWN where the label is none of ours."""
        known = [self._positions.get(whole_number(label), self.UNKNOWN) for label in words.values.to_pylist()]
        return words.spread(np.array(known, np.int16), -1)


def find_classes(tally: Tally, target: str, as_given: bool, sample: Batch) -> Classes:
    """Refuses a target that can't be classes. `as_given` means that the user vouches for it."""
    values, counts = tally.result()
    if len(values) > MAX_CLASSES:
        raise _not_classes(target, f"has more than the limit of {MAX_CLASSES:,} classes", sample)
    spellings = {whole_number(label): label for label in values.take(np.argsort(counts, kind="stable")).to_pylist()}
    labels = sorted(spellings.values())
    if len(labels) < 2:
        found = f"only the label {quoted(labels[0])}" if labels else "no labels"
        raise _not_classes(target, f"has {found}, and a classifier needs two classes", sample)
    numbers = {label: float(label.replace(",", ".")) for label in labels if _is_number(label)}
    if len(numbers) == len(labels):
        labels.sort(key=numbers.__getitem__)
    if as_given:
        return Classes(labels)
    vouch = f" If these are the classes, pass --categorical {quoted(target)}."
    if _is_continuous(np.array(list(numbers.values())), len(labels), counts):
        kind = "continuous" if numbers else "like names or free text"
        raise _not_classes(target, f"looks {kind}, with {len(labels):,} different values", sample, vouch)
    words = np.array([not _is_number(label) for label in values.to_pylist()])
    if counts[words].sum() == 1 and len(numbers) > 1 and counts.sum() > FEW_VALUES:  # such as a row of units
        stray = quoted(values[words.argmax()].as_py())
        raise InputError(f"The target {quoted(target)} holds numbers, but one row has {stray}. Mend that row.{vouch}")
    if twins := look_alikes(labels):
        raise InputError(
            f"The target {quoted(target)} has both {quoted(twins[0])} and {quoted(twins[1])}. Spell them alike.{vouch}"
        )
    return Classes(labels)


def _is_continuous(numbers: np.ndarray, classes: int, counts: np.ndarray) -> bool:
    mostly_distinct = 2 * classes > counts.sum()
    if len(numbers) < 0.9 * classes:
        return bool(mostly_distinct and classes > FEW_VALUES)
    if (numbers != np.rint(numbers)).any():
        return bool(mostly_distinct or classes > FEW_VALUES or (classes > 10 and counts.min() == 1))
    are_codes = numbers.min() >= -1 and numbers.max() <= 1.1 * classes
    return bool(classes > FEW_VALUES and (mostly_distinct or (not are_codes and counts.min() <= 2)))


def _not_classes(target: str, problem: str, sample: Batch, advice: str = "") -> InputError:
    sizes = {name: len(sample.words(name).values) for name in sample.columns if name != target}
    likely = sorted(
        (name for name in sizes if 2 <= sizes[name] <= min(FEW_VALUES, len(sample) / 2)), key=sizes.__getitem__
    )
    hint = f" Likely columns for --target: {listed(likely, 5)}." if likely else ""
    return InputError(f"The target {quoted(target)} {problem}.{hint}{advice}")
