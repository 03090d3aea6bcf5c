"""Blocks of features, and how they are put side by side into X."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from ...fastcore import csr_around, fill_rows

DENSE_CELLS_PER_ENTRY = 4  # with more cells for each non-zero, X is sparse
FEW_FEATURES = 32


class OneHot(NamedTuple):
    """Each row has a 1 at its position, or none at -1."""

    positions: np.ndarray
    shape: tuple[int, int]


class Slots(NamedTuple):
    """Slots × rows: each gives its row a value at an index, or nothing at -1. A row's indices rise."""

    indices: np.ndarray
    values: np.ndarray
    shape: tuple[int, int]


type Block = np.ndarray | OneHot | Slots | sparse.csr_array


def suits_sparse(rows: int, width: int, entries: int) -> bool:
    return width > FEW_FEATURES and rows * width > DENSE_CELLS_PER_ENTRY * entries


def compact_matrix(blocks: Sequence[Block]) -> np.ndarray | sparse.csr_array:
    """In whichever layout suits it."""
    slots = sum(1 if isinstance(b, OneHot) else len(b.indices) if isinstance(b, Slots) else b.shape[1] for b in blocks)
    is_sparse = suits_sparse(1, sum(block.shape[1] for block in blocks), slots)
    return (sparse_matrix if is_sparse else dense_matrix)(blocks, np.float64)


def dense_matrix(blocks: Sequence[Block], dtype: DTypeLike) -> np.ndarray:
    rows, width = blocks[0].shape[0], sum(block.shape[1] for block in blocks)
    X, start = np.zeros((rows, width), dtype), 0
    for block in blocks:
        row_starts = np.arange(start, start + X.size, width)
        if isinstance(block, np.ndarray):
            X[:, start : start + block.shape[1]] = block
        elif isinstance(block, OneHot):
            X.ravel()[(row_starts + block.positions)[block.positions >= 0]] = 1
        elif isinstance(block, Slots):
            X.ravel()[(row_starts + block.indices)[block.indices >= 0]] = block.values[block.indices >= 0]
        else:
            X.ravel()[row_starts.repeat(np.diff(block.indptr)) + block.indices] = block.data
        start += block.shape[1]
    return X


def sparse_matrix(blocks: Sequence[Block], dtype: DTypeLike) -> sparse.csr_array:
    runs: list[sparse.csr_array] = []
    for is_sparse, group in groupby(blocks, sparse.issparse):
        neighbours: list = list(group)
        runs += [block.astype(dtype, copy=False) for block in neighbours] if is_sparse else [_csr(neighbours, dtype)]
    return runs[0] if len(runs) == 1 else sparse.hstack(runs, format="csr")


def _csr(blocks: Sequence[np.ndarray | OneHot | Slots], dtype: DTypeLike) -> sparse.csr_array:
    """Every row has the same slots, one for each dense feature and each OneHot. That beats SciPy's stacking."""
    rows, start = blocks[0].shape[0], 0
    zeros, ones = np.broadcast_to(np.int32(0), rows), np.broadcast_to(1.0, rows)
    slots: list[tuple[int, np.ndarray, np.ndarray]] = []
    for block in blocks:
        if isinstance(block, OneHot):
            slots.append((start, block.positions.astype(np.int32, copy=False), ones))
        elif isinstance(block, Slots):
            slots += ((start, *slot) for slot in zip(block.indices, block.values, strict=True))
        else:
            slots += ((at, zeros, values) for at, values in enumerate(block.T, start))
        start += block.shape[1]
    values, indices = np.empty(rows * len(slots), dtype), np.empty(rows * len(slots), np.int32)
    fill_rows(slots, values, indices, starts := np.empty(rows + 1, np.int32))
    return csr_around(values[: starts[-1]], indices[: starts[-1]], starts, start)
