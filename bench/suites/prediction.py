"""The calls of a fitted model, from one row to a million."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss

import neurons

from .. import audits, ours
from ..datasets import OWN, Data
from ..peers import exact, limits
from ..problem import Problem
from ..race import Entrant, Race
from . import Case

MILLION = 1_000_000
MOST_BYTES = 2**30  # wide data gets fewer rows than a million


@dataclass(frozen=True)
class Serving(Problem):
    """The data trains the model, and its rows, repeated as needed, are the input of the timed call."""

    method: str = "predict"
    batch_size: int = 1

    @property
    def measure(self) -> str:  # type: ignore[override]
        return {"predict": "error rate", "predict_proba": "log loss"}.get(self.method, "")

    def batch(self) -> Problem:
        return self.take(np.arange(self.batch_size) % self.rows)

    def score(self, answer: Any) -> float | None:
        if not self.measure:
            return None
        y = np.resize(self.y, self.batch_size)
        if self.method == "predict":
            return float(np.mean(answer != y))
        return log_loss(y[: self.rows], answer[: self.rows], labels=range(self.classes))

    def __str__(self) -> str:
        return f"{self.method} on a batch of {self.batch_size:,}, model of {super().__str__()}"


def _trained(model: Any, problem: Serving) -> Any:
    if problem.method == "partial_fit":
        return model.partial_fit(problem.X, problem.y, classes=np.arange(problem.classes))
    return model.fit(problem.X, problem.y)


def _serve(model: Any, problem: Serving) -> Callable[[], Any]:
    batch = problem.batch()
    arguments = (batch.X, batch.y) if problem.method == "partial_fit" else (batch.X,)
    return partial(getattr(_trained(model, problem), problem.method), *arguments)


def _ours(problem: Serving, threads: int) -> Callable[[], Any]:
    return _serve(neurons.LogisticRegression(), problem)


def _sklearn(problem: Serving, threads: int, library: str = "sklearn") -> Callable[[], Any]:
    if problem.method == "partial_fit":
        return _serve(SGDClassifier("log_loss", random_state=0), problem)
    return _serve(exact.sklearn_model(problem, library), problem)


def _reading(problem: Serving, threads: int) -> Callable[[], None]:
    return limits.reading(problem.batch().X)


def _race(load: Callable[[Data], Problem], method: str, rows: int, data: Data) -> Race:
    problem = load(data).sample(2_000)
    row_bytes = problem.X.data.nbytes // problem.rows + 8 * problem.classes
    serving = problem.to(Serving, method=method, batch_size=min(rows, MOST_BYTES // row_bytes))
    entrants = [ours.entrant(_ours), Entrant("scikit-learn", _sklearn, threaded=rows == MILLION)]
    if rows == MILLION and not problem.is_sparse:
        entrants.append(Entrant("intelex", partial(_sklearn, library="sklearnex"), needs="sklearnex"))
        entrants.append(Entrant("limit: reading X", _reading, "reference"))
    if method == "partial_fit":
        checks = [audits.has_learnt(serving.batch()), audits.same_rule(serving, neurons.LogisticRegression, method)]
    else:
        checks = [
            audits.same_prediction(serving.batch, lambda: _trained(neurons.LogisticRegression(), serving), method)
        ]
    return Race(serving, entrants, audits=checks)


def _cases(loaders: dict[str, Callable[[Data], Problem]]) -> dict[str, Case]:
    calls = {
        "predict-1": ("predict", 1),
        "proba-1": ("predict_proba", 1),
        "predict-many": ("predict", MILLION),
        "proba-many": ("predict_proba", MILLION),
        "partial-fit-1": ("partial_fit", 1),
        "partial-fit-32": ("partial_fit", 32),
    }
    return {
        f"{name}-{label}": partial(_race, load, *call)
        for name, load in loaders.items()
        for label, call in calls.items()
    }


CASES = _cases(
    {
        "binary": lambda data: data.scaled("cancer"),
        "multiclass": lambda data: data.scaled("digits"),
        "sparse": lambda data: data.tfidf("imdb"),
    }
)
OWN_CASES = _cases({OWN: lambda data: data.scaled(OWN)})
QUICK = ("binary-proba-1", "binary-partial-fit-32")
TOUR = ("binary-proba-1", "multiclass-proba-many", "sparse-partial-fit-32")
