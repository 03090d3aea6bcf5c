"""Exact fits against a small, slow solver that starts from zero, and shares nothing with them but the reference."""

import warnings

import numpy as np
import pytest
import yardstick
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning

from neurons import Adaline, LogisticRegression, SoftmaxRegression, reference
from neurons.fastcore import LOGISTIC, SOFTMAX, Dataset, Penalty, Problem, solve

pytestmark = pytest.mark.filterwarnings("error")


def excess(model, X, y, weights=None):
    """By what fraction the objective exceeds the yardstick's. The model's own claim must cover that."""
    X = (X.toarray() if sparse.issparse(X) else X).astype(float)
    weights, outputs = np.ones(len(y)) if weights is None else weights, len(model.coef_)
    loss = "adaline" if isinstance(model, Adaline) else "softmax" if outputs > 1 else "logistic"
    Y, decay = np.eye(y.max() + 1)[y][:, -outputs:], 1 / ((model.C or 1) * weights.sum())
    penalty = decay * (1 - model.l1_ratio), decay * model.l1_ratio
    found = yardstick.excess(loss, X, Y, model.coef_, model.intercept_, weights, *penalty, model.fit_intercept)[0]
    assert found <= model.dual_gap_ + 1e-9
    return found


def labelled(X, classes, seed=0, strength=2):
    rng = np.random.default_rng(seed)
    scores = X @ (rng.normal(size=(X.shape[1], classes)) / (np.ravel(abs(X).max(axis=0)) + 1e-9)[:, None])
    scores = (scores - scores.mean(axis=0)) / scores.std() * strength
    return np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)


def counts(rows, features, seed=0):
    rng = np.random.default_rng(seed)
    return rng.poisson(6 / (4 + np.arange(features)), (rows, features)).astype(float)


def gaussian(rows, features, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, features))


def test_the_yardstick_sees_an_unfinished_fit():
    X, y = load_breast_cancer(return_X_y=True)
    for l1_ratio in (0, 1):
        with pytest.warns(ConvergenceWarning, match="max_iter=2"):
            model = LogisticRegression(max_iter=2, l1_ratio=l1_ratio).fit(X, y)
        assert not model.converged_
        assert excess(model, X, y) > 1e-3


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("C", "l1_ratio"), [(1, 0), (0.3, 1), (0.3, 0.5), (np.inf, 0)])
@pytest.mark.parametrize(("estimator", "classes"), [(LogisticRegression, 2), (SoftmaxRegression, 3), (Adaline, 3)])
def test_every_loss_penalty_dtype_and_layout(estimator, classes, C, l1_ratio, dtype, layout):
    X = (counts(2500, 19) * np.logspace(-1, 2, 19)).astype(dtype)
    y, weights = labelled(X, classes), np.random.default_rng(1).uniform(0, 3, 2500)
    model = estimator(C=C, l1_ratio=l1_ratio).fit(layout(X), y, weights)
    assert model.converged_
    assert excess(model, X, y, weights) < 1e-4


def test_a_column_that_the_sampled_moments_miss_does_not_overflow_the_loss():
    rng, shape = np.random.default_rng(10), (20_011, 200)
    X = rng.normal(size=shape) * (rng.random(shape) < np.repeat([0.3, 3e-4], 100))
    y = rng.integers(3, size=len(X))
    assert excess(Adaline(C=np.inf).fit(sparse.csr_array(X), y), X, y) < 1e-4


def test_l1_leaves_each_softmax_column_a_median_of_zero():
    X = counts(3000, 300) * np.logspace(0, 3, 300)
    model = SoftmaxRegression(C=10, l1_ratio=1).fit(sparse.csr_array(X), labelled(X, 3))
    assert not np.median(model.coef_, axis=0).any()


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_small_problems_are_solved_to_rounding_error(layout):
    X, y = load_iris(return_X_y=True)
    model = SoftmaxRegression().fit(layout(X), y)
    dW, db = reference.gradient(reference.softmax, X, np.eye(3)[y], model.coef_, model.intercept_, np.ones(150))
    assert np.abs(np.append(dW + model.coef_ / 150, db)).max() < 1e-11
    assert abs(model.intercept_.sum()) < 1e-12


def test_l1_gives_exact_zeros():
    X, y = load_digits(return_X_y=True)
    assert 0.3 < np.mean(SoftmaxRegression(l1_ratio=1, C=0.1).fit(X, y).coef_ == 0) < 0.95


@pytest.mark.parametrize(("l2", "l1"), [(1.0, 0.0), (0.0, 1.0)])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_any_number_of_threads_gives_the_same_bits(layout, l2, l1):
    X = counts(9000, 300).astype("float32")
    for loss, outputs in [(LOGISTIC, 1), (SOFTMAX, 3)]:
        data = Dataset(layout(X), labelled(X, max(outputs, 2)).astype(np.int32), outputs)
        alone, *others = (solve(data, Problem(loss, Penalty(l1, l2), True), threads).coef for threads in (1, 2, 5))
        assert all(np.array_equal(alone, other) for other in others)


def test_a_rare_class_gets_its_total():
    X = gaussian(60_000, 12)
    y = labelled(X, 2)
    y[np.argsort(X[:, 0])[-400::100]] = 2
    np.testing.assert_allclose(LogisticRegression().fit(X, y).predict_proba(X).sum(axis=0), np.bincount(y), rtol=0.01)


def test_a_far_outlier_does_not_hide_its_column():
    X = gaussian(20_000, 12)
    y = (X[:, 0] + gaussian(20_000, 1, 1)[:, 0] > 0).astype(int)
    clean = LogisticRegression().fit(X, y)
    X[np.argmax(y), 0] = 1e9
    assert LogisticRegression().fit(X, y).coef_[0, 0] == pytest.approx(clean.coef_[0, 0], rel=0.02)


