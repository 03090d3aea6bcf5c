"""Follows a path of penalties with the core's solver, and hands over the fits a stretch at a time."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from ..fastcore import Dataset, Path, Problem, Solution, Sums
from .settings import with_strength

# In all the fits of a stretch:
_WEIGHTS = 1 << 20
_SCORES = 1 << 22


class Stretch(NamedTuple):
    """Neighbouring fits, as arrays: handled one by one, small fits would cost more in Python than in the solver."""

    solutions: Sequence[Solution]
    features: np.ndarray  # ascending: all, or the few that have any weight
    weights: np.ndarray  # fits × outputs × those features
    intercepts: np.ndarray  # fits × outputs

    @classmethod
    def of(cls, solutions: Sequence[Solution]) -> Stretch:
        weights = np.array([solution.coef for solution in solutions])
        used = (weights != 0).any(axis=(0, 1))
        features = np.flatnonzero(used | (4 * np.count_nonzero(used) > len(used)))
        weights = weights if len(features) == len(used) else weights.take(features, axis=2)
        return cls(solutions, features, weights, np.array([solution.intercept for solution in solutions]))


def trace(
    rows: Dataset | Sums,
    problem: Problem,
    alphas: Sequence[float],
    l1_ratio: float,
    threads: int,
    start: Solution | None = None,
    tighten: bool = False,
) -> Iterator[Stretch]:
    """The solutions at these falling values. `problem` has the penalty's shape."""
    penalties = [with_strength(problem.penalty, alpha, l1_ratio) for alpha in alphas]
    solutions = Path(rows, threads, start, tighten=tighten).solve_all(problem, penalties)
    features = rows.X.shape[1] if isinstance(rows, Dataset) else rows.features
    length = max(1, min(_WEIGHTS // features, _SCORES // rows.count) // rows.outputs)
    return map(Stretch.of, batched(solutions, length, strict=False))
