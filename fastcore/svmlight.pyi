from typing import NamedTuple

import numpy as np

class Rows(NamedTuple):
    labels: np.ndarray  # NaN where a row has none
    row_lines: np.ndarray  # counted from 0
    values: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    lines: int
    ordered: bool  # each row's indices rise
    brief: bool  # no value has more than about 6 digits, so float32 keeps them all

def parse_svmlight(text: bytes | np.ndarray, max_index: int) -> Rows: ...
def whole_lines(text: bytes | np.ndarray) -> int: ...
