"""Tells users why a fit fell short, or can't begin."""

import warnings
from decimal import ROUND_CEILING, Context
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..errors import listed
from ..fastcore import Problem, Solution, Stop
from .settings import minibatch_requests


def warn_unless_converged(
    solution: Solution, problem: Problem, estimator: Any, stacklevel: int, where: str = ""
) -> None:
    if solution.converged:
        return
    share = solution.gap
    bound = f"at most {_rounded_up(100 * share)}% above its optimum" if share < 10 else "not provably near its optimum"
    if solution.stop is Stop.SEPARABLE:
        names = getattr(estimator, "feature_names_in_", None)
        columns = listed(f"x{j}" if names is None else str(names[j]) for j in solution.separating)
        message = (
            f"The classes are separable, in all rows or in some, chiefly by {columns}. With no penalty on such columns "
            "there is no optimum: their weights could grow for ever, so their size is arbitrary. Give them a penalty, "
            "as with a finite C, merge rare categories, or for finite unpenalised estimates use summary(firth=True)."
        )
    elif solution.stop is Stop.ITERATIONS:
        message = (
            f"The fit did not converge in max_iter={problem.max_iterations} iterations: the objective is {bound}. "
            "Raise max_iter, or strengthen the penalty."
        )
    else:
        message = (
            f"The fit did not converge, as no step makes progress: the objective is {bound}. Columns may be too "
            f"nearly collinear, or tol={problem.tolerance} too small, for the precision of float64."
        )
    warnings.warn(where + message, ConvergenceWarning, stacklevel=stacklevel)


def warn_of_path(alphas: np.ndarray, solutions: list[Solution], problem: Problem, estimator: Any) -> None:
    """Tells of the strongest penalty at which a fit fell short."""
    short = [at for at, solution in enumerate(solutions) if not solution.converged]
    if short:
        first = max(short, key=alphas.__getitem__)
        where = f"At alpha={alphas[first]:.4g}{f' and {len(short) - 1} more of the values' * (len(short) > 1)}: "
        warn_unless_converged(solutions[first], problem, estimator, 4, where)


def _rounded_up(value: float) -> str:
    return f"{Context(2, ROUND_CEILING).create_decimal(value):g}"


def warn_of_worsening(learning_rate: float | str | None) -> None:
    message = f"Training ended above its starting loss. Lower the learning rate ({_in_words(learning_rate)})."
    warnings.warn(message, ConvergenceWarning, stacklevel=5)


def warn_of_epochs(max_iter: int) -> None:
    message = f"The loss was still falling after max_iter={max_iter} epochs. Raise it, or set tol=None."
    warnings.warn(message, ConvergenceWarning, stacklevel=5)


def divergence(learning_rate: float | str | None) -> ValueError:
    advice = "give a small number" if learning_rate in (None, "auto") else "lower it, or use 'auto'"
    return ValueError(
        f"Training diverged: the weights or the loss are no longer finite. The learning rate "
        f"({_in_words(learning_rate)}) is too high for the size of X's values: {advice}, or scale X."
    )


def overflow() -> ValueError:
    return ValueError("X holds values too large to square: scale them down.")


def not_distributed(estimator: Any) -> ValueError:
    advice = "If the rows fit on one machine, pass them as an array or a memory map."
    if estimator._loss_and_outputs(2)[0].mistake_driven:
        return ValueError(
            f"{type(estimator).__name__} can't be distributed: its rule takes one row after another. "
            f"Use LogisticRegression or LinearSVC. {advice}"
        )
    given = ", ".join(f"{name}={getattr(estimator, name)!r}" for name in minibatch_requests(estimator))
    return ValueError(
        f"Minibatch training, which {given} asks for, can't be distributed: each step waits for the last. "
        f"Leave that out to get the exact optimum. {advice}"
    )


def _in_words(learning_rate: float | str | None) -> str:
    return f"learning_rate={learning_rate or 'auto'!r}"
