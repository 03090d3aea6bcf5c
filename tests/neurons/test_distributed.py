"""Dask collections give the single-machine result. Most tests use Dask's default scheduler, which starts at once."""

import os
import pickle
import signal
import subprocess
import sys
import warnings
from contextlib import nullcontext
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_client
from scipy import sparse, special
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from neurons import Adaline, LogisticRegression, LogisticRegressionCV, Perceptron, SoftmaxRegression
from neurons._validation import read_targets
from neurons.backends.dask.batches import Batch
from neurons.backends.dask.partitions import Partitions
from neurons.backends.dask.sums import ClusterSums
from neurons.fastcore import Dataset
from neurons.fastcore.columns import ColumnTally

ROWS, FEATURES = 600, 6
UNEVEN = (0, 150, 1, 0, 249, 200, 0)
NAMES = [f"x{column}" for column in range(FEATURES)]
TIGHT = {"tol": 1e-10}

_random = np.random.default_rng(0)
X = _random.normal(size=(ROWS, FEATURES)) * (_random.random((ROWS, FEATURES)) < 0.7)
SCORES = X @ _random.normal(size=(FEATURES, 3))
Y = (SCORES + _random.gumbel(size=SCORES.shape)).argmax(axis=1)
X, SCORES, Y = (values[Y.argsort()] for values in (X, SCORES, Y))  # so that most partitions lack some class
X *= [1, 10, 0.1, 1, 100, 1]
WEIGHTS = _random.random(ROWS) * (np.arange(ROWS) > 160)  # whole partitions weigh nothing
WORDS = np.array(["pear", "fig", "quince"])[Y]


def chunked(values, rows=UNEVEN):
    return da.from_array(values, chunks=(rows, *values.shape[1:]))


def table():
    return pd.DataFrame(X, columns=NAMES).assign(label=WORDS, weight=WEIGHTS)


def assert_same_model(actual, expected):
    assert actual.converged_
    np.testing.assert_array_equal(actual.classes_, expected.classes_)
    np.testing.assert_allclose(actual.history_["objective"][-1], expected.history_["objective"][-1], rtol=1e-8)
    weights = [np.c_[model.coef_, model.intercept_] for model in (actual, expected)]
    if len(actual.coef_) == 2:  # under L1, the two rows may share their difference in any way
        weights = np.diff(weights, axis=1)
    np.testing.assert_allclose(*weights, atol=2e-3)


def forbid_computing(*arguments, **keywords):
    raise AssertionError("Something was computed.")


@pytest.mark.parametrize("estimator", [LogisticRegression, SoftmaxRegression, Adaline])
@pytest.mark.parametrize("y", [Y, Y == 1], ids=["three", "two"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"C": np.inf},
        {"C": 0.1, "l1_ratio": 1},
        {"weight_decay": 0.01, "l1_ratio": 0.5, "fit_intercept": False},
        {"C": 0.05, "penalty_factor": [0, 1, 2, 1, 1, 5], "class_weight": "balanced"},
        {"class_weight": {1: 7.0}},
    ],
    ids=str,
)
def test_reaches_the_single_machine_optimum(estimator, y, settings):
    actual = estimator(**settings, **TIGHT).fit(chunked(X), chunked(y, 77), chunked(WEIGHTS, 250))
    assert_same_model(actual, estimator(**settings, **TIGHT).fit(X, y, WEIGHTS))


