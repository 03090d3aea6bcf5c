"""The estimators as users meet them."""

import multiprocessing
import pickle
import signal
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

from neurons import Adaline, LinearSVC, LogisticRegression, Perceptron, SoftmaxRegression
from neurons._validation import thread_count

ALL = [Perceptron, Adaline, LinearSVC, LogisticRegression, SoftmaxRegression]
X, y = load_iris(return_X_y=True)
STEADY = {"learning_rate": 0.01, "tol": None, "random_state": 0}


def expected_failures(estimator):
    if not isinstance(estimator, Perceptron) and estimator.solver == "auto":
        return {}
    reason = "a weight changes a step's size, and a repeat the number of steps"
    return {f"check_sample_weight_equivalence_on_{layout}_data": reason for layout in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [*(estimator() for estimator in ALL), LogisticRegression(solver="sgd"), Adaline(solver="adam")],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_in_scikit_learns_tools():
    pipeline = make_pipeline(StandardScaler(), SelectFromModel(LogisticRegression(l1_ratio=1, C=0.1)), Adaline())
    search = GridSearchCV(pipeline, {"adaline__C": [1e-4, 1]}, n_jobs=2).fit(X, y)
    assert search.best_estimator_[-1].n_features_in_ < 4
    assert pickle.loads(pickle.dumps(search)).score(X, y) > 0.7
    assert CalibratedClassifierCV(Perceptron(average=True, random_state=0)).fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_regression_is_scikit_learns_model(classes):
    data = X[y >= 3 - classes], y[y >= 3 - classes]
    theirs = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(*data)
    ours = LogisticRegression().fit(*data)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    for method in ("decision_function", "predict_proba", "predict_log_proba"):
        np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-6)


@pytest.mark.parametrize("class_weight", [None, {0: 3.0}])
def test_the_perceptron_is_scikit_learns(class_weight):
    data, settings = load_digits(return_X_y=True), {"shuffle": False, "tol": None, "max_iter": 5}
    weights = None if class_weight is None else np.where(data[1] == 0, 3.0, 1.0)
    theirs = linear_model.Perceptron(**settings).fit(*data, sample_weight=weights)
    ours = Perceptron(class_weight=class_weight, **settings).fit(*data)
    assert np.array_equal(ours.coef_, theirs.coef_)
    assert np.array_equal(ours.intercept_, theirs.intercept_)


def test_the_perceptron_stops_after_an_epoch_with_no_mistake():
    model = Perceptron(random_state=0).fit(X, y == 0)
    assert model.converged_
    assert model.n_iter_ < 6
    assert model.score(X, y == 0) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("estimator", [Adaline, LogisticRegression])
@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_the_automatic_rate_needs_no_scaling(load, estimator, solver):
    data = load(return_X_y=True)
    assert estimator(solver=solver, random_state=0).fit(*data).score(*data) > 0.94


@pytest.mark.parametrize("rate", [0.001, "auto"])
def test_sgd_gives_one_model_from_dense_and_sparse(rate):
    data, labels = load_digits(return_X_y=True)
    model = SoftmaxRegression(**{**STEADY, "learning_rate": rate}, max_iter=3, l1_ratio=0.3)
    dense, csr = (clone(model).fit(layout(data), labels) for layout in (np.asarray, sparse.csr_array))
    np.testing.assert_allclose(np.c_[csr.coef_, csr.intercept_], np.c_[dense.coef_, dense.intercept_], atol=1e-9)


@pytest.mark.parametrize("settings", [{}, {"momentum": 0.9}, {"solver": "adam"}, {"average": True}], ids=str)
def test_three_warm_fits_equal_one(settings):
    model = SoftmaxRegression(**STEADY, **settings, max_iter=2, warm_start=True)
    for _ in range(3):
        model = pickle.loads(pickle.dumps(model.fit(X, y)))
    assert np.array_equal(model.coef_, SoftmaxRegression(**STEADY, **settings, max_iter=6).fit(X, y).coef_)


def test_partial_fit_is_an_epoch_of_fit():
    stream = SoftmaxRegression(**STEADY, weight_decay=0.01, shuffle=False, batch_size=30)
    for start in range(0, 150, 30):  # some lack a class
        layout = sparse.csr_array if start == 60 else np.asarray
        stream.partial_fit(layout(X[start : start + 30]), y[start : start + 30], classes=[2, 1, 0])
    np.testing.assert_allclose(stream.coef_, clone(stream).set_params(max_iter=1).fit(X, y).coef_, atol=1e-14)


