import numpy as np

from .terms import Terms

class Quadratic:
    def minimise(self, accuracy: float, most_sweeps: int = ...) -> tuple[np.ndarray, float]: ...

class BlockQuadratic(Quadratic):
    def __init__(
        self,
        terms: Terms,
        start: np.ndarray,
        gradient: np.ndarray,
        blocks: np.ndarray,
        bounds: np.ndarray,
        U: np.ndarray | None = None,
        V: np.ndarray | None = None,
    ) -> None: ...
    def remainder(self) -> tuple[np.ndarray, float]: ...
