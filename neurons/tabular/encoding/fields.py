"""Defaults and checks for the arrays that parts store."""

import numpy as np


def nothing() -> np.ndarray:
    return np.zeros(0)


def are_indices(values: np.ndarray, size: int) -> bool:
    return values.dtype.kind == "i" and values.ndim == 1 and bool((np.diff(values, prepend=-1, append=size) > 0).all())
