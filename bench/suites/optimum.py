"""Our default fit against solvers that are stopped, with hindsight, at 1e-4 of the optimum."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.decomposition import PCA

from .. import ours
from ..datasets import OWN, Data
from ..peers import exact
from ..problem import Problem
from ..race import Entrant, Race
from . import Case

TOLERANCE = 1e-4
OUR_WITNESS = Entrant(f"{ours.NAME}, tight", partial(ours.fit, tol=1e-7), "witness")


def _few_features(data: Data) -> Problem:
    """Eight principal components for 77 classes."""
    problem = data.load("banking77")
    return problem.but(X=np.ascontiguousarray(PCA(8, svd_solver="covariance_eigh").fit_transform(problem.X)), C=100)


def _heavy_tails(data: Data) -> Problem:
    """The raw counts of the hundred commonest words."""
    problem = data.load("imdb")
    commonest = np.argsort(-problem.X.sum(axis=0).A1, kind="stable")[:100]
    return problem.but(X=problem.X[:, commonest].toarray().astype(float))


def _rare_classes(data: Data) -> Problem:
    """The two commonest classes with 10,000 rows each, and the others with 20."""
    problem = data.scaled("covtype7")
    by_size = np.argsort(-np.bincount(problem.y), kind="stable")
    rows = [np.flatnonzero(problem.y == label)[: 10_000 if rank < 2 else 20] for rank, label in enumerate(by_size)]
    return problem.take(np.sort(np.concatenate(rows)))


PROBLEMS: dict[str, Callable[[Data], Problem]] = {
    "cancer": lambda data: data.scaled("cancer"),
    "fashion": lambda data: data.load("fashion"),
    "banking77": lambda data: data.load("banking77").but(C=100),
    "covtype": lambda data: data.load("covtype"),
    "covtype7": lambda data: data.load("covtype7"),
    "news20": lambda data: data.tfidf("news20").but(C=10),
    # No intercept, so that LIBLINEAR and Snap ML, which penalise theirs, can take part.
    "imdb": lambda data: data.tfidf("imdb").but(C=10, fit_intercept=False),
    "imdb-l1": lambda data: data.tfidf("imdb").but(l1_ratio=1, fit_intercept=False),
    "covtype7-enet": lambda data: data.scaled("covtype7").but(C=0.1, l1_ratio=0.5),
    "few-features": _few_features,
    "heavy-tails": _heavy_tails,
    "unscaled": lambda data: data.load("cancer"),
    "rare-classes": _rare_classes,
    "wide-dense": lambda data: data.load("fashion").take(slice(300)),
    "wide-sparse": lambda data: data.tfidf("imdb").sample(2_000).but(C=10),
    "cancer-l1": lambda data: data.scaled("cancer").but(l1_ratio=1),
    "digits-l1": lambda data: data.scaled("digits").but(C=0.1, l1_ratio=1),
    "adaline-fashion": lambda data: data.load("fashion").but(loss="squared"),
    "adaline-covtype": lambda data: data.load("covtype").but(loss="squared"),
    "adaline-imdb": lambda data: data.tfidf("imdb").but(loss="squared"),
}


def race_on(problem: Problem) -> Race:
    default = Entrant("scikit-learn default", exact.sklearn_default, "reference")
    entrants = [OUR_WITNESS, exact.witness(problem), ours.entrant(ours.fit), *exact.solvers(problem), default]
    return Race(problem, entrants, TOLERANCE)


def _race(load: Callable[[Data], Problem], data: Data) -> Race:
    return race_on(load(data))


CASES: dict[str, Case] = {name: partial(_race, load) for name, load in PROBLEMS.items()}
OWN_CASES: dict[str, Case] = {OWN: partial(_race, lambda data: data.load(OWN))}
QUICK = ("cancer",)
