"""Blocks of features, and how they are put side by side into X."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from ...fastcore import compress_slots, csr_around, scatter_slots

DENSE_CELLS_PER_ENTRY = 4  # with more cells for each non-zero, X is sparse
FEW_FEATURES = 32


class OneHot(NamedTuple):
    """Each row has a 1 at its position, or none at -1."""

    positions: np.ndarray
    shape: tuple[int, int]


class Slots(NamedTuple):
    """Rows × slots: each gives its row a value at an index, or nothing at -1. A row's indices rise."""

    indices: np.ndarray
    values: np.ndarray
    shape: tuple[int, int]


type Slot = tuple[int, np.ndarray | None, np.ndarray | None]  # as the compiled loops take it
type Block = np.ndarray | OneHot | Slots | sparse.csr_array


def suits_sparse(rows: int, width: int, entries: int) -> bool:
    return width > FEW_FEATURES and rows * width > DENSE_CELLS_PER_ENTRY * entries


def compact_matrix(blocks: Sequence[Block]) -> np.ndarray | sparse.csr_array:
    """In whichever layout suits it."""
    slots = sum(
        1 if isinstance(b, OneHot) else b.indices.shape[1] if isinstance(b, Slots) else b.shape[1] for b in blocks
    )
    is_sparse = suits_sparse(1, sum(block.shape[1] for block in blocks), slots)
    return (sparse_matrix if is_sparse else dense_matrix)(blocks, np.float64)


def dense_matrix(blocks: Sequence[Block], dtype: DTypeLike) -> np.ndarray:
    X = np.zeros((blocks[0].shape[0], sum(block.shape[1] for block in blocks)), dtype)
    slots: list[Slot] = []
    for block, start in _with_starts(blocks):
        if isinstance(block, np.ndarray):
            X[:, start : start + block.shape[1]] = block
        elif isinstance(block, OneHot | Slots):
            slots += _slots(block, start)
        else:
            X[np.arange(len(X)).repeat(np.diff(block.indptr)), start + block.indices] = block.data
    scatter_slots(slots, X)
    return X


def sparse_matrix(blocks: Sequence[Block], dtype: DTypeLike) -> sparse.csr_array:
    runs: list[sparse.csr_array] = []
    for is_sparse, group in groupby(blocks, sparse.issparse):
        neighbours: list = list(group)
        runs += [_as_type(block, dtype) for block in neighbours] if is_sparse else [_csr(neighbours, dtype)]
    return runs[0] if len(runs) == 1 else sparse.hstack(runs, format="csr")


def _as_type(block: sparse.csr_array, dtype: DTypeLike) -> sparse.csr_array:
    """SciPy's `astype` would sort each row's indices."""
    return csr_around(block.data.astype(dtype, copy=False), block.indices, block.indptr, block.shape[1])


def _csr(blocks: Sequence[Any], dtype: DTypeLike) -> sparse.csr_array:
    """Every row has the same slots, such as one for each dense feature and each OneHot. That beats SciPy's stacking."""
    rows, slots = blocks[0].shape[0], [slot for placed in _with_starts(blocks) for slot in _slots(*placed)]
    values, indices = np.empty(rows * len(slots), dtype), np.empty(rows * len(slots), np.int32)
    compress_slots(slots, values, indices, starts := np.empty(rows + 1, np.int32))
    return csr_around(values[: starts[-1]], indices[: starts[-1]], starts, sum(block.shape[1] for block in blocks))


def _with_starts(blocks: Sequence[Block]) -> Iterator[tuple[Any, int]]:
    return zip(blocks, accumulate((block.shape[1] for block in blocks), initial=0), strict=False)


def _slots(block: np.ndarray | OneHot | Slots, start: int) -> list[Slot]:
    if isinstance(block, OneHot):
        return [(start, block.positions.astype(np.int32, copy=False), None)]
    if isinstance(block, Slots):
        return [(start, *slot) for slot in zip(block.indices.T, block.values.T, strict=True)]
    return [(at, None, values) for at, values in enumerate(block.T, start)]
