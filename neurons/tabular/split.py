"""Choosing the held-out rows."""

import numpy as np

from ..errors import InputError
from .spool import ArraySpool

BLOCK_ROWS = 1 << 20


def hold_out(y: np.ndarray, classes: int, size: float, seed: int) -> np.ndarray:
    """A stratified random mask. `size` is a share below 1, or a number of rows. Each class keeps a training row."""
    blocks = [y[start : start + BLOCK_ROWS] for start in range(0, len(y), BLOCK_ROWS)]
    totals = np.sum([np.bincount(block, minlength=classes) for block in blocks], axis=0)
    if not 0 <= size <= len(y) - classes + (size < 1) or (size >= 1 and size % 1):
        raise InputError(
            f"The test size must be a share below 1 or a number of rows up to {len(y) - classes:,}, not {size:g}."
        )
    wanted = _apportion(totals, min(max(round(size * len(y)), size > 0), len(y) - classes) if size < 1 else int(size))
    if not wanted.any():
        return np.zeros(len(y), bool)
    random, mask = np.random.default_rng(seed), ArraySpool(bool)
    seen, taken = np.zeros((2, classes), np.int64)
    for block in blocks:  # each gives its share of every class
        counts = np.bincount(block, minlength=classes)
        seen += counts
        quota = np.rint(wanted * (seen / totals)).astype(np.int64) - taken
        taken += quota
        order = random.permutation(len(block))
        order = order[np.argsort(block[order], kind="stable")]
        held = np.empty(len(block), bool)
        held[order] = np.arange(len(block)) < np.repeat(counts.cumsum() - counts + quota, counts)
        mask.append(held)
    return mask.array()


def _apportion(totals: np.ndarray, rows: int) -> np.ndarray:
    """Shares out the rows by largest remainder."""
    fair = totals * (rows / totals.sum())
    wanted = np.minimum(fair.astype(np.int64), totals - 1)
    while short := rows - wanted.sum():
        with_room = np.flatnonzero(wanted < totals - 1)
        wanted[with_room[np.argsort((wanted - fair)[with_room], kind="stable")[:short]]] += 1
    return wanted
