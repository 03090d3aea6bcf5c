"""The data sets: from a folder, from scikit-learn, or else a seeded stand-in that is labelled as synthetic."""

import gzip
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import datasets
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from .problem import Problem

OWN = "own"  # the name under which the user's file loads
SYSTEM_FOLDERS = (Path("/usr/share/datasets/fashion-mnist"),)  # Debian's dataset-fashion-mnist
QUICK_ROWS, QUICK_WORDS = 2_000, 5_000
BUNDLED = {
    "cancer": datasets.load_breast_cancer,
    "digits": datasets.load_digits,
    "iris": datasets.load_iris,
}

Arrays = tuple[Any, np.ndarray]


class Source(NamedTuple):
    """The shape serves the stand-in. A set with `words` in each row is a sparse matrix of counts."""

    rows: int
    features: int
    classes: int
    dtype: type = np.float32
    words: int | None = None
    fetch: Callable[[bool], Arrays] | None = None  # its argument allows a download


def _fetch_fashion(download: bool) -> Arrays:
    if not download:
        raise OSError("OpenML's fetcher can't be kept off the network")
    X, y = datasets.fetch_openml("Fashion-MNIST", version=1, return_X_y=True, as_frame=False, n_retries=1)
    return X[:60_000] / 255, y[:60_000]


def _fetch_covtype(download: bool, rows: int) -> Arrays:
    X, y = datasets.fetch_covtype(download_if_missing=download, shuffle=True, random_state=0, return_X_y=True)
    return X[:rows], y[:rows]


def _fetch_lodgepole(download: bool) -> Arrays:
    X, y = _fetch_covtype(download, SOURCES["covtype"].rows)
    return X, y == 2


def _fetch_news(download: bool) -> Arrays:
    texts, y = datasets.fetch_20newsgroups(download_if_missing=download, return_X_y=True)
    return CountVectorizer().fit_transform(texts), y


SOURCES = {
    "banking77": Source(10_003, 384, 77),
    "blobs100": Source(50_000, 128, 100),
    "covtype": Source(481_012, 54, 2, np.float64, fetch=_fetch_lodgepole),
    "covtype7": Source(80_000, 54, 7, np.float64, fetch=lambda download: _fetch_covtype(download, 80_000)),
    "fashion": Source(60_000, 784, 10, fetch=_fetch_fashion),
    "golub": Source(38, 3_051, 2, np.float64),
    "imdb": Source(25_000, 74_851, 2, words=200),
    "leukemia": Source(126, 12_625, 4, np.float64),
    "news20": Source(11_314, 130_107, 20, words=220, fetch=_fetch_news),
}


