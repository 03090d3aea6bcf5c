"""The question put to an exact solver, and its answer.

With row weights s and their sum S, the objective is

    Σ s · loss / S  +  Σ_j factor[j] · (l1 · |W[:, j]|₁ + l2 · |W[:, j]|² / 2)
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from ..losses import Loss


def _silent(iteration: int, objective: float) -> None:
    pass


class Problem(NamedTuple):
    loss: Loss
    l2: float
    l1: float
    fit_intercept: bool
    tolerance: float = 1e-4  # the objective must come within this fraction of its minimum
    max_iterations: int = 1000
    factor: np.ndarray | None = None
    progress: Callable[[int, float], None] = _silent  # told each iteration's number and objective
    observe: Callable[[np.ndarray, np.ndarray], None] | None = None  # shown each iteration's weights and intercepts
    thorough: bool = False  # go on past the tolerance, to rounding error
    rough: bool = False  # the answer is only a start for another fit, so a guess at its gap will do
    imbalance: float = 0.005  # allowed in each class's predicted total: half of the 1% that we promise

    def after(self, earlier: Solution) -> Problem:
        """What is left once an earlier stage has used some iterations."""
        done, progress = len(earlier.objectives), self.progress
        return self._replace(
            max_iterations=self.max_iterations - done,
            progress=lambda iteration, value: progress(done + iteration, value),
        )


class Stop(Enum):
    CONVERGED = "converged"
    SEPARABLE = "separable"  # with no penalty, so that there is no minimum
    ITERATIONS = "iterations"
    STALLED = "stalled"  # rounding error hides any further descent


@dataclass
class Solution:
    coef: np.ndarray  # outputs × features, float64
    intercept: np.ndarray
    stop: Stop = Stop.ITERATIONS
    gap: float = np.inf  # an estimate, on the high side, of the fraction by which the objective exceeds its minimum
    objectives: list[float] = field(default_factory=list)  # one for each iteration
    losses: list[float] = field(default_factory=list)  # the same without the penalty
    hint: Any = None  # what the solver learnt that speeds up a nearby problem on the same data

    def after(self, earlier: Solution) -> Solution:
        """Puts an earlier stage's history before its own."""
        self.objectives[:0], self.losses[:0] = earlier.objectives, earlier.losses
        return self
