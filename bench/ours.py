"""Our own entrant. It leaves `n_jobs` alone, as a user would."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import neurons

from .problem import Problem, Weights
from .race import Entrant

NAME = "neurons"
TIGHT = 1e-10


def entrant(prepare: Callable[..., Callable[[], Any]], needs: str | None = None, **arguments: Any) -> Entrant:
    return Entrant(NAME, partial(prepare, **arguments), "ours", needs)


def estimator(problem: Problem, **settings: Any) -> Any:
    """The model whose objective is the problem's, with default settings but for those given."""
    kind = {"log": "LogisticRegression", "squared": "Adaline", "squared_hinge": "LinearSVC"}[problem.loss]
    own = {"l1_ratio": problem.l1_ratio} if problem.l1_ratio else {}
    return getattr(neurons, kind)(C=problem.C, fit_intercept=problem.fit_intercept, **own | settings)


def fit(problem: Problem, threads: int, **settings: Any) -> Callable[[], Weights]:
    return problem.fitting(estimator(problem, **settings))


def _tight_fit(problem: Problem, threads: int) -> Callable[[], Weights]:
    return fit(problem.to(Problem, X=problem.X.astype(float, copy=False)), threads, tol=TIGHT)


PROVER = Entrant(f"{NAME}, tight", _tight_fit, "prover")


def row_orders(rows: int, epochs: int, random_state: int) -> list[np.ndarray]:
    """The order in which a minibatch fit takes the rows, in each epoch."""
    from neurons.estimators.settings import draw_seed
    from neurons.fastcore.loops.shuffling import epoch_order

    orders = [epoch_order(rows, draw_seed(random_state), epoch) for epoch in range(epochs)]
    if (np.sort(orders) != np.arange(rows)).any():
        raise ValueError("an epoch does not take each row once")
    return orders
