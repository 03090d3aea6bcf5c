from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np

from .data import Data
from .losses import Loss
from .minibatch.rates import Scaling
from .minibatch.settings import Stopping
from .minibatch.trainer import Trainer
from .plan import Plan

class Answer(IntEnum):
    SCORES = 0
    PROBABILITIES = 1
    CHOICES = 2
    LOG_PROBABILITIES = 3

class Form(IntEnum):
    NONE = 0
    DIAGONAL = 1
    SHARED = 2
    BLOCKS = 3
    PAIRS = 4

def aligned_zeros(size: int, dtype: str) -> np.ndarray: ...
def mark_indices(indices: np.ndarray, met: np.ndarray) -> None: ...
def look_up_indices(indices: np.ndarray, table: np.ndarray, out: np.ndarray) -> None: ...
def largest_size(values: np.ndarray) -> float: ...
def is_finite(values: np.ndarray) -> bool: ...
def is_sound(indices: np.ndarray, starts: np.ndarray, features: int, room: int, threads: Callable[[], int]) -> bool: ...
def tally_columns(table: np.ndarray, data: Data, kernel: int) -> None: ...
def longest_row(data: Data, scaling: Scaling) -> float: ...
def summarise_columns(table: np.ndarray, rows: float, columns: np.ndarray | None) -> np.ndarray: ...
def select_columns(X: Any, columns: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def epoch_order(count: int, seed: int, epoch: int, run: int = 1) -> np.ndarray: ...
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
) -> bool: ...
def sum_columns(
    scores: np.ndarray, transposed: Any, plan: Plan, coef: np.ndarray, threads: Callable[[], int]
) -> None: ...

PLAIN_TYPES: tuple[np.dtype, ...]

class Table:
    shape: tuple[int, int]
    dtype: np.dtype
    by_columns: bool
    def __init__(self, source: np.ndarray | list[np.ndarray], dtype: Any) -> None: ...
    def blank_row(self) -> np.ndarray: ...
    def values(self) -> np.ndarray: ...
    def copy(self, threads: Callable[[], int]) -> np.ndarray: ...

class Sweep:
    def __init__(self, data: Data, plan: Plan, loss: int, threads: int, *, differentiate: bool = True) -> None: ...
    def total_loss(self, weights: np.ndarray) -> float: ...
    def total_gradients(self) -> np.ndarray: ...

class Backup:
    def is_finite(self) -> bool: ...
    def restore(self) -> None: ...

class Epochs:
    converged: bool
    finite: bool
    def __init__(
        self, trainer: Trainer, data: Data, stopping: Stopping, validation: Data | None, rate: float, threads: int
    ) -> None: ...
    def run(self, losses: list[float], validation_losses: list[float]) -> bool: ...
    def backup(self) -> Backup: ...
    def take_steps(self) -> float: ...
    def finish(self) -> None: ...

class CurvedSweep:
    def __init__(
        self, data: Data, plan: Plan, loss: Loss, centre: np.ndarray, fit_intercept: bool, threads: int
    ) -> None: ...
    def evaluate(
        self,
        parameters: np.ndarray,
        gradient: np.ndarray,
        form: Form,
        blend: float,
        reach: np.ndarray | None,
        out: np.ndarray | None,
        bends: np.ndarray | None,
    ) -> float: ...

def add_penalty(
    gradient: np.ndarray, weight: float, parameters: np.ndarray, l2: np.ndarray, l1: np.ndarray | None
) -> float: ...
def assemble_softmax(pairs: np.ndarray | None, hessian: np.ndarray) -> None: ...
def gather_blocks(
    matrices: np.ndarray, scales: np.ndarray, chosen: np.ndarray, diagonal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...

class Cholesky:
    least_pivot: float
    def __init__(self, matrices: np.ndarray, extra: np.ndarray, damping: float, threads: int) -> None: ...
    def solve(self, vectors: np.ndarray) -> None: ...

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

class DualEpochs:
    def __init__(self, data: Data, plan: Plan, loss: Loss, state: object) -> None: ...
    def adopt(self, model: np.ndarray) -> None: ...
    def run(self, negligible: float) -> tuple[float, float]: ...
