"""Choosing the held-out rows."""

import numpy as np

from ..errors import InputError
from ..estimators.holdout import stratified_masks
from .spool import ArraySpool


def hold_out(y: np.ndarray, classes: int, size: float, seed: int) -> np.ndarray:
    """A stratified random mask. `size` is a share below 1, or a number of rows. Each class keeps a training row."""
    if size and y.ndim == 2:
        y, classes = _rarest_labels(y)
    elif y.ndim == 2:
        classes = 1
    if not 0 <= size <= len(y) - classes + (size < 1) or (size >= 1 and size % 1):
        raise InputError(
            f"The test size must be a share below 1 or a number of rows up to {len(y) - classes:,}, not {size:g}."
        )
    if not (count := max(round(size * len(y)), size > 0) if size < 1 else int(size)):
        return np.zeros(len(y), bool)
    mask = ArraySpool(bool)
    for block in stratified_masks(y, classes, count, seed):
        mask.append(block)
    return mask.array()


def _rarest_labels(y: np.ndarray) -> tuple[np.ndarray, int]:
    """A row with several labels is drawn as one of its rarest, which is the one most easily lost."""
    strata = np.full(len(y), -1)
    for label in np.argsort(-y.sum(axis=0), kind="stable"):
        strata[y[:, label] > 0] = label
    kinds, strata = np.unique(strata, return_inverse=True)
    return strata, len(kinds)
