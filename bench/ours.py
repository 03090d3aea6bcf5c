"""Our own entrant. It leaves `n_jobs` alone, as a user would."""

from collections.abc import Callable
from functools import partial
from typing import Any

import neurons

from .problem import Problem, Weights
from .race import Entrant

NAME = "neurons"


def entrant(prepare: Callable[..., Callable[[], Any]], needs: str | None = None, **arguments: Any) -> Entrant:
    return Entrant(NAME, partial(prepare, **arguments), "ours", needs)


def estimator(problem: Problem, **settings: Any) -> Any:
    """The model whose objective is the problem's, with default settings but for those given."""
    kind = neurons.Adaline if problem.loss == "squared" else neurons.LogisticRegression
    return kind(**problem.penalty, **settings)


def fit(problem: Problem, threads: int, **settings: Any) -> Callable[[], Weights]:
    return problem.fitting(estimator(problem, **settings))
