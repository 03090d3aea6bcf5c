from enum import IntEnum

import numpy as np

from ..dataset import Dataset
from ..kernels.plan import Plan
from ..losses import Loss

class Form(IntEnum):
    NONE = 0
    DIAGONAL = 1
    SHARED = 2
    BLOCKS = 3
    PAIRS = 4

class LossCurvature:
    def __init__(
        self, data: Dataset, plan: Plan, loss: Loss, centre: np.ndarray, fit_intercept: bool, threads: int
    ) -> None: ...
    def evaluate(
        self,
        parameters: np.ndarray,
        gradient: np.ndarray,
        form: Form,
        blend: float,
        reach: np.ndarray | None,
        out: np.ndarray | None,
        bends: np.ndarray | None,
    ) -> float: ...

def add_penalty(
    gradient: np.ndarray, weight: float, parameters: np.ndarray, l2: np.ndarray, l1: np.ndarray | None
) -> float: ...
