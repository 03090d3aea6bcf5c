"""Seeded shapes, each against the reference, and with the same bits however the work is shared out.

`--seeds 0:480` runs them all, and `make sweep` does so for each vector width.
"""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import optimize, sparse, special

from neurons import Adaline, LogisticRegression, Perceptron, SoftmaxRegression, reference
from neurons.fastcore.runtime.threadpool import force

QUICK = [0, 46, 80, 130, 184, 279]
FEATURES = [1, 2, 3, 7, 9, 15, 16, 17, 31, 33, 47, 54, 65, 100, 129, 257, 785]
BATCH_SIZES = [1, 3, 5, 17, 32, 33, 100, 128, 200, 256, 511, 512, 513, 700]
STORAGES = [("dense", "f8"), ("dense", "f4"), ("csr", "f8"), ("csr", "f4"), ("dense", "f2"), ("dense", "f4")]
MODELS = {
    "softmax": (SoftmaxRegression, reference.softmax),
    "logistic": (LogisticRegression, reference.logistic),
    "adaline": (Adaline, reference.adaline),
}
SHARINGS = [(2, "parallel"), (3, "parallel"), (5, "parallel"), (8, "parallel"), (3, "reversed"), (5, "shuffled")]


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        seeds = metafunc.config.getoption("seeds")
        metafunc.parametrize("seed", range(*map(int, seeds.split(":"))) if seeds else QUICK)


class Case(NamedTuple):
    rng: np.random.Generator
    X: np.ndarray | sparse.csr_array
    plain: np.ndarray  # the same numbers, dense and in float64
    y: np.ndarray
    Y: np.ndarray
    model: type
    loss: reference.Loss
    precise: bool


