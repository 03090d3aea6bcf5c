"""The pass that parses a training file: it keeps the labelled rows, and finds the classes and the columns' roles."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...errors import InputError, counted, listed
from ..reading import Batch, Source
from ..spool import ArraySpool, BatchSpool
from .labels import MAX_CLASSES, Classes, find_classes
from .roles import Choices, Profile, Roles, assign_roles
from .tally import Tally


@dataclass
class TrainingSet:
    source: Source
    target: str
    batches: BatchSpool
    classes: Classes
    y: np.ndarray  # each row's position among the classes
    roles: Roles
    unlabelled: int


def read_training_set(
    source: Source, choices: Choices, progress: Callable[[str], None] = lambda _: None
) -> TrainingSet:
    if source.kind == "table" and len(source.names) == 1:
        raise InputError(f"{source.title} has only one column. Pass --separator or --format if it should have more.")
    choices = choices.resolved(source)
    target = str(choices.target)
    names = [name for name in source.names if name not in choices.drop]
    wordy = {target, *choices.categorical, *choices.text}
    while True:
        profiles = {name: Profile(name) for name in names if name != target and name not in choices.text}
        batches, labels, unlabelled = BatchSpool(), Tally(), 0
        sample: Batch | None = None
        for batch in source.batches(names):
            batch.columns[target] = words = batch.words(target)
            sample = sample or batch
            labels.add(words)
            if len(labels.result()[0]) > MAX_CLASSES:
                break
            unlabelled += int(np.count_nonzero(words.codes < 0))
            if batch := batch.take(words.codes >= 0):
                batch.columns = {n: batch.words(n) if n in wordy else batch.numbers_or_words(n) for n in names}
                for name, profile in profiles.items():
                    profile.add(batch.columns[name])
                batches.append(batch)
            progress(f"Reading: {counted(labels.total, 'row')}")
        if sample is None:
            raise InputError(f"{source.title} has no rows.")
        classes = find_classes(labels, target, target in choices.categorical, sample)
        # Where a column's words show only far down, its other cells are needed as they were spelt.
        mixed = {name for name, profile in profiles.items() if profile.number_count and profile.words.total}
        if not mixed:
            break
        wordy |= mixed

    roles = assign_roles(profiles.values(), choices, batches)
    if source.kind == "table" and not (roles.numbers or roles.categories or roles.texts):
        advice = f"{listed(roles.dropped)} left out. Use --text COLUMN for free text, or --keep COLUMN"
        raise InputError(f"{source.title} has no column to learn from: {advice}.")
    y = ArraySpool(np.int16)
    for batch in batches:
        y.append(classes.positions(batch.words(target)))
    return TrainingSet(source, target, batches, classes, y.array(), roles, unlabelled)
