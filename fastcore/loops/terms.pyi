import numpy as np

class Terms:
    def __init__(
        self,
        columns: np.ndarray,
        features: int,
        l1: np.ndarray | float,
        l2: np.ndarray | float,
        lower: np.ndarray | None,
        upper: np.ndarray | None,
        groups: np.ndarray | None,
    ) -> None: ...
    def value(self, weights: np.ndarray) -> float: ...
    def increase(self, weights: np.ndarray, start: np.ndarray) -> float: ...
    def confine(self, weights: np.ndarray, start: np.ndarray) -> None: ...
    def duality_gap(
        self, weights: np.ndarray, products: np.ndarray, rounding: np.ndarray | None, loss: float, loss_gap: float
    ) -> float: ...
