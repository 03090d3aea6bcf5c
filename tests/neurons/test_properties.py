"""Random mixtures of shape, type, layout and settings, which no grid of tests lists."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from neurons import Adaline, LogisticRegression, SoftmaxRegression, reference


@pytest.mark.parametrize("seed", range(60))
def test_a_minibatch_fit_equals_the_reference(seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    # Features and outputs stay within a few kinds of tile, since each kind is compiled.
    rows, features = rng.integers(5, 400), rng.integers(33, 200)
    estimator, loss, outputs = pick(
        (Adaline, reference.adaline, 5),
        (LogisticRegression, reference.logistic, 1),
        (SoftmaxRegression, reference.softmax, 5),
    )
    X = rng.integers(-2, 3, (rows, features)) * (rng.random((rows, features)) < pick(0.01, 0.1, 0.5))
    y, weights = rng.permutation(rows) % max(outputs, 2), pick(np.ones(rows), rng.uniform(0.1, 2, rows))
    alpha, l1_ratio, batch_size = pick(1e-4, 0.1), pick(0, 0.5, 1), int(pick(1, rng.integers(2, 70), 500))
    momentum, average, fit_intercept = pick(None, 0.5), pick(False, True), pick(False, True)
    layout = pick(np.asarray, np.asfortranarray, pd.DataFrame, sparse.csr_array, sparse.csc_array, sparse.coo_array)
    given = layout(X.astype(pick("float64", "float32", "int64", "int8")))

    model = estimator(
        weight_decay=alpha, l1_ratio=l1_ratio, momentum=momentum, average=average, fit_intercept=fit_intercept
    )
    model.set_params(batch_size=batch_size, learning_rate=0.002, shuffle=False, max_iter=2, tol=None)
    steps = 2 * [(np.arange(rows)[at : at + batch_size], 0.002) for at in range(0, rows, batch_size)]
    coef, intercept = reference.train(
        loss, X.astype(float), np.eye(max(outputs, 2))[y][:, -outputs:], weights / weights.mean(), steps,
        reference.Rule("momentum" if momentum else "sgd", momentum or 0), l2=alpha * (1 - l1_ratio),
        l1=alpha * l1_ratio, fit_intercept=fit_intercept, average=average, sparse=sparse.issparse(given),
    )  # fmt: skip
    model.fit(given, y, weights)
    close = {"rtol": 0, "atol": 1e-12 if model.coef_.dtype == float else 1e-5}
    np.testing.assert_allclose(model.coef_, coef, **close)
    np.testing.assert_allclose(model.decision_function(given).reshape(rows, -1), X @ coef.T + intercept, **close)
