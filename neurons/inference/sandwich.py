"""The sandwich estimator's filling: Σ g gᵀ over the gradients g of independent units."""

from typing import Any

import numpy as np

from ..errors import InputError
from .likelihood import Likelihood


def of_observations(likelihood: Likelihood, contrasts: np.ndarray) -> np.ndarray:
    """HC0. A row stands for as many observations as its weight, and a row of shares for some of each class."""
    total = np.zeros((contrasts.size, contrasts.size))
    for rows, x in likelihood.blocks():
        counts = likelihood.shares(rows) * likelihood.row_weights[rows, None]
        at, labels = counts.nonzero()
        errors = likelihood.probabilities(rows, x, contrasts)[at]
        errors[np.arange(len(at)), labels] -= 1
        gradients = _gradients(errors * np.sqrt(counts[at, labels, None]), x[at])
        total += gradients.T @ gradients
    return total


def of_clusters(likelihood: Likelihood, contrasts: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """`clusters` holds a number for each row. Rows are taken cluster by cluster, so that only one sum stays open."""
    order = np.flatnonzero(likelihood.row_weights)
    total, open_sum, open_cluster = np.zeros((contrasts.size, contrasts.size)), np.zeros(contrasts.size), -1
    for rows, x in likelihood.blocks(order[np.argsort(clusters[order], kind="stable")]):
        errors = likelihood.probabilities(rows, x, contrasts) - likelihood.shares(rows)
        gradients = np.vstack([open_sum, _gradients(errors * likelihood.row_weights[rows, None], x)])
        starts = np.flatnonzero(np.diff(clusters[rows], prepend=open_cluster)) + 1
        sums = np.add.reduceat(gradients, np.append(0, starts))
        total += sums[:-1].T @ sums[:-1]
        open_sum, open_cluster = sums[-1], clusters[rows[-1]]
    return total + np.outer(open_sum, open_sum)


def read_clusters(clusters: Any, rows: int) -> np.ndarray:
    """Numbers the clusters from 0."""
    labels = np.asarray(clusters)
    if labels.shape != (rows,):
        raise InputError(f"clusters must have a label for each of the {rows:,} rows, but has shape {labels.shape}.")
    if labels.dtype != object:
        missing, numbers = labels != labels, np.unique(labels, return_inverse=True)[1]
    else:
        known: dict[Any, int] = {}
        numbers = np.array([known.setdefault(label, len(known)) for label in labels.tolist()])
        # NaN differs from itself, and pandas's NA compares as NA.
        missing = np.array([label is None or str(label == label) != "True" for label in known])[numbers]
    if missing.any():
        raise InputError(f"clusters has no label for row {missing.argmax()}, counting from 0.")
    return numbers


def _gradients(errors: np.ndarray, x: np.ndarray) -> np.ndarray:
    return (errors[:, 1:, None] * x[:, None, :]).reshape(len(x), -1)
