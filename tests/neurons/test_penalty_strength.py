"""C, alpha and weight_decay: three ways to state the penalty's strength."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.datasets import load_iris

from neurons import Adaline, LogisticRegression, LogisticRegressionCV, Perceptron
from neurons.estimators import settings

X, y = load_iris(return_X_y=True)
WEIGHTS = np.linspace(1, 3, 150)  # 300 in all


@pytest.mark.parametrize("strength", [{"alpha": 3}, {"C": 1 / 3}, {"weight_decay": 0.01}], ids=str)
def test_each_is_scikit_learns_alpha(strength):
    theirs = linear_model.LogisticRegression(alpha=3, solver="newton-cholesky", tol=1e-12).fit(X, y, WEIGHTS)
    assert_allclose(LogisticRegression(**strength).fit(X, y, WEIGHTS).coef_, theirs.coef_, atol=1e-5)
    theirs = linear_model.RidgeClassifier(alpha=3).fit(X, y, WEIGHTS)
    assert_allclose(Adaline(**strength).fit(X, y, WEIGHTS).coef_, theirs.coef_, atol=1e-5)


def test_minibatches_take_C_and_weight_decay():
    steps = {"solver": "sgd", "random_state": 0, "max_iter": 3, "tol": None}
    by_C = LogisticRegression(C=0.1, **steps).fit(X, y)
    assert_allclose(LogisticRegression(weight_decay=1 / 15, **steps).fit(X, y).coef_, by_C.coef_)


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(C=1.0, alpha=1.0),
        LogisticRegression(alpha=0, weight_decay=0),
        Perceptron(C=np.inf, weight_decay=0.1),
        LogisticRegressionCV(Cs=10, alphas=10),
    ],
    ids=repr,
)
def test_two_strengths_are_refused(model):
    with pytest.raises(ValueError, match="only one"):
        model.fit(X, y)


@pytest.mark.parametrize(
    "train",
    [
        lambda: LogisticRegression(alpha=0.1, solver="sgd").fit(X, y),
        lambda: Adaline(alpha=0.1, batch_size=8).fit(X, y),
        lambda: LogisticRegression(alpha=0.1).partial_fit(X, y, [0, 1, 2]),
        lambda: LogisticRegression(alpha=0.1).fit(X, y).partial_fit(X, y),
        lambda: Perceptron(alpha=0.1, batch_size=None, learning_rate=None).fit(X, y),
    ],
)
def test_minibatches_refuse_alpha(train):
    with pytest.raises(ValueError, match=r"weight_decay=0\.1.*C = 1 / alpha"):
        train()


def test_a_search_takes_alphas():
    search = LogisticRegressionCV(alphas=[1e4, 0.5, 30]).fit(X, y)
    assert (search.alpha_, search.C_, search.best_estimator_.alpha) == (0.5, 2, 0.5)
    assert_allclose(search.scores_, LogisticRegressionCV(Cs=[1e-4, 2, 1 / 30]).fit(X, y).scores_)
    assert_allclose(LogisticRegressionCV(alphas=3).fit(X, y).alphas_, [1e4, 1, 1e-4])
    with pytest.raises(ValueError, match="'alphas'"):
        LogisticRegressionCV(alphas=[-1]).fit(X, y)


def test_the_defaults_are_those_of_an_exact_fit():
    defaults = {name: parameter.default for name, parameter in inspect.signature(Adaline).parameters.items()}
    assert settings._EXACT_VALUES.items() <= defaults.items()
