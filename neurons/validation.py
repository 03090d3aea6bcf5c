"""The one door for X. Arrays, CSR matrices and tables of numbers pass with a few cheap checks, and the kernels check
their finiteness. Other input, and nearly every error, goes to scikit-learn, whose checks would outlast a small call.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import validate_data

from .fastcore import copy_rows, is_sound

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_INDICES = (np.dtype(np.int32), np.dtype(np.int64))
_SMALL = tuple(map(np.dtype, ("float16", "int8", "uint8", "bool")))  # float32 holds them exactly
_ARRAYS = (np.ndarray, np.memmap)
_CSR = (sparse.csr_matrix, sparse.csr_array)


def check_features(estimator: Any, X: Any, *, reset: bool, any_order: bool = False) -> Any:
    """X as float32 or float64: CSR, or an array whose rows are contiguous unless `any_order` will do.

    `reset` records its columns in the estimator. Otherwise they must match.
    """
    plain, names = _table_as_array(X) if type(X).__name__ == "DataFrame" else (X, None)
    if _is_plain(plain) and _has_columns(estimator, plain.shape[1], names, reset):
        X = plain
    else:
        X = _validated(estimator, X, reset)
    if not isinstance(X, np.ndarray):
        _require_sound(X, estimator)
        return X if _has_plain_arrays(X) else _tidied(X)
    if X.dtype not in _FLOATS or not X.flags.aligned:
        return X.astype(_precision_for(X.dtype), order="C")
    if any_order or X.strides[1] == X.itemsize or X.shape[1] == 1:
        return X
    return copy_rows(X, np.empty(X.shape, X.dtype), estimator._threads)


def _is_plain(X: Any) -> bool:
    if type(X) in _ARRAYS:
        return X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiub"
    return type(X) in _CSR and X.ndim == 2 and X.dtype in _FLOATS and 0 not in X.shape


def _precision_for(dtype: Any) -> type:
    return np.float32 if dtype in _SMALL or dtype.char == "f" else np.float64


def _table_as_array(table: Any) -> tuple[Any, list[str] | None]:
    """A pandas or Polars frame's values and names, if it has only plain numbers under distinct names."""
    library = type(table).__module__.partition(".")[0]
    if library not in ("pandas", "polars"):
        return None, None
    names = table.columns if library == "polars" else table.columns.tolist()
    if set(map(type, names)) != {str} or len(set(names)) < len(names):
        return None, None
    if library == "polars":
        return table.to_numpy() if all(dtype.is_numeric() for dtype in set(table.dtypes)) else None, names
    dtypes = set(table.dtypes.tolist())
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
        return None, None
    return table.to_numpy(np.result_type(*map(_precision_for, dtypes))), names


def _has_columns(estimator: Any, count: int, names: list[str] | None, reset: bool) -> bool:
    known = getattr(estimator, "feature_names_in_", None)
    if not reset:
        return count == estimator.n_features_in_ and names == (None if known is None else list(known))
    estimator.n_features_in_ = count
    if names is not None:
        estimator.feature_names_in_ = np.array(names, object)
    elif known is not None:
        del estimator.feature_names_in_
    return True


def _validated(estimator: Any, X: Any, reset: bool) -> Any:
    if is_dask(X):
        raise TypeError(
            "This call can't be distributed, and would have to gather all rows of a Dask collection in this process. "
            "Only the predictions, score, and the exact fit of LogisticRegression, SoftmaxRegression or Adaline can. "
            "If the rows fit in memory, call compute() on the collection first."
        )
    if sparse.issparse(X):
        _require_sound(X, estimator)  # SciPy's own conversions trust the indices
    dtype = np.float32 if getattr(X, "dtype", None) in _SMALL else _FLOATS
    return validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=dtype, ensure_all_finite=False)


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


def _has_plain_arrays(X: Any) -> bool:
    return X.indices.dtype == X.indptr.dtype in _INDICES and all(
        part.flags.c_contiguous and part.flags.aligned for part in (X.data, X.indices, X.indptr)
    )


def _tidied(X: Any) -> Any:
    tidy = sparse.csr_array(X.shape)
    tidy.data, tidy.indices, tidy.indptr = X.data.copy(), X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return tidy


def _require_sound(X: Any, estimator: Any) -> None:
    """The kernels trust a sparse matrix's indices, and SciPy does not check them."""
    if X.ndim != 2 or X.format not in ("csr", "csc", "bsr", "coo"):
        return
    if X.format == "coo":
        sides = zip(X.coords, X.shape, strict=True)
        sound = all(not len(at) or 0 <= at.min() <= at.max() < side for at, side in sides)
    else:
        shape = np.floor_divide(X.shape, X.blocksize) if X.format == "bsr" else X.shape
        lines, length = shape[::-1] if X.format == "csc" else shape
        indices, starts = X.indices, X.indptr
        if not _has_plain_arrays(X):
            indices, starts = indices.astype(np.int64), starts.astype(np.int64)
        room = min(len(X.indices), len(X.data))
        sound = len(X.indptr) == lines + 1 and is_sound(indices, starts, length, room, estimator._threads)
    if not sound:
        raise ValueError(f"X is a damaged sparse matrix: it has indices outside its shape {X.shape} or its arrays.")
