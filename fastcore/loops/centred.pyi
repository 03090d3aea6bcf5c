import numpy as np

from ..dataset import Dataset
from ..kernels.plan import Plan
from ..losses import Loss
from .passes import LossGradient

class DualPoint(LossGradient):
    def __init__(
        self,
        data: Dataset,
        plan: Plan,
        loss: Loss,
        centre: np.ndarray,
        fit_intercept: bool,
        threads: int,
        duals: np.ndarray | None = None,
    ) -> None: ...
    def evaluate(
        self, parameters: np.ndarray, steps: np.ndarray, products: np.ndarray, squares: np.ndarray
    ) -> tuple[float, float, float]: ...
    def evaluate_given(self, weights: np.ndarray) -> tuple[float, float, np.ndarray]: ...

def make_feasible(data: Dataset, plan: Plan, loss: Loss, duals: np.ndarray) -> float: ...
