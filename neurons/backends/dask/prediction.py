"""Predictions on a Dask collection: each partition goes through a copy of a fitted estimator."""

import copy
from typing import Any

import dask.array as da
import numpy as np
from sklearn.metrics import accuracy_score
lazy import pandas as pd

from .batches import Batch, check_columns, labelled_batches, paired_batches, unlabelled_batches


def predict_lazily(model: Any, method: str, X: Any, offset: Any) -> Any:
    """What `method` returns, partitioned as X is: an array for an array, and a Series or DataFrame for a DataFrame.

    A frame's rows have no fixed order after a shuffle or a join, so only its index can tie an answer to its row.
    """
    frozen = _freeze(model, X, offset)
    like = _empty_answer(frozen, method, X)
    task = frozen, method, like
    batches = None if offset is None else paired_batches(X, None, None, offset, model.n_jobs, keep_empty=True)
    if isinstance(X, da.Array):
        return (batches or unlabelled_batches(X, model.n_jobs)).map(_answer, *task).to_array(X.chunks[0], like)
    meta = _frame_answer(X._meta, *task)
    if batches:
        return batches.map(_indexed_answer, *task).to_frame(meta, X.divisions)
    return X.map_partitions(_frame_answer, *task, meta=meta, enforce_metadata=False)


def score(model: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> float:
    frozen = _freeze(model, X, offset)
    batches = labelled_batches(X, y, sample_weight, offset, model.n_jobs)
    right, weight = batches.map(_count_right, frozen).total(np.add)
    if not weight:
        raise ValueError("Every row's weight is zero, so there is nothing to score.")
    return float(right / weight)


def _freeze(model: Any, X: Any, offset: Any) -> Any:
    """A copy for the workers, which later training can't change before the result is computed."""
    model._require_ready(offset)
    check_columns(model, X, reset=False)
    frozen = object.__new__(type(model))
    frozen.coef_, frozen.intercept_ = map(copy.copy, model._parameters())
    frozen.classes_, frozen.multilabel_ = model.classes_.copy(), model.multilabel_
    frozen.n_jobs = 1  # Dask gives each core a partition of its own
    check_columns(frozen, X, reset=True)  # so that a warning about names comes once, not from every partition
    return frozen


def _empty_answer(model: Any, method: str, X: Any) -> np.ndarray:
    """An answer with no rows. Dask needs its shape and dtype, which a row of zeros reveals."""
    if isinstance(X, da.Array):
        row = np.zeros((1, X.shape[1]), X.dtype)
    else:
        dtype = np.float32 if (X.dtypes == np.float32).all() else np.float64
        row = type(X._meta)(np.zeros((1, len(X.columns)), dtype), columns=X.columns)
    return getattr(model, method)(row)[:0]


# These run on the workers.


def _answer(batch: Batch, model: Any, method: str, like: np.ndarray) -> np.ndarray:
    if not batch.X.shape[0]:
        return like
    with batch.named_in_errors():
        return getattr(model, method)(batch.X, offset=batch.offset).astype(like.dtype, copy=False)


def _frame_answer(frame: Any, model: Any, method: str, like: np.ndarray, partition_info: Any = None) -> Any:
    number = (partition_info or {}).get("number", 0)
    return _indexed_answer(Batch(frame, None, None, None, number, None), model, method, like)


def _indexed_answer(batch: Batch, model: Any, method: str, like: np.ndarray) -> Any:
    values = _answer(batch, model, method, like)
    if values.ndim == 1:
        return pd.Series(values, batch.X.index)
    return pd.DataFrame(values, batch.X.index, model.classes_)


def _count_right(batch: Batch, model: Any) -> np.ndarray:
    """The weight of the rows that are predicted rightly, and of all."""
    with batch.named_in_errors():
        predicted = model.predict(batch.X, offset=batch.offset)
        weights = batch.weights
        total = len(predicted) if weights is None else np.sum(weights)
        right = accuracy_score(batch.y, predicted, normalize=False, sample_weight=weights) if total else 0
    return np.array([right, total], float)
