"""The one door for X. What the kernels can read passes with a few cheap checks, and they check its finiteness.

All other input, and nearly every error, goes to scikit-learn, whose checks alone would outlast a small call.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import validate_data

from .fastcore import is_sound

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_INDICES = (np.dtype(np.int32), np.dtype(np.int64))
_SMALL = tuple(map(np.dtype, ("float16", "int8", "uint8", "bool")))  # float32 holds them exactly
_ARRAYS = (np.ndarray, np.memmap)
_CSR = (sparse.csr_matrix, sparse.csr_array)


def check_features(estimator: Any, X: Any, *, reset: bool) -> Any:
    """X as float32 or float64, either CSR or with contiguous rows. Its columns must match, unless `reset`."""
    if _is_readable(X) and not hasattr(estimator, "feature_names_in_"):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return X
    if is_dask(X):
        raise TypeError(
            "This call can't be distributed, and would have to gather all rows of a Dask collection in this process. "
            "Only the predictions, score, and the exact fit of LogisticRegression, SoftmaxRegression or Adaline can. "
            "If the rows fit in memory, call compute() on the collection first."
        )
    if sparse.issparse(X):
        _require_sound(X)  # SciPy's own conversions trust the indices
    dtype = np.float32 if getattr(X, "dtype", None) in _SMALL else _FLOATS
    X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=dtype, ensure_all_finite=False)
    if _is_readable(X):
        return X
    if not sparse.issparse(X):
        return np.require(X, X.dtype.newbyteorder("="), ("C", "A", "E"))
    index = np.promote_types(np.promote_types(X.indices.dtype, X.indptr.dtype), np.int32)
    tidy = sparse.csr_array(X.shape)
    tidy.data, tidy.indices, tidy.indptr = X.data.copy(), X.indices.astype(index), X.indptr.astype(index)
    return tidy


def is_dask(value: Any) -> bool:
    """Imports nothing. Other libraries' containers, such as xarray's, have the method even when they hold NumPy."""
    return hasattr(value, "__dask_graph__") and type(value).__module__.startswith("dask")


def explain_not_finite(estimator: Any, X: Any, name: str = "X") -> None:
    """Raises if X holds NaN or infinity, and says where."""
    values = X.data[: X.nnz] if sparse.issparse(X) else X
    step = max(1, (1 << 22) * len(values) // max(values.size, 1))
    for start in range(0, len(values), step):
        block = values[start : start + step]
        for place in np.argwhere(~np.isfinite(block))[:1]:
            at = start + place[0]
            row, column = (
                (X.indptr.searchsorted(at, "right") - 1, X.indices[at]) if values.ndim == 1 else (at, place[1])
            )
            names = getattr(estimator, "feature_names_in_", None)
            try:
                assert_all_finite(block, input_name=name)
                cause = f"Input {name} contains NaN or infinity."  # scikit-learn was told to assume otherwise
            except ValueError as error:
                cause = str(error)
            where = f"row {row}, column {column if names is None else repr(names[column])}"
            raise ValueError(f"{cause} The first is in {where}, counting from 0.") from None


def _is_readable(X: Any) -> bool:
    kind = type(X)
    if kind in _ARRAYS:
        if X.ndim != 2 or X.dtype not in _FLOATS or not X.size:
            return False
        flags = X.flags
        return flags.aligned and (flags.c_contiguous or X.strides[1] == X.itemsize)
    if kind not in _CSR or X.ndim != 2 or X.dtype not in _FLOATS or 0 in X.shape:
        return False
    if not (_has_plain_indices(X) and X.data.flags.c_contiguous and X.data.flags.aligned):
        return False
    _require_sound(X)
    return True


def _has_plain_indices(X: Any) -> bool:
    indices, starts = X.indices, X.indptr
    return indices.dtype == starts.dtype in _INDICES and indices.flags.c_contiguous and starts.flags.c_contiguous


def _require_sound(X: Any) -> None:
    """The kernels trust a sparse matrix's indices, and SciPy does not check them."""
    if X.ndim != 2:
        return
    if X.format == "coo":
        sound = all(not len(at) or 0 <= at.min() <= at.max() < side for at, side in zip(X.coords, X.shape, strict=True))
    elif X.format in ("csr", "csc", "bsr"):
        shape = np.floor_divide(X.shape, X.blocksize) if X.format == "bsr" else X.shape
        lines, length = shape[::-1] if X.format == "csc" else shape
        arrays = (
            (X.indices, X.indptr) if _has_plain_indices(X) else (X.indices.astype(np.int64), X.indptr.astype(np.int64))
        )
        sound = len(X.indptr) == lines + 1 and is_sound(*arrays, length, min(len(X.indices), len(X.data)))
    else:
        return
    if not sound:
        raise ValueError(
            f"X is a damaged sparse matrix: its indices lie outside its shape {X.shape} or its own arrays."
        )
