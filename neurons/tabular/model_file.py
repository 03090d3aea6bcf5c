"""The model file: safetensors, with one JSON document as its metadata. Loading runs no code.

Files of every earlier version must stay readable: add fields with defaults, and never change what one means.
"""

import json
import math
import zlib
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args, get_origin

import numpy as np
import safetensors.numpy

from .. import estimators
from .._output import FilePath, write_atomically
from ..errors import InputError
from ..estimators.linear_model import LinearModel
from .encoding import Encoding
from .encoding.curves import Curve
from .encoding.cycles import Cycles
from .encoding.encoding import columns_of
from .encoding.pairs import Bins, Pair
from .encoding.parts import Categories, Indexed, Numbers, Text
from .encoding.text import Ngrams
from .model import Model, check_threshold
from .values import Column

VERSION = 2
MAX_HEADER_BYTES = 90_000_000  # safetensors reads 100 MB, which must also list the tensors
_KEY = "neurons"
_ESTIMATORS = estimators.__all__
_FITTED = (
    "coef_",
    "intercept_",
    "classes_",
    "feature_names_in_",
    "multilabel_",
    "has_offset_",
    "n_iter_",
    "converged_",
    "C_",
    "alpha_",
    "Cs_",
    "alphas_",
    "l1_ratios_",
    "scores_",
    "l1_ratio_",
    "total_weight_",
    "loss_",
    "dual_gap_",
)
_RECORDS = {
    record.__name__: record
    for record in (Model, Encoding, Column, Numbers, Cycles, Categories, Indexed, Text, Ngrams, Curve, Pair, Bins)
}
Tensors = dict[str, np.ndarray]


def save(model: Any, path: FilePath) -> None:
    """Writes a model to a file. A failure leaves an earlier file as it was.

    Parameters
    ----------
    model : Model or fitted estimator
        Of a `TableClassifier`, give its `model_`.
    path : str or path
        Where to write.

    Examples
    --------
    >>> import tempfile
    >>> import neurons
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     neurons.save(neurons.train("data/iris.csv").model, f"{folder}/iris.model")
    """
    tensors: Tensors = {}
    estimator = model.estimator if isinstance(model, Model) else model
    if type(estimator) not in [getattr(estimators, name) for name in _ESTIMATORS]:
        advice = " Save its model_." if hasattr(model, "model_") else ""
        raise TypeError(f"Only this package's models can be saved, not a {type(estimator).__name__}.{advice}")
    estimator._require_fitted()
    content = _pack(model, "", tensors)
    document = {"format_version": VERSION, "checksum": _checksum(content, tensors), "content": content}
    text = json.dumps(document, allow_nan=False)
    if (size := len(json.dumps(text))) > MAX_HEADER_BYTES:
        raise InputError(
            f"The model's names, of its classes, columns and categories, take {size / 1e6:,.0f} MB. A model file "
            f"holds up to {MAX_HEADER_BYTES / 1e6:,.0f} MB of them, so {path} was not written."
        )
    with write_atomically(path) as file:
        file.write(safetensors.numpy.save(tensors, {_KEY: text}))


def load(path: FilePath) -> Any:
    """Opens a model file of this or any earlier release. It runs no code from the file.

    Parameters
    ----------
    path : str or path
        What `save` or `neurons train --output` wrote.

    Returns
    -------
    Model or estimator
        What was saved.

    Examples
    --------
    >>> import tempfile
    >>> import neurons
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     neurons.save(neurons.train("data/iris.csv").model, f"{folder}/iris.model")
    ...     neurons.load(f"{folder}/iris.model").classes
    ['setosa', 'versicolor', 'virginica']
    """
    if Path(path).is_fifo():
        raise InputError(f"{path} is a pipe. Save the model to a file first.")
    with open(path, "rb") as file:  # also for the usual error where there is no such file
        is_ours = f'"{_KEY}"'.encode() in file.read(64)
    try:
        with safetensors.safe_open(path, "numpy") as stored:
            document = json.loads(stored.metadata()[_KEY])
            if (version := document["format_version"]) <= VERSION:
                tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
                _require(document["checksum"] == _checksum(document["content"], tensors))
                model = _unpack(document["content"], tensors, version)
                _require(isinstance(model, Model | LinearModel))
                return model
    except (
        safetensors.SafetensorError,
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ):
        raise InputError(f"{path} is {'damaged or cut off' if is_ours else 'not a neurons model file'}.") from None
    raise InputError(f"{path} has format version {version}, newer than this release's {VERSION}. Upgrade fastneurons.")


