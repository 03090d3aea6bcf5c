"""Jobs of many fits or more than a fit: choosing C, many labels at once, and standard errors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.multiclass import OneVsRestClassifier

import neurons

from .. import ours
from ..datasets import OWN, Data
from ..peers import exact
from ..problem import Problem, Weights
from ..race import ITERATIONS, Entrant, Knob, Race
from . import Case
from .optimum import OUR_WITNESS, PROBLEMS, TOLERANCE


@dataclass(frozen=True, kw_only=True)
class Tuning(Problem):
    """The model at the chosen C is judged on rows that no entrant saw."""

    held_out: Problem

    measure = "held-out log loss"

    def score(self, output: Weights) -> float:
        return self.held_out.objective(output)

    def search(self) -> dict[str, Any]:
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        grid = {"Cs": np.geomspace(1e-2, 1e3, 10), "l1_ratios": [self.l1_ratio]}
        return grid | {"cv": folds, "scoring": "neg_log_loss", "fit_intercept": self.fit_intercept}

    def __str__(self) -> str:
        return f"10 values of C × 5 folds on {super().__str__()}"


def _our_tuning(problem: Tuning, threads: int) -> Callable[[], Weights]:
    return problem.fitting(neurons.LogisticRegressionCV(**problem.search()))


def _sklearn_tuning(problem: Tuning, threads: int, solver: str, tol: float) -> Callable[[], Weights]:
    settings = {"solver": solver, "tol": tol, "max_iter": 1_000, "n_jobs": threads, "random_state": 0}
    return problem.fitting(linear_model.LogisticRegressionCV(**problem.search(), **settings))


def _tuning(load: Callable[[Data], Problem], data: Data) -> Race:
    problem = load(data).but(C=np.inf)
    seen, unseen = train_test_split(np.arange(problem.rows), test_size=0.1, stratify=problem.y, random_state=0)
    knob = Knob("tol", [1e-2, 1e-3, 1e-4, 1e-5, 1e-6])
    peers = [
        Entrant(f"scikit-learn {solver}", partial(_sklearn_tuning, solver=solver), knob=knob)
        for solver in exact.sklearn_solvers(problem)
    ]
    tuning = problem.take(seen).to(Tuning, held_out=problem.take(unseen))
    return Race(tuning, [ours.entrant(_our_tuning), *peers], tolerance=0.01)


def _one_vs_rest(problem: Problem, threads: int, solver: str, **stop: Any) -> Callable[[], Weights]:
    model = OneVsRestClassifier(exact.sklearn_model(problem, solver=solver, **exact.NO_STOP | stop), n_jobs=threads)

    def fit() -> Weights:
        fits = model.fit(problem.X, problem.y).estimators_
        return Weights(np.vstack([one.coef_ for one in fits]), np.hstack([one.intercept_ for one in fits]))

    return fit


def _multilabel(load: Callable[[Data], Problem], data: Data) -> Race:
    """A label for each class."""
    problem = load(data)
    problem = problem.but(y=np.eye(problem.classes, dtype=np.int8)[problem.y])
    peers = [
        Entrant(f"scikit-learn {solver}", partial(_one_vs_rest, solver=solver), knob=ITERATIONS)
        for solver in sorted(exact.sklearn_solvers(problem), key=lambda solver: solver != "newton-cg")
    ]
    return Race(problem, [OUR_WITNESS, ours.entrant(ours.fit), *peers], TOLERANCE)


@dataclass(frozen=True)
class Inference(Problem):
    measure = "sum of standard errors"

    def score(self, output: np.ndarray) -> float:
        return float(np.sum(output))


def _our_summary(problem: Problem, threads: int) -> Callable[[], np.ndarray]:
    model = ours.estimator(problem)
    return lambda: model.fit(problem.X, problem.y).summary(problem.X, problem.y).std_error


def _statsmodels(problem: Problem, threads: int) -> Callable[[], np.ndarray]:
    from statsmodels.discrete.discrete_model import Logit, MNLogit

    kind, X = Logit if problem.outputs == 1 else MNLogit, np.column_stack([np.ones(problem.rows), problem.X])
    return lambda: kind(problem.y, X, check_rank=False).fit(disp=False).bse


def _summary(name: str, data: Data) -> Race:
    problem = data.load(name)
    continuous = problem.to(Inference, X=problem.X[:, :10].copy(), C=np.inf)
    return Race(
        continuous, [ours.entrant(_our_summary), Entrant("statsmodels", _statsmodels, needs="statsmodels")], 1e-6
    )


CASES: dict[str, Case] = {
    **{f"cv-{name}": partial(_tuning, PROBLEMS[name]) for name in ("banking77", "news20", "imdb-l1")},
    **{f"multilabel-{name}": partial(_multilabel, PROBLEMS[name]) for name in ("banking77", "news20")},
    **{f"summary-{name}": partial(_summary, name) for name in ("covtype", "covtype7")},
}
OWN_CASES: dict[str, Case] = {f"cv-{OWN}": partial(_tuning, lambda data: data.load(OWN))}
QUICK = ("summary-covtype",)
