"""A penalty factor for each feature, against statsmodels and scikit-learn."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from statsmodels.discrete.discrete_model import Logit

from neurons import Adaline, LogisticRegression

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

layouts = pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
shapes = pytest.mark.parametrize("shape", [(150, 10), (3000, 10), (300, 400)], ids=str)


def problem(shape, classes=2):
    """The first two features are dense and unpenalised."""
    random = np.random.default_rng(0)
    X = random.normal(size=shape) * (random.random(shape) < 6 / shape[1])
    X[:, :2] = random.normal(size=(shape[0], 2))
    y = (X @ random.normal(0, 0.5, (shape[1], classes)) + random.gumbel(size=(shape[0], classes))).argmax(axis=1)
    return X, y, np.append([0, 0], random.uniform(0.3, 3, shape[1] - 2))


@layouts
@shapes
@pytest.mark.parametrize("classes", [2, 3])
def test_l2_equals_rescaled_columns(layout, shape, classes):
    X, y, factor = problem(shape, classes)
    scale = (factor + 1e-8) ** -0.5
    expected = linear_model.LogisticRegression(C=0.1, solver="newton-cholesky", tol=1e-10).fit(X * scale, y)
    model = LogisticRegression(C=0.1, penalty_factor=factor, tol=1e-12).fit(layout(X), y)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X * scale), atol=1e-5)


@layouts
@pytest.mark.parametrize("rows", [150, 3000])
def test_l1_matches_statsmodels(layout, rows):
    X, y, factor = problem((rows, 10))
    strength = 0.02 * rows
    logit = Logit(y, np.column_stack([np.ones(rows), X]))
    expected = logit.fit_regularized(alpha=np.append(0, strength * factor), disp=False, acc=1e-12).params[1:]
    model = LogisticRegression(C=1 / strength, l1_ratio=1, penalty_factor=factor, tol=1e-12).fit(layout(X), y)
    np.testing.assert_allclose(model.coef_[0], expected, atol=1e-5)
    assert (expected == 0).any() and ((model.coef_[0] == 0) == (expected == 0)).all()


@layouts
def test_a_wide_elastic_net_meets_its_optimality_conditions(layout):
    X, y, factor = problem((300, 400))
    model = LogisticRegression(l1_ratio=0.5, penalty_factor=factor, tol=1e-12).fit(layout(X), y)
    weights = model.coef_[0]
    pull = (y - model.predict_proba(X)[:, 1]) @ X - factor * weights / 2
    np.testing.assert_allclose(pull[weights != 0], (factor * np.sign(weights) / 2)[weights != 0], atol=1e-4)
    assert (np.abs(pull) <= factor / 2 + 1e-4).all() and 2 < np.count_nonzero(weights) < 400


@layouts
@pytest.mark.parametrize("kind", [LogisticRegression, Adaline])
def test_minibatch_training_reaches_the_same_optimum(layout, kind):
    X, y, factor = problem((150, 10))
    shared = {"weight_decay": 0.05, "l1_ratio": 0.5, "penalty_factor": factor}
    descent = kind(**shared, batch_size=150, learning_rate=0.3, tol=None, max_iter=2000).fit(layout(X), y)
    np.testing.assert_allclose(descent.coef_, kind(**shared).fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize("factor", [[1, 1], [-1] * 10, [np.nan] * 10])
def test_bad_factors_are_refused(factor):
    X, y, _ = problem((150, 10))
    with pytest.raises(ValueError, match="penalty_factor needs"):
        LogisticRegression(penalty_factor=factor).fit(X, y)
