from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np

from ..kernels.plan import Plan

class Answer(IntEnum):
    SCORES = 0
    PROBABILITIES = 1
    CHOICES = 2
    LOG_PROBABILITIES = 3

def predict_into(
    out: np.ndarray,
    X: Any,
    rows: np.ndarray | None,
    plan: Plan,
    coef: np.ndarray,
    intercept: np.ndarray,
    answer: Answer,
    product: int,
    link: int,
    threads: Callable[[], int],
    offsets: np.ndarray | None = None,
) -> bool: ...
def sum_columns(
    scores: np.ndarray, transposed: Any, plan: Plan, coef: np.ndarray, threads: Callable[[], int]
) -> None: ...