def test_partial_fit_learns_unscaled_rows_one_at_a_time():
    data, labels = load_wine(return_X_y=True)
    model = LogisticRegression()
    for row in np.random.default_rng(0).integers(178, size=600):
        model.partial_fit(data[row : row + 1], labels[row : row + 1], classes=[0, 1, 2])
    assert model.score(data, labels) > 0.95


def test_partial_fit_keeps_the_model_through_weightless_and_bad_batches():
    model = Adaline(C=np.inf, learning_rate=0.001).partial_fit(X, y, classes=[0, 1, 2])
    before = model.coef_.copy()
    model.partial_fit(X, y, sample_weight=np.zeros(150))
    for data, labels, cause in [(X * np.nan, y, "NaN"), (X, y + 1, r"\[3\]"), (X * 1e200, y, "learning_rate=0.001")]:
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(data, labels)
    assert np.array_equal(model.coef_, before)
    assert not np.array_equal(model.partial_fit(X, y).coef_, before)


@pytest.mark.parametrize("settings", [{"C": 3}, {"class_weight": "balanced"}, {"early_stopping": True}], ids=str)
def test_partial_fit_refuses_what_needs_all_rows(settings):
    with pytest.raises(ValueError, match=f"can't use {next(iter(settings))}"):
        LogisticRegression(**settings).partial_fit(X, y, classes=[0, 1, 2])


def test_early_stopping_keeps_the_best_epoch():
    noise, labels = np.random.default_rng(0).normal(size=(150, 37)), np.random.default_rng(1).permutation(y)
    noise[:, 0] += labels
    model = SoftmaxRegression(C=np.inf, learning_rate=0.1, early_stopping=True, random_state=0)
    history = model.fit(noise[:90], labels[:90], X_val=noise[90:], y_val=labels[90:]).history_["validation_loss"]
    assert len(history) == model.n_iter_ == np.argmin(history) + 6
    assert log_loss(labels[90:], model.predict_proba(noise[90:])) == pytest.approx(min(history))
    assert len(model.fit(X, y).history_["validation_loss"]) == model.n_iter_  # from rows that it holds out itself


def test_random_initial_weights_follow_the_seed():
    first, again, other = (
        Adaline(init="random", learning_rate=1e-9, max_iter=1, tol=None, random_state=seed).fit(X, y).coef_
        for seed in (0, 0, 1)
    )
    assert np.array_equal(first, again)
    assert 1e-3 < np.abs(first - other).max() < 0.1


def test_a_rate_that_is_too_high_is_named():
    model = Adaline().fit(X, y)
    before = model.coef_.copy()
    with pytest.raises(ValueError, match=r"diverged.*learning_rate=10"):
        model.set_params(learning_rate=10, tol=None).fit(X[:, :3], y)
    assert np.array_equal(model.coef_, before)
    assert model.n_features_in_ == 4
    with pytest.warns(ConvergenceWarning, match=r"above its starting loss.*learning_rate=50"):
        LogisticRegression(learning_rate=50, max_iter=1, batch_size=150, tol=None).fit(X, y)


@pytest.mark.parametrize("model", [LogisticRegression(), LogisticRegression(solver="sgd"), Perceptron()], ids=repr)
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_values_that_are_not_finite_are_placed(value, word, layout, model):
    bad = X.copy()
    bad[101, 2] = value
    weights = np.arange(150) != 101
    for call in (
        lambda: clone(model).fit(layout(bad), y),
        lambda: clone(model).fit(layout(bad), y, weights),
        lambda: clone(model).fit(X, y, X_val=layout(bad), y_val=y),
        lambda: clone(model).fit(X, y).predict(layout(bad)),
    ):
        with pytest.raises(ValueError, match=rf"(?s){word}.*row 101, column 2"):
            call()