def draw(seed, rows, features=FEATURES):
    """Every 240 seeds meet each number of outputs from 1 to 40 in each storage."""
    rng, outputs, (layout, dtype) = np.random.default_rng(seed), seed % 40 + 1, STORAGES[seed // 40 % 6]
    X = rng.normal(size=(rows, rng.choice(features)))
    X = (X * (rng.random(X.shape) < rng.choice([0.3, 0.9]))).astype(dtype)
    plain = X.astype(float)
    if layout == "csr":
        X = sparse.csr_array(X)
        X.indices, X.indptr = (part.astype("i8" if seed % 7 == 3 else "i4") for part in (X.indices, X.indptr))
    scores = plain @ rng.normal(size=(X.shape[1], outputs)) / X.shape[1] ** 0.5 + rng.gumbel(size=(rows, outputs))
    y = np.append(np.arange(outputs), scores.argmax(axis=1)[outputs:])
    Y = np.eye(outputs)[y]
    model, loss = MODELS[rng.choice(["softmax", "softmax", "logistic", "adaline"])]
    if outputs == 1:
        y = (scores[:, 0] > 0.5).astype(int)
        Y = y[:, None]
    if outputs == 2 or (model is LogisticRegression and outputs > 1):  # two classes would share one output
        model, loss = MODELS["logistic"]
        y = Y = (scores > 0.5).astype(int)
    elif outputs == 1 and model is SoftmaxRegression:
        model, loss = MODELS["logistic"]
    return Case(rng, X, plain, y, Y, model, loss, dtype == "f8")


def however_shared(compute, sharing):
    """What `compute` gives on one thread, which must be what it gives on any."""
    force(threads=1, sharing=sharing)
    alone = compute()
    for threads, order in SHARINGS:
        force(threads, order, sharing)
        np.testing.assert_array_equal(compute(), alone, err_msg=f"{threads} threads, {order}")
    return alone


def parameters(model):
    return np.column_stack([model.coef_, model.intercept_])


def assert_trains(case, solver, batch_size, sharing, decay=0.0, l1_ratio=0.0, average=False):
    rows, rate = len(case.y), 0.3 / (5 + case.X.shape[1])
    weights = case.rng.uniform(0.5, 2, rows)
    weights /= weights.mean()
    model = case.model(
        solver="adam" if solver == "adam" else "sgd", momentum=0.9 * (solver != "sgd"), batch_size=batch_size,
        learning_rate=rate, schedule="constant", weight_decay=decay, l1_ratio=l1_ratio,
        average=average, shuffle=False, max_iter=2, tol=None,
    )  # fmt: skip
    found = however_shared(lambda: parameters(model.fit(case.X, case.y, sample_weight=weights)), sharing)
    steps = 2 * [(np.arange(rows)[at : at + batch_size], rate) for at in range(0, rows, batch_size)]
    expected = np.column_stack(reference.train(
        case.loss, case.plain, case.Y, weights, steps, reference.Rule(solver),
        l2=decay * (1 - l1_ratio), l1=decay * l1_ratio, average=average, sparse=sparse.issparse(case.X),
    ))  # fmt: skip
    assert np.abs(found - expected).max() < (1e-8 if case.precise else 2e-3) * np.abs(expected).max()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_training(seed):
    choose = np.random.default_rng([seed, 1]).choice
    batch_size = int(choose(BATCH_SIZES))
    case = draw(seed, rows=2 * batch_size + int(choose([50, 61, 87])))
    if case.precise and case.y.ndim == 1 and seed % 3 == 1:  # in float32 a mistake may round away
        case = case._replace(model=Perceptron, loss=reference.perceptron)
    solver, decay, l1_ratio = str(choose(["sgd", "sgd", "momentum", "adam"])), choose([0, 0.02]), choose([0, 0, 0.3])
    assert_trains(case, solver, batch_size, choose([1, 1e3, 1e3]), decay, l1_ratio, average=seed % 7 == 0)


@pytest.mark.parametrize("outputs", [4, 5, 7, 10])
@pytest.mark.parametrize("batch_size", [128, 200])
def test_strips_of_rows_that_are_no_multiple_of_the_tile(batch_size, outputs):
    assert_trains(draw(outputs - 1, rows=600, features=[54]), "sgd", batch_size, sharing=1e3)


def test_prediction(seed):
    case = draw(seed, rows=700)
    model = case.model(solver="sgd", learning_rate=1e-9, max_iter=1, tol=None).fit(case.X, case.y)
    model.coef_ = case.rng.normal(size=model.coef_.shape) / case.X.shape[1] ** 0.5
    model.intercept_ = case.rng.normal(size=model.intercept_.shape)
    rows = case.rng.choice([1, 3, 17, 95, 97, 333, 700, 700])
    X = case.X[:rows]
    if seed % 3 == 0:
        X = X.tocsc() if sparse.issparse(X) else np.asfortranarray(X)
    scores, tolerance = case.plain[:rows] @ model.coef_.T + model.intercept_, 1e-12 if case.precise else 2e-5

    found = however_shared(lambda: model.decision_function(X), 1e3).reshape(scores.shape)
    np.testing.assert_allclose(found, scores, atol=tolerance, rtol=0)
    coupled = case.loss is reference.softmax
    exclusive = case.y.ndim == 1 and found.shape[1] > 1
    choices = however_shared(lambda: model.predict(X), 1e3)
    np.testing.assert_array_equal(choices, found.argmax(axis=1) if exclusive else (found > 0).reshape(choices.shape))
    if case.model is not Adaline:
        expected = special.softmax(scores, axis=1) if coupled else special.expit(scores)
        found = however_shared(lambda: model.predict_proba(X), 1e3)[:, -scores.shape[1] :]
        np.testing.assert_allclose(found, expected, atol=tolerance, rtol=0)


def excess(case, theta, weights, decay, l1_ratio):
    """The share of the objective at `theta` that SciPy can remove, with each weight split into two positive parts."""
    outputs, size = len(theta), theta[:, :-1].size
    l2, l1 = decay * (1 - l1_ratio), decay * l1_ratio

    def objective(point):
        W, b = (point[:size] - point[size:-outputs]).reshape(outputs, -1), point[-outputs:]
        dW, db = reference.gradient(case.loss, case.plain, case.Y, W, b, weights / weights.mean())
        value = reference.objective(case.loss, case.plain, case.Y, W, b, weights, l2) + l1 * point[:-outputs].sum()
        return value, np.concatenate([l1 + (dW + l2 * W).ravel(), l1 - (dW + l2 * W).ravel(), db])

    W = theta[:, :-1].astype(float).ravel()
    start = np.concatenate([np.maximum(W, 0), np.maximum(-W, 0), theta[:, -1]])
    bounds = optimize.Bounds(np.append(np.zeros(2 * size), np.full(outputs, -np.inf)), np.inf)
    best = optimize.minimize(objective, start, jac=True, bounds=bounds, tol=1e-12, options={"maxiter": 60})
    return objective(start)[0] / best.fun - 1


def test_exact_fits_along_a_warm_started_path(seed):
    case = draw(seed, rows=301, features=FEATURES[:-3])
    weights, l1_ratio = case.rng.uniform(0.5, 2, 301), float(case.rng.choice([0, 0, 0.5, 1]))
    decays = [0.03, 0.01] if l1_ratio else [0.1, 0.01]

    def path():
        model = case.model(l1_ratio=l1_ratio, tol=1e-5, warm_start=True)
        fits = (model.set_params(weight_decay=decay).fit(case.X, case.y, sample_weight=weights) for decay in decays)
        return [parameters(fit) for fit in fits]

    for decay, theta in zip(decays, however_shared(path, 1e3), strict=True):
        assert excess(case, theta, weights, decay, l1_ratio) < 2e-5