@pytest.mark.parametrize(
    "make",
    [
        lambda: chunked(X, ROWS),
        lambda: chunked(X, 8),  # a tree of three levels
        lambda: da.from_array(X, chunks=(200, 4)),
        lambda: chunked(np.asfortranarray(X)),
        lambda: chunked(X).map_blocks(sparse.csr_array),
        lambda: da.from_array(X, chunks=(200, 4)).map_blocks(sparse.csc_matrix),
        lambda: chunked(X, 100)[chunked(np.ones(ROWS, bool), 100)],
    ],
    ids=["whole", "tiny", "tiles", "fortran", "csr", "csc tiles", "unknown sizes"],
)
def test_any_chunks_of_x_give_the_same_fit_and_predictions(make):
    expected = SoftmaxRegression(**TIGHT).fit(X, WORDS)
    actual = SoftmaxRegression(**TIGHT).fit(make(), list(WORDS))
    assert_same_model(actual, expected)
    np.testing.assert_allclose(actual.predict_proba(make()).compute(), actual.predict_proba(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_default_tolerance_holds_for_columns_far_from_zero(dtype):
    far = (X + 1e3 * X.std(axis=0)).astype(dtype)
    model = SoftmaxRegression().fit(chunked(far), Y)
    scores = far.astype(float) @ model.coef_.T + model.intercept_
    objective = (model.coef_**2).sum() / (2 * ROWS) - special.log_softmax(scores, axis=1)[np.arange(ROWS), Y].mean()
    assert objective <= (1 + 1e-4) * SoftmaxRegression(**TIGHT).fit(far.astype(float), Y).history_["objective"][-1]


def test_dataframe_with_unknown_sizes_and_empty_partitions():
    local = table().query("weight > 0.2")
    frame = dd.from_pandas(table(), npartitions=7).query("weight > 0.2")
    expected = LogisticRegression(**TIGHT).fit(local[NAMES], local.label, local.weight)
    for y, weights in [
        (frame.label, frame.weight),
        (frame.label.astype("category").repartition(npartitions=2), local.weight),
        (local.label, frame.weight.to_dask_array()),
    ]:
        model = LogisticRegression(**TIGHT).fit(frame[NAMES], y, weights)
        assert_same_model(model, expected)
    assert model.feature_names_in_.tolist() == NAMES
    np.testing.assert_array_equal(model.predict(frame[NAMES]).compute(), model.predict(local[NAMES]))
    assert model.score(frame[NAMES], frame.label) == model.score(local[NAMES], local.label)
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame[NAMES[::-1]])
    with pytest.warns(UserWarning, match="does not have valid feature names") as caught:
        model.predict(chunked(X)).compute()
    assert len(caught) == 1


@pytest.mark.parametrize("index", [np.arange(ROWS), np.arange(ROWS) % 50], ids=["unique", "repeated"])
@pytest.mark.parametrize("reorder", ["shuffle", "merge", "sort"])
def test_each_row_of_a_reordered_frame_gets_its_own_prediction(reorder, index):
    local = table().assign(key=np.arange(ROWS) % 37).set_axis(index)
    model = LogisticRegression().fit(local[NAMES], WORDS)
    frame = dd.from_pandas(local, npartitions=8, sort=False)
    keys = dd.from_pandas(pd.DataFrame({"key": range(37), "other": 1}), npartitions=8)
    frame = {"shuffle": frame.shuffle("key"), "merge": frame.merge(keys), "sort": frame.sort_values("key")}[reorder]
    rows = frame[NAMES]
    with dask.config.set(scheduler=forbid_computing) if reorder != "sort" else nullcontext():
        predicted, probabilities = model.predict(rows), model.predict_proba(rows)
    result = frame.assign(predicted=predicted, fig=probabilities["fig"]).compute()
    assert result.predicted.tolist() == model.predict(result[NAMES]).tolist()
    np.testing.assert_allclose(result.fig, model.predict_proba(result[NAMES])[:, 0])


def test_a_frame_s_predictions_name_a_bad_partition():
    model = LogisticRegression().fit(table()[NAMES], Y)
    frame = dd.from_pandas(table()[NAMES].mask(lambda rows: rows.index.to_series() == 403, axis=0), npartitions=3)
    with pytest.raises(ValueError, match=r"(?s)partition 2: .*row 3, column 'x0'"):
        model.decision_function(frame).compute()


def test_soft_and_multilabel_targets():
    counts = np.round(5 * special.softmax(SCORES, axis=1))
    settings = {"class_weight": "balanced", **TIGHT}
    actual = SoftmaxRegression(**settings).fit(chunked(X), chunked(counts, 90), WEIGHTS)
    assert_same_model(actual, SoftmaxRegression(**settings).fit(X, counts, WEIGHTS))

    labels = (counts > 1).astype(int)
    expected = LogisticRegression(C=0.1, **TIGHT).fit(X, labels)
    for y in (chunked(labels, 90), sparse.csr_array(labels)):
        model = LogisticRegression(C=0.1, **TIGHT).fit(chunked(X), y)
        assert_same_model(model, expected)
    np.testing.assert_array_equal(model.predict(chunked(X)).compute(), model.predict(X))
    assert model.score(chunked(X), labels) == model.score(X, labels)
    with pytest.raises(ValueError, match="class_weight does not apply to a multilabel y"):
        LogisticRegression(class_weight="balanced").fit(chunked(X), labels)


def test_a_class_with_no_weight_drops_out():
    settings = {"class_weight": {"pear": 0}, **TIGHT}
    actual, expected = (SoftmaxRegression(**settings).fit(rows, WORDS) for rows in (chunked(X), X))
    np.testing.assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-4)


