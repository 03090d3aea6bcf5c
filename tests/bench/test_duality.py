"""The judge's lower bound: never above the optimum, and equal to it there. SciPy finds each optimum."""

import numpy as np
import pytest
from scipy import optimize, sparse

from neurons.bench import installed
from neurons.bench.peers import paths
from neurons.bench.penalty_path import Fits, PenaltyPath
from neurons.bench.problem import Problem, Weights
from neurons.bench.suites.paths import held_out_losses

ROWS = 60
BOUNDS = {"lower_bounds": np.array([0, -np.inf, -0.1, 0]), "upper_bounds": np.array([np.inf, 0, 0.1, 0.2])}
OFFSET = np.random.default_rng(1).normal(size=ROWS)


def make(classes=2, **settings):
    rng = np.random.default_rng(0)
    y = np.minimum(np.arange(ROWS) % (classes + 1), classes - 1)
    X = (rng.normal(size=(ROWS, 4)) + rng.normal(size=(classes, 4))[y] + 1) * [1, 2, 0.5, 1]
    return Problem(X, y, **{"C": 0.3} | settings)


def minimise(problem):
    """Each weight is the difference of two positive parts, which makes the L1 penalty smooth."""
    shape, penalty = (problem.outputs, 4), problem.penalty()
    size = problem.outputs * 4

    def weights(x):
        return Weights((x[:size] - x[size : 2 * size]).reshape(shape), x[2 * size :] * problem.fit_intercept)

    def value(x):
        if problem.feature_groups is not None:  # smooth wherever no group is zero
            return problem.objective(weights(x))
        parts = (x[:size] + x[size : 2 * size]).reshape(shape) - abs(weights(x).coef)
        return unbounded.objective(weights(x)) + penalty.l1 * np.sum(parts * penalty.scale) / total

    unbounded = problem.but(lower_bounds=None, upper_bounds=None)
    total = ROWS if problem.sample_weight is None else problem.sample_weight.sum()
    caps = np.concatenate([np.broadcast_to(cap, shape).ravel() for cap in (penalty.upper, -penalty.lower)])
    bounds = [(0, cap) for cap in caps] + [(None, None)] * problem.outputs
    start = np.r_[np.full(size, 0.05), np.zeros(size + problem.outputs)]
    found = optimize.minimize(value, start, jac="3-point", bounds=bounds, options={"ftol": 1e-15, "gtol": 1e-10})
    return weights(found.x)


PROBLEMS = {
    "ridge": make(),
    "lasso": make(l1_ratio=1),
    "no intercept": make(l1_ratio=1, fit_intercept=False),
    "softmax": make(3, l1_ratio=0.5),
    "softmax lasso": make(3, l1_ratio=1),
    "multilabel": make(3).but(y=np.eye(3, dtype=int)[make(3).y]),
    "squared": make(3, loss="squared"),
    "squared hinge": make(loss="squared_hinge"),
    "weights": make(3, sample_weight=1 + np.arange(ROWS) % 4),
    "offset": make(offset=OFFSET, l1_ratio=1),
    "standardize": make(standardize=True, l1_ratio=0.5, sample_weight=1 + np.arange(ROWS) % 4),
    "sparse": make(standardize=True).but(X=sparse.csr_matrix(make().X)),
    "bounds": make(l1_ratio=0.5, **BOUNDS),
    "bounded lasso": make(l1_ratio=1, standardize=True, **BOUNDS),
    "groups": make(3, C=1, l1_ratio=1, feature_groups=np.array([7, 3, 7, 7])),
    "elastic groups": make(C=1, l1_ratio=0.5, feature_groups=np.array([0, 0, 1, 1])),
}


@pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)
def test_the_bound_holds_anywhere_and_is_tight_at_the_optimum(problem):
    best, rng = minimise(problem), np.random.default_rng(0)
    optimum = problem.objective(best)
    assert problem.dual_objective(best) == pytest.approx(optimum, rel=1e-5)
    for size in np.geomspace(1e-4, 30, 40):
        moved = Weights(*(part + size * rng.normal(size=part.shape) for part in best))
        assert problem.dual_objective(moved) <= optimum + 1e-12


def test_the_penalty_is_as_stated():
    weights = Weights(np.array([[1.0, 2, 0, 0], [2, 0, 0, 0], [0, 4, 0, -3]]), np.zeros(3))
    grouped = make(3, C=0.5, l1_ratio=0.25, feature_groups=np.array([0, 0, 1, 2]))
    expected = 2 * (0.25 * (2**0.5 * 5 + 3) + 0.75 * 34 / 2) / ROWS
    assert grouped.objective(weights) - grouped.objective(weights, alpha=0) == pytest.approx(expected)
    plain, on_scaled = make(3, l1_ratio=0.5), weights._replace(coef=weights.coef * make(3).X.std(axis=0))
    scaled = plain.but(X=plain.X / plain.X.std(axis=0))
    assert plain.but(standardize=True).objective(weights) == pytest.approx(scaled.objective(on_scaled))
    assert make(3, **BOUNDS).objective(weights) == np.inf


def test_a_path_starts_where_the_first_weight_enters():
    path = PenaltyPath.of(make(3))
    above, below = (minimise(make(3, l1_ratio=1, C=1 / (factor * path.alphas[0]))) for factor in (1.01, 0.99))
    assert abs(above.coef).max() < 1e-7 < abs(below.coef).max()
    assert path.alphas[0] / path.alphas[99] == pytest.approx(100)


def test_a_path_that_is_cut_short_has_no_score_and_a_loose_one_proves_no_curve():
    path = PenaltyPath.of(make(), cross_validated=True)
    assert path.score(Fits(sparse.csr_matrix((99, 4)), np.zeros((99, 1)))) is None
    with pytest.raises(ValueError, match="proved only to"):
        held_out_losses(path, lambda fold: Fits(sparse.csr_matrix((100, 4)), np.zeros((100, 1))))


PATHS = {
    "lasso": make(),
    "sparse softmax": make(3).but(X=sparse.csr_matrix(make(3).X)),
    "standardize": make(standardize=True),
    "sparse standardize": make(standardize=True).but(X=sparse.csr_matrix(make().X)),
    "offset": make(offset=OFFSET),
    "bounds": make(**BOUNDS),
    "groups": make(feature_groups=np.array([0, 1, 1, 1])),
    "grouped softmax": make(3, feature_groups=np.arange(4)),
}


@pytest.mark.parametrize(
    "path", [*map(PenaltyPath.of, PATHS.values()), PenaltyPath.of(make(), True)], ids=[*PATHS, "cv"]
)
def test_peers_minimise_the_paths_objective(path):
    peers = [peer for peer in paths.solvers(path) if installed.has(peer.needs)]
    if not peers:
        pytest.skip("needs glmnet or adelie")
    for peer in peers:
        found = peer.prepare(path, 1, **{peer.knob.name: 1e-15})()
        fits = found if isinstance(found, Fits) else found.answer
        np.testing.assert_allclose(path.lower_bound(fits), path.score(fits), rtol=1e-4)
