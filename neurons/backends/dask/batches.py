"""Pairs each partition of X with its rows of y, the weights and the offset: by position, however those are cut."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from dask.delayed import Delayed
from dask.sizeof import sizeof
from dask.task_spec import List, Task, TaskRef
from scipy import sparse
from sklearn.utils.validation import validate_data

from ..._validation import is_dask
from .partitions import Partitions, aligned


@dataclass
class Batch:
    """The rows of one partition."""

    X: Any
    y: Any
    weights: Any
    offset: Any
    number: int
    first_row: int | None  # None if the partitions' lengths are unknown

    def __sizeof__(self) -> int:
        """Tells Dask what it would cost to move the batch, and what spilling it would free."""
        return sizeof([self.X, self.y, self.weights, self.offset])

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(aligned(state))

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            start = "" if self.first_row is None else f", whose row 0 is row {self.first_row} of the whole"
            raise ValueError(f"In partition {self.number}{start}: {error}") from None


def check_columns(estimator: Any, X: Any, *, reset: bool) -> None:
    """Records or checks the number and the names of X's columns, which Dask knows without reading a row."""
    _require_collection(X, "X")
    if X.ndim != 2:
        raise ValueError(f"X must be 2-D, rows × features, but it is {X.ndim}-D.")
    if isinstance(X, da.Array) and math.isnan(X.shape[1]):
        raise ValueError("The number of X's columns is unknown: call X.compute_chunk_sizes() first.")
    header = np.empty((0, X.shape[1])) if isinstance(X, da.Array) else X._meta
    if not header.shape[1]:
        raise ValueError("X has 0 features, while a minimum of 1 is required.")
    validate_data(estimator, header, reset=reset, skip_check_array=True)


def unlabelled_batches(X: da.Array, n_jobs: int | None) -> Partitions:
    """A batch for every partition. Nothing is computed."""
    starts = [None if math.isnan(start) else int(start) for start in np.cumsum((0, *X.chunks[0]))]
    items = [Task(None, Batch, rows, None, None, None, at, starts[at]) for at, rows in enumerate(_partitions(X))]
    return Partitions(items, [X], n_jobs)


def labelled_batches(X: Any, y: Any, sample_weight: Any, offset: Any, n_jobs: int | None) -> Partitions:
    """A batch for every partition that has rows."""
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    return paired_batches(X, y, sample_weight, offset, n_jobs, keep_empty=False)


def paired_batches(X: Any, y: Any, sample_weight: Any, offset: Any, n_jobs: int | None, keep_empty: bool) -> Partitions:
    given = {"X": X, "y": y, "sample_weight": sample_weight, "offset": offset}
    remote = _with_fixed_rows({name: value for name, value in given.items() if is_dask(value)})
    bounds = {name: np.cumsum([0, *lengths]).tolist() for name, lengths in _lengths(remote, n_jobs).items()}
    if not (bounds["X"][-1] or keep_empty):
        raise ValueError("X has 0 rows, while a minimum of 1 is required.")
    spans = list(pairwise(bounds["X"]))
    columns = [_partitions(remote["X"])]
    for name in ("y", "sample_weight", "offset"):
        if name in remote:
            _require_rows(name, bounds[name][-1], bounds["X"][-1])
            columns.append(_cut_remote(_partitions(remote[name]), bounds[name], spans))
        else:
            columns.append(_cut_local(given[name], name, spans))
    items = [
        Task(None, Batch, *(column[number] for column in columns), number, start)
        for number, (start, stop) in enumerate(spans)
        if start < stop or keep_empty
    ]
    return Partitions(items, list(remote.values()), n_jobs)


def _require_collection(value: Any, name: str) -> None:
    if not hasattr(value, "ndim") or isinstance(value, Delayed):  # which pretends to have every attribute
        raise TypeError(f"{name} must be a Dask array, DataFrame or Series, but it is a {type(value).__name__}.")


