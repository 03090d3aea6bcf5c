import numpy as np

from ..dataset import Dataset

class SelectedHessian:
    block_count: int
    def __init__(
        self,
        data: Dataset,
        outputs: np.ndarray,
        columns: np.ndarray,
        centres: np.ndarray,
        coupled: bool,
        threads: int,
    ) -> None: ...
    def begin(self) -> None: ...
    def finish(self) -> np.ndarray: ...
