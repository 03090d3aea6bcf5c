import numpy as np

class PenaltyTable:
    def __init__(
        self,
        features: int,
        l1: np.ndarray | float,
        l2: np.ndarray | float,
        lower: np.ndarray | None,
        upper: np.ndarray | None,
        groups: np.ndarray | None,
    ) -> None: ...
    def violations(self, slopes: np.ndarray) -> np.ndarray: ...
    def complete_groups(self, marks: np.ndarray) -> None: ...
