"""The specification, in plain NumPy: every loss, gradient and update rule. The kernels are tested against it.

X is rows × features, W is outputs × features, and the scores Z and targets Y are rows × outputs, with Y in [0, 1].
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_softmax

Array = np.ndarray
Loss = Callable[[Array, Array], tuple[Array, Array]]  # gives each row's loss, and d loss / d Z


def perceptron(Z: Array, Y: Array) -> tuple[Array, Array]:
    T = 2 * Y - 1
    return np.maximum(0, -T * Z).sum(axis=1), np.where(T * Z <= 0, -T, 0)


def adaline(Z: Array, Y: Array) -> tuple[Array, Array]:
    T = 2 * Y - 1
    return 0.5 * ((Z - T) ** 2).sum(axis=1), Z - T


def squared_hinge(Z: Array, Y: Array) -> tuple[Array, Array]:
    T = 2 * Y - 1
    short = np.maximum(0, 1 - T * Z)
    return (short**2).sum(axis=1), -2 * T * short


def logistic(Z: Array, Y: Array) -> tuple[Array, Array]:
    return (Y * np.logaddexp(0, -Z) + (1 - Y) * np.logaddexp(0, Z)).sum(axis=1), expit(Z) - Y


def softmax(Z: Array, Y: Array) -> tuple[Array, Array]:
    log_p = log_softmax(Z, axis=1)
    return -(Y * log_p).sum(axis=1), np.exp(log_p) - Y


def penalty(
    W: Array,
    l2: Array | float = 0,
    l1: Array | float = 0,
    *,
    scale: Array | float = 1,
    lower: Array | float = -np.inf,
    upper: Array | float = np.inf,
    groups: Array | None = None,
) -> float:
    """`l2` and `l1` are weight_decay · (1 − l1_ratio) and weight_decay · l1_ratio, times each feature's penalty factor.

    With `standardize`, `scale` is `deviations`. `groups` labels each feature.
    """
    if (lower > W).any() or (upper < W).any():
        return np.inf
    sizes, ridge = np.abs(l1 * scale * W), np.sum(l2 * (scale * W) ** 2 / 2)
    if groups is None:
        return ridge + sizes.sum()
    return ridge + sum(np.sum(groups == g) ** 0.5 * np.linalg.norm(sizes[:, groups == g]) for g in np.unique(groups))


def deviations(X: Array, weights: Array) -> Array:
    """Each column's weighted standard deviation, or 1 where it is constant."""
    X, weights = X[weights > 0], weights[weights > 0]
    variance = np.average((X - np.average(X, 0, weights)) ** 2, 0, weights)
    return np.where(np.ptp(X, axis=0) > 0, np.sqrt(variance), 1)


def objective(
    loss: Loss,
    X: Array,
    Y: Array,
    W: Array,
    b: Array,
    weights: Array,
    l2: Array | float = 0,
    l1: Array | float = 0,
    *,
    offset: Array | float = 0,
    **structure: Any,
) -> float:
    """What every solver minimises: the mean loss plus the `penalty`."""
    return weights @ loss(X @ W.T + b + offset, Y)[0] / weights.sum() + penalty(W, l2, l1, **structure)


def gradient(loss: Loss, X: Array, Y: Array, W: Array, b: Array, weights: Array) -> tuple[Array, Array]:
    """The mean over rows of weight × d loss, for W and for b."""
    G = weights[:, None] * loss(X @ W.T + b, Y)[1] / len(X)
    return G.T @ X, G.sum(axis=0)


def soft_threshold(W: Array, threshold: Array) -> Array:
    return np.sign(W) * np.maximum(np.abs(W) - threshold, 0)


@dataclass
class Rule:
    """An optimiser and its memory. `step` gives a direction, and the gain: how far a steady gradient of 1 would move a
    weight. The L1 threshold is scaled by it, so that every rule comes to rest at the same minimum.
    """

    name: str = "sgd"  # or "momentum" or "adam"
    momentum: float = 0.9
    first: Array | float = 0.0
    second: Array | float = 0.0

    def step(self, g: Array, touched: Array, number: int) -> tuple[Array, Array | float]:
        if self.name == "sgd":
            return g, 1.0
        if self.name == "momentum":
            self.first = np.where(touched, self.momentum * self.first + g, self.first)
            return touched * self.first, touched / (1 - self.momentum)
        self.first = np.where(touched, self.momentum * self.first + (1 - self.momentum) * g, self.first)
        self.second = np.where(touched, 0.999 * self.second + 0.001 * g**2, self.second)
        gain = touched / (np.sqrt(self.second / (1 - 0.999**number)) + 1e-8)
        return gain * self.first / (1 - self.momentum**number), gain


def train(
    loss: Loss,
    X: Array,
    Y: Array,
    weights: Array,
    steps: Iterable[tuple[Array, float]],
    rule: Rule,
    *,
    l2: Array | float = 0,
    l1: Array | float = 0,
    fit_intercept: bool = True,
    average: bool = False,
    sparse: bool = False,
) -> tuple[Array, Array]:
    """Minibatch training from zero. Each step is a batch's row numbers and a learning rate.

    On `sparse` input, momentum and Adam touch only the features that the batch holds. Plain SGD is the same either way.
    """
    theta = np.zeros((Y.shape[1], X.shape[1] + 1))  # W, then b as a column with no penalty
    l2, l1 = (np.append(np.broadcast_to(penalty, X.shape[1]), 0) for penalty in (l2, l1))
    mean = theta
    for number, (batch, rate) in enumerate(steps, start=1):
        dW, db = gradient(loss, X[batch], Y[batch], theta[:, :-1], theta[:, -1], weights[batch])
        touched = np.append(X[batch].any(axis=0) | (not sparse), True)
        direction, gain = rule.step(np.column_stack([dW, db * fit_intercept]) + l2 * theta, touched, number)
        theta = soft_threshold(theta - rate * direction, rate * l1 * gain)
        mean = mean + (theta - mean) / number if average else theta
    return mean[:, :-1], mean[:, -1]
