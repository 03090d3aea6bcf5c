import numpy as np

from ..dataset import Dataset
from .column_store import ColumnStore

class SelectedHessian:
    bounds: np.ndarray
    def __init__(
        self,
        data: Dataset,
        outputs: np.ndarray,
        columns: np.ndarray,
        centres: np.ndarray,
        coupled: bool,
        threads: int,
        store: ColumnStore | None = None,
    ) -> None: ...
    def begin(self) -> None: ...
    def finish(self) -> np.ndarray: ...
