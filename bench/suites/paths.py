"""Whole lasso paths against glmnet and adelie, and the other things that those and LIBLINEAR are used for."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse

import neurons

from .. import ours
from ..datasets import OWN, Data
from ..peers import paths
from ..penalty_path import Fits, PenaltyPath
from ..problem import Problem
from ..race import Audit, Entrant, Race
from . import Case
from .optimum import GOAL, race_on

Load = Callable[[Data], Problem]


def _our_path(path: PenaltyPath, threads: int, **settings: Any) -> Callable[[], Any]:
    fit = neurons.logistic_path  # type: ignore[attr-defined, unused-ignore]
    return partial(fit, path.X, path.y, alphas=path.alphas, l1_ratio=path.l1_ratio, **path.options, **settings)


def _our_tight_path(path: PenaltyPath, threads: int) -> Callable[[], Any]:
    return _our_path(path.but(X=path.X.astype(float, copy=False)), threads, tol=ours.TIGHT)


def _read_path(found: Any) -> Fits:
    coefs = [sparse.csr_matrix(found.coef(index).reshape(1, -1)) for index in range(len(found.alphas))]
    return Fits(sparse.csr_matrix(sparse.vstack(coefs)), np.asarray(found.intercepts))


def _our_choice(path: PenaltyPath, threads: int) -> Callable[[], Any]:
    model = neurons.LogisticRegressionCV(alphas=path.alphas, l1_ratios=(1,), cv=path.splits(), scoring="neg_log_loss")
    return lambda: (model.fit(path.X, path.y), path.alphas)


def _read_choice(found: Any) -> Fits:
    model, alphas = found
    (chosen,) = np.flatnonzero(np.isclose(alphas, model.alpha_, rtol=1e-9, atol=0))
    return Fits(sparse.csr_matrix(model.coef_.reshape(1, -1)), model.intercept_[None], int(chosen))


def held_out_losses(path: PenaltyPath, solve: Callable[[PenaltyPath], Fits]) -> np.ndarray:
    """The folds' mean at each value, from fits that the duality gap proves here, whoever made them."""
    losses = []
    for seen, unseen in path.splits():
        training, test = path.take(seen).but(folds=None), path.take(unseen)
        fits = solve(training)
        gap = np.max(1 - np.array(training.lower_bound(fits), float) / np.array(training.score(fits), float))
        if not gap <= GOAL.tolerance:
            raise ValueError(f"a fold's tight path is proved only to {gap:.1e}")
        losses.append([test.objective(fits.at(index), alpha=0) for index in range(len(path.alphas))])
    return np.mean(losses, axis=0)


def _race(load: Load, group: str, data: Data, cross_validated: bool = False) -> Race:
    path = PenaltyPath.of(load(data), cross_validated)
    entrant, checks = Entrant(ours.NAME, _our_path, "ours", read=_read_path), []
    if cross_validated:
        entrant = Entrant(ours.NAME, _our_choice, "ours", read=_read_choice)
        curve = cache(lambda: held_out_losses(path, lambda fold: _read_path(_our_tight_path(fold, 1)())))
        checks = [Audit("the best held-out loss", lambda answer: curve()[answer.chosen] / curve().min() - 1, 0.01)]
    prover = Entrant(ours.PROVER.name, _our_tight_path, "prover", read=_read_path)
    return Race(path, [prover, *paths.witnesses(path), entrant, *paths.solvers(path)], GOAL, checks, group)


def _first_rows(name: str, data: Data) -> Problem:
    return data.load(name).take(slice(20_000))


def _covtype(data: Data) -> Problem:
    return _first_rows("covtype", data).scaled()


def _with_offset(data: Data) -> Problem:
    """A known part of the log odds, as from an earlier model."""
    problem = _covtype(data)
    return problem.but(offset=np.random.default_rng(0).normal(0.3 * (2 * problem.y - 1), 0.7))


def _with_bounds(data: Data) -> Problem:
    """A scorecard: each weight has a fixed sign, and some a cap."""
    problem = _covtype(data)
    kinds = np.arange(problem.X.shape[1]) % 3
    return problem.but(lower_bounds=np.array([0, -np.inf, -0.1])[kinds], upper_bounds=np.array([np.inf, 0, 0.1])[kinds])


def _with_categories(data: Data) -> Problem:
    """Ten measurements, each alone, then the 4 wilderness areas and the 40 soil types."""
    return _covtype(data).but(feature_groups=np.repeat(np.arange(12), [1] * 10 + [4, 40]))


def _with_all_classes_together(data: Data) -> Problem:
    problem = data.scaled("leukemia")
    return problem.but(feature_groups=np.arange(problem.X.shape[1]))


def _svc(load: Load, data: Data) -> Race:
    """No intercept: scikit-learn and LIBLINEAR's dual solver penalise theirs."""
    return race_on(load(data).but(loss="squared_hinge", fit_intercept=False), "others")


LASSO: dict[str, Load] = {
    "golub": lambda data: data.scaled("golub"),
    "leukemia": lambda data: data.scaled("leukemia"),
    "cancer": lambda data: data.scaled("cancer"),
    "covtype7": lambda data: _first_rows("covtype7", data).scaled(),
    "imdb": lambda data: data.tfidf("imdb"),
}
OPTIONS: dict[str, Load] = {
    "standardize": lambda data: _first_rows("covtype", data).but(standardize=True),
    "offset": _with_offset,
    "bounds": _with_bounds,
    "groups": _with_categories,
    "groups-multinomial": _with_all_classes_together,
}
CASES: dict[str, Case] = {
    **{name: partial(_race, load, "lasso paths") for name, load in LASSO.items()},
    **{
        f"cv-{name}": partial(_race, LASSO[name], "cross-validations", cross_validated=True)
        for name in ("golub", "leukemia", "cancer", "imdb")
    },
    **{name: partial(_race, load, "others") for name, load in OPTIONS.items()},
    "svc-imdb": partial(_svc, lambda data: data.tfidf("imdb")),
    "svc-news20": partial(_svc, lambda data: data.tfidf("news20")),
    "svc-covtype": partial(_svc, _covtype),
}
OWN_CASES: dict[str, Case] = {OWN: partial(_race, lambda data: data.scaled(OWN), "")}
