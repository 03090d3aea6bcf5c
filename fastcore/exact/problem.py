"""The question put to an exact solver, and its answer.

With row weights s, the objective is  Σ s · loss(W x + b + offset)  +  penalty(W).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from ..losses import Loss
from ..penalties import Penalty
from .stopping import excess, relative_gap


def _silent(iteration: int, objective: float) -> None:
    pass


class Problem(NamedTuple):
    loss: Loss
    penalty: Penalty
    fit_intercept: bool
    tolerance: float = 1e-4  # the objective must come within this fraction of its minimum,
    max_iterations: int = 1000
    progress: Callable[[int, float], None] = _silent  # told each iteration's number and mean objective
    observe: Callable[[np.ndarray, np.ndarray], None] | None = None  # shown each iteration's weights and intercepts
    largest_gap: float = math.inf  # and within this much of it
    imbalance: float = 0.005  # allowed in each class's predicted total: half of the 1% that we promise
    thorough: bool = False  # go on to rounding error before proving anything
    rough: bool = False  # the answer is only a start for another fit, and needs no proof


class Stop(Enum):
    CONVERGED = "converged"
    ESTIMATED = "estimated"  # converged, by an estimate: the unpenalised weights are too many for a proof
    SEPARABLE = "separable"  # by unpenalised weights, so that there is no minimum
    ITERATIONS = "iterations"
    STALLED = "stalled"  # no step makes progress


@dataclass(slots=True)
class Solution:
    """A solver improves one of these in place. As a start, only the first two fields and the hint count."""

    coef: np.ndarray  # outputs × features, float64
    intercept: np.ndarray
    total_weight: float = 1.0
    objective: float = math.inf
    lower_bound: float = 0.0  # on the minimum, from a feasible dual point. No loss or penalty is below 0
    stop: Stop = Stop.ITERATIONS
    objectives: list[float] = field(default_factory=list)  # for each iteration, over the total weight
    losses: list[float] = field(default_factory=list)  # the same without the penalty
    methods: list[str] = field(default_factory=list)  # that have worked on it
    separating: list[int] = field(default_factory=list)  # the columns to blame for `Stop.SEPARABLE`, the worst first
    hint: Any = None  # what the solver learnt that speeds up a nearby problem on the same data

    @property
    def converged(self) -> bool:
        return self.stop in (Stop.CONVERGED, Stop.ESTIMATED)

    @property
    def excess(self) -> float:
        return excess(self.objective, self.lower_bound, self.total_weight)

    @property
    def gap(self) -> float:
        """The excess as a fraction of the minimum. NaN if the solver stopped on an estimate."""
        if self.stop is Stop.ESTIMATED:
            return math.nan
        return relative_gap(self.objective, self.lower_bound, self.total_weight)

    def record(self, problem: Problem, loss: float, model: Callable[[], tuple[np.ndarray, np.ndarray]]) -> None:
        """Notes an iteration that has reached `objective`. `model` gives its weights and intercepts, if wanted."""
        self.objectives.append(self.objective / self.total_weight)
        self.losses.append(loss / self.total_weight)
        problem.progress(len(self.objectives), self.objectives[-1])
        if problem.observe:
            problem.observe(*model())

    def has_room(self, problem: Problem) -> bool:
        return len(self.objectives) < problem.max_iterations
