"""Scores, probabilities and choices of a linear model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .dataset import Dataset, NotFiniteError
from .kernels.plan import plan_for
from .loops.passes import LossGradient
from .loops.prediction import Answer, predict_into, sum_columns
from .losses import Loss
from .runtime.buffers import is_finite, largest_size
from .runtime.table import Table

_LARGE_INTERCEPT = 100.0  # it cancels terms as large, which would leave a float32 score with few digits
_LONG_COLUMN = 64  # rows: shorter columns are transposed first
_MOST_CSC_OUTPUTS = 64  # beyond this, converting to CSR is the smaller part of the work


def predict(
    X: Any,
    coef: np.ndarray,
    intercept: np.ndarray,
    answer: Answer,
    threads: Callable[[], int],
    loss: Loss | None = None,
    rows: np.ndarray | None = None,
    offsets: np.ndarray | None = None,
) -> np.ndarray:
    """The answer for X, or for its `rows`. For all but scores, a lone score z stands for the pair (0, z).

    Without `rows`, X may also be a `Table` or CSC. `offsets` (float64, answers × outputs) are added to the scores.
    """
    count, outputs = X.shape[0] if rows is None else len(rows), len(coef)
    if answer == Answer.CHOICES:
        out = np.empty(count, np.int64)
    else:
        columns = outputs if answer == Answer.SCORES else max(outputs, 2)
        out = np.empty((count, columns), np.float64 if X.dtype.itemsize == 8 else np.float32)

    if isinstance(X, Table):
        if X.by_columns and count < _LONG_COLUMN:
            X = X.copy(threads)
    elif not isinstance(X, np.ndarray):
        if X.format == "csc" and outputs > _MOST_CSC_OUTPUTS:
            X = X.tocsr()
        if X.format == "csc":
            X, coef = _csc_products(X, coef, threads), np.eye(outputs)
        elif 0 < 4 * X.nnz < X.shape[1]:
            X, coef = _OwnColumns(X), coef[:, X.indices[: X.nnz]]

    like = X.blank_row() if isinstance(X, Table) else X
    for precise in (_needs_float64(X, intercept), True):  # float64 may hold what overflows float32
        plan = plan_for(like, outputs, precise=precise, one_row=count < 4)
        product = plan.forward if like is X or not X.by_columns else replace(plan, features=_LONG_COLUMN).backward
        link = 0 if loss is None else plan.link(loss.coupled, answer == Answer.LOG_PROBABILITIES)
        if predict_into(out, X, rows, plan, coef, intercept, answer, product, link, threads, offsets):
            if answer == Answer.SCORES and plan.width > out.itemsize and not is_finite(out):
                break
            return out
    raise NotFiniteError


def _csc_products(X: Any, coef: np.ndarray, threads: Callable[[], int]) -> np.ndarray:
    """X coefᵀ in float64: the columns of X are the rows of its transpose, which the backward kernel adds up."""
    transposed = X.T
    plan = plan_for(transposed, len(coef), precise=True)
    outputs, padded, _, _, size, _ = plan.geometry
    parts = np.zeros((min(1 + X.nnz // (16 * X.shape[0] + (1 << 17)), 8), size))
    coef = np.ascontiguousarray(coef if padded == outputs else np.pad(coef, ((0, padded - outputs), (0, 0))), float)
    sum_columns(parts, transposed, plan, coef, threads)
    for part in parts[1:]:
        parts[0] += part
    return plan.views(parts[0])[0].T


def mean_loss(data: Dataset, loss: Loss, coef: np.ndarray, intercept: np.ndarray, threads: int) -> float:
    """The weighted mean of the rows' losses."""
    plan = plan_for(data.X, data.outputs, precise=_needs_float64(data.X, intercept))
    weights = plan.laid_out(coef, intercept)
    total = LossGradient(data, plan, plan.loss(loss.name, soft=data.soft), threads, differentiate=False).total_loss(
        weights
    )
    if not np.isfinite(total):
        raise NotFiniteError
    return total / data.total_weight


def require_finite(X: Any, rows: np.ndarray | None = None) -> None:
    """Raises `NotFiniteError` if X, or its `rows`, hold NaN or infinity."""
    values = X if isinstance(X, np.ndarray) else X.data[: X.nnz]
    if rows is not None or not values.flags.c_contiguous:
        predict(X, np.zeros((1, X.shape[1])), np.zeros(1), Answer.SCORES, lambda: 1, rows=rows)
    elif not is_finite(values):
        raise NotFiniteError


def weighty(data: Dataset) -> Dataset:
    """The rows that have any weight. No pass will meet the others, so they are checked here."""
    if data.weights is None or data.weights.all():
        return data
    require_finite(data.X, data.subset(np.flatnonzero(data.weights == 0)).rows)
    return data.subset(np.flatnonzero(data.weights))


def _needs_float64(X: Any, intercept: np.ndarray) -> bool:
    return X.dtype.itemsize < 8 and largest_size(intercept) > _LARGE_INTERCEPT


class _OwnColumns:
    """A few CSR rows with a column for each entry, so that only their weights need laying out."""

    format = "csr"

    def __init__(self, X: Any) -> None:
        self.data, self.indptr, self.dtype = X.data, X.indptr, X.dtype
        self.indices = np.arange(X.nnz, dtype=X.indices.dtype)
        self.shape = (X.shape[0], X.nnz)
