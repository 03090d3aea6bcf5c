"""The rows that a search looks at: all of a small table's, and a sample of a large one's."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ..encoding import Encoding, TrainingSet
from ..encoding.training_set import rows_of
from ..reading import Batch
from ..sampling import FOLDS, Fold
from ..values import Words
from .copies import originals

LEAST_ROWS = 30  # fewer can choose nothing
MAX_ROWS = 50_000
_MOST_CELLS = 5_000_000  # rows × (columns + classes)
_BLOCK_ROWS = 1 << 20


@dataclass
class Sample:
    """A penalty on the summed loss is a prior, so one that suits the sample suits all rows."""

    batch: Batch  # of canonical values
    y: np.ndarray  # with its own numbers for the classes that it has
    classes: np.ndarray  # their positions among the training set's
    rates: np.ndarray  # at which each was sampled
    weights: np.ndarray  # which add up to as many unweighted rows as would tell as much
    unit: float  # what a weight of 1 here stands for
    folds: list[Fold]
    has_keys: bool  # whether its rows belong together, in groups or in time


def draw_sample(data: TrainingSet, encoding: Encoding, held: np.ndarray | None, seed: int) -> Sample | None:
    """None if the rows are too few, or cannot be split.

    Only the commonest classes are thinned: that changes little but the intercepts, and a rare class needs its rows.
    """
    usable = np.ones(len(data.y), bool) if held is None else ~held
    if data.sampling.weights is not None:
        usable &= data.sampling.weights > 0
    size = min(MAX_ROWS, _MOST_CELLS // (len(encoding.schema) + len(data.classes.labels)))
    rates = np.ones(len(data.classes.labels))
    if np.count_nonzero(usable) > size:
        found = thin(usable, data.y, size, seed)
        rates = found if data.y.ndim == 1 else rates
    if np.count_nonzero(usable) < LEAST_ROWS:
        return None
    y, sampling = data.y[usable], data.sampling.take(usable)
    batch = _joined([encoding.canonical(batch) for batch, _ in rows_of(data, ~usable)], encoding.columns)
    is_first, copies = originals([batch.columns[name] for name in encoding.columns], y)
    if copies > 1 and sampling.keys is None:
        batch, y, sampling = batch.take(is_first), y[is_first], sampling.take(is_first)
    else:
        copies = 1
    classes = np.arange(y.shape[1]) if y.ndim == 2 else np.flatnonzero(np.bincount(y))
    y = y if y.ndim == 2 else np.searchsorted(classes, y)
    if len(classes) < 2 or not (folds := sampling.folds(y, FOLDS, seed)):
        return None
    weights = np.ones(len(y)) if sampling.weights is None else sampling.weights / sampling.weights.max()
    kish = weights @ weights / weights.sum()
    unit = float(copies * kish * (1 if sampling.weights is None else sampling.weights.max()))
    return Sample(batch, y, classes, rates[classes], weights / kish, unit, folds, sampling.keys is not None)


def thin(usable: np.ndarray, y: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Leaves about `size` rows usable, and returns the share of each class that stays. Label sets are one class."""
    y = y if y.ndim == 1 else np.broadcast_to(0, len(y))
    blocks = [slice(start, start + _BLOCK_ROWS) for start in range(0, len(y), _BLOCK_ROWS)]
    counts = sum(np.bincount(y[block][usable[block]], minlength=y.max() + 1) for block in blocks)
    rising = np.sort(counts)
    most = ((size - rising.cumsum() + rising) / np.arange(len(rising), 0, -1)).max()  # rows of any one class
    rates, random = np.minimum(most / np.maximum(counts, 1), 1), np.random.default_rng(seed)
    for block in blocks:
        usable[block] &= random.random(len(y[block])) < rates[y[block]]
    return rates


def _joined(batches: list[Batch], names: Iterable[str]) -> Batch:
    def join(runs: list) -> np.ndarray | Words:
        if not isinstance(runs[0], Words):
            return np.concatenate(runs)
        merged = pa.concat_arrays([run.values for run in runs]).dictionary_encode()
        places = np.split(merged.indices.to_numpy(), np.cumsum([len(run.values) for run in runs[:-1]]))
        return Words(
            merged.dictionary, np.concatenate([run.spread(at, -1) for run, at in zip(runs, places, strict=True)])
        )

    if len(batches) == 1:
        return batches[0]
    columns = {name: join([batch.columns[name] for batch in batches]) for name in names}
    return replace(batches[0], columns=columns, rows=np.concatenate([batch.rows for batch in batches]))
