"""The validation rows of a minibatch fit."""

from typing import Any

import numpy as np
from scipy import sparse

from ..fastcore import Dataset


def laid_out_like(X: Any, model: Any) -> Any:
    """The epoch loop scores validation rows with the training rows' weights, whose layout follows theirs."""
    if sparse.issparse(model) != sparse.issparse(X):
        X = X.toarray() if sparse.issparse(X) else sparse.csr_array(X)
    return X.astype(model.dtype, copy=False)


def hold_out(data: Dataset, fraction: float, seed: int) -> tuple[Dataset, Dataset]:
    """Splits off a random share of each class's rows. Every class keeps a row for training."""
    order = np.random.default_rng(seed).permutation(data.count)
    labels = np.zeros(len(order), int) if data.soft else data.targets[order]
    if data.weights is not None:
        order, labels = order[data.weights[order] > 0], labels[data.weights[order] > 0]
    order, labels = order[np.argsort(labels, kind="stable")], np.sort(labels)
    rank = np.arange(len(order)) - labels.searchsorted(labels)
    sizes = np.bincount(labels)[labels]
    held = rank < np.minimum(np.ceil(fraction * sizes), sizes - 1)
    if not held.any():
        raise ValueError("early_stopping needs a class with at least 2 rows to hold one out, or else X_val and y_val.")
    return data.subset(np.delete(np.arange(data.count), order[held])), data.subset(np.sort(order[held]))
