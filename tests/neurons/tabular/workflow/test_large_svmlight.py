"""What is done for large svmlight files, with the thresholds lowered."""

import numpy as np
import pytest
from scipy import special
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file

import neurons
from neurons.tabular import evaluation, spool
from neurons.tabular.encoding import indexed, read_training_set
from neurons.tabular.reading import svmlight


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    monkeypatch.setattr(svmlight, "BATCH_BYTES", 2000)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1000)
    monkeypatch.setattr(spool, "LARGE_ENTRIES", 500)
    monkeypatch.setattr(indexed, "_RUN_ENTRIES", 300)
    monkeypatch.setattr(evaluation, "_RUN_ROWS", 70)


def write(path, last_value=1.0):
    """Only every third index occurs."""
    random = np.random.default_rng(0)
    X = random.integers(1, 30, (600, 60)) / 10 * (random.random((600, 60)) < 0.05)
    X[-1, 0] = last_value
    y = (random.random(600) < special.expit(X @ random.normal(size=60))).astype(int)
    dump_svmlight_file(np.kron(X, [[0, 0, 1]]), y, str(path))
    return X, y


@pytest.mark.parametrize("test_size", [0, 0.2])
@pytest.mark.parametrize("most_entries", [1000, spool.MAX_INT32])
def test_rows_fitted_where_they_lie_give_the_optimum(tmp_path, monkeypatch, test_size, most_entries):
    monkeypatch.setattr(spool, "MAX_INT32", most_entries)
    X, y = write(tmp_path / "data")
    model = neurons.train(tmp_path / "data", neurons.LogisticRegression(tol=1e-12), test_size=test_size).model
    assert model.columns == [str(index) for index in range(2, 180, 3)]
    np.testing.assert_allclose(model.estimator.coef_, neurons.LogisticRegression().fit(X, y).coef_, atol=1e-4)


@pytest.mark.parametrize(("last_value", "dtype"), [(999.999, np.float32), (1_700_000_001, np.float64)])
def test_float32_is_used_only_if_it_keeps_every_digit(tmp_path, last_value, dtype):
    X, _ = write(tmp_path / "data", last_value)
    stack = read_training_set(neurons.Source(tmp_path / "data"), neurons.Choices()).batches
    assert stack.matrix.dtype == dtype
    np.testing.assert_array_equal(stack.matrix.data, X[X != 0].astype(dtype))
    assert next(iter(stack)).matrix.shape[0] < 600 and stack.matrix[599, 2] == dtype(last_value)


def test_figures_add_up_over_runs_of_rows(tmp_path):
    X, y = write(tmp_path / "data")  # its empty rows tie
    training = neurons.train(tmp_path / "data", test_size=0)
    probabilities = training.model.estimator.predict_proba(X)[:, 1]
    assert training.train.roc_auc == pytest.approx(metrics.roc_auc_score(y, probabilities))
    assert training.train.log_loss == pytest.approx(metrics.log_loss(y, probabilities))
    bins = (10 * probabilities).astype(int)
    expected = [np.bincount(bins, weights, 10) for weights in (None, probabilities, y)]
    np.testing.assert_allclose(training.train.calibration, expected, rtol=1e-5)


def test_a_few_unused_indices_of_a_huge_file_get_zero_weights(tmp_path, monkeypatch):
    X, y = write(tmp_path / "data")
    dump_svmlight_file(X, y, str(tmp_path / "data"), zero_based=False)
    monkeypatch.setattr(indexed, "_HUGE_ENTRIES", 0)
    model = neurons.train(tmp_path / "data", neurons.LogisticRegression(tol=1e-12)).model
    assert model.columns == list(map(str, range(61)))
    expected = np.append(0, neurons.LogisticRegression().fit(X, y).coef_)
    np.testing.assert_allclose(model.estimator.coef_[0], expected, atol=1e-4)
    assert len(neurons.train(tmp_path / "data", neurons.LogisticRegression(C=np.inf), summary=True).model.columns) == 60
