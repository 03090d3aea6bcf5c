import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError

from neurons import Adaline, LinearSVC, LogisticRegression, LogisticRegressionCV, Perceptron, SoftmaxRegression

pytestmark = pytest.mark.filterwarnings("error", "ignore::sklearn.exceptions.ConvergenceWarning")


def problem(classes):
    return make_classification(120, 10, n_informative=4, n_classes=classes, random_state=0)


def assert_same_predictions(model, X):
    stored = pickle.dumps(model.to_sklearn())
    assert b"neurons" not in stored
    twin = pickle.loads(stored)
    np.testing.assert_array_equal(twin.predict(X), model.predict(X), strict=True)
    np.testing.assert_allclose(twin.decision_function(X), model.decision_function(X), atol=1e-10)
    assert hasattr(twin, "predict_proba") == hasattr(model, "predict_proba")
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(twin.predict_proba(X), model.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        Perceptron(max_iter=5),
        Adaline(),
        LinearSVC(),
        LinearSVC(l1_ratio=0.5),
        LogisticRegression(l1_ratio=0.5),
        SoftmaxRegression(),
        LogisticRegressionCV(Cs=2),
    ],
    ids=repr,
)
def test_predictions_are_the_same(model, classes):
    X, y = problem(classes)
    y = np.array(["pear", "apple", "fig"])[y]
    assert_same_predictions(clone(model).fit(X, y), sparse.csr_array(X))
    frame = pd.DataFrame(X).add_prefix("x")
    assert_same_predictions(clone(model).fit(frame, y), frame)


@pytest.mark.parametrize("labels", [2, 3])
def test_multilabel(labels):
    X, _ = problem(2)
    frame = pd.DataFrame(X).add_prefix("x")
    assert_same_predictions(LogisticRegression().fit(frame, X[:, :labels] > 0), frame)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        *(
            kind(**strength, l1_ratio=l1_ratio)
            for kind in (LogisticRegression, SoftmaxRegression)
            for strength in ({"C": 0.05}, {"alpha": 7}, {"weight_decay": 0.02})
            for l1_ratio in (0, 0.5)
        ),
        LogisticRegression(alpha=0, fit_intercept=False),
        LogisticRegressionCV(alphas=[3, 30]),
        Adaline(),
        Adaline(weight_decay=0.3),
    ],
    ids=repr,
)
def test_refitting_the_twin_gives_the_same_model(model, classes):
    X, y = problem(classes)
    weights = np.linspace(1, 3, len(y))
    twin = clone(model).set_params(class_weight={0: 2.0}).fit(X, y, weights).to_sklearn()
    refitted = clone(twin).fit(X, y, weights)
    np.testing.assert_allclose(refitted.decision_function(X), twin.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_refitting_a_support_vector_machines_twin_gives_the_same_model(classes):
    X, y = problem(classes)
    twin = LinearSVC(C=0.1).fit(X + 1, y).to_sklearn()
    np.testing.assert_allclose(clone(twin).fit(X + 1, y).decision_function(X), twin.decision_function(X), atol=1e-3)


def test_refitting_a_perceptrons_twin_gives_the_same_model():
    X, y = problem(3)
    twin = Perceptron(learning_rate=0.5, shuffle=False, tol=None, max_iter=3).fit(X, y).to_sklearn()
    np.testing.assert_allclose(clone(twin).fit(X, y).coef_, twin.coef_)


def test_a_search_passes_on_its_choice_even_without_its_records():
    search = LogisticRegressionCV(Cs=[0.3], l1_ratios=[1]).fit(*problem(2))
    del search.best_estimator_, search.coef_path_  # as when loaded from a model file
    assert (search.to_sklearn().alpha, search.to_sklearn().l1_ratio) == (1 / 0.3, 1)
    with pytest.raises(ValueError, match="does not keep the path"):
        search.plot_path()


def test_the_twin_has_its_own_weights():
    model = LogisticRegression().fit(*problem(2))
    twin = model.to_sklearn()
    assert not np.shares_memory(twin.coef_, model.coef_) and not np.shares_memory(twin.intercept_, model.intercept_)


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        Adaline().to_sklearn()
