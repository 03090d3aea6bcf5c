"""The pass that reads the training data: it keeps the labelled rows, and finds the classes and the columns' roles."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ...errors import InputError, counted, listed, quoted
from ..reading import Batch, Source
from ..sampling import Sampling
from ..spool import ArraySpool, BatchSpool
from ..values import Words, canonical
from ..values.column import WORDY_ROLES
from ..values.words import declared_order, read_words
from .choices import Choices
from .design import read_sampling, read_weights
from .labels import MAX_CLASSES, Classes, find_classes, in_chosen_order, read_labels
from .profile import Profile
from .roles import Roles, assign_roles
from .tally import Tally

MAX_LABEL_CELLS = 1_000_000_000  # rows × labels of a multilabel target
_ROWS_FOR_THREADS = 20_000
_ADVICE = " Mend the cell, or pass --missing WORD, --categorical COLUMN or --drop COLUMN."


@dataclass
class TrainingSet:
    source: Source
    choices: Choices  # resolved
    batches: BatchSpool  # of canonical values
    classes: Classes
    y: np.ndarray  # each row's position among the classes or, with several labels to a row, rows × classes of 0 or 1
    roles: Roles
    unlabelled: int
    sampling: Sampling = field(default_factory=Sampling)


def rows_of(data: TrainingSet, held: np.ndarray | None, are_held: bool = False) -> Iterator[tuple[Batch, np.ndarray]]:
    end = 0
    for batch in data.batches:
        start, end = end, end + len(batch)
        mask = np.ones(len(batch), bool) if held is None else held[start:end] == are_held
        if (weights := data.sampling.weights) is not None:
            batch = replace(batch, weights=weights[start:end])
        if mask.any():
            yield batch.take(mask), data.y[start:end][mask]


def read_training_set(
    source: Source,
    choices: Choices,
    progress: Callable[[str], None] = lambda _: None,
    given: tuple[Classes, np.ndarray] | None = None,
    for_summary: bool = False,
) -> TrainingSet:
    """The classes and y come from the target column, unless they are `given`. Rows of no weight are left out.

    `for_summary`, a weight may be missing, and the first class is the first that the source declares.
    """
    if source.kind == "table" and len(source.names) == 1 and not given:
        advice = (
            ""
            if source.is_in_memory
            else " ".join(["", *source.notes]) or " Pass --separator or --format if it has more."
        )
        raise InputError(f"{source.title} has only one column.{advice}")
    if source.is_in_memory and not source.names:
        raise InputError(f"{source.title} is empty.")
    choices = choices.resolved(source, has_target=not given)
    wordy = [*choices.categorical, *choices.reference, *filter(None, choices.design)]
    seen = _Pass(source, choices, wordy, True, for_summary).run(progress)
    while (mixed := [profile.name for profile in seen.profiles if profile.is_mixed]) or seen.batches.has_rounded:
        rounds = seen.rounds and not seen.batches.has_rounded
        seen = _Pass(source, choices, [*seen.wordy, *mixed], rounds, for_summary)
        seen.run(progress)

    classes, y = given or seen.classes_and_y()
    sampling = read_sampling(seen.batches, {profile.name: profile for profile in seen.profiles}, choices, source)
    # A group's name says nothing of a new group, but a date has a trend and cycles.
    groups = {None if sampling.are_times else choices.split_by: "--split-by", choices.clusters: "--clusters"}
    inputs = (*choices.keep, *choices.categorical, *choices.reference, *choices.text)
    unused = {name: flag for name, flag in (groups | {choices.weight: "--weight"}).items() if name not in inputs}
    profiles = [profile for profile in seen.profiles if profile.name not in (*unused, *choices.drop, *choices.text)]
    roles = assign_roles(profiles, choices, source)
    roles.dropped |= {name: flag for name, flag in unused.items() if name is not None}
    roles.orders = seen.orders
    roles.notes += [f"Left out {counted(seen.weightless, 'row')} of weight 0."] * bool(seen.weightless)
    if source.kind == "table" and not roles.columns:
        advice = f"{listed(roles.dropped)} left out. Use --text COLUMN for free text, or --keep COLUMN"
        raise InputError(f"{source.title} has no column to learn from: {advice}.")
    return TrainingSet(source, choices, _in_canonical_form(seen, roles), classes, y, roles, seen.unlabelled, sampling)


class _Pass:
    """One reading of the source. `wordy` columns are kept as words, and `rounds` is as in `BatchSpool`."""

    def __init__(self, source: Source, choices: Choices, wordy: Sequence[str], rounds: bool, for_summary: bool) -> None:
        self.source, self.choices, self.wordy, self.rounds = source, choices, wordy, rounds
        self.for_summary, self.weightless = for_summary, 0
        self.orders: dict[str, list[str]] = {}
        self.names = [name for name in source.names if name not in choices.drop or name in choices.design]
        texts = set(choices.text) - set(choices.design)
        undecided = [name for name in self.names if name not in (choices.target, choices.weight, *texts)]
        self.profiles = [Profile(name, name in wordy) for name in undecided]
        self.batches = BatchSpool(source.is_in_memory, rounds)
        self.labels, self.unlabelled, self.is_multilabel = Tally(), 0, False
        self.rows = 0
        self._sample: Batch | None = None

    def run(self, progress: Callable[[str], None]) -> _Pass:
        for batch in self.source.batches(self.names):
            if self._sample is None and self.for_summary:
                self.orders = {name: declared_order(batch, name) for name in self.names}
            self._sample = self._sample or batch
            if self.choices.weight is not None:
                batch = self._weighty(batch, self.choices.weight)
            if self.choices.target is not None:
                batch = self._labelled(batch, self.choices.target)
            if len(self.labels.result()[0]) > MAX_CLASSES or self.batches.has_rounded:
                break
            if batch:
                self._keep(batch)
            progress(f"Reading: {counted(self.rows, 'row')}")
        if self._sample is None:
            raise InputError(f"{self.source.title} has no rows.")
        if self.weightless and not self.rows:
            raise InputError(f"{self.source.title} has no labelled row whose weight is above 0.")
        return self

    def _weighty(self, batch: Batch, name: str) -> Batch:
        weights = read_weights(batch, name, may_be_missing=True)
        batch = replace(batch, columns=batch.columns | {name: weights})
        if not self.for_summary and np.isnan(weights).any():  # a row with no label needs no weight
            read_weights(batch.take(read_labels(batch, str(self.choices.target)).is_labelled), name)
        self.weightless += int(np.count_nonzero(weights == 0))
        return batch.take(weights != 0)

    def _labelled(self, batch: Batch, target: str) -> Batch:
        labels = read_labels(batch, target)
        self.labels.add(labels.words)
        self.unlabelled += int(np.count_nonzero(~labels.is_labelled))
        self.is_multilabel |= not labels.are_single
        if labels.rows is None:
            batch.columns[target] = labels.words
        return batch.take(labels.is_labelled)

    def _keep(self, batch: Batch) -> None:
        types = [batch.columns[profile.name].type for profile in self.profiles] if batch.reader.is_typed else []
        has_numbers = any(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in types)
        each = self.source.map if len(batch) >= _ROWS_FOR_THREADS else map
        columns = dict(each(lambda profile: (profile.name, profile.add(batch, has_numbers)), self.profiles))
        columns |= {name: read_words(batch, name) for name in self.choices.text}
        self.batches.append(replace(batch, columns=batch.columns | columns))
        self.rows += len(batch)

    def classes_and_y(self) -> tuple[Classes, np.ndarray]:
        target = str(self.choices.target)
        assert self._sample is not None
        classes = find_classes(
            self.labels, target, target in self.choices.categorical, self._sample, self.is_multilabel
        )
        classes = in_chosen_order(
            classes, self.choices.reference.get(target), self.choices.positive, self.orders.get(target, ())
        )
        if self.is_multilabel and self.rows * len(classes.labels) > MAX_LABEL_CELLS:
            raise InputError(
                f"The target {quoted(target)} has {self.rows:,} rows × {len(classes.labels):,} labels, which exceeds "
                f"the limit of {MAX_LABEL_CELLS:,}."
            )
        y = ArraySpool(np.int8 if self.is_multilabel else np.int16, self.source.is_in_memory)
        for batch in self.batches:
            y.append(classes.targets(read_labels(batch, target)))
        return classes, y.array().reshape(self.rows, -1) if self.is_multilabel else y.array()


def _in_canonical_form(seen: _Pass, roles: Roles) -> BatchSpool:
    """Numbers and dates that were kept as words are parsed once, here, in place of in every later pass."""
    wordy = {profile.name for profile in seen.profiles if profile.words.total}
    if all(column.role in WORDY_ROLES or column.name not in wordy for column in roles.columns):
        return seen.batches
    batches = BatchSpool(seen.source.is_in_memory)
    for batch in seen.batches:
        columns: dict[str, np.ndarray | Words] = {c.name: canonical(batch, c, _ADVICE) for c in roles.columns}
        batches.append(replace(batch, columns=columns))
    return batches
