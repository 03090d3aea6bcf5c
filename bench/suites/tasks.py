"""Jobs of many fits or more than a fit: choosing C, many labels at once, and standard errors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from sklearn import linear_model
from sklearn.model_selection import StratifiedKFold, train_test_split

import neurons

from .. import audits, ours
from ..datasets import OWN, Data
from ..peers import exact
from ..problem import Problem, Weights
from ..race import Audit, Entrant, Goal, Knob, Race
from . import Case
from .optimum import GOAL, STANDARD, race_on

ALPHAS = np.geomspace(1e2, 1e-3, 10)


class Tuned(NamedTuple):
    alpha: float
    weights: Weights


@dataclass(frozen=True, kw_only=True)
class Tuning(Problem):
    """The model at the chosen penalty is judged on rows that no entrant saw."""

    held_out: Problem

    measure = "held-out log loss"

    def score(self, answer: Tuned) -> float:
        return self.held_out.objective(answer.weights)

    def lower_bound(self, answer: Tuned) -> None:
        return None

    def searching(self, kind: Any, **settings: Any) -> Callable[[], Tuned]:
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        settings |= {"cv": folds, "scoring": "neg_log_loss", "fit_intercept": self.fit_intercept}
        model = kind(alphas=ALPHAS, l1_ratios=[self.l1_ratio], **settings)
        return lambda: Tuned(np.ravel(model.fit(self.X, self.y).alpha_)[0], Weights.of(model))

    def __str__(self) -> str:
        return f"10 penalties × 5 folds on {super().__str__()}"


def _our_tuning(problem: Tuning, threads: int) -> Callable[[], Tuned]:
    return problem.searching(neurons.LogisticRegressionCV)


def _sklearn_tuning(problem: Tuning, threads: int, solver: str, tol: float) -> Callable[[], Tuned]:
    settings = {"solver": solver, "tol": tol, "max_iter": 1_000, "n_jobs": threads, "random_state": 0}
    return problem.searching(linear_model.LogisticRegressionCV, **settings)


def _untuned(problem: Tuning, threads: int, alpha: float) -> Callable[[], Tuned]:
    fit = exact.sklearn_fit(problem.but(C=1 / alpha), threads, exact.sklearn_solvers(problem)[0], tol=1e-6)
    return lambda: Tuned(alpha, fit())


def _tuning(load: Callable[[Data], Problem], data: Data) -> Race:
    problem = load(data)
    usual = float(ALPHAS[abs(np.log(ALPHAS * problem.C)).argmin()])
    problem = problem.but(C=np.inf)
    seen, unseen = train_test_split(np.arange(problem.rows), test_size=0.1, stratify=problem.y, random_state=0)
    knob = Knob("tol", [1e-2, 1e-3, 1e-4, 1e-5, 1e-6])
    peers = [
        Entrant(f"scikit-learn {solver}", partial(_sklearn_tuning, solver=solver), knob=knob)
        for solver in exact.sklearn_solvers(problem)
    ]
    tuning = problem.take(seen).to(Tuning, held_out=problem.take(unseen))
    witness = Entrant("scikit-learn at the usual penalty", partial(_untuned, alpha=usual), "witness")
    refit = audits.near_optimum(lambda tuned: (tuning.to(Problem, C=1 / tuned.alpha), tuned.weights), GOAL.tolerance)
    return Race(tuning, [witness, ours.entrant(_our_tuning), *peers], Goal(0.01), [refit])


def _multilabel(load: Callable[[Data], Problem], data: Data) -> Race:
    """A label for each class."""
    problem = load(data)
    return race_on(problem.but(y=np.eye(problem.classes, dtype=np.int8)[problem.y]))


@dataclass(frozen=True)
class Inference(Problem):
    measure = "sum of standard errors"

    def score(self, answer: np.ndarray) -> float:
        return float(np.sum(answer))

    def standard_errors(self) -> np.ndarray:
        """From the information at scikit-learn's fit: terms × the classes after the first."""
        scores = self.scores(exact.sklearn_fit(self, 1, "newton-cholesky", tol=1e-12, max_iter=100)())
        P = special.expit(scores) if self.outputs == 1 else special.softmax(scores, axis=1)[:, 1:]
        X, others = np.column_stack([np.ones(self.rows), self.X]), range(P.shape[1])
        information = np.block([[(X.T * P[:, j] * ((j == k) - P[:, k])) @ X for k in others] for j in others])
        return np.sqrt(np.linalg.inv(information).diagonal()).reshape(P.shape[1], -1).T.squeeze()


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
    expected = cache(continuous.standard_errors)
    audit = Audit("the standard errors in NumPy", lambda found: abs(found / expected() - 1).max(), 1e-5)
    peer = Entrant("statsmodels", _statsmodels, needs="statsmodels")
    return Race(continuous, [ours.entrant(_our_summary), peer], audits=[audit])


CASES: dict[str, Case] = {
    **{f"cv-{name}": partial(_tuning, STANDARD[name]) for name in ("banking77", "news20", "imdb-l1")},
    **{f"multilabel-{name}": partial(_multilabel, STANDARD[name]) for name in ("banking77", "news20")},
    **{f"summary-{name}": partial(_summary, name) for name in ("covtype", "covtype7")},
}
OWN_CASES: dict[str, Case] = {f"cv-{OWN}": partial(_tuning, lambda data: data.load(OWN))}
QUICK = TOUR = ("summary-covtype",)