@pytest.mark.parametrize(
    ("settings", "labels", "cause"),
    [
        ({}, np.zeros(150), "only one class"),
        ({}, y[:-1], "150 and 149"),
        ({}, X[:, 0], "continuous"),
        ({}, np.array(["a", None, "b"] * 50, object), "None"),
        ({"C": 0}, y, "'C'"),
        ({"solver": "lbfgs"}, y, "'auto' or 'sgd' or 'adam'"),
        ({"batch_size": 2.5}, y, "'batch_size'"),
        ({"class_weight": {7: 2}}, y, r"\[7\]"),
    ],
)
def test_mistakes_are_named(settings, labels, cause):
    with pytest.raises(ValueError, match=cause):
        LogisticRegression(**settings).fit(X, labels)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
@pytest.mark.parametrize("index", [-1, 10**6])
def test_sparse_indices_outside_the_shape_are_refused(index, form):
    damaged = sparse.csr_array(X).asformat(form)
    (damaged.col if form == "coo" else damaged.indices)[7] = index
    with pytest.raises(ValueError, match="outside its shape"):
        LogisticRegression().fit(damaged, y)


def awkward_csr(data):
    """Read-only, with unsorted 64-bit indices."""
    matrix = sparse.csr_array(data[:, ::-1])
    matrix.indices, matrix.indptr = data.shape[1] - 1 - matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    for part in (matrix.data, matrix.indices, matrix.indptr):
        part.flags.writeable = False
    return matrix


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda data: np.repeat(data, 2, axis=1)[:, ::2],
    "reversed": lambda data: data[::-1].copy()[::-1],
    "big-endian": lambda data: data.astype(">f8"),
    "int64": lambda data: data.astype(int),
    "uint8": lambda data: data.astype(np.uint8),
    "float16": lambda data: data.astype(np.float16),
    "list": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "csc": sparse.csc_array,
    "awkward csr": lambda data: awkward_csr(data.astype("float32")),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_x_gives_the_same_model(form):
    data, labels = load_digits(return_X_y=True)
    for model in (Adaline(tol=1e-9), SoftmaxRegression(**STEADY, max_iter=1)):
        expected = clone(model).fit(data, labels).decision_function(data)
        given = FORMS[form](data)
        np.testing.assert_allclose(model.fit(given, labels).decision_function(given), expected, atol=2e-3)


@pytest.mark.parametrize(
    "labels",
    [["b", "a", "c"], np.array(["b", "a", "c"], object), [5, -3, 900], [2.0, 1.0, 4.0], [10**12, 0, 10**15]],
    ids=str,
)
@pytest.mark.parametrize("wrap", [np.asarray, pd.Series, lambda y: pd.Series(y, dtype="category"), pl.Series, list])
def test_labels_of_any_kind_are_sorted(wrap, labels):
    given = np.array(labels)[y]
    model = LogisticRegression().fit(X, wrap(given))
    assert list(model.classes_) == sorted(labels)
    assert np.mean(model.predict(X) == given) == pytest.approx(146 / 150)


@pytest.mark.parametrize("estimator", [LogisticRegression, SoftmaxRegression])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_extreme_scores(estimator, dtype):
    model = estimator(fit_intercept=False).fit([[-1.0], [1.0]], [0, 1])
    far = (np.array([[-1000], [1000]]) / model.decision_function([[1.0]])).astype(dtype)
    assert np.array_equal(model.predict_proba(far), np.eye(2))
    np.testing.assert_allclose(model.predict_log_proba(far), [[0, -1000], [-1000, 0]], rtol=1e-5)


def test_a_few_sparse_rows_get_the_scores_of_many():
    rng = np.random.default_rng(0)
    data = sparse.random_array((300, 900), density=0.01, rng=rng, format="csr")
    model = LogisticRegression().fit(data, rng.integers(3, size=300))
    np.testing.assert_allclose(model.predict_proba(data[5:7]), model.predict_proba(data)[5:7], atol=1e-14)


def test_progress_goes_to_standard_error(capsys):
    LogisticRegression(verbose=1).fit(X, y)
    LogisticRegression(verbose=1, **STEADY, max_iter=7).fit(X, y)
    printed = capsys.readouterr()
    assert not printed.out
    assert "objective" in printed.err
    assert "epoch 7" in printed.err


def big(rows=6000):
    data = np.random.default_rng(0).normal(size=(rows, 300)).astype("float32")
    return data, data[:, :3].argmax(axis=1)


