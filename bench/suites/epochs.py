"""Whole minibatch fits of a fixed number of epochs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import neurons

from .. import audits, ours
from ..datasets import OWN, Data
from ..peers import limits, minibatch
from ..peers.minibatch import Training
from ..problem import Problem, Weights
from ..race import Entrant, Race
from . import Case

SEED = 0


@dataclass(frozen=True)
class PerceptronTraining(Training):
    measure = "error rate"

    def score(self, answer: Weights) -> float:
        return self.error_rate(answer)


def _our_sgd(problem: Training, threads: int) -> Callable[[], Weights]:
    steps = {"batch_size": problem.batch_size, "learning_rate": problem.learning_rate, "max_iter": problem.epochs}
    return ours.fit(problem, threads, solver="sgd", schedule="constant", tol=None, random_state=SEED, **steps)


def _perceptron(problem: Training) -> Any:
    return neurons.Perceptron(max_iter=problem.epochs, tol=None, random_state=SEED)


def _our_perceptron(problem: Training, threads: int) -> Callable[[], Weights]:
    return problem.fitting(_perceptron(problem))


def _arithmetic(problem: Training, threads: int) -> Callable[[], None]:
    # A multiplication and an addition for each weight and row, forward and again backward.
    return limits.arithmetic(4 * problem.X.size * problem.outputs * problem.epochs, problem.X.dtype)


def _reading(problem: Training, threads: int) -> Callable[[], None]:
    return limits.reading(problem.X, problem.epochs)


def _sgd(problem: Problem, **recipe: float) -> Race:
    training = problem.to(Training, C=np.inf, **recipe)
    checks = [audits.same_steps(training, SEED)]
    sklearn = Entrant("scikit-learn SGD", minibatch.sklearn_sgd, threaded=problem.outputs > 1)
    numpy = Entrant("NumPy", minibatch.numpy_sgd, threaded=not problem.is_sparse)
    if problem.is_sparse:  # JAX and PyTorch have no quick way to gather rows of a CSR matrix
        return Race(training, [ours.entrant(_our_sgd), sklearn, numpy], audits=checks)
    jax, torch = Entrant("JAX", minibatch.jax_sgd, needs="jax"), Entrant("PyTorch", minibatch.torch_sgd, needs="torch")
    machine = [
        Entrant("limit: arithmetic", _arithmetic, "reference"),
        Entrant("limit: reading X", _reading, "reference"),
    ]
    entrants = [ours.entrant(_our_sgd), jax, numpy, torch, sklearn, *machine * (training.batch_size == 256)]
    return Race(training, entrants, audits=checks)


def _race(load: Callable[[Data], Problem], batch_size: int | None, data: Data) -> Race:
    problem = load(data)
    if batch_size:
        return _sgd(problem, batch_size=batch_size)
    peer = Entrant("scikit-learn Perceptron", minibatch.sklearn_perceptron, threaded=problem.outputs > 1)
    training = problem.to(PerceptronTraining, C=np.inf, batch_size=1)
    checks = audits.repeatable(training, partial(_perceptron, training))
    return Race(training, [ours.entrant(_our_perceptron), peer], audits=checks)


def _iris_recipe(data: Data) -> Race:
    kept = np.random.default_rng(0).permutation(150)[30:]
    return _sgd(data.load("iris").take(kept), batch_size=30, epochs=20_000, learning_rate=0.001)


def _narrow(data: Data) -> Problem:
    problem = data.scaled("covtype")
    return problem.but(X=problem.X[:, :5].copy())


def _cases(loaders: dict[str, Callable[[Data], Problem]]) -> dict[str, Case]:
    rules = {"32": 32, "256": 256, "perceptron": None}
    return {
        f"{name}-{rule}": partial(_race, load, size) for name, load in loaders.items() for rule, size in rules.items()
    }


CASES = {"iris": _iris_recipe} | _cases(
    {
        "narrow": _narrow,
        "covtype7": lambda data: data.scaled("covtype7"),
        "fashion": lambda data: data.load("fashion"),
        "banking77": lambda data: data.load("banking77"),
        "blobs100": lambda data: data.load("blobs100"),
        "imdb": lambda data: data.tfidf("imdb"),
        "news20": lambda data: data.tfidf("news20"),
    }
)
OWN_CASES = _cases({OWN: lambda data: data.scaled(OWN)})
QUICK = ("fashion-32",)
TOUR = ("iris", "covtype7-*", "fashion-256", "news20-32")