def test_a_scaled_and_a_shifted_column():
    X = gaussian(100, 60)
    y = labelled(X, 2)
    X[:, 0] *= 1e4
    X[:, 1] += 1e4
    assert excess(LogisticRegression().fit(X, y), X, y) < 1e-10


@pytest.mark.parametrize("classes", [2, 3])
def test_sparse_counts_give_the_dense_model(classes):
    X = counts(100, 300)
    y = labelled(X, classes)
    dense, csr = (LogisticRegression().fit(layout(X), y) for layout in (np.asarray, sparse.csr_array))
    np.testing.assert_allclose(np.c_[csr.coef_, csr.intercept_], np.c_[dense.coef_, dense.intercept_], atol=1e-9)


def test_a_strong_penalty_leaves_the_intercept_free():
    model = LogisticRegression(C=1e-7).fit(gaussian(1000, 12), np.arange(1000) % 5 > 0)
    assert np.abs(model.coef_).max() < 1e-4
    assert model.intercept_[0] == pytest.approx(np.log(4), abs=1e-5)


def test_huge_values_get_a_solution_or_an_error():
    assert list(LogisticRegression().fit([[0], [1e100]], [0, 1]).predict([[0], [1e100]])) == [0, 1]
    single = np.array([[0], [1e30]], "float32")
    assert list(LogisticRegression().fit(single, [0, 1]).predict(single)) == [0, 1]
    with pytest.raises(ValueError, match="too large"):
        LogisticRegression().fit([[0], [1e200]], [0, 1])


def test_separable_classes_are_named():
    X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = LogisticRegression(C=np.inf).fit(X, y)
    assert np.isfinite(model.coef_).all()
    assert list(model.predict(X)) == y


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("mean", [1e3, 1e6])
def test_float32_columns_whose_mean_dwarfs_their_spread(mean, layout):
    X = (gaussian(8000, 12) + mean).astype("float32")
    y = labelled(X - np.float32(mean), 2)
    model = LogisticRegression().fit(layout(X), y)
    assert excess(model, X, y) < 1e-4
    np.testing.assert_allclose(model.decision_function(layout(X)), X @ model.coef_[0] + model.intercept_, atol=1e-4)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("rows", "dtype"), [(300, "float64"), (9000, "float64"), (9000, "float32")])
@pytest.mark.parametrize(("estimator", "classes"), [(LogisticRegression, 2), (LogisticRegression, 3), (Adaline, 2)])
def test_redundant_columns_with_no_penalty(estimator, classes, rows, dtype, layout):
    plain = np.c_[gaussian(rows, 5), np.eye(4)[np.arange(rows) % 4]].astype(dtype)
    y = labelled(plain, classes)
    X = np.c_[plain, plain[:, :1], np.full(rows, 7.3), np.zeros(rows)].astype(dtype)
    model = estimator(C=np.inf).fit(layout(X), y)
    assert excess(model, X, y) < 1e-4
    best = estimator(C=np.inf, tol=1e-10).fit(plain[:, :-1], y).decision_function(plain[:, :-1])
    np.testing.assert_allclose(model.decision_function(X), best, atol=1e-7 if rows < 1000 else 0.1)


def test_weights_are_repeats_even_when_balanced():
    X, y = load_iris(return_X_y=True)
    weights = np.random.default_rng(0).integers(0, 4, 150).astype(float)
    before, repeats = weights.copy(), np.repeat(np.arange(150), weights.astype(int))
    weighted = LogisticRegression(class_weight="balanced").fit(X, y, weights)
    repeated = LogisticRegression(class_weight="balanced").fit(X[repeats], y[repeats])
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, atol=1e-9)
    assert np.array_equal(weights, before)


def test_a_warm_start_whose_classes_share_an_offset():
    X, y = load_iris(return_X_y=True)
    model = SoftmaxRegression(warm_start=True).fit(X, y)
    best = model.coef_.copy()
    model.coef_ += 0.5
    np.testing.assert_allclose(model.fit(X, y).coef_, best, atol=1e-8)


def test_offsets_beyond_32_bits(tmp_path):
    """Rows 2³¹ entries apart, in a file of holes."""
    X, y = load_iris(return_X_y=True)
    spread = np.memmap(tmp_path / "X", "float32", "w+", shape=(150, 1 << 25))[:, :4]
    spread[...] = X
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for model in (LogisticRegression(), LogisticRegression(solver="sgd", random_state=0, max_iter=3)):
            expected = model.fit(X.astype("float32"), y).predict_proba(X.astype("float32"))
            assert np.array_equal(model.fit(spread, y).predict_proba(spread), expected)


def test_a_timestamp_in_a_sparse_matrix():
    X = gaussian(12_000, 12)
    y = labelled(X, 2)
    X[:, 0] += 1e11
    assert excess(LogisticRegression().fit(sparse.csr_array(X), y), X, y) < 1e-4


def test_tiny_columns_with_no_penalty():
    X = gaussian(300, 12)
    y = labelled(X, 2)
    tiny, plain = (LogisticRegression(C=np.inf).fit(X * scale, y).coef_ * scale for scale in (1e-30, 1))
    np.testing.assert_allclose(tiny, plain, rtol=1e-8)


def test_lopsided_counts_are_not_separable():
    model = SoftmaxRegression(C=np.inf).fit([[0.0], [1]], [[9999, 1], [1, 9999]])
    assert model.predict_proba([[0.0]])[0, 1] == pytest.approx(1e-4)
