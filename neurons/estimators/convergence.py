"""Tells users why a fit fell short, or can't begin."""

import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from ..fastcore import Problem, Solution, Stop
from .settings import minibatch_requests


def warn_unless_converged(solution: Solution, problem: Problem, stacklevel: int) -> None:
    if solution.stop is Stop.CONVERGED:
        return
    distance = f"up to about {solution.gap:.2g} of its value" if solution.gap < 1 else "far"
    messages = {
        Stop.SEPARABLE: "The classes are separable, so with no penalty there is no optimum: the weights could grow for "
        "ever. They classify every training row rightly, but their size is arbitrary. Give a finite C, or for "
        "finite unpenalised estimates use summary(firth=True).",
        Stop.ITERATIONS: f"The fit did not converge in max_iter={problem.max_iterations} iterations: the objective may "
        f"be {distance} above its optimum. Raise max_iter, or lower C.",
        Stop.STALLED: f"The fit did not converge, as rounding error hides further progress: the objective may be "
        f"{distance} above its optimum. Columns may be nearly collinear, or tol={problem.tolerance} too small.",
    }
    warnings.warn(messages[solution.stop], ConvergenceWarning, stacklevel=stacklevel)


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
            f"Use LogisticRegression, SoftmaxRegression or Adaline. {advice}"
        )
    given = ", ".join(f"{name}={getattr(estimator, name)!r}" for name in minibatch_requests(estimator))
    return ValueError(
        f"Minibatch training, which {given} asks for, can't be distributed: each step waits for the last. "
        f"Leave that out to get the exact optimum. {advice}"
    )


def _in_words(learning_rate: float | str | None) -> str:
    return f"learning_rate={learning_rate or 'auto'!r}"
