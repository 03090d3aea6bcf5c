"""Soft labels and multilabel targets, against scikit-learn."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.multiclass import OneVsRestClassifier

from neurons import LogisticRegression, SoftmaxRegression

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

# Tiny, tall and wide problems go to different solvers.
problems = pytest.mark.parametrize("shape", [(150, 10), (3000, 10), (300, 400)], ids=str)
layouts = pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])


def features_and_scores(shape):
    random = np.random.default_rng(0)
    X = random.normal(size=shape) * (random.random(shape) < 6 / shape[1])
    return X, X @ random.normal(0, 0.5, (shape[1], 3)) + random.gumbel(size=(shape[0], 3))


def theirs(**settings):
    return linear_model.LogisticRegression(solver="newton-cg", tol=1e-10, **settings)


@layouts
@problems
@pytest.mark.parametrize("kind", ["probabilities", "counts"])
def test_soft_labels_equal_weighted_repeats(layout, shape, kind):
    X, scores = features_and_scores(shape)
    P = (
        np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
        if kind == "probabilities"
        else scores.clip(0).round()
    )
    weights = np.random.default_rng(1).uniform(0, 2, len(X))
    repeats = theirs().fit(X.repeat(3, axis=0), np.tile(range(3), len(X)), (P * weights[:, None]).ravel())
    model = SoftmaxRegression(tol=1e-12).fit(layout(X), P, weights)
    np.testing.assert_allclose(model.predict_proba(layout(X)), repeats.predict_proba(X), atol=1e-5)

    def objective(model):
        return np.sum(model.coef_**2) / 2 - weights @ (P * model.predict_log_proba(X)).sum(axis=1)

    assert objective(SoftmaxRegression().fit(layout(X), P, weights)) == pytest.approx(objective(repeats), rel=1e-4)


@pytest.mark.parametrize("settings", [{}, {"class_weight": "balanced"}, {"solver": "sgd", "random_state": 0}])
@layouts
def test_one_hot_rows_equal_labels(layout, settings):
    X, scores = features_and_scores((150, 10))
    y = scores.argmax(axis=1)
    soft, hard = (SoftmaxRegression(**settings).fit(layout(X), target) for target in (layout(np.eye(3)[y]), y))
    np.testing.assert_allclose(soft.coef_, hard.coef_, atol=1e-8)
    np.testing.assert_array_equal(soft.predict(X), hard.predict(X))


@layouts
@problems
def test_multilabel_equals_one_against_rest(layout, shape):
    X, scores = features_and_scores(shape)
    Y = (scores > [0, 1, 3]).astype(int)
    expected = OneVsRestClassifier(theirs()).fit(X, Y)
    model = LogisticRegression(tol=1e-12).fit(layout(X), layout(Y))
    np.testing.assert_allclose(model.predict_proba(layout(X)), expected.predict_proba(X), atol=1e-5)
    np.testing.assert_array_equal(model.predict(layout(X)), expected.predict(X))

    def objective(model):
        return np.sum(model.coef_**2) / 2 + np.logaddexp(0, (1 - 2 * Y) * model.decision_function(X)).sum()

    assert objective(LogisticRegression().fit(layout(X), layout(Y))) == pytest.approx(objective(model), rel=1e-4)


@layouts
@problems
def test_a_label_that_never_varies_leaves_the_others_alone(layout, shape):
    X, scores = features_and_scores(shape)
    Y = np.column_stack([scores[:, 0] > 0, np.zeros(len(X)), np.ones(len(X))])
    probabilities = LogisticRegression(tol=1e-8).fit(layout(X), Y).predict_proba(X)
    np.testing.assert_allclose(probabilities[:, 0], theirs().fit(X, Y[:, 0]).predict_proba(X)[:, 1], atol=1e-3)
    np.testing.assert_allclose(probabilities[:, 1:], Y[:, 1:], atol=1e-4)


def test_bad_matrices_are_refused():
    X, scores = features_and_scores((150, 10))
    with pytest.raises(ValueError, match="negative"):
        SoftmaxRegression().fit(X, scores)
    with pytest.raises(ValueError, match="only 0 and 1"):
        LogisticRegression().fit(X, np.abs(scores))
