"""What the caller chooses about a minibatch fit."""

from typing import NamedTuple

import numpy as np


class Settings(NamedTuple):
    rule: str  # "sgd", "momentum" or "adam"
    batch_size: int
    rate: float | None  # None: chosen from the data, with a scale and shift for each column
    schedule: str  # "constant", "invsqrt" or "cosine"
    momentum: float
    l2: float
    l1: float
    factor: np.ndarray | None  # multiplies each feature's penalty
    fit_intercept: bool
    shuffle: bool
    average_from: int  # the rows seen when averaging begins, or -1 for never


class Stopping(NamedTuple):
    epochs: int
    tolerance: float | None = None  # None runs every epoch
    patience: int = 0
    keeps_best: bool = False  # judge by the validation loss, and end on the best epoch
