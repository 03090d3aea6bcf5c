"""Our default fit against solvers that are stopped, with hindsight, at 1e-4 of the optimum."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from .. import ours
from ..datasets import OWN, Data
from ..peers import exact
from ..problem import Problem
from ..race import Entrant, Goal, Race
from . import Case

GOAL = Goal(1e-4, slack=1e-5)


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


def _ones_at(columns: np.ndarray, width: int) -> sparse.csr_matrix:
    rows = np.repeat(np.arange(len(columns)), columns.shape[1])
    return sparse.csr_matrix((np.ones(columns.size), (rows, columns.ravel())), (len(columns), width))


def _scattered_lasso(C: float, data: Data) -> Problem:
    """As many columns as rows, and five ones in each row: a weak penalty nearly separates the classes."""
    rows, rng = 600 if data.quick else 6_000, np.random.default_rng(0)
    X = _ones_at(rng.integers(rows, size=(rows, 5)), rows)
    y = X @ rng.normal(size=rows) / 5**0.5 * 2 + rng.logistic(size=rows) > 0
    return Problem(X, y.astype(int), C, l1_ratio=1, origin="synthetic scattered ones")


def _imdb_lasso(C: float, data: Data) -> Problem:
    return data.tfidf("imdb").but(C=C, l1_ratio=1, fit_intercept=False)


def _sparse_table(rows: int, levels: int, data: Data) -> Problem:
    """Ten one-hot categories beside a raw age, income, year and count."""
    rows, rng = min(rows, 2_000) if data.quick else rows, np.random.default_rng(0)
    hot = _ones_at((levels ** rng.random((rows, 10))).astype(int) + levels * np.arange(10), 10 * levels)
    numbers = np.column_stack(
        [rng.integers(18, 90, rows), rng.lognormal(10, 1, rows), rng.integers(2000, 2025, rows), rng.poisson(3, rows)]
    )
    effects = hot @ rng.normal(scale=0.4, size=10 * levels) + scale(numbers) @ rng.normal(size=4)
    y = effects + rng.logistic(size=rows) > 0
    return Problem(sparse.csr_matrix(sparse.hstack([hot, numbers])), y.astype(int), origin="synthetic table")


def _sparse_covtype(data: Data) -> Problem:
    """Its 44 indicators beside its ten raw measurements."""
    problem = data.load("covtype").take(slice(100_000))
    return problem.but(X=sparse.csr_matrix(problem.X))


def _wide_weak(data: Data) -> Problem:
    """Two newsgroups, on the words that they use. With no intercept, LIBLINEAR's dual solver can take part."""
    problem = data.tfidf("news20")
    problem = problem.take(problem.y < 2).but(known_classes=2)
    return problem.but(X=problem.X[:, np.unique(problem.X.indices)], C=1_000, fit_intercept=False)


STANDARD: dict[str, Callable[[Data], Problem]] = {
    "cancer": lambda data: data.scaled("cancer"),
    "fashion": lambda data: data.load("fashion"),
    "banking77": lambda data: data.load("banking77").but(C=100),
    "covtype": lambda data: data.load("covtype"),
    "covtype7": lambda data: data.load("covtype7"),
    "news20": lambda data: data.tfidf("news20").but(C=10),
    # No intercept, so that Snap ML and LIBLINEAR's dual solver, which penalise theirs, can take part.
    "imdb": lambda data: data.tfidf("imdb").but(C=10, fit_intercept=False),
    "imdb-l1": partial(_imdb_lasso, 1),
    "covtype7-enet": lambda data: data.scaled("covtype7").but(C=0.1, l1_ratio=0.5),
}
OTHERS: dict[str, Callable[[Data], Problem]] = {
    "few-features": _few_features,
    "heavy-tails": _heavy_tails,
    "unscaled": lambda data: data.load("cancer"),
    "rare-classes": _rare_classes,
    "wide-dense": lambda data: data.load("fashion").take(slice(300)),
    "wide-sparse": lambda data: data.tfidf("imdb").sample(2_000).but(C=10),
    "wide-weak": _wide_weak,
    "table-covtype": _sparse_covtype,
    "table-narrow": partial(_sparse_table, 50_000, 30),
    "table-wide": partial(_sparse_table, 20_000, 500),
    **{f"lasso-{C}": partial(_scattered_lasso, C) for C in (1, 10, 100, 1_000)},
    **{f"lasso-imdb-{C}": partial(_imdb_lasso, C) for C in (10, 100, 1_000)},
    "cancer-l1": lambda data: data.scaled("cancer").but(l1_ratio=1),
    "digits-l1": lambda data: data.scaled("digits").but(C=0.1, l1_ratio=1),
    "adaline-fashion": lambda data: data.load("fashion").but(loss="squared"),
    "adaline-covtype": lambda data: data.load("covtype").but(loss="squared"),
    "adaline-imdb": lambda data: data.tfidf("imdb").but(loss="squared"),
}


def race_on(problem: Problem, group: str = "") -> Race:
    entrants = [ours.PROVER, *exact.witnesses(problem), ours.entrant(ours.fit), *exact.solvers(problem)]
    if problem.y.ndim == 1:
        entrants.append(Entrant("scikit-learn default", exact.sklearn_default, "reference"))
    return Race(problem, entrants, GOAL, group=group)


def _race(load: Callable[[Data], Problem], group: str, data: Data) -> Race:
    return race_on(load(data), group)


CASES: dict[str, Case] = {
    name: partial(_race, load, group)
    for group, problems in {"standard problems": STANDARD, "others": OTHERS}.items()
    for name, load in problems.items()
}
OWN_CASES: dict[str, Case] = {OWN: partial(_race, lambda data: data.load(OWN), "")}
QUICK = ("cancer",)
TOUR = ("cancer", "covtype", "imdb", "imdb-l1", "wide-dense", "digits-l1", "adaline-covtype")
