import numpy as np

def parse_svmlight(
    lines: bytes, first_line: int, max_index: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]: ...