@dataclass
class Data:
    """What a suite builds its races from."""

    scratch: Path  # for files that a case writes
    folders: Sequence[Path] = ()
    download: bool = False
    quick: bool = False
    own_file: Path | None = None
    own_target: str | None = None
    notify: Callable[[str], object] = lambda message: None
    _loaded: dict[str, Problem] = field(default_factory=dict)

    def load(self, name: str) -> Problem:
        """As published: unscaled, and with text as counts."""
        if name not in self._loaded:
            X, labels, origin = self._find(name)
            dtype = SOURCES[name].dtype if name in SOURCES else np.result_type(X.dtype, np.float32)
            X = sparse.csr_matrix(X, dtype=dtype) if sparse.issparse(X) else np.ascontiguousarray(X, dtype)
            y = np.unique(labels, return_inverse=True)[1]
            if X.ndim != 2 or y.shape != X.shape[:1] or not y.any():
                raise ValueError(f"{origin} needs a matrix, and for each row a label of two or more classes")
            self._loaded = {name: Problem(X, y, origin=origin)}  # only the latest: neighbouring cases share it
        return self._loaded[name]

    def scaled(self, name: str) -> Problem:
        return self.load(name).scaled()

    def tfidf(self, name: str) -> Problem:
        problem = self.load(name)
        return problem.but(X=sparse.csr_matrix(TfidfTransformer().fit_transform(problem.X)))

    def _find(self, name: str) -> tuple[Any, np.ndarray, str]:
        if name == OWN and self.own_file:
            return *read_own(self.own_file, self.own_target), self.own_file.name
        if name in BUNDLED:
            X, y = BUNDLED[name](return_X_y=True)
            return X, y, name
        source = SOURCES[name]
        if self.quick:
            source = source._replace(rows=min(source.rows, QUICK_ROWS), features=min(source.features, QUICK_WORDS))
        elif real := self._read_folders(name) or self._fetch(name):
            return *real, name
        return *synthesise(source), f"synthetic {name}"

    def _read_folders(self, name: str) -> Arrays | None:
        for folder in (*self.folders, *SYSTEM_FOLDERS):
            if (folder / f"{name}.npz").exists():
                return read_npz(folder / f"{name}.npz")
            if name == "fashion" and (folder / "train-images-idx3-ubyte.gz").exists():
                images = read_idx(folder / "train-images-idx3-ubyte.gz")
                return images.reshape(len(images), -1) / np.float32(255), read_idx(
                    folder / "train-labels-idx1-ubyte.gz"
                )
        return None

    def _fetch(self, name: str) -> Arrays | None:
        fetch, reason = SOURCES[name].fetch, "no data folder has it"
        if fetch:
            try:
                return fetch(self.download)
            except OSError as error:
                if self.download:
                    reason = f"the download failed ({error})"
                    self.download = False  # each further attempt would wait as long
        self.notify(f"Using synthetic data for {name}: {reason}.")
        return None


def read_npz(path: Path) -> Arrays:
    try:
        with np.load(path) as arrays:
            if "train_data" not in arrays:
                return arrays["X_train"], arrays["y_train"]
            parts = arrays["train_data"].astype(np.float32), arrays["train_indices"], arrays["train_indptr"]
            X = sparse.csr_matrix(parts, shape=tuple(arrays["train_shape"]))
            X.check_format()
            return X, arrays["y_train"]
    except Exception as error:
        raise ValueError(f"{path} must hold y_train, and X_train or the parts of a CSR matrix: {error}") from error


def read_idx(path: Path) -> np.ndarray:
    """A gzipped file of bytes in MNIST's format: a magic number that ends with the rank, the shape, the values."""
    try:
        content = gzip.decompress(path.read_bytes())
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (OSError, EOFError, IndexError, ValueError) as error:
        raise ValueError(f"{path} is not a gzipped idx file: {error}") from error


def read_own(path: Path, target: str | None) -> Arrays:
    """Any file but an .npz is encoded as `neurons train` would encode it."""
    if path.suffix == ".npz":
        return read_npz(path)
    from neurons.tabular import encoding, reading

    data = encoding.read_training_set(reading.Source(path), encoding.Choices(target=target))
    encoder = encoding.learn_encoding(data, data.batches, scale=None)
    blocks = [encoder.transform(batch) for batch in data.batches]
    return sparse.vstack(blocks) if encoder.is_sparse else np.vstack(blocks), data.y


def synthesise(source: Source) -> Arrays:
    """Classes that overlap. Dense columns are correlated and differ in scale; words follow Zipf's law."""
    rows, features, classes, dtype, words, _ = source
    rng = np.random.default_rng(0)
    y = rng.permutation(rows) % classes
    if words is None:
        X = rng.standard_normal((rows, features), np.float32)
        X += (rng.standard_normal((classes, features), np.float32) * 2 / features**0.5)[y]
        X[:, 1:] += X[:, :-1] / 2
        X *= np.geomspace(1, 0.1, features) * min(1, 12 / features**0.5)
        return X.astype(dtype, copy=False), y
    ranks = (features ** rng.random((rows, words))).astype(int) - 1
    topical = rng.random((rows, words)) < 0.03
    columns = np.where(topical, (ranks + 50 * (y[:, None] + 1)) % features, ranks)
    cells = np.repeat(np.arange(rows), words), columns.ravel()
    return sparse.csr_matrix((np.ones(columns.size, dtype), cells), shape=(rows, features)), y
