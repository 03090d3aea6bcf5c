"""Training examples, as every solver takes them."""

import mmap
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .loops.selection import look_up_indices, mark_indices

_CACHED_BYTES = 1 << 30  # a memory map beyond this is read as if it came from disk
_RUN_BYTES = 1 << 17


class NotFiniteError(ArithmeticError):
    """A score, loss or weight is NaN or infinite: the caller knows whether X or a setting is to blame."""


def spread_out(count: int, stride: int) -> np.ndarray:
    """One place in each whole stride: not always the first, since rows often come in a repeating pattern."""
    starts = np.arange(count // stride) * stride
    return starts + (starts * 40503 >> 7) % 65521 % stride


def csr_around(values: np.ndarray, indices: np.ndarray, starts: np.ndarray, features: int) -> csr_array:
    """SciPy's constructor would copy views of large arrays, and convert the indices in memory."""
    X = csr_array((len(starts) - 1, features), dtype=values.dtype)
    X.data, X.indices, X.indptr = values, indices, starts
    return X


def rank_table(columns: np.ndarray) -> np.ndarray:
    """For `look_up_indices`: each index's place among these ascending columns, counted from 1, or else 0."""
    ranks = np.zeros(columns.max(initial=0) + 2, np.int32)
    ranks[columns] = np.arange(1, len(columns) + 1)
    return ranks


def occupied_columns(X: Any) -> np.ndarray:
    """The columns of a CSR matrix that hold an entry."""
    met = np.zeros(X.shape[1], bool)
    mark_indices(X.indices[: X.nnz], met.view(np.uint8))
    return np.flatnonzero(met)


def compacted(X: Any, occupied: np.ndarray) -> csr_array:
    """A CSR matrix without its empty columns. Only the indices are copied."""
    places = np.empty(X.nnz, X.indices.dtype)
    look_up_indices(X.indices[: X.nnz], rank_table(occupied), places)
    return csr_around(X.data, places, X.indptr, len(occupied))


def sum_by_class(targets: np.ndarray, weights: np.ndarray | None, classes: int) -> np.ndarray:
    """Σ weight · target, from a class number for each row or from rows × classes."""
    if targets.ndim == 1:
        return np.bincount(targets, weights, classes).astype(float)
    return targets.sum(axis=0, dtype=float) if weights is None else np.einsum("i,ik", weights, targets)


class Dataset:
    """Rows of X with their targets and weights. Nothing is copied or changed.

    X is CSR of float32 or float64, or any float array with contiguous rows. `targets` has an int32 class for each row
    of X, or is rows × outputs in C order, as float64 or uint8. With one output, class 1 is the positive one.
    `rows` (int64) picks rows, and `weights` (float64) has an entry for each picked row. None means all, and ones.
    `offsets` (float64, rows of X × outputs) are added to the scores. Only the exact solvers take them.
    """

    __slots__ = ("X", "count", "offsets", "outputs", "rows", "targets", "total_weight", "weights")

    def __init__(
        self,
        X: Any,
        targets: np.ndarray,
        outputs: int,
        weights: np.ndarray | None = None,
        rows: np.ndarray | None = None,
        offsets: np.ndarray | None = None,
    ) -> None:
        self.X, self.targets, self.outputs, self.weights, self.rows = X, targets, outputs, weights, rows
        self.offsets = offsets
        self.count: int = X.shape[0] if rows is None else len(rows)
        self.total_weight = float(self.count if weights is None else weights.sum())

    @property
    def sparse(self) -> bool:
        return not isinstance(self.X, np.ndarray)

    @property
    def soft(self) -> bool:
        return self.targets.ndim == 2

    @property
    def row_entries(self) -> float:
        """The stored entries of an average row."""
        return self.X.nnz / self.X.shape[0] if self.sparse else self.X.shape[1]

    @property
    def run_length(self) -> int:
        """How many neighbouring rows to read together when rows are taken at random."""
        values = self.X.data if self.sparse else self.X
        owner = values if values.nbytes > _CACHED_BYTES else None
        while isinstance(owner, np.ndarray):
            owner = owner.base
        return max(1, _RUN_BYTES * self.X.shape[0] // values.nbytes) if isinstance(owner, mmap.mmap) else 1

    def subset(self, examples: np.ndarray, weights: np.ndarray | None = None) -> Dataset:
        """These examples alone, with their weights multiplied by `weights`."""
        if self.weights is not None:
            weights = self.weights[examples] * (1 if weights is None else weights)
        rows = np.asarray(examples, np.int64) if self.rows is None else self.rows[examples]
        return Dataset(self.X, self.targets, self.outputs, weights, rows, self.offsets)

    def over(self, X: Any) -> Dataset:
        """The same examples with other columns."""
        return Dataset(X, self.targets, self.outputs, self.weights, self.rows, self.offsets)

    def with_rows(self, X: Any) -> Dataset:
        """The same examples, where X has just one row for each."""
        offsets = self.offsets if self.offsets is None or self.rows is None else self.offsets[self.rows]
        return Dataset(X, self.own_targets(), self.outputs, self.weights, None, offsets)

    def own_targets(self) -> np.ndarray:
        return self.targets if self.rows is None else self.targets[self.rows]

    def class_totals(self) -> np.ndarray:
        """Σ weight · target, for each output."""
        return sum_by_class(self.own_targets(), self.weights, max(self.outputs, 2))[-self.outputs :]
