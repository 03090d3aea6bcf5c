"""Predictions on a Dask collection: each partition goes through a copy of the model."""

import copy
from typing import Any

import dask.array as da
import numpy as np
from sklearn.metrics import accuracy_score

from ...estimators.model import LinearModel
from .batches import Batch, check_columns, labelled_batches, unlabelled_batches


def predict_lazily(model: LinearModel, method: str, X: Any) -> da.Array:
    """What `method` returns, with a chunk for each partition of X."""
    frozen = _freeze(model, X)
    batches, lengths = unlabelled_batches(X, model.n_jobs)
    like = _empty_answer(frozen, method, X)
    return batches.map(_answer, frozen, method, like).to_array(lengths, like)


def score(model: LinearModel, X: Any, y: Any, sample_weight: Any) -> float:
    frozen = _freeze(model, X)
    right, weight = labelled_batches(X, y, sample_weight, model.n_jobs).map(_count_right, frozen).total(np.add)
    if not weight:
        raise ValueError("Every row's weight is zero, so there is nothing to score.")
    return float(right / weight)


def _freeze(model: LinearModel, X: Any) -> LinearModel:
    """A copy for the workers, which later training can't change before the result is computed."""
    model._require_fitted()
    check_columns(model, X, reset=False)
    frozen = object.__new__(type(model))
    frozen.coef_, frozen.intercept_ = map(copy.copy, model._parameters())
    frozen.classes_, frozen.multilabel_ = model.classes_.copy(), model.multilabel_
    frozen.n_jobs = 1  # Dask gives each core a partition of its own
    check_columns(frozen, X, reset=True)  # so that a warning about names comes once, not from every partition
    return frozen


def _empty_answer(model: LinearModel, method: str, X: Any) -> np.ndarray:
    """An answer with no rows. Dask needs its shape and dtype, which a row of zeros reveals."""
    if isinstance(X, da.Array):
        row = np.zeros((1, X.shape[1]), X.dtype)
    else:
        dtype = np.float32 if (X.dtypes == np.float32).all() else np.float64
        row = type(X._meta)(np.zeros((1, len(X.columns)), dtype), columns=X.columns)
    return getattr(model, method)(row)[:0]


# These run on the workers.


def _answer(batch: Batch, model: LinearModel, method: str, like: np.ndarray) -> np.ndarray:
    if not batch.X.shape[0]:
        return like
    with batch.named_in_errors():
        return getattr(model, method)(batch.X).astype(like.dtype, copy=False)


def _count_right(batch: Batch, model: LinearModel) -> np.ndarray:
    """The weight of the rows that are predicted rightly, and of all."""
    with batch.named_in_errors():
        predicted = model.predict(batch.X)
        weights = batch.weights
        total = len(predicted) if weights is None else np.sum(weights)
        right = accuracy_score(batch.y, predicted, normalize=False, sample_weight=weights) if total else 0
    return np.array([right, total], float)
