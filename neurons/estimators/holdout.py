"""The stratified split, for a minibatch fit's validation rows and for the test rows of `train`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ..fastcore import Dataset

_BLOCK_ROWS = 1 << 20


def stratified_masks(y: np.ndarray, classes: int, count: int, seed: int) -> Iterator[np.ndarray]:
    """Draws `count` rows, shared fairly among the classes, or as many as leave each class a row.

    y holds class numbers. The mask comes a block at a time, so that neither need be in memory.
    """
    blocks = [y[start : start + _BLOCK_ROWS] for start in range(0, len(y), _BLOCK_ROWS)]
    totals = np.sum([np.bincount(block, minlength=classes) for block in blocks], axis=0)
    wanted, random = _apportion(totals, count), np.random.default_rng(seed)
    seen, taken = np.zeros((2, classes), np.int64)
    for block in blocks:  # each gives its share of every class
        counts = np.bincount(block, minlength=classes)
        seen += counts
        quota = np.rint(wanted * (seen / np.maximum(totals, 1))).astype(np.int64) - taken
        taken += quota
        order = random.permutation(len(block))
        order = order[np.argsort(block[order], kind="stable")]
        held = np.empty(len(block), bool)
        held[order] = np.arange(len(block)) < np.repeat(counts.cumsum() - counts + quota, counts)
        yield held


def _apportion(totals: np.ndarray, count: int) -> np.ndarray:
    """By largest remainder."""
    room = np.maximum(totals - 1, 0)
    count = min(count, room.sum())
    fair = totals * (count / totals.sum())
    wanted = np.minimum(fair.astype(np.int64), room)
    while short := count - wanted.sum():
        with_room = np.flatnonzero(wanted < room)
        wanted[with_room[np.argsort((wanted - fair)[with_room], kind="stable")[:short]]] += 1
    return wanted


def hold_out(data: Dataset, fraction: float, seed: int) -> tuple[Dataset, Dataset]:
    """The training rows, and the validation rows: a share of those with any weight."""
    rows = np.arange(data.count) if data.weights is None else np.flatnonzero(data.weights)
    y = np.zeros(len(rows), np.int32) if data.soft else data.targets[rows]
    held = rows[np.concatenate([*stratified_masks(y, int(y.max()) + 1, int(np.ceil(fraction * len(y))), seed)])]
    if not len(held):
        raise ValueError("early_stopping needs a class with at least 2 rows to hold one out, or else X_val and y_val.")
    return data.subset(np.delete(np.arange(data.count), held)), data.subset(held)


def laid_out_like(X: Any, model: Any) -> Any:
    """The epoch loop scores validation rows with the training rows' weights, whose layout follows theirs."""
    if sparse.issparse(model) != sparse.issparse(X):
        X = X.toarray() if sparse.issparse(X) else sparse.csr_array(X)
    return X.astype(model.dtype, copy=False)
