import gzip

import numpy as np
import pytest
from scipy import sparse

from neurons.bench import datasets
from neurons.bench.datasets import OWN, Data


@pytest.fixture(autouse=True)
def small_stand_ins(monkeypatch):
    for name, source in datasets.SOURCES.items():
        monkeypatch.setitem(datasets.SOURCES, name, source._replace(rows=200, features=20))


def test_reads_dense_and_sparse_npz(tmp_path):
    X = np.arange(12, dtype=np.uint8).reshape(4, 3)
    counts = sparse.csr_matrix(X)
    np.savez(tmp_path / "covtype.npz", X_train=X, y_train=[1, 2, 2, 1])
    parts = {f"train_{part}": getattr(counts, part) for part in ("data", "indices", "indptr", "shape")}
    np.savez(tmp_path / "imdb.npz", y_train=[0, 1, 0, 1], **parts)
    data = Data(tmp_path, [tmp_path])
    dense, text = data.load("covtype"), data.load("imdb")
    assert (dense.origin, dense.X.dtype, dense.y.tolist()) == ("covtype", np.float64, [0, 1, 1, 0])
    assert text.X.dtype == np.float32
    np.testing.assert_array_equal(dense.X, X)
    np.testing.assert_array_equal(text.X.toarray(), X)


def test_reads_idx_files(tmp_path):
    images = np.arange(0, 240, 20, dtype=np.uint8).reshape(3, 2, 2)
    for name, array in {"images-idx3": images, "labels-idx1": np.uint8([0, 1, 2])}.items():
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (tmp_path / f"train-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
    np.testing.assert_allclose(Data(tmp_path, [tmp_path]).load("fashion").X, images.reshape(3, 4) / 255, rtol=1e-6)


@pytest.mark.parametrize(("name", "file"), [("covtype", "covtype.npz"), ("fashion", "train-images-idx3-ubyte.gz")])
def test_a_damaged_file_is_named(tmp_path, name, file):
    (tmp_path / file).write_text("rubbish")
    with pytest.raises(ValueError, match=file):
        Data(tmp_path, [tmp_path]).load(name)


def test_without_a_network_it_says_so_once_and_labels_the_stand_ins(tmp_path, downloads):
    notes = []
    data = Data(tmp_path, download=True, notify=notes.append)
    assert [data.load(name).origin for name in ("covtype", "news20")] == ["synthetic covtype", "synthetic news20"]
    assert len(downloads) == 1
    assert "download failed (no network)" in notes[0]


@pytest.mark.parametrize("name", datasets.SOURCES)
def test_stand_ins_are_seeded_and_download_nothing(tmp_path, downloads, name):
    first, second = (Data(tmp_path).load(name) for _ in range(2))
    assert abs(first.X - second.X).max() == 0
    assert first.classes == datasets.SOURCES[name].classes
    assert not downloads


def test_a_fetched_set_is_real(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.datasets, "fetch_covtype", lambda **_: (np.eye(4), np.array([1, 2, 3, 2])))
    problem = Data(tmp_path, download=True).load("covtype")
    assert (problem.origin, problem.y.tolist()) == ("covtype", [0, 1, 0, 1])


def test_own_data_needs_two_classes(tmp_path):
    np.savez(tmp_path / "mine.npz", X_train=np.eye(3), y_train=[1, 1, 1])
    with pytest.raises(ValueError, match=r"mine\.npz .* two or more classes"):
        Data(tmp_path, own_file=tmp_path / "mine.npz").load(OWN)
