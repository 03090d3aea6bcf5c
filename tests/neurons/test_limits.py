"""A model too large to be meant is refused before any memory is taken for it."""

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

from neurons import Adaline, LogisticRegression, LogisticRegressionCV, Perceptron, SoftmaxRegression

ALL = [LogisticRegression, SoftmaxRegression, Adaline, Perceptron, LogisticRegressionCV]
X, IDENTIFIERS = np.ones((100_000, 2)), np.arange(100_000)


def claiming(columns):
    return sparse.csr_array(([1.0] * 10, np.arange(10), np.arange(11)), shape=(10, columns))


@pytest.mark.parametrize("kind", ALL)
def test_too_many_classes(kind):
    with pytest.raises(ValueError, match="100,000 classes, more than the limit of 10,000"):
        kind().fit(X, IDENTIFIERS)


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize(("columns", "classes"), [(2**31, 2), (2**40, 2), (10**8, 5)])
def test_too_many_weights(kind, columns, classes):
    with pytest.raises(ValueError, match=f"{columns:,} features.* exceed the limit"):
        kind().fit(claiming(columns), np.arange(10) % classes)


@pytest.mark.parametrize(
    "call",
    [
        lambda: Adaline().partial_fit(X[:2], [0, 1], classes=IDENTIFIERS),
        lambda: Adaline().partial_fit(claiming(2**31), [0, 1] * 5, classes=[0, 1]),
        lambda: Adaline().fit(da.from_array(X, chunks=5000), IDENTIFIERS),
        lambda: LogisticRegression().fit(X[:10], claiming(2**31)),
        lambda: SoftmaxRegression().fit(X[:10], claiming(2**31)),
    ],
)
def test_every_other_way_in(call):
    with pytest.raises(ValueError, match="the limit of"):
        call()
