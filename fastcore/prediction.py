"""Scores, probabilities and choices of a linear model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .data import Data, NotFiniteError
from .losses import Loss
from .native import Answer, Sweep, copy_rows, is_finite, predict_into
from .plan import plan_for

_PIECE_ENTRIES = 1 << 19
_LARGE_INTERCEPT = 100.0  # it cancels terms as large, which would leave a float32 score with few digits


def predict(
    X: Any,
    coef: np.ndarray,
    intercept: np.ndarray,
    answer: Answer,
    threads: Callable[[], int],
    loss: Loss | None = None,
    rows: np.ndarray | None = None,
) -> np.ndarray:
    """The answer for X, or for its `rows`. For probabilities and choices, a lone score z stands for the pair (0, z).

    Without `rows`, a dense X may be in any order: it is then copied piece by piece.
    """
    count, outputs = X.shape[0] if rows is None else len(rows), len(coef)
    if answer == Answer.CHOICES:
        out = np.empty(count, np.int64)
    else:
        out = np.empty((count, outputs if answer == Answer.SCORES else max(outputs, 2)), X.dtype)

    def fill(out: np.ndarray, X: Any, coef: np.ndarray) -> None:
        for precise in (_needs_float64(X, intercept), True):  # float64 may hold what overflows float32
            plan = plan_for(X, outputs, precise=precise, one_row=count < 4)
            kernel = 0 if loss is None else plan.loss(loss.name)
            if predict_into(out, X, rows, plan, coef, intercept, answer, plan.forward, kernel, threads):
                if precise and answer == Answer.SCORES and not is_finite(out):
                    break
                return
        raise NotFiniteError

    if not isinstance(X, np.ndarray):
        fill(out, *((_OwnColumns(X), coef[:, X.indices[: X.nnz]]) if 0 < 4 * X.nnz < X.shape[1] else (X, coef)))
    elif X.strides[1] == X.itemsize or X.shape[1] == 1:
        fill(out, X, coef)
    else:
        step = max(_PIECE_ENTRIES // X.shape[1], 256)
        piece = np.empty((min(step, count), X.shape[1]), X.dtype)
        for start in range(0, count, step):
            fill(out[start : start + step], copy_rows(X[start : start + step], piece, threads), coef)
    return out


def mean_loss(data: Data, loss: Loss, coef: np.ndarray, intercept: np.ndarray, threads: int) -> float:
    """The weighted mean of the rows' losses."""
    plan = plan_for(data.X, data.outputs, precise=_needs_float64(data.X, intercept))
    weights = plan.laid_out(coef, intercept)
    total = Sweep(data, plan, plan.loss(loss.name, soft=data.soft), threads, differentiate=False).total_loss(weights)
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


def weighty(data: Data) -> Data:
    """The rows that have any weight. No pass will meet the others, so they are checked here."""
    if data.weights is None or data.weights.all():
        return data
    require_finite(data.X, data.subset(np.flatnonzero(data.weights == 0)).rows)
    return data.subset(np.flatnonzero(data.weights))


def _needs_float64(X: Any, intercept: np.ndarray) -> bool:
    return X.dtype.itemsize == 4 and max(map(abs, intercept.tolist())) > _LARGE_INTERCEPT


class _OwnColumns:
    """A few CSR rows with a column for each entry, so that only their weights need laying out."""

    def __init__(self, X: Any) -> None:
        self.data, self.indptr, self.dtype = X.data, X.indptr, X.dtype
        self.indices = np.arange(X.nnz, dtype=X.indices.dtype)
        self.shape = (X.shape[0], X.nnz)