def _checksum(content: Any, tensors: Tensors) -> int:
    checksum = zlib.crc32(json.dumps(content).encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(tensor.tobytes(), zlib.crc32(f"{name}{tensor.dtype}{tensor.shape}".encode(), checksum))
    return checksum


def _pack(value: Any, name: str, tensors: Tensors) -> Any:
    """JSON for a value. What JSON lacks becomes an object with one key, which says what it is."""

    def pack_all(values: dict[str, Any]) -> dict[str, Any]:
        return {key: _pack(item, f"{name}.{key}".lstrip("."), tensors) for key, item in values.items()}

    if isinstance(value, LinearModel):
        fitted = {key: getattr(value, key) for key in _FITTED if hasattr(value, key)}
        fitted["coef_"], fitted["intercept_"] = value._parameters()
        return {type(value).__name__: pack_all(value.get_params(deep=False) | fitted)}
    if type(value) in _RECORDS.values():
        return {type(value).__name__: pack_all({field.name: getattr(value, field.name) for field in fields(value)})}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {"pairs": _pack(list(value.items()), name, tensors)}
    if isinstance(value, list | tuple):
        return [item if type(item) is str else _pack(item, f"{name}.{at}", tensors) for at, item in enumerate(value)]
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in "biuf" and array.itemsize <= 8:
            tensors[name] = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
            return {"tensor": name}
        if array.dtype.kind == "U" or all(isinstance(item, str | int | float) for item in array.tolist()):
            return {"strings" if array.dtype.kind == "U" else "objects": array.tolist()}
    if name.rpartition(".")[2] in ("random_state", "cv", "scoring"):
        return None  # a generator, splitter or function: it is code, and no prediction depends on it
    raise TypeError(f"{name} cannot be saved: it holds a {type(value).__name__} that is not numbers or text.")


def _unpack(value: Any, tensors: Tensors, version: int) -> Any:
    if isinstance(value, list):
        return [_unpack(item, tensors, version) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    match kind:
        case "float":
            return float(content)
        case "pairs":
            return dict(_unpack(content, tensors, version))
        case "tensor":
            return tensors[content]
        case "strings" | "objects":
            return np.array(content, str if kind == "strings" else object)
    values = {key: _unpack(item, tensors, version) for key, item in content.items()}
    if version == 1:
        _upgrade_from_1(kind, values)
    return _estimator(kind, values) if kind in _ESTIMATORS else _record(_RECORDS[kind], values)


def _upgrade_from_1(kind: str, values: dict[str, Any]) -> None:
    if values.get("alpha") is not None:  # it was the coefficient on the mean loss, and overruled C
        values.update(weight_decay=values["alpha"], alpha=None, C=None)
    if "C_" in values:
        values["alpha_"] = 1 / values["C_"]
    if kind == "Encoding" and values["kind"] == "table":
        roles = {Numbers: "number", Categories: "category", Text: "text"}
        values["schema"] = [Column(name, roles[type(part)]) for part in values["parts"] for name in columns_of(part)]


def _estimator(kind: str, values: dict[str, Any]) -> Any:
    estimator = getattr(estimators, kind)()
    vars(estimator).update({key: values[key] for key in (*estimator.get_params(), *_FITTED) if key in values})
    coef, intercept, classes = estimator.coef_, estimator.intercept_, estimator.classes_
    _require(coef.ndim == 2 and coef.size > 0 and coef.dtype.char in "fd" and intercept.shape == (len(coef),))
    _require(classes.ndim == 1 and len(classes) in (max(len(coef), 2), len(coef) if estimator.multilabel_ else None))
    _require(intercept.dtype.char in "fd" and np.isfinite(coef).all() and np.isfinite(intercept).all())
    _require(estimator.n_jobs is None or (type(estimator.n_jobs) is int and estimator.n_jobs != 0))
    estimator.n_features_in_ = coef.shape[1]
    return estimator


def _record(kind: Any, values: dict[str, Any]) -> Any:
    record = kind(**values)
    _require(all(_is_a(getattr(record, field.name), field.type) for field in fields(record)))
    if isinstance(record, Model):
        estimator = record.estimator
        _require(isinstance(estimator, LinearModel))
        _require(len(record.classes) == len(estimator.classes_) and record.encoding.width == estimator.n_features_in_)
        check_threshold(record.threshold, estimator)  # not against the classes: version 1 let idle thresholds pass
        record.with_cutoff(record.cutoff)
        _require(record.feature_means.shape in ((0,), record.encoding.column_features().shape))
    elif isinstance(record, Encoding):
        _require(record.is_sound())
    return record


def _is_a(value: Any, kind: Any) -> bool:
    if get_origin(kind) is list:
        return isinstance(value, list) and all(isinstance(item, get_args(kind)[0]) for item in value)
    if get_origin(kind) is dict:
        return isinstance(value, dict) and all(isinstance(item, str) for pair in value.items() for item in pair)
    if kind is np.ndarray:
        return (
            isinstance(value, np.ndarray)
            and value.dtype in (np.float64, np.int64, np.uint8)
            and bool(np.isfinite(value).all())
        )
    return kind is Any or isinstance(value, kind) or (type(value) is int and isinstance(0.0, kind))


def _require(condition: Any) -> None:
    if not condition:
        raise ValueError("the model file contradicts itself")
