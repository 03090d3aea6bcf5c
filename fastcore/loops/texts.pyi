from collections.abc import Iterable

import numpy as np

class Texts:
    count: int
    @staticmethod
    def of_strings(strings: Iterable[str]) -> Texts: ...
    @staticmethod
    def of_buffers(data: np.ndarray, offsets: np.ndarray, picks: np.ndarray) -> Texts: ...