def test_warm_start_begins_at_the_last_fit():
    model = SoftmaxRegression(warm_start=True, **TIGHT).fit(X, Y)
    assert model.set_params(tol=1e-4).fit(chunked(X), Y).n_iter_ == 1
    with pytest.raises(ValueError, match="warm_start needs the classes"):
        model.fit(chunked(X), WORDS)


@pytest.mark.parametrize("kind", ["labels", "soft", "csr"])
def test_large_partitions_start_from_a_sample(kind, monkeypatch):
    repeats = 30
    rows, weights = X.repeat(repeats, axis=0), WEIGHTS.repeat(repeats)
    y = (special.softmax(SCORES, axis=1) if kind == "soft" else Y).repeat(repeats, axis=0)
    parts = chunked(rows, tuple(repeats * length for length in UNEVEN))
    parts = parts.map_blocks(sparse.csr_array) if kind == "csr" else parts
    cold = SoftmaxRegression(**TIGHT).fit(parts, y, weights)
    monkeypatch.setattr("neurons.fastcore.exact.subsample._ENTRIES_PER_LATENCY", 0)
    started = SoftmaxRegression(**TIGHT).fit(parts, y, weights)
    assert_same_model(started, cold)
    assert started.history_["objective"][0] < cold.history_["objective"][0]


def test_values_too_large_to_square():
    with warnings.catch_warnings(action="error"), pytest.raises(ValueError, match="too large to square"):
        SoftmaxRegression().fit(chunked(X * 1e200), Y)


def test_warnings_point_at_the_call():
    with pytest.warns(ConvergenceWarning, match="max_iter=1") as caught:
        SoftmaxRegression(max_iter=1).fit(chunked(X), Y)
    assert caught[0].filename == __file__


def test_x_in_memory_takes_a_dask_y():
    frame = dd.from_pandas(table(), npartitions=3)
    actual = SoftmaxRegression(**TIGHT).fit(X, frame.label, chunked(WEIGHTS))
    assert_same_model(actual, SoftmaxRegression(**TIGHT).fit(X, WORDS, WEIGHTS))


@pytest.mark.parametrize("y", [WORDS, Y == 1], ids=["three", "two"])
@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_log_proba", "decision_function"])
def test_predictions_are_lazy_and_keep_the_model_of_their_call(method, y):
    model = LogisticRegression().fit(X, y)
    expected = getattr(model, method)(X)
    with dask.config.set(scheduler=forbid_computing):
        lazy = getattr(model, method)(chunked(X))
    model.coef_ *= -1
    assert (lazy.shape, lazy.dtype, lazy.chunks[0]) == (expected.shape, expected.dtype, UNEVEN)
    if method == "predict":
        np.testing.assert_array_equal(lazy.compute(), expected)
    else:
        np.testing.assert_allclose(lazy.compute(), expected)


