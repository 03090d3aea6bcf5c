import resource
import tempfile

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import neurons
from neurons.estimators import holdout
from neurons.tabular import split, spool


@pytest.fixture
def table(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=400).round(1), "c": random.choice(list("abc"), 400)})
    table["y"] = np.where(table.x + (table.c == "a") + random.logistic(size=400) > 0, "yes", "no")
    table.to_csv(tmp_path / "all.csv", index=False)
    return table


def test_figures_are_scikit_learns(table, tmp_path):
    model = neurons.train(tmp_path / "all.csv").model
    ours, probabilities = neurons.evaluate(model, tmp_path / "all.csv"), model.predict_proba(tmp_path / "all.csv")
    predicted = model.predict(tmp_path / "all.csv")
    assert ours.log_loss == pytest.approx(metrics.log_loss(table.y, probabilities))
    assert ours.roc_auc == pytest.approx(metrics.roc_auc_score(table.y, probabilities[:, 1]))
    assert ours.to_dict()["confusion"] == metrics.confusion_matrix(table.y, predicted).tolist()
    assert ours.per_class()["no"]["precision"] == metrics.precision_score(table.y, predicted, pos_label="no")


@pytest.mark.parametrize("settings", [{}, {"solver": "sgd", "early_stopping": True}, {"solver": "sgd"}])
def test_held_out_rows_leave_no_trace(table, tmp_path, settings):
    def weights():
        estimator = neurons.LogisticRegression(**settings)
        return neurons.train(tmp_path / "all.csv", estimator, refit=False, track_test_loss=True).model.estimator.coef_

    before = weights()
    table.loc[split.hold_out((table.y == "yes").to_numpy(np.int16), 2, 0.2, 0), ["x", "c"]] = 1000, "new"
    table.to_csv(tmp_path / "all.csv", index=False)
    np.testing.assert_array_equal(weights(), before)


def test_the_refit_is_the_fit_on_all_rows(table, tmp_path):
    exact = neurons.LogisticRegression(C=1, tol=1e-12)
    refit, whole = (neurons.train(tmp_path / "all.csv", exact, linear=True, test_size=size).model for size in (0.2, 0))
    np.testing.assert_allclose(refit.estimator.coef_, whole.estimator.coef_, atol=1e-4)
    assert refit.estimator.get_params() == whole.estimator.get_params()


@pytest.mark.parametrize("block", [7, 1000])
def test_the_split_is_stratified_and_keeps_a_lone_row(monkeypatch, block):
    monkeypatch.setattr(holdout, "_BLOCK_ROWS", block)
    y = np.repeat(np.arange(3, dtype=np.int16), [79, 20, 1])
    assert np.bincount(y[split.hold_out(y, 3, 0.2, 0)], minlength=3).tolist() == [16, 4, 0]
    assert np.bincount(y[~split.hold_out(y, 3, 0.999, 0)]).tolist() == [1, 1, 1]


@pytest.mark.parametrize("categories", [3, 90])
def test_many_files_on_disk_give_the_model_of_one_in_memory(table, tmp_path, monkeypatch, categories):
    table["c"] = [f"c{n % categories}" for n in range(400)]
    table.to_csv(tmp_path / "all.csv", index=False)
    for at in range(4):
        table[100 * at : 100 * at + 100].to_csv(tmp_path / f"part{at}.csv", index=False)
    in_memory = neurons.train(tmp_path / "all.csv", neurons.LogisticRegression(tol=1e-12))
    monkeypatch.setattr(spool, "MEMORY_BYTES", 64)
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))
    on_disk = neurons.train(tmp_path / "part*.csv", neurons.LogisticRegression(tol=1e-12))
    np.testing.assert_allclose(on_disk.model.estimator.coef_, in_memory.model.estimator.coef_, atol=1e-4)
    assert on_disk.test.roc_auc == pytest.approx(in_memory.test.roc_auc, abs=1e-3)
    assert not list(tmp_path.glob("*/*"))


def test_a_full_disk_is_explained(table, tmp_path, monkeypatch):
    neurons.train(tmp_path / "all.csv")  # so that nothing is left to compile
    monkeypatch.setattr(spool, "MEMORY_BYTES", 64)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"Cannot write temporary data.*TMPDIR"):
            neurons.train(tmp_path / "all.csv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
