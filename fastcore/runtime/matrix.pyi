from collections.abc import Callable

import numpy as np

def is_sound(indices: np.ndarray, starts: np.ndarray, features: int, room: int, threads: Callable[[], int]) -> bool: ...
