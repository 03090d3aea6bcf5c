"""Fits that read a memory map as a disk would like, with the thresholds lowered."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import log_loss

from neurons import LogisticRegression
from neurons.fastcore import Dataset, dataset, thinned


@pytest.fixture(params=["dense", "csr"])
def sorted_rows(request, tmp_path, monkeypatch):
    """X in memory, X in a memory map, and labels that are sorted."""
    monkeypatch.setattr(dataset, "_CACHED_BYTES", 0)
    monkeypatch.setattr(dataset, "_RUN_BYTES", 512)
    random = np.random.default_rng(0)
    X = random.normal(size=(30_000, 8)) * (random.random((30_000, 8)) < 0.5)
    y = (X @ random.normal(size=(8, 3)) + random.gumbel(size=(30_000, 3))).argmax(axis=1).astype(np.int32)
    X, y = X[np.argsort(y)], np.sort(y)

    def mapped(name, array):
        np.save(tmp_path / name, array)
        return np.load(tmp_path / f"{name}.npy", mmap_mode="r")

    if request.param == "dense":
        return X, mapped("X", X), y
    X, on_disk = sparse.csr_array(X), sparse.csr_array(X.shape)
    for name in ("data", "indices", "indptr"):
        setattr(on_disk, name, mapped(name, getattr(X, name)))
    return X, on_disk, y


def test_a_sample_is_taken_in_runs_from_every_class(sorted_rows):
    X, on_disk, y = sorted_rows
    assert Dataset(X, y, 3).run_length == 1
    sample = thinned(Dataset(on_disk, y, 3), 8, reweighted=True)
    assert np.mean(np.diff(sample.rows) == 1) > 0.8
    np.testing.assert_allclose(sample.class_totals(), np.bincount(y), rtol=0.03)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_an_exact_fit_reaches_the_optimum(sorted_rows, l1_ratio):
    X, on_disk, y = sorted_rows
    here, there = (LogisticRegression(C=0.01, l1_ratio=l1_ratio, tol=1e-9).fit(rows, y) for rows in (X, on_disk))
    np.testing.assert_allclose(there.predict_proba(X), here.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_minibatches_mix_the_classes(sorted_rows, solver):
    X, on_disk, y = sorted_rows
    here, there = (
        LogisticRegression(solver=solver, max_iter=3, tol=None, random_state=0).fit(rows, y) for rows in (X, on_disk)
    )
    assert not np.array_equal(there.coef_, here.coef_)  # the rows came in another order
    assert log_loss(y, there.predict_proba(X)) < 1.02 * log_loss(y, here.predict_proba(X))
