from collections.abc import Sequence

import numpy as np

from .texts import Texts

class NgramCounter:
    def __init__(self, words: Sequence[int], characters: Sequence[int], most_bits: int) -> None: ...
    def add(self, texts: Texts, threads: int) -> None: ...
    def result(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]: ...
