import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError

from neurons import Adaline, LogisticRegression, LogisticRegressionCV, Perceptron, SoftmaxRegression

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
@pytest.mark.parametrize("kind", [LogisticRegression, SoftmaxRegression])
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_refitting_the_twin_gives_the_same_model(kind, classes, l1_ratio):
    X, y = problem(classes)
    twin = kind(C=0.05, l1_ratio=l1_ratio, class_weight="balanced").fit(X, y).to_sklearn()
    np.testing.assert_allclose(
        clone(twin).set_params(tol=1e-10, max_iter=5000, random_state=0).fit(X, y).coef_, twin.coef_, atol=1e-5
    )


def test_a_search_passes_on_its_choice_even_without_its_records():
    search = LogisticRegressionCV(Cs=[0.3], l1_ratios=[1]).fit(*problem(2))
    del search.best_estimator_, search.coef_path_  # as when loaded from a model file
    assert (search.to_sklearn().C, search.to_sklearn().l1_ratio) == (0.3, 1)
    with pytest.raises(ValueError, match="does not keep the path"):
        search.plot_path()


def test_the_twin_has_its_own_weights():
    model = LogisticRegression().fit(*problem(2))
    twin = model.to_sklearn()
    assert not np.shares_memory(twin.coef_, model.coef_) and not np.shares_memory(twin.intercept_, model.intercept_)


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        Adaline().to_sklearn()
