"""Rows that oversampling or a join has copied. They would confirm each other's noise from both sides of any split."""

import math
from collections.abc import Iterable

import numpy as np

from ..values import Words

_FEW_COPIES = 0.1  # of the rows
_LEAST_ORIGINALS = 100
_BEYOND_CHANCE = 5
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def originals(columns: list[np.ndarray | Words], y: np.ndarray) -> tuple[np.ndarray, float]:
    """Which rows repeat no earlier one, and how often such a row occurs. All, and 1, unless there are copies.

    In a table of few and coarse columns, rows are alike by chance, and how often is just what there is to learn.
    """
    codes = [column.codes if isinstance(column, Words) else column for column in columns]
    inputs, labels = _hashed(codes, np.zeros(len(y), np.uint64)), np.atleast_2d(y.T)
    hashes, everyone = _hashed(labels, inputs.copy()), np.ones(len(y), bool)
    if np.mean(np.diff(np.sort(hashes)) == 0) < _FEW_COPIES:
        return everyone, 1
    _, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
    shares = (np.unique_counts(column[firsts]).counts / len(firsts) for column in codes)
    by_chance = len(firsts) * math.prod(share @ share for share in shares)  # twins of a row, if columns are independent
    copies = float(counts.clip(max=np.quantile(counts, 0.99)).mean())
    conflicts = len(firsts) - len(np.unique(inputs[firsts]))  # twins by chance often differ in their label
    minority = len(firsts) - np.unique(labels[:, firsts], axis=1, return_counts=True)[1].max()
    if len(firsts) < _LEAST_ORIGINALS or _BEYOND_CHANCE * by_chance > min(copies - 1, 1) or 3 * conflicts > minority:
        return everyone, 1
    return np.bincount(firsts, minlength=len(y)) > 0, copies


def _hashed(columns: Iterable[np.ndarray], hashes: np.ndarray) -> np.ndarray:
    for column in columns:
        hashes += column.astype(np.float64).view(np.uint64)
        hashes ^= hashes >> 31
        hashes *= _MIXER
    return hashes
