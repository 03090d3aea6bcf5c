"""logistic_path. test_penalty_shapes.py checks its optima under each shape of penalty."""

import pickle

import numpy as np
import pandas as pd
import pytest
import yardstick
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from neurons import LogisticRegression, logistic_path

pytestmark = pytest.mark.filterwarnings("error")


def problem(classes=2, rows=80, features=12):
    return make_classification(rows, features, n_informative=5, n_classes=classes, flip_y=0.1, random_state=0)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("classes", "rows", "features", "l1_ratio"), [(2, 80, 12, 1), (3, 80, 12, 0.5), (2, 30, 90, 1), (3, 80, 12, 0)]
)
def test_the_default_path(classes, rows, features, l1_ratio, layout):
    X, y = problem(classes, rows, features)
    weights = np.linspace(0.5, 2, rows)
    path, Y = logistic_path(layout(X), y, l1_ratio=l1_ratio, sample_weight=weights), np.eye(classes)[y]
    shares = np.average(Y, 0, weights)
    strongest = np.abs(X.T @ (weights[:, None] * (Y - shares))).max() / max(l1_ratio, 0.001)
    assert_allclose(path.alphas, np.geomspace(strongest, strongest / 100, 100), rtol=1e-8)
    assert path.converged.all() and path.dual_gaps.max() <= 1e-4
    assert not l1_ratio or path.n_nonzero[0] == 0 < path.n_nonzero[1]
    for at in (0, 30, 65, 99):
        coef, decay = path.coef(at), path.alphas[at] / weights.sum()
        model, penalty = (coef, path.intercepts[at]), (decay * (1 - l1_ratio), decay * l1_ratio)
        name = "logistic" if classes == 2 else "softmax"
        excess = yardstick.excess(name, X, Y[:, -len(coef) :], *model, weights, *penalty, True)[0]
        assert excess <= path.dual_gaps[at] + 1e-9
        assert path.n_nonzero[at] == np.count_nonzero(coef) == path.coefs[[at]].nnz
        loss = log_loss(y, path.estimator(at).predict_proba(X), sample_weight=weights)
        assert path.deviance_explained[at] == pytest.approx(1 + loss / (shares @ np.log(shares)), abs=1e-9)


def test_it_starts_where_only_the_unpenalised_part_is_fitted():
    X, y = problem()
    offset, factor = X[:, 0] / 2, np.arange(12.0) % 6
    path = logistic_path(X, y, 20, offset=offset, penalty_factor=factor, standardize=True)
    assert np.flatnonzero(path.coef(0)).tolist() == [0, 6] and path.n_nonzero[1] > 2
    blank = LogisticRegression().fit(0 * X, y, offset=offset)
    assert path.deviance_explained[0] == pytest.approx(1 - path.estimator(0).loss_ / blank.loss_)


def test_given_values_keep_their_order():
    X, y = problem()
    mixed, falling = (logistic_path(X, y, alphas) for alphas in ([1, 1e6, 0, 5], [1e6, 5, 1, 0]))
    assert mixed.alphas.tolist() == [1, 1e6, 0, 5]
    assert_array_equal(mixed.coefs.toarray(), falling.coefs.toarray()[[2, 0, 3, 1]])
    assert_array_equal(mixed.intercepts, falling.intercepts[[2, 0, 3, 1]])


def test_an_estimator_is_a_model_of_its_own():
    X, y = problem(3)
    frame, labels = pd.DataFrame(X).add_prefix("x"), np.array(["a", "b", "c"])[y]
    path = pickle.loads(pickle.dumps(logistic_path(frame, labels, 10, 0.5, class_weight="balanced", tol=1e-10)))
    model = path.estimator(-2)
    refit = clone(model).fit(frame, labels)
    assert vars(model).keys() == vars(refit).keys() and model.alpha == path.alphas[8]
    assert_allclose(model.predict_proba(frame), refit.predict_proba(frame), atol=1e-4)
    model.coef_ += 1
    model.intercept_ += 1
    assert_allclose(path.estimator(8).decision_function(frame), refit.decision_function(frame), atol=1e-3)
    assert len(path) == 10 and len(repr(path).splitlines()) == 11


def test_columns_that_tell_nothing_give_no_weights():
    path = logistic_path(np.zeros((6, 2)), [0, 1] * 3, 3)
    assert not path.n_nonzero.any() and not path.plot().axes[0].lines


def test_the_plot_names_what_enters_first():
    X, y = problem()
    path = logistic_path(X, y, [0, 1, 4, 10, 15])
    weights = path.plot([f"${j}$" for j in range(12)]).axes[0]
    first = np.abs(path.coef(4)).argmax()
    assert weights.get_legend().get_texts()[0].get_text() == f"${first}$"
    line = weights.get_legend().axes.lines[-10]
    assert_array_equal(line.get_xydata(), np.c_[[15, 10, 4, 1, 0.1], path.coefs.toarray()[::-1, first]])


def test_one_warning_tells_of_all_unfinished_fits():
    with pytest.warns(ConvergenceWarning, match=r"At alpha=1 and 1 more.*max_iter=1") as caught:
        path = logistic_path(*problem(), [0.01, 1], max_iter=1)
    assert len(caught) == 1 and caught[0].filename == __file__ and not path.converged.any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({"alphas": bad}, "'alphas' parameter of logistic_path") for bad in (0, 0.5, [], [-1], [np.nan], "auto")),
        ({"l1_ratio": 2}, "'l1_ratio' parameter of logistic_path"),
        ({"tol": None}, "'tol' parameter of logistic_path"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        logistic_path(*problem(), **settings)


@pytest.mark.parametrize("settings", [{}, {"standardize": True}, {"alphas": [1e9]}])
def test_bad_input_is_named(settings):
    X, y = problem()
    with pytest.raises(IndexError, match="among the"):
        logistic_path(X, y, **settings).coef(100)
    X[5, 3] = np.nan
    with pytest.raises(ValueError, match="row 5, column 3"):
        logistic_path(X, y, **settings)
