"""The one door for X. Arrays, CSR, CSC and frames of numbers pass with a few cheap checks, and the kernels check
their finiteness. Other input, and nearly every error, goes to scikit-learn, whose checks would outlast a small call.
"""

import copy
from operator import methodcaller
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import validate_data

from ..fastcore import PLAIN_TYPES, Table, is_sound

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_INDICES = (np.dtype(np.int32), np.dtype(np.int64))
_SMALL = tuple(map(np.dtype, ("float16", "int8", "uint8", "bool")))  # float32 holds them exactly
_ARRAYS = (np.ndarray, np.memmap)
_COMPRESSED = (sparse.csr_matrix, sparse.csr_array, sparse.csc_matrix, sparse.csc_array)
_TALL = {"pandas": 30_000, "polars": 4_000}  # the rows from which fetching a column costs less than copying it


def check_features(estimator: Any, X: Any, *, reset: bool, any_order: bool = False) -> Any:
    """X as floats: CSR, or an array whose rows are contiguous. With `any_order`, also CSC or a `Table`.

    `reset` records its columns in the estimator. Otherwise they must match.
    """
    plain, names = _read_frame(X) if type(X).__name__ == "DataFrame" else (X, None)
    if _is_plain(plain) and _has_columns(estimator, plain.shape[1], names, reset):
        X = plain
    else:
        X = _validated(estimator, X, reset)
    if isinstance(X, np.ndarray):
        if X.dtype not in PLAIN_TYPES or not X.flags.aligned:
            return X.astype(_precision_for(X.dtype), order="C")
        if X.dtype.kind == "f" and (X.strides[1] == X.itemsize or X.shape[1] == 1):
            return X
        X = Table(X, _precision_for(X.dtype))
    if isinstance(X, Table):
        return X if any_order else X.copy(estimator._threads)
    _require_sound(X, estimator)
    if not _has_plain_arrays(X):
        X = _with_arrays(X, X.data.copy(), X.indices.astype(np.int64), X.indptr.astype(np.int64))
    if X.dtype not in _FLOATS:
        values = Table(X.data.reshape(-1, 1), _precision_for(X.dtype)).copy(estimator._threads)
        X = _with_arrays(X, values[:, 0], X.indices, X.indptr)
    return X if any_order or X.format == "csr" else X.tocsr()


def _is_plain(X: Any) -> bool:
    if type(X) in _ARRAYS:
        return X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiub"
    if type(X) in _COMPRESSED:  # SciPy adds up repeated booleans in its own way
        return X.ndim == 2 and 0 not in X.shape and X.dtype in PLAIN_TYPES and X.dtype.kind != "b"
    return isinstance(X, Table)


def _precision_for(dtype: Any) -> type:
    return np.float32 if dtype in _SMALL or dtype.char == "f" else np.float64


def _read_frame(frame: Any) -> tuple[Any, list[str] | None]:
    """A pandas or Polars frame's values and names, if it has only plain numbers under distinct names or numbers."""
    library = type(frame).__module__.partition(".")[0]
    if library not in _TALL:
        return None, None
    names = frame.columns if library == "polars" else frame.columns.tolist()
    if set(map(type, names)) not in ({str}, {int}) or len(set(names)) < len(names):
        return None, None
    names = names if type(names[0]) is str else None
    dtypes = set(frame.dtypes if library == "polars" else frame.dtypes.tolist())
    if library == "polars":
        if not all(dtype.is_numeric() or dtype.to_python() is bool for dtype in dtypes):
            return None, None
        to_array = methodcaller("to_numpy")
    elif all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
        common = np.result_type(*map(_precision_for, dtypes)) if len(dtypes) > 1 else None
        to_array = methodcaller("to_numpy", common)
    else:
        return None, None

    if len(frame) >= _TALL[library]:
        head = frame[:2]  # pandas's `head` copies, which joins the columns
        first = to_array(head)
        if not np.may_share_memory(first, to_array(head)):  # so one array would be a copy
            columns = [column.to_numpy() for column in (frame if library == "polars" else dict(frame.items()).values())]
            if all(part.dtype in PLAIN_TYPES and part.flags.aligned for part in (first, *columns)):
                return Table(columns, _precision_for(first.dtype)), names
    return to_array(frame), names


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
            "Only the predictions, score, logistic_path and an exact fit with a given penalty can. "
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
    X = X.values() if isinstance(X, Table) else X.tocsr() if sparse.issparse(X) else X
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


def _with_arrays(X: Any, *arrays: np.ndarray) -> Any:
    other = copy.copy(X)
    other.data, other.indices, other.indptr = arrays
    return other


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
