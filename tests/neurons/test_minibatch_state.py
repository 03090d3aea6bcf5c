"""Outliers under the automatic rate, and what one minibatch call hands on to the next."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import log_loss

from neurons import Adaline, LogisticRegression


def make(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 4))
    return X, (X @ [3, 1, 0.5, 0] + rng.logistic(size=rows) > 0).astype(int)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize(
    ("rows", "outliers"),
    [(2000, [1e6]), (2000, [-1e6]), (2000, [1e6, -1e6]), (20_000, [-1e8])],
    ids=["agrees", "disagrees", "both", "unsampled"],
)
def test_outliers_leave_the_automatic_rate_near_the_optimum(rows, outliers, solver, layout):
    X, y = make(rows)
    for column, size in enumerate(outliers):
        X[77 + column, column] = size * (2 * y[77 + column] - 1)
    found, best = (
        np.logaddexp(0, (1 - 2 * y) * model.fit(layout(X), y).decision_function(X)).mean()
        for model in (LogisticRegression(solver=solver, random_state=0), LogisticRegression())
    )
    assert found < 1.03 * best


@pytest.mark.parametrize("handed_on", [lambda model: model, lambda model: pickle.loads(pickle.dumps(model))])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_an_averaged_model_goes_on_from_weights_edited_in_place(method, handed_on):
    X, y = make(200)
    model = LogisticRegression(learning_rate=1e-6, average=True, warm_start=True, max_iter=1, tol=None).fit(X, y)
    model.coef_[0, 0] = 3
    assert getattr(handed_on(model), method)(X, y).coef_[0, 0] == pytest.approx(3, abs=1e-3)


@pytest.mark.parametrize("earlier", [{"solver": "sgd"}, {"momentum": 0.9}])
def test_adam_starts_afresh_after_another_rule(earlier):
    X, y = make(200)
    model = LogisticRegression(
        learning_rate=0.01, warm_start=True, max_iter=20, tol=None, shuffle=False, **earlier
    ).fit(X, y)
    before = model.coef_.copy()
    model.set_params(solver="adam", momentum=None, batch_size=200, max_iter=1).fit(X, y)
    np.testing.assert_allclose(np.abs(model.coef_ - before), 0.01, rtol=1e-4)  # Adam's first step is the rate


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("weight_decay", [0.0, 1e-4, 30.0])
@pytest.mark.parametrize("rows", [1, 200])
def test_a_failed_sparse_piece_leaves_the_model_as_it_was(rows, weight_decay, classes):
    X, y = sparse.random_array((200, 20_000), density=2e-4, rng=0, format="csr", dtype="f"), np.arange(200) % classes
    model = Adaline(learning_rate=0.03, weight_decay=weight_decay, l1_ratio=0.01).partial_fit(
        X, y, classes=range(classes)
    )
    before = model.coef_.copy(), model.intercept_.copy()
    weights = np.append(np.ones(rows - 1), 1e30)
    with pytest.raises(ValueError, match="learning_rate"):
        model.partial_fit(X[np.argsort(np.diff(X.indptr))[-rows:]] * 1e30, y[:rows], sample_weight=weights)
    assert np.array_equal(model.coef_, before[0]) and np.array_equal(model.intercept_, before[1])


def test_a_long_stream_notices_rows_that_grow():
    X, y = make(3000)
    model = LogisticRegression().partial_fit(X[:2000], y[:2000], classes=[0, 1])
    for start in range(2000, 3000, 50):
        model.partial_fit(X[start : start + 50] * [1, 1, 1, 300], y[start : start + 50])
    assert log_loss(y, model.predict_proba(X)) < 0.45 and abs(model.coef_[0, 3]) < 1


def test_idle_weights_never_fade_into_subnormal_numbers():
    X = sparse.eye_array(2, format="csr", dtype="f")
    model = LogisticRegression(learning_rate=1.0, weight_decay=0.4).partial_fit(X, [0, 1], classes=[0, 1])
    for _ in range(175):
        model.partial_fit(X[[1]], [1])
    assert model.coef_[0, 0] == 0
