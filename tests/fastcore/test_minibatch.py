"""The compiled minibatch loop against the NumPy reference."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse

from neurons import reference
from neurons.fastcore import ADALINE, LOGISTIC, PERCEPTRON, SOFTMAX, Dataset, Settings, Stopping, Trainer
from neurons.fastcore.loops.shuffling import epoch_order

PLAIN = Settings("sgd", 7, 0.05, "constant", 0.0, 0.0, 0.0, None, True, True, -1)
PENALTIES = {"none": (0.0, 0.0), "l2": (0.3, 0.0), "l1": (0.0, 0.03), "elastic": (0.3, 0.03)}


def make(rows=53, features=37, outputs=5, density=0.2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features)) * (rng.random((rows, features)) < density)
    labels = rng.integers(max(outputs, 2), size=rows).astype(np.int32)
    return X.astype(np.float32).astype(float), labels, rng.uniform(0.2, 2, rows)


def fit(loss, data, settings, epochs=3, threads=1):
    trainer = Trainer(loss, None, seed=11)
    trainer.fit(data, settings, Stopping(epochs), None, threads, lambda *_: None)
    return trainer.coef, trainer.intercept


def steps(rows, settings, epochs):
    for epoch in range(epochs):
        order = epoch_order(rows, 11, epoch) if settings.shuffle else np.arange(rows)
        for start in range(0, rows, settings.batch_size):
            factor = {
                "constant": 1,
                "invsqrt": (1 + (epoch * rows + start) / max(rows, 1000)) ** -0.5,
                "cosine": (1 + np.cos(np.pi * (epoch + start / rows) / epochs)) / 2,
            }[settings.schedule]
            yield order[start : start + settings.batch_size], settings.rate * factor


def assert_matches(loss, settings, layout, dtype="float64", outputs=5, soft=False, epochs=3, **shape):
    X, labels, weights = make(outputs=outputs, **shape)
    Y = np.eye(max(outputs, 2))[labels][:, -outputs:]
    if soft:
        Y = 0.8 * Y + 0.2 / outputs
    factor = 1 if settings.factor is None else settings.factor
    expected = reference.train(
        getattr(reference, loss.name), X, Y, weights, steps(len(X), settings, epochs),
        reference.Rule(settings.rule, settings.momentum), l2=settings.l2 * factor, l1=settings.l1 * factor,
        fit_intercept=settings.fit_intercept, average=settings.average_from >= 0, sparse=layout == "csr",
    )  # fmt: skip
    X = sparse.csr_array(X.astype(dtype)) if layout == "csr" else X.astype(dtype)
    found = fit(loss, Dataset(X, Y if soft else labels, outputs, weights), settings, epochs)
    assert np.abs(expected[0]).max() > 1e-4
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-10 if dtype == "float64" else 1e-4)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("layout", ["dense", "csr"])
@pytest.mark.parametrize("rule", ["sgd", "momentum", "adam"])
@pytest.mark.parametrize("loss", [PERCEPTRON, ADALINE, LOGISTIC, SOFTMAX], ids=lambda loss: loss.name)
def test_every_loss_rule_penalty_layout_and_dtype(loss, rule, layout, dtype):
    for (l2, l1), average_from in product(PENALTIES.values(), (-1, 1)):
        settings = PLAIN._replace(rule=rule, momentum=0.8 * (rule != "sgd"), l2=l2, l1=l1, average_from=average_from)
        assert_matches(loss, settings, layout, dtype)


@pytest.mark.parametrize("layout", ["dense", "csr"])
@pytest.mark.parametrize(
    ("features", "outputs"), [(1, 1), (3, 2), (5, 1), (25, 3), (67, 1), (33, 19), (7, 6), (41, 29)]
)
def test_shapes_that_fit_no_vector(features, outputs, layout):
    for batch_size in (1, 17, 53, 1000):
        settings = PLAIN._replace(batch_size=batch_size, l2=0.1, rate=0.01)
        assert_matches(LOGISTIC, settings, layout, outputs=outputs, features=features, density=0.6)


@pytest.mark.parametrize("layout", ["dense", "csr"])
@pytest.mark.parametrize(
    "change",
    [
        {"schedule": "cosine"},
        {"schedule": "invsqrt"},
        {"shuffle": False},
        {"fit_intercept": False},
        {"factor": np.arange(37) % 3 / 2},
        {"l2": 12.0},  # the pending decay soon gets too small to divide by
        {"l2": 20.0},  # each step forgets the weights
        {"l2": 30.0},  # and here flips them
    ],
    ids=str,
)
def test_settings(change, layout):
    for l1, average_from in product((0.0, 0.03), (-1, 1)):
        assert_matches(SOFTMAX, PLAIN._replace(l2=0.1, l1=l1, average_from=average_from)._replace(**change), layout)


@pytest.mark.parametrize("rule", ["sgd", "momentum", "adam"])
@pytest.mark.parametrize("outputs", [1, 5])
@pytest.mark.parametrize("halved", [False, True])
def test_sparse_steps_with_every_kind_of_bookkeeping(halved, outputs, rule):
    shape = {"rows": 1030, "features": 201, "epochs": 1} if halved else {"features": 201}
    plain = PLAIN._replace(rule=rule, momentum=0.8 * (rule != "sgd"), l2=0.1, batch_size=100 if halved else 7)
    for l1, average_from, factor in product((0.0, 0.003), (-1, 1), (None, np.arange(201) % 5 / 2)):
        settings = plain._replace(l1=l1, average_from=average_from, factor=factor)
        assert_matches(LOGISTIC, settings, "csr", outputs=outputs, **shape)


@pytest.mark.parametrize("average_from", [-1, 1])
def test_an_epoch_longer_than_the_penalty_is_deferred(average_from):
    settings = PLAIN._replace(batch_size=1, l2=0.01, l1=0.003, average_from=average_from)
    assert_matches(LOGISTIC, settings, "csr", "float32", outputs=1, rows=2500, epochs=1)


@pytest.mark.parametrize("outputs", [1, 5])
@pytest.mark.parametrize(("l1", "average_from"), [(0.0, -1), (0.01, -1), (0.0, 1), (0.01, 1)])
def test_the_automatic_rate_takes_the_same_steps_on_sparse_and_dense_columns_of_any_size(l1, average_from, outputs):
    X, labels, _ = make(rows=300, outputs=outputs)
    X[:, 3] += 50
    X[:, 5] = 1e6 * (X[:, 5] + (labels == 1))
    X, settings = X.astype("f"), PLAIN._replace(rate=None, l2=0.01, l1=l1, average_from=average_from)
    dense, csr = (fit(LOGISTIC, Dataset(form, labels, outputs), settings) for form in (X, sparse.csr_array(X)))
    np.testing.assert_allclose(csr[0] * X.std(axis=0), dense[0] * X.std(axis=0), atol=1e-3)
    np.testing.assert_allclose(csr[1], dense[1], rtol=1e-2)


def test_soft_targets():
    assert_matches(SOFTMAX, PLAIN, "dense", soft=True)


@pytest.mark.parametrize("rule", ["sgd", "adam"])
@pytest.mark.parametrize(
    ("layout", "batch_size", "features"),
    [("dense", 200, 803), ("dense", 400, 67), ("dense", 1300, 803), ("csr", 200, 803)],
    ids=["slices", "strips", "sweeps", "halves"],
)
def test_threaded_steps_are_right_and_the_same_for_any_threads(layout, batch_size, features, rule):
    settings = PLAIN._replace(rule=rule, momentum=0.9 * (rule == "adam"), batch_size=batch_size, l2=0.1)
    shape = {"rows": 2100, "features": features}
    assert_matches(SOFTMAX, settings, layout, **shape)
    X, labels, weights = make(**shape)
    X = sparse.csr_array(X) if layout == "csr" else X
    alone, *others = (fit(SOFTMAX, Dataset(X, labels, 5, weights), settings, threads=n)[0] for n in (1, 2, 5))
    assert all(np.array_equal(alone, other) for other in others)


@pytest.mark.parametrize("run", [1, 7])
def test_an_epoch_visits_each_row_once_in_a_new_order(run):
    first, second = (epoch_order(20_003, 5, epoch, run) for epoch in (0, 1))
    assert np.array_equal(np.sort(first), np.arange(20_003))
    assert np.mean(first == second) < 0.01
    assert abs(np.mean(first[:500]) / 10_000 - 1) < 0.15  # a batch draws on the whole of sorted data


def test_shuffles_are_uniform():
    places = np.array([epoch_order(4, seed, 0) for seed in range(0, 4000 * 977, 977)])
    assert np.abs(np.mean(places[:, :, None] == np.arange(4), axis=0) - 0.25).max() < 0.03
