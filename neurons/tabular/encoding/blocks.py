"""Blocks of features, and how they are put side by side into X."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from ...fastcore import csr_around


class OneHot(NamedTuple):
    """Each row has a 1 at its position, or none at -1."""

    positions: np.ndarray
    shape: tuple[int, int]


type Block = np.ndarray | OneHot | sparse.csr_array


def dense_matrix(blocks: Sequence[Block], dtype: DTypeLike) -> np.ndarray:
    rows, width = blocks[0].shape[0], sum(block.shape[1] for block in blocks)
    X, start = np.zeros((rows, width), dtype), 0
    for block in blocks:
        row_starts = np.arange(start, start + X.size, width)
        if isinstance(block, np.ndarray):
            X[:, start : start + block.shape[1]] = block
        elif isinstance(block, OneHot):
            X.ravel()[(row_starts + block.positions)[block.positions >= 0]] = 1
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


def _csr(blocks: Sequence[np.ndarray | OneHot], dtype: DTypeLike) -> sparse.csr_array:
    """Every row has the same slots, one for each dense feature and each OneHot. That beats SciPy's stacking."""
    rows, slots = blocks[0].shape[0], sum(1 if isinstance(block, OneHot) else block.shape[1] for block in blocks)
    values, indices = np.empty((slots, rows), dtype), np.empty((slots, rows), np.int32)
    slot = start = 0
    for block in blocks:
        if isinstance(block, OneHot):
            values[slot], indices[slot] = block.positions >= 0, start + block.positions
            slot += 1
        else:
            end = slot + block.shape[1]
            values[slot:end], indices[slot:end] = block.T, np.arange(start, start + block.shape[1])[:, None]
            slot = end
        start += block.shape[1]
    matrix = csr_around(values.T.ravel(), indices.T.ravel(), np.arange(rows + 1, dtype=np.int32) * slots, start)
    matrix.eliminate_zeros()
    return matrix
