"""From the target column to classes. Labels stay text, as the data spells them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._validation import MAX_CLASSES
from ...errors import InputError, listed, quoted
from ..reading import Batch
from ..reading.cells import flags
from ..values import Vocabulary, Words
from ..values.numbers import TRUTH
from ..values.spellings import NEW, are_booleans, look_alikes, merge_spellings, respelt_note, whole_number
from ..values.words import not_text, read_words, to_words
from .tally import Tally

FEW_VALUES = 20
_is_number = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?").fullmatch


class Labels(NamedTuple):
    """A batch's labels. Where its cells are lists, `rows` says whose each label is. An empty list is an answer too."""

    words: Words
    rows: np.ndarray | None
    is_labelled: np.ndarray

    def per_row(self) -> np.ndarray:
        return self.is_labelled if self.rows is None else np.bincount(self.rows, minlength=len(self.is_labelled))

    @property
    def are_single(self) -> bool:
        return self.rows is None or bool((self.per_row() == self.is_labelled).all())


def read_labels(batch: Batch, target: str) -> Labels:
    cells = batch.columns[target]
    if not isinstance(cells, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        words = read_words(batch, target)
        return Labels(words, None, words.codes >= 0)
    try:
        words = to_words(cells.flatten(), batch.reader.missing)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        raise not_text(batch, target) from None
    rows = np.arange(len(cells)).repeat(pc.list_value_length(cells).fill_null(0).to_numpy())
    filled = np.flatnonzero(words.codes >= 0)
    return Labels(words.take(filled), rows[filled], flags(cells.is_valid()))


class Classes:
    """The labels in a fixed order: by value if all are numbers or truth values, else alphabetical."""

    UNLABELLED, UNKNOWN = -1, -2

    def __init__(
        self, labels: Sequence[str], is_multilabel: bool = False, spellings: Mapping[str, str] | None = None
    ) -> None:
        self.labels, self.is_multilabel = list(labels), is_multilabel
        self.spellings, self.vocabulary = spellings, Vocabulary(labels, spellings)
        self.notes: list[str] = []

    def positions(self, words: Words) -> np.ndarray:
        """Each word's class, UNLABELLED where it is missing, and UNKNOWN where it is none of ours."""
        found = self.vocabulary.positions(words.values)
        return words.spread(np.where(found == NEW, self.UNKNOWN, found).astype(np.int16), self.UNLABELLED)

    def targets(self, labels: Labels) -> np.ndarray:
        """Each row's position or, if `is_multilabel`, rows × classes of 0 or 1."""
        positions, count = self.positions(labels.words), len(labels.is_labelled)
        rows = np.arange(count) if labels.rows is None else labels.rows
        if self.is_multilabel:
            y = np.zeros((count, len(self.labels)), np.int8)
            y[rows[positions >= 0], positions[positions >= 0]] = 1
            return y
        if labels.rows is None:
            return positions
        by_row = np.full(count, self.UNLABELLED, np.int16)
        by_row[rows] = positions
        return by_row


def find_classes(tally: Tally, target: str, as_given: bool, sample: Batch, is_multilabel: bool) -> Classes:
    """Refuses a target that can't be classes. `as_given` means that the user vouches for it, spellings and all."""
    values, counts = tally.result()
    if len(values) > MAX_CLASSES:
        raise _not_classes(target, f"has more than the limit of {MAX_CLASSES:,} classes", sample)
    spellings = {} if as_given else merge_spellings(values, counts, whole_number)
    labels = sorted(label for label in values.to_pylist() if label not in spellings)
    if len(labels) < 2:
        found = f"only the label {quoted(labels[0])}" if labels else "no labels"
        raise _not_classes(target, f"has {found}, and a classifier needs two classes", sample)
    numbers = {label: float(label.replace(",", ".")) for label in labels if _is_number(label)}
    if len(numbers) == len(labels):
        labels.sort(key=numbers.__getitem__)
    elif are_booleans(labels):
        labels.sort(key=lambda label: TRUTH[label.lower()])
    classes, subject = Classes(labels, is_multilabel, spellings), f"the target {quoted(target)}"
    if as_given:
        return classes
    if spellings:
        classes.notes.append(respelt_note(subject, spellings))
    if twins := look_alikes(pa.array(labels)):
        classes.notes.append(f"In {subject}, {quoted(twins[0])} and {quoted(twins[1])} count as different classes.")
    vouch = f" If these are the classes, pass --categorical {quoted(target)}."
    if not is_multilabel and _is_continuous(np.array(list(numbers.values())), len(labels), counts):
        kind = "continuous" if numbers else "like names or free text"
        raise _not_classes(target, f"looks {kind}, with {len(labels):,} different values", sample, vouch)
    words = np.array([not _is_number(label) and label not in spellings for label in values.to_pylist()])
    if counts[words].sum() == 1 and len(numbers) > 1 and counts.sum() > FEW_VALUES:  # such as a row of units
        stray = quoted(values[words.argmax()].as_py())
        raise InputError(f"The target {quoted(target)} holds numbers, but one row has {stray}. Mend that row.{vouch}")
    return classes


def in_chosen_order(classes: Classes, reference: object, positive: object, declared: Sequence[str]) -> Classes:
    """With the `reference` first, or else the first of those `declared`; or the `positive` of two classes second."""
    first = classes.vocabulary.first_of(declared)
    if reference is not None:
        first = classes.vocabulary.position_of(reference, "The reference", "the classes")
    if positive is not None:
        if len(classes.labels) != 2 or classes.is_multilabel:
            raise InputError(f"--positive names one of two classes, but the labels are {listed(classes.labels)}.")
        second = classes.vocabulary.position_of(positive, "The positive class", "the classes")
        if reference is not None and first == second:
            raise InputError(f"{quoted(classes.labels[second])} cannot be both the reference and the positive class.")
        first = 1 - second
    if not first:
        return classes
    labels = list(classes.labels)
    labels.insert(0, labels.pop(first))
    ordered = Classes(labels, classes.is_multilabel, classes.spellings)
    ordered.notes = classes.notes
    return ordered


def _is_continuous(numbers: np.ndarray, classes: int, counts: np.ndarray) -> bool:
    mostly_distinct = 2 * classes > counts.sum()
    if len(numbers) < 0.9 * classes:
        return bool(mostly_distinct and classes > FEW_VALUES)
    if (numbers != np.rint(numbers)).any():
        return bool(mostly_distinct or classes > FEW_VALUES or (classes > 10 and counts.min() == 1))
    are_codes = numbers.min() >= -1 and numbers.max() <= 1.1 * classes
    return bool(classes > FEW_VALUES and (mostly_distinct or (not are_codes and counts.min() <= 2)))


def _not_classes(target: str, problem: str, sample: Batch, advice: str = "") -> InputError:
    sizes = {}
    for name in sample.columns:
        with suppress(InputError):
            sizes[name] = len(read_words(sample, name).values)
    likely = [name for name in sizes if name != target and 2 <= sizes[name] <= min(FEW_VALUES, len(sample) / 2)]
    hint = f" Likely columns for --target: {listed(sorted(likely, key=sizes.__getitem__), 5)}." if likely else ""
    return InputError(f"The target {quoted(target)} {problem}.{hint}{advice}")