def _require_rows(name: str, rows: int, wanted: int) -> None:
    if rows != wanted:
        raise ValueError(f"X and {name} have inconsistent numbers of samples: {wanted} and {rows}.")


def _with_fixed_rows(collections: dict[str, Any]) -> dict[str, Any]:
    """Persists what has to be counted before it is read, so that it is computed once.

    Tables are persisted together: apart, each would get its own copy of a shuffle or join, with its own order of rows.
    """
    for name, collection in collections.items():
        _require_collection(collection, name)
        if not collection.ndim:
            raise ValueError(f"A Dask {name} must have an entry for each row of X, but it is a scalar.")
    arrays = {name: value for name, value in collections.items() if isinstance(value, da.Array)}
    tables = {name: value for name, value in collections.items() if name not in arrays}
    if not tables and not any(math.isnan(array.shape[0]) for array in arrays.values()):
        return collections
    return {**dask.persist(tables)[0], **dask.persist(arrays)[0]}


def _declared_lengths(collection: Any) -> tuple[float, ...]:
    return collection.chunks[0] if isinstance(collection, da.Array) else (math.nan,) * collection.npartitions


def _lengths(collections: dict[str, Any], n_jobs: int | None) -> dict[str, list[int]]:
    """The rows in each partition. All the unknown ones are counted in one round."""
    lengths: dict[str, Any] = {name: _declared_lengths(value) for name, value in collections.items()}
    unknown = [name for name in collections if math.isnan(sum(lengths[name]))]
    if unknown:
        partitions = [partition for name in unknown for partition in _partitions(collections[name])]
        counts = iter(Partitions(partitions, list(collections.values()), n_jobs).map(_height).gather())
        lengths |= {name: [next(counts) for _ in lengths[name]] for name in unknown}
    return lengths


def _partitions(collection: Any) -> list[Task]:
    """An array's chunks that lie side by side make one partition."""
    return [Task(None, _side_by_side, *map(TaskRef, flatten([keys]))) for keys in collection.__dask_keys__()]


def _cut_remote(partitions: list[Task], bounds: list[int], spans: list[tuple[int, int]]) -> list[Task]:
    def cut(start: int, stop: int) -> Task:
        holders = range(int(np.searchsorted(bounds, start, "right")) - 1, int(np.searchsorted(bounds, stop)))
        filled = [at for at in holders if bounds[at] < bounds[at + 1]]
        pieces = [Task(None, _rows, partitions[at], max(start - bounds[at], 0), stop - bounds[at]) for at in filled]
        return Task(None, _stack, List(*pieces))

    return [cut(*span) for span in spans]


def _cut_local(values: Any, name: str, spans: list[tuple[int, int]]) -> list[Any]:
    if values is None or np.isscalar(values):
        return [values] * len(spans)
    values = values if sparse.issparse(values) else np.asarray(values)
    _require_rows(name, values.shape[0] if values.ndim else 1, spans[-1][1])
    return [_rows(values, *span) for span in spans]


# These run on the workers.


def _height(partition: Any) -> int:
    return partition.shape[0]


def _side_by_side(*chunks: Any) -> Any:
    # The `sparse` package's arrays are Dask's usual sparse chunks.
    chunks = tuple(chunk.to_scipy_sparse() if hasattr(chunk, "to_scipy_sparse") else chunk for chunk in chunks)
    if len(chunks) == 1:
        return chunks[0]
    return sparse.hstack(chunks, "csr") if any(map(sparse.issparse, chunks)) else np.hstack(chunks)


def _rows(values: Any, start: int, stop: int) -> Any:
    return (values.tocsr() if sparse.issparse(values) else getattr(values, "iloc", values))[start:stop]


def _stack(pieces: list[Any]) -> Any:
    if len(pieces) < 2:
        return pieces[0] if pieces else None
    return sparse.vstack(pieces, "csr") if sparse.issparse(pieces[0]) else np.concatenate(pieces)