def test_score_and_a_perceptron_s_predictions():
    model = Perceptron(max_iter=2, tol=None, random_state=0).fit(X, WORDS)
    assert model.score(chunked(X), chunked(WORDS, 77), WEIGHTS) == pytest.approx(model.score(X, WORDS, WEIGHTS))
    with pytest.raises(NotFittedError):
        Perceptron().predict(chunked(X))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rows: Perceptron().fit(rows, Y), "Perceptron can't be distributed"),
        (lambda rows: Adaline(solver="sgd").fit(rows, Y), "solver='sgd' asks for, can't be distributed"),
        (lambda rows: Adaline(batch_size=8, tol=None).fit(rows, Y), "batch_size=8, tol=None"),
        (lambda rows: Adaline(early_stopping=True).fit(rows, Y), "early_stopping=True"),
        (lambda rows: Adaline().fit(rows, Y, X_val=X, y_val=Y), "X_val and y_val can't be used"),
        (lambda rows: Adaline().fit(X, Y, X_val=rows, y_val=Y), "can't be distributed"),
        (lambda rows: Adaline().partial_fit(rows, Y, classes=[0, 1, 2]), "can't be distributed"),
        (lambda rows: LogisticRegressionCV().fit(rows, Y), "can't be distributed"),
        (lambda rows: LogisticRegression(C=np.inf).fit(X, Y).summary(rows, Y), "can't be distributed"),
        (lambda rows: Adaline().fit(rows, None), "y is None"),
        (lambda rows: Adaline().fit(rows, Y[1:]), "X and y have inconsistent numbers of samples: 600 and 599"),
        (lambda rows: Adaline().fit(rows, Y, chunked(WEIGHTS)[1:]), "X and sample_weight have inconsistent"),
        (lambda rows: Adaline().fit(rows[:, 0], Y), "must be 2-D"),
        (lambda rows: Adaline().fit(rows[:0], Y[:0]), "0 rows"),
        (lambda rows: Adaline().fit(dask.delayed(X), Y), "must be a Dask array"),
        (lambda rows: Adaline().fit(X, Y).predict(rows[:, 1:]), "X has 5 features"),
    ],
)
def test_refusals_come_before_any_row_is_read(call, message):
    with dask.config.set(scheduler=forbid_computing), pytest.raises((ValueError, TypeError), match=message):
        call(chunked(X))


@pytest.mark.parametrize("weights", [None, np.arange(ROWS) != 403], ids=["weighed", "weightless"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_is_located(value, weights):
    spoilt = X.copy()
    spoilt[403, 2] = value
    place = "(?s)partition 5, whose row 0 is row 400 .*(NaN|infinity).* row 3, column 2"
    model = SoftmaxRegression().fit(X, Y)
    before = model.coef_
    with warnings.catch_warnings(action="error"), pytest.raises(ValueError, match=place):
        model.fit(chunked(spoilt), Y, weights)
    assert model.coef_ is before
    with pytest.raises(ValueError, match=place):
        model.predict(chunked(spoilt)).compute()


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        (np.ones(ROWS), None, "only one class"),
        (Y, Y == 0, "only one class"),
        (Y, 0, "weight is zero"),
        (Y, np.where(np.arange(ROWS) == 401, -1, 1), "partition 5.*row 1 has -1"),
        (np.where(np.arange(ROWS) == 401, np.nan, Y), None, "partition 5.*NaN"),
        (X[:, 0], None, "Unknown label type"),
    ],
)
def test_bad_targets(y, weights, message):
    with pytest.raises(ValueError, match=message):
        SoftmaxRegression().fit(chunked(X), y, weights)


def test_arrays_may_arrive_at_odd_addresses():
    def over_the_wire(value):
        buffers = []
        message = pickle.dumps(value, 5, buffer_callback=buffers.append)
        return pickle.loads(message, buffers=[memoryview(bytearray(1) + part.raw())[1:] for part in buffers])

    model = SoftmaxRegression().fit(X, Y, over_the_wire(WEIGHTS))
    assert not over_the_wire(model).coef_.flags.aligned
    np.testing.assert_array_equal(over_the_wire(model).predict_proba(X), model.predict_proba(X))
    batch = over_the_wire(Batch(sparse.csr_array(X), read_targets(Y, WEIGHTS, ROWS, None), None, None, 0, 0))
    assert all(part.flags.aligned for part in (batch.X.data, batch.X.indices, *batch.y))


