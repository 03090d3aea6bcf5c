"""Pickles that another Python, with other versions of NumPy and SciPy, can read."""

import io
import pickle
from typing import Any

import numpy as np
from scipy import sparse


class _Pickler(pickle.Pickler):
    """Arrays go in the .npy format, which is stable. Their own pickles name private modules, which move."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return type(value.item()), (value.item(),)
        if type(value) is np.ndarray and value.dtype.hasobject:
            return _objects, (value.tolist(),)
        if type(value) is np.ndarray:
            np.save(stream := io.BytesIO(), value)
            return _array, (stream.getvalue(),)
        if sparse.issparse(value) and value.format == "csr":
            return _csr, (type(value).__name__, (value.data, value.indices, value.indptr), value.shape)
        return NotImplemented


def _objects(items: list[Any]) -> np.ndarray:
    return np.array(items, object)


def _array(content: bytes) -> np.ndarray:
    return np.load(io.BytesIO(content))


def _csr(kind: str, parts: tuple[np.ndarray, ...], shape: tuple[int, int]) -> Any:
    return getattr(sparse, kind)(parts, shape=shape)


def dumps(value: Any) -> bytes:
    _Pickler(stream := io.BytesIO(), protocol=5).dump(value)
    return stream.getvalue()
