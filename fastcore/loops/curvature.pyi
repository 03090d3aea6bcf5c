from enum import IntEnum

import numpy as np

from ..dataset import Dataset
from ..kernels.plan import Plan
from ..losses import Loss
from .hessian import SelectedHessian

class Form(IntEnum):
    NONE = 0
    DIAGONAL = 1
    SHARED = 2
    BLOCKS = 3
    PAIRS = 4
    EXACT = 5

class LossCurvature:
    def __init__(
        self, data: Dataset, plan: Plan, loss: Loss, centre: np.ndarray, fit_intercept: bool, threads: int
    ) -> None: ...
    def evaluate(
        self,
        parameters: np.ndarray,
        gradient: np.ndarray,
        form: Form = ...,
        totals: np.ndarray | None = None,
        out: np.ndarray | None = None,
        reach: np.ndarray | None = None,
        selected: SelectedHessian | None = None,
        blend: float = 0,
    ) -> float: ...