def test_moments_merge():
    def moments(rows):
        return ColumnTally(FEATURES).add(Dataset(rows, np.zeros(len(rows), np.int32), 1), len(rows)).moments()

    rows = X + np.eye(FEATURES)[0] * 1e8
    rows[:100, 1], rows[:, 2] = 0, 0
    merged, whole = moments(rows[:100]).merge(moments(rows[100:]), 500 / ROWS), moments(rows)
    np.testing.assert_allclose(merged[:4], whole[:4], rtol=1e-7)
    assert (merged.reach >= np.abs(rows - whole.mean).max(axis=0) * (1 - 1e-7)).all()


def test_sums_are_added_in_a_fixed_tree():
    nested = Partitions([str(number) for number in range(10)], (), None).total(lambda a, b: f"({a}{b})")
    assert nested == "((((((((01)2)3)4)5)6)7)(89))"


def test_a_fit_in_memory_never_imports_dask():
    code = "import sys, neurons; neurons.Adaline().fit([[0], [1]], [0, 1]).predict([[0]]); print('dask' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def fitted_here(rows):
    with dask.config.set(scheduler="sync"):
        return SoftmaxRegression(**TIGHT).fit(chunked(X, rows), WORDS)


class TestOnACluster:
    @pytest.fixture(scope="class")
    @classmethod
    def cache(cls, tmp_path_factory):
        return tmp_path_factory.mktemp("kernels")

    @pytest.fixture(scope="class")
    @classmethod
    def client(cls, cache):
        """Its workers start with an empty kernel cache, so they compile at the same moment."""
        where = {"host": "127.0.0.1", "dashboard_address": None, "env": {"NEURONS_CACHE_DIR": str(cache)}}
        with LocalCluster(n_workers=2, threads_per_worker=1, **where) as cluster, Client(cluster) as client:
            yield client

    @pytest.fixture(scope="class")
    @classmethod
    def expected(cls):
        return fitted_here(50)

    def test_the_result_is_the_default_scheduler_s_to_the_last_bit(self, client, cache, expected):
        model = SoftmaxRegression(**TIGHT).fit(chunked(X, 50), WORDS)
        np.testing.assert_array_equal(model.coef_, expected.coef_)
        np.testing.assert_array_equal(model.predict(chunked(X)).compute(), model.predict(X))
        assert any(Path(cache).glob("*/dense.forward-*"))

    def test_a_fit_within_a_task(self, client, expected):
        def fit(X, y):
            with get_client().as_current():
                return SoftmaxRegression(tol=1e-10).fit(da.from_array(X, chunks=(150, -1)), y).coef_

        fits = [client.submit(fit, X, WORDS, workers=[worker], pure=False) for worker in client.nthreads()]
        for future in fits:
            np.testing.assert_allclose(future.result(timeout=60), expected.coef_, atol=1e-2)

    def test_x_and_y_stay_paired_through_a_shuffle(self, client):
        frame = dd.from_pandas(table(), npartitions=6).shuffle("x0")
        model = SoftmaxRegression(**TIGHT).fit(frame[NAMES], frame.label, frame.weight)
        assert_same_model(model, SoftmaxRegression(**TIGHT).fit(X, WORDS, WEIGHTS))
        assert model.score(frame[NAMES], frame.label) == model.score(table()[NAMES], WORDS)

    def test_a_killed_worker_changes_nothing(self, client, monkeypatch, expected):
        client.wait_for_workers(2)
        evaluate, rounds = ClusterSums.evaluate, []

        def evaluate_after_a_kill(*arguments):
            rounds.append(None)
            if len(rounds) == 3:
                holdings = client.has_what()
                victim = max(holdings, key=lambda worker: len(holdings[worker]))
                os.kill(client.run(os.getpid)[victim], signal.SIGKILL)
            return evaluate(*arguments)

        monkeypatch.setattr(ClusterSums, "evaluate", evaluate_after_a_kill)
        model = SoftmaxRegression(**TIGHT).fit(chunked(X, 50), WORDS)
        assert len(rounds) > 3
        np.testing.assert_array_equal(model.coef_, expected.coef_)
