"""standardize, bounds, groups and offsets, and the support vector machine, against an independent solver."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import yardstick
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import neurons
from neurons import (
    Adaline,
    LinearSVC,
    LogisticRegression,
    LogisticRegressionCV,
    Perceptron,
    SoftmaxRegression,
    logistic_path,
    reference,
)
from neurons.estimators.per_feature import column_deviations
from neurons.fastcore import Dataset

pytestmark = pytest.mark.filterwarnings("error")

_random = np.random.default_rng(0)
X = _random.normal(size=(240, 7)) * (_random.random((240, 7)) < 0.6)
LABELS = {k: (X @ _random.normal(size=(7, k)) + _random.gumbel(size=(240, k))).argmax(axis=1) for k in (2, 3)}
X = X * [1, 30, 0.05, 1, 1, 0, 2] + [0, 500, 0, 0, 0, 3, 0]  # one column is constant
WEIGHTS = _random.uniform(0.5, 2, 240) * (np.arange(240) % 9 > 0)
OFFSETS = {2: _random.normal(size=240), 3: _random.normal(size=(240, 3))}
FRAME = pd.DataFrame(X, columns=list("abcdefg"))

BOUNDS = {"lower_bounds": [0, -np.inf, -1, 0.1, -np.inf, -1, -0.1], "upper_bounds": [np.inf, 0, 1, 5, -0.2, 1, 0.1]}
GROUPS = {"feature_groups": [7, 2, 7, 0, 2, 7, 4]}
SHAPES = {
    "plain": {},
    "standardize": {"standardize": True, "penalty_factor": [0, 1, 2, 1, 1, 1, 1]},
    "bounds": BOUNDS,
    "groups": GROUPS,
    "standardized bounds": {"standardize": True, **BOUNDS},
    "standardized groups": {"standardize": True, **GROUPS},
}
shapes = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


@pytest.fixture(params=["dense", "csr", "memory map", "dask"])
def stored(request, tmp_path):
    if request.param == "memory map":
        np.save(tmp_path / "X.npy", X)
        return np.load(tmp_path / "X.npy", mmap_mode="r")
    return {"dense": X, "csr": sparse.csr_array(X), "dask": da.from_array(X, ((100, 0, 140), 7))}[request.param]


def excess(model, y, offset=None):
    """Over the optimum of the objective that `reference` states."""
    outputs, decay = len(model.coef_), model.alpha / WEIGHTS.sum()
    name = model._loss_and_outputs(len(model.classes_))[0].name
    decay = decay * np.array(model.penalty_factor or 1.0)
    more = {"offset": 0.0 if offset is None else offset.reshape(len(y), -1)}
    if model.standardize:
        more["scale"] = reference.deviations(X, WEIGHTS)
    if model.lower_bounds is not None:
        more |= {"lower": np.array(model.lower_bounds), "upper": np.array(model.upper_bounds)}
    if model.feature_groups is not None:
        more["groups"] = np.array(model.feature_groups)
    l2, l1, Y = decay * (1 - model.l1_ratio), decay * model.l1_ratio, np.eye(y.max() + 1)[y][:, -outputs:]
    return yardstick.excess(name, X, Y, model.coef_, model.intercept_, WEIGHTS, l2, l1, True, **more)[0]


@shapes
@pytest.mark.parametrize(
    ("kind", "classes", "l1_ratio"),
    [(LogisticRegression, 2, 1), (LogisticRegression, 3, 0.5), (LinearSVC, 3, 0.5), (Adaline, 2, 1)],
)
def test_a_fit_reaches_the_optimum_on_every_storage(kind, classes, l1_ratio, shape, stored):
    y, offset = LABELS[classes], OFFSETS[classes]
    model = kind(alpha=8, l1_ratio=l1_ratio, **shape).fit(stored, y, WEIGHTS, offset=offset)
    assert excess(model, y, offset) <= model.dual_gap_ + 1e-9 <= 1e-4


@shapes
@pytest.mark.parametrize("classes", [2, 3])
def test_a_path_reaches_the_optimum_on_every_storage(classes, shape, stored):
    y, offset = LABELS[classes], OFFSETS[classes]
    path = logistic_path(stored, y, 6, sample_weight=WEIGHTS, offset=offset, **shape)
    for index in (0, 2, 5):
        assert excess(path.estimator(index), y, offset) <= path.dual_gaps[index] + 1e-9 <= 1e-4


@shapes
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_cross_validation_is_a_grid_search(shape, layout):
    y, alphas = LABELS[2], [20, 2]
    model = LogisticRegressionCV(alphas=alphas, l1_ratios=[0.5], cv=3, tol=1e-10, **shape).fit(layout(X), y)
    search = GridSearchCV(LogisticRegression(l1_ratio=0.5, **shape), {"alpha": alphas}, cv=3, scoring="neg_log_loss")
    assert_allclose(model.scores_.mean(axis=0)[0], search.fit(X, y).cv_results_["mean_test_score"], rtol=1e-5)
    assert_allclose(model.coef_, search.best_estimator_.coef_, atol=1e-5)


@shapes
def test_a_model_survives_pickle_and_its_file(shape, tmp_path):
    y, offset = LABELS[3], OFFSETS[3]
    for model in (LinearSVC(l1_ratio=0.5, **shape), LogisticRegressionCV(alphas=[9, 1], l1_ratios=[1], **shape)):
        neurons.save(model.fit(X, y, offset=offset), tmp_path / "model")
        for twin in (neurons.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
            assert_array_equal(twin.decision_function(X, offset=offset), model.decision_function(X, offset=offset))
            with pytest.raises(ValueError, match="fitted with an offset"):
                twin.predict(X)
            assert_array_equal(twin.fit(X, y, offset=offset).coef_, model.coef_)


@pytest.mark.filterwarnings("default")
@parametrize_with_checks(
    [LinearSVC(standardize=True, l1_ratio=0.5), LogisticRegression(lower_bounds=-2, upper_bounds=2)]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [LogisticRegression, SoftmaxRegression, LinearSVC])
def test_standardize_is_a_scaler_in_front(kind):
    scaler, y = StandardScaler().fit(X, sample_weight=WEIGHTS), LABELS[3]
    expected = make_pipeline(scaler, kind(C=0.1).fit(scaler.transform(X), y, WEIGHTS))
    model = kind(C=0.1, standardize=True).fit(X, y, WEIGHTS)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-6)
    assert_allclose(model.to_sklearn().decision_function(X), model.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("pieces", [1, 2])
def test_sparse_columns_have_their_true_deviations(pieces):
    """Also far from 0, and where entries are repeated."""
    far = X + np.array([0, 1e9, 0, 0, 0, 0.1, 0])
    whole = sparse.csr_array(far)
    arrays = whole.data.repeat(pieces) / pieces, whole.indices.repeat(pieces), whole.indptr * pieces
    rows = Dataset(sparse.csr_array(arrays, far.shape), np.zeros(240, np.int32), 1, WEIGHTS)
    assert_allclose(column_deviations(rows, 1), reference.deviations(far, WEIGHTS), rtol=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("penalty", "l1_ratio"), [("l2", 0), ("l1", 1)])
def test_linear_svc_is_scikit_learns_without_an_intercept(classes, penalty, l1_ratio):
    Z, y = StandardScaler().fit_transform(X), LABELS[classes]
    theirs = svm.LinearSVC(penalty, C=0.05, fit_intercept=False, dual=False, tol=1e-10, max_iter=10_000)
    ours = LinearSVC(C=0.05, l1_ratio=l1_ratio, fit_intercept=False)
    assert_allclose(ours.fit(Z, y, WEIGHTS).coef_, theirs.fit(Z, y, WEIGHTS).coef_, atol=1e-5)


def test_linear_svc_fits_each_label_alone():
    Y = np.eye(3, dtype=int)[LABELS[3]]
    model = LinearSVC().fit(X, Y)
    assert_allclose(model.coef_[1], LinearSVC().fit(X, Y[:, 1]).coef_[0], atol=1e-6)
    assert_array_equal(model.to_sklearn().predict(X), model.predict(X))


def test_a_group_enters_whole():
    entered = logistic_path(X, LABELS[3], 30, standardize=True, feature_groups=list("ababcde"))
    assert {np.count_nonzero(entered.coef(at)[:, [0, 2]]) for at in range(30)} == {0, 6}


def test_settings_go_by_column_name():
    y = LABELS[2]
    for by_name, in_order in [
        ({"lower_bounds": {"d": 2}}, {"lower_bounds": [-np.inf] * 3 + [2] + [-np.inf] * 3}),
        ({"penalty_factor": pd.Series(range(7), list("gfedcba"))}, {"penalty_factor": range(6, -1, -1)}),
        ({"feature_groups": {"a": "pair", "g": "pair"}}, {"feature_groups": [0, 1, 2, 3, 4, 5, 0]}),
    ]:
        expected = LogisticRegression(C=0.1, l1_ratio=1, **in_order).fit(X, y)
        assert_array_equal(LogisticRegression(C=0.1, l1_ratio=1, **by_name).fit(FRAME, y).coef_, expected.coef_)
        search = LogisticRegressionCV(Cs=[0.1], l1_ratios=[1], **by_name).fit(FRAME, y)
        assert_allclose(search.coef_, expected.coef_, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"standardize": "yes"}, "'standardize' parameter"),
        ({"lower_bounds": [0, 1]}, "lower_bounds needs one number, or .* each of the 7 features"),
        ({"lower_bounds": np.inf}, "lower_bounds needs"),
        ({"upper_bounds": [None] * 7}, r"upper_bounds needs .*\(inf for no bound"),
        ({"upper_bounds": "positive"}, "upper_bounds needs"),
        ({"lower_bounds": {"c": 1}, "upper_bounds": 0}, "exceeds upper_bounds for feature 'c'"),
        ({"lower_bounds": {"cc": 0}}, "names 'cc', which X lacks. Did you mean 'c'"),
        ({"feature_groups": [[0, 1], [2, 3]]}, "feature_groups needs a group's name or number for each"),
        ({"feature_groups": {"a": [0, 1]}}, "feature_groups needs"),
        ({"feature_groups": 3}, "feature_groups needs"),
        ({"lower_bounds": 0, **GROUPS}, "can't be combined"),
        ({"standardize": True, "solver": "adam"}, "standardize needs an exact fit, but solver='adam' asks"),
        ({"upper_bounds": 0, "batch_size": 8}, "upper_bounds needs an exact fit"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(l1_ratio=1, **settings).fit(FRAME, LABELS[2])


def test_what_would_be_ignored_is_refused_or_told():
    y = LABELS[2]
    with pytest.raises(ValueError, match="a Perceptron has none"):
        Perceptron(lower_bounds=0).fit(X, y)
    stream = LinearSVC(l1_ratio=1).partial_fit(X, y, classes=[0, 1])
    with pytest.raises(ValueError, match="feature_groups needs an exact fit, but partial_fit"):
        stream.set_params(**GROUPS).partial_fit(X, y)
    with pytest.raises(ValueError, match="X must be a data frame"):
        LogisticRegression(lower_bounds={"a": 0}).fit(X, y)
    with pytest.raises(ValueError, match=r"no valid standard errors .* lower_bounds"):
        LogisticRegression(alpha=0, lower_bounds=0).fit(X[:, :2], y).summary(X[:, :2], y)
    for model in (LogisticRegression(**GROUPS), LogisticRegressionCV(alphas=2, **GROUPS)):
        with pytest.warns(UserWarning, match="no effect on the L2 penalty"):
            model.fit(X, y)
