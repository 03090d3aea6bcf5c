import numpy as np

class Lasso:
    def __init__(
        self,
        x: np.ndarray,
        slope: np.ndarray,
        thresholds: np.ndarray,
        diagonal: np.ndarray,
        blocks: np.ndarray,
        bounds: np.ndarray,
        U: np.ndarray | None,
        V: np.ndarray | None,
    ) -> None: ...
    def minimise(self, accuracy: float) -> None: ...

def gather_blocks(
    matrices: np.ndarray, scales: np.ndarray, chosen: np.ndarray, diagonal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
