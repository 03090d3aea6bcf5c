"""The peers must solve the problem by which they are judged."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from neurons import reference
from neurons.bench import installed
from neurons.bench.peers import exact, minibatch
from neurons.bench.problem import Problem, Weights

pytestmark = pytest.mark.filterwarnings("ignore", "error::FutureWarning", "error::DeprecationWarning")


def make(classes, **settings):
    rng = np.random.default_rng(0)
    y = np.arange(90) % classes
    return Problem(rng.normal(size=(90, 4)) + rng.normal(size=(classes, 4))[y], y, **settings)


@pytest.mark.parametrize("classes", [2, 3])
def test_objective_is_the_log_loss_plus_the_penalty(classes):
    problem = make(classes, C=0.5, l1_ratio=0.25)
    model = LogisticRegression().fit(problem.X, problem.y)
    penalty = (0.25 * abs(model.coef_).sum() + 0.75 * (model.coef_**2).sum() / 2) / (0.5 * 90)
    expected = log_loss(problem.y, model.predict_proba(problem.X)) + penalty
    assert problem.objective(Weights.of(model)) == pytest.approx(expected)
    assert problem.but(X=sparse.csr_matrix(problem.X)).objective(Weights.of(model)) == pytest.approx(expected)
    assert problem.error_rate(Weights.of(model)) == pytest.approx(1 - model.score(problem.X, problem.y))


@pytest.mark.parametrize(
    "problem",
    [
        make(3),
        make(2, C=5, fit_intercept=False),
        make(3, C=0.2, l1_ratio=0.5),
        make(2, l1_ratio=1).but(X=sparse.csr_matrix(make(2).X)),
        make(3, C=0.1, loss="squared"),
        make(3, loss="squared_hinge", fit_intercept=False),
        make(3).but(y=np.eye(3, dtype=np.int8)[make(3).y]),
    ],
    ids=["softmax", "no intercept", "elastic net", "sparse lasso", "squared", "squared hinge", "multilabel"],
)
def test_solvers_minimise_the_objective(problem):
    optimum = exact.witness(problem).prepare(problem, 1)()
    best = problem.objective(optimum)
    for factor in (0.99, 1.01):
        assert problem.objective(optimum._replace(coef=optimum.coef * factor)) > best
    for peer in exact.solvers(problem):
        if not peer.needs or (peer.needs == "liblinear" and installed.has(peer.needs)):
            stop = {peer.knob.name: 1e-8 if peer.knob.name == "tol" else 20_000 if "saga" in peer.name else 500}
            assert problem.objective(peer.prepare(problem, 1, **stop)()) == pytest.approx(best, rel=1e-6), peer.name


@pytest.mark.parametrize("classes", [2, 3])
def test_numpy_sgd_is_the_same_on_sparse_data(classes):
    X = sparse.random(70, 400, density=0.01, format="csr", random_state=0)
    problem = minibatch.Training(X, np.arange(70) % classes, C=np.inf, batch_size=4, learning_rate=1)
    weights, dense = (minibatch.numpy_sgd(p, 1)() for p in (problem, problem.but(X=X.toarray())))
    np.testing.assert_allclose(weights.coef, dense.coef, atol=1e-12)
    assert problem.objective(weights) < np.log(classes)


@pytest.mark.parametrize(("classes", "loss"), [(2, reference.logistic), (3, reference.softmax)])
def test_the_replay_of_sgd_is_the_reference(classes, loss):
    problem = make(classes).to(minibatch.Training, batch_size=7, learning_rate=0.1)
    orders = [np.random.default_rng(epoch).permutation(90) for epoch in range(2)]
    steps = [(order[at : at + 7], 0.1) for order in orders for at in range(0, 90, 7)]
    expected = reference.train(loss, problem.X, problem.targets(), np.ones(90), steps, reference.Rule())
    for found, wanted in zip(minibatch.descend(problem, orders), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-12)


def test_a_sample_keeps_a_rare_class():
    y = np.zeros(5_000, int)
    y[7] = 1
    sample = Problem(np.zeros((5_000, 1)), y).sample()
    assert sample.classes == 2
    assert sample.rows < 300


def test_a_part_that_lacks_a_class_is_still_judged_among_all():
    zeros = Weights(np.zeros((3, 4)))
    assert make(3).take(slice(2)).objective(zeros) == pytest.approx(np.log(3))


@pytest.mark.parametrize("rule", ["momentum", "adam"])
def test_numpy_takes_our_sparse_steps_with_memory(rule):
    problem = make(3)
    X = problem.X * (np.random.default_rng(1).random(problem.X.shape) < 0.05)
    problem = problem.but(X=sparse.csr_matrix(X))
    order = np.random.default_rng(0).permutation(90)
    steps = [(order[start : start + 32], 0.01) for start in range(0, 90, 32)]
    expected = reference.train(
        reference.softmax, X, problem.targets(), np.ones(90), steps, reference.Rule(rule), l2=1 / 90, sparse=True
    )
    found = minibatch.numpy_with_memory(problem, 1, rule == "adam", epochs=1)()
    np.testing.assert_allclose(np.column_stack([found.coef, found.intercept]), np.column_stack(expected), atol=1e-10)
