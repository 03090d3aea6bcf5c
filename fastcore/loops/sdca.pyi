import numpy as np

from ..dataset import Dataset
from ..kernels.plan import Plan
from ..losses import Loss

class DualEpochs:
    def __init__(self, data: Dataset, plan: Plan, loss: Loss, state: object) -> None: ...
    def adopt(self, model: np.ndarray) -> None: ...
    def run(self, negligible: float) -> tuple[float, float]: ...
