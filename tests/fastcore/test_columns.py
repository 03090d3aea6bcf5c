"""Statistics of columns, against NumPy's."""

import numpy as np
import pytest
from scipy import sparse

from neurons.fastcore import Dataset
from neurons.fastcore.columns import present_moments


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("features", "density"), [(1, 0.5), (3, 0.5), (13, 0.9), (5000, 0.001), (5000, 0)])
def test_moments_of_the_columns_that_are_present(layout, dtype, features, density):
    rng = np.random.default_rng(0)
    X = ((rng.normal(size=(140, features)) + 3) * (rng.random((140, features)) < density)).astype(dtype)
    rows = np.arange(0, 140, 2)
    columns, moments = present_moments(Dataset(layout(X), np.zeros(140, np.int32), 1, rows=rows), 70)
    np.testing.assert_array_equal(columns, np.flatnonzero(X[rows].any(axis=0)))
    X = X[rows][:, columns].astype(float)
    np.testing.assert_allclose(moments[:3], [X.mean(axis=0), X.var(axis=0), (X != 0).mean(axis=0)])
    assert (moments.reach >= np.abs(X - moments.mean).max(axis=0) * (1 - 1e-9)).all()
    logs = np.log2(np.abs(X) + (X == 0)).sum(axis=0) / (X != 0).sum(axis=0)
    np.testing.assert_allclose(np.log2(moments.typical), logs, atol=0.5)
