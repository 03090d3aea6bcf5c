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
    if not (count := row_count(size, len(y), len(y) - classes)):
        return np.zeros(len(y), bool)
    mask = ArraySpool(bool)
    for block in stratified_masks(y, classes, count, seed):
        mask.append(block)
    return mask.array()


def row_count(size: float, rows: int, most: int) -> int:
    if not 0 <= size <= most + (size < 1) or (size >= 1 and size % 1):
        raise InputError(f"The test size must be a share below 1 or a number of rows up to {most:,}, not {size:g}.")
    return max(round(size * rows), size > 0) if size < 1 else int(size)


def places_in_line(keys: np.ndarray, are_times: bool, y: np.ndarray, seed: int) -> np.ndarray:
    """Lines the rows up, and gives each the number of rows ahead of its key's. With no key, that is all rows.

    Times go from the latest back. Groups are shuffled so that any stretch of the line has its share of each class.
    """
    has_key = ~np.isnan(keys)
    _, groups, sizes = np.unique(keys[has_key], return_inverse=True, return_counts=True)
    if are_times:
        order = np.arange(len(sizes))[::-1]
    else:
        classes = (y if y.ndim == 1 else _rarest_labels(y)[0])[has_key]
        strata = np.zeros(len(sizes), np.intp)  # a group is drawn as one of its rarest class
        np.maximum.at(strata, groups, np.argsort(np.argsort(-np.bincount(classes), kind="stable"))[classes])
        random = np.random.default_rng(seed)
        order = random.permutation(len(sizes))
        order = order[np.argsort(strata[order], kind="stable")]
        totals, stratum = np.bincount(strata, sizes), strata[order]
        ahead = sizes[order].cumsum() - (totals.cumsum() - totals)[stratum]
        ahead = ahead - sizes[order] * random.random(len(totals))[stratum]
        order = order[np.argsort(ahead / totals[stratum], kind="stable")]
    starts, places = np.empty(len(sizes), np.intp), np.full(len(keys), len(keys))
    starts[order] = sizes[order].cumsum() - sizes[order]
    places[has_key] = starts[groups]
    return places


def nearest_cut(places: np.ndarray, wanted: float) -> int:
    """The place between two keys that has about `wanted` rows ahead of it; 0 if there is none."""
    cuts = np.flatnonzero(np.bincount(places)[1 : len(places)]) + 1
    return int(cuts[np.abs(cuts - wanted).argmin()]) if len(cuts) else 0


def _rarest_labels(y: np.ndarray) -> tuple[np.ndarray, int]:
    """A row with several labels is drawn as one of its rarest, which is the one most easily lost."""
    strata = np.full(len(y), -1)
    for label in np.argsort(-y.sum(axis=0), kind="stable"):
        strata[y[:, label] > 0] = label
    kinds, strata = np.unique(strata, return_inverse=True)
    return strata, len(kinds)