def fit_both(_=None):
    return [model.fit(*big()).coef_ for model in (LogisticRegression(), Adaline(**STEADY, batch_size=256, max_iter=2))]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_fits_agree_across_threads_and_forks():
    limits, expected = threadpool_info(), fit_both()
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(fit_both, range(4)))
    with multiprocessing.get_context("fork").Pool(2) as processes:
        found += processes.map_async(fit_both, range(2)).get(120)
    assert all(np.array_equal(a, b) for models in found for a, b in zip(models, expected, strict=True))
    assert threadpool_info() == limits


def test_thread_limits_are_respected(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count(None) == 1
    assert thread_count(10_000) == thread_count(-1) <= multiprocessing.cpu_count()


def test_ctrl_c_stops_a_fit_and_keeps_the_model(python, output):
    process = python("""
        import numpy as np
        from neurons import Adaline
        X, y = np.random.default_rng(0).normal(size=(6000, 300)), np.arange(6000) % 3
        model = Adaline(learning_rate=1e-4, tol=None, max_iter=1, warm_start=True).fit(X, y)
        before = model.coef_.copy()
        try:
            print(flush=True)
            model.set_params(max_iter=10**9).fit(X, y)
        except KeyboardInterrupt:
            print(np.array_equal(model.coef_, before), model.set_params(max_iter=1).fit(X, y).n_iter_)
    """)
    process.stdout.readline()
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    assert output(process) == "True 1\n"


def test_a_fit_copies_no_x_and_changes_no_input(tmp_path):
    data, labels = big(40_000)
    np.save(tmp_path / "X.npy", data)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    labels.flags.writeable = False
    for model in (LogisticRegression(), LogisticRegression(**STEADY, max_iter=1)):
        expected = clone(model).fit(data, labels > 0).coef_
        tracemalloc.start()
        model.fit(mapped, labels > 0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < data.nbytes / 8
        assert np.array_equal(model.coef_, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_thousand_fits_do_not_grow_memory(python, output):
    # Not getrusage's peak: it starts at the parent's, which would hide a leak.
    program = """
        import mmap
        import numpy as np
        from scipy import sparse
        from sklearn.datasets import load_iris
        from neurons import LogisticRegression as Model
        X, y = load_iris(return_X_y=True)
        forms = X, np.asfortranarray(X), X.astype(int), sparse.csr_array(X), sparse.csc_array(X)
        resident = []
        for rounds in (10, 70):
            for given in rounds * forms:
                for model in (Model(), Model(l1_ratio=1), Model(solver="adam", max_iter=2, tol=None, random_state=0)):
                    model.fit(given, y).predict_proba(given)
            resident.append(int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE)
        print(resident[1] - resident[0])
    """
    assert int(output(python(program))) < 500_000


def test_partial_fit_goes_on_from_a_memory_mapped_pickle(tmp_path):
    model = LogisticRegression(random_state=0).partial_fit(X, y, [0, 1, 2])
    joblib.dump(model, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    assert np.array_equal(loaded.partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)


@pytest.mark.parametrize("change", ["a late column", "heavier rows", "a stronger penalty", "a failure"])
def test_the_automatic_rate_follows_a_stream(change):
    data, weights, model = np.c_[X * [1, 1, 1, 1e4], np.zeros(150)], None, Adaline(random_state=0)
    for _ in range(5):
        model.partial_fit(data, y, [0, 1, 2])
    if change == "a late column":
        data[:, -1] = 50 * X[:, 0]
    elif change == "heavier rows":
        weights = np.full(150, 50.0)
    elif change == "a stronger penalty":
        model.set_params(weight_decay=100.0)
    else:
        with pytest.raises(ValueError, match="diverged"):
            model.partial_fit(data * 1e200, y)
    assert model.partial_fit(data, y, sample_weight=weights).history_["loss"][-1] < 1.5


def test_a_full_batch_perceptron_goes_past_its_lossless_start():
    assert Perceptron(batch_size=2000).fit(*load_digits(return_X_y=True)).n_iter_ > 10


def test_a_warm_start_follows_new_settings():
    model = LogisticRegression(**STEADY, max_iter=2, warm_start=True).fit(X, y)
    assert not model.set_params(fit_intercept=False).fit(X, y).intercept_.any()
    assert model.set_params(max_iter=300).fit(X, np.ones((150, 3), int)).predict(X).all()


def test_an_idle_setting_is_named():
    with pytest.warns(UserWarning, match="validation_fraction"):
        assert "objective" in LogisticRegression(validation_fraction=0.3).fit(X, y).history_
