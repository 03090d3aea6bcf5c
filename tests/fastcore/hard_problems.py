"""Seeded problems of the kinds that mislead solvers, and the judging of our answers to them."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from yardstick import excess

from neurons import reference
from neurons.fastcore import (
    ADALINE,
    LOGISTIC,
    SOFTMAX,
    SQUARED_HINGE,
    Dataset,
    LocalSums,
    Penalty,
    Problem,
    Stop,
    solve,
)

KINDS = ("plain", "scales", "timestamps", "twins", "one-hot", "outliers", "counts", "heavy tails", "low rank")


class Case(NamedTuple):
    data: Dataset
    problem: Problem
    only_sums: bool  # the solver sees the rows as it would a cluster's
    about: dict[str, Any]


def columns(kind, rng, rows, features):
    """X, and the same information on a scale that suits a label."""
    signal = rng.normal(size=(rows, features))
    if kind == "counts" or (features > 100 and kind not in ("plain", "low rank")):
        signal = rng.poisson(4 / (3 + np.arange(features)), (rows, features)).astype(float)
    if kind == "one-hot" or (kind == "timestamps" and rng.random() < 0.5):
        levels = max(features // 4, 2)
        signal[:, 2:] = np.hstack([np.eye(levels)[rng.integers(levels, size=rows)] for _ in range(5)])[
            :, : features - 2
        ]
    X, some = signal.copy(), rng.choice(features, 1 + features // 10, replace=False)
    if kind == "scales":
        X = (X + rng.choice([0, 1e3], features, p=[0.9, 0.1])) * 10 ** rng.uniform(-3, 4, features)
    elif kind == "timestamps":
        signal[:, :2] = rng.normal(size=(rows, 2))
        X[:, 0] = (1.7e9 + 1e7 * signal[:, 0]).round()
        X[:, 1] = X[:, 0] + (600 * np.abs(signal[:, 1])).round()
        signal[:, 1] = 3 * np.abs(signal[:, 1])
    elif kind == "twins":
        X[:, some] = X[:, np.roll(some, 1) - 1] * (1 + 10 ** rng.uniform(-6, -2) * rng.normal(size=(rows, len(some))))
        X *= rng.choice([1, 1e3])
    elif kind == "outliers":
        X[rng.integers(rows, size=3), rng.choice(some, 3)] = rng.choice([-1, 1], 3) * 10 ** rng.uniform(3, 9, 3)
    elif kind == "heavy tails":
        X = np.sign(X) * np.exp(2.5 * np.minimum(np.abs(X), 5))
    elif kind == "low rank":
        X = signal = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, features)) + 10 ** rng.uniform(-3, -1) * signal
    return X, signal


def case(seed, wide=False):
    """A `wide` one is sparse and has an L2 penalty, as dual coordinate ascent needs."""
    rng = np.random.default_rng(seed)
    shapes = [(30, 6), (300, 12), (3000, 12), (12_000, 6), (600, 40), (60, 270), (250, 270)]
    rows, features = shapes[rng.choice(len(shapes), p=[0.14, 0.2, 0.2, 0.08, 0.18, 0.1, 0.1])]
    rows, features = (420, 800) if wide else (rows, features)
    loss = [LOGISTIC, SOFTMAX, ADALINE, SQUARED_HINGE][rng.choice(4, p=[0.55, 0.25, 0.08, 0.12])]
    classes = int(rng.choice([2, 3] if features > 100 else [3, 4])) if loss.coupled or rng.random() < 0.15 else 2
    outputs = classes if loss.coupled or classes > 2 else 1
    kind = str(rng.choice(KINDS))
    X, signal = columns(kind, rng, rows, features)
    scores = signal @ rng.normal(size=(features, classes))
    scores = (scores - scores.mean(axis=0)) / scores.std() * rng.choice([0.5, 2, 6])
    scores[:, 0] -= rng.choice([0, 0, 6])  # a rare class
    labels = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1).astype(np.int32)
    labels[:classes] = np.arange(classes)
    X = X.astype("f" if kind != "timestamps" and rng.random() < 0.3 else "d")
    weights = rng.choice([0, 0.01, 1, 30], rows, p=[0.05, 0.2, 0.7, 0.05]) if rng.random() < 0.25 else None
    if weights is not None:
        weights[:classes] = 1
    offsets = rng.normal(size=(rows, outputs)) if rng.random() < 0.1 else None

    alpha = float(rng.choice([100, 1, 1, 1e-2, 1e-4] + [0] * (rows > 10 * features)))
    l1_ratio = float(rng.choice([0, 0, 0.5, 1, 1]))
    penalty, extra = Penalty(alpha * l1_ratio, alpha * (1 - l1_ratio)), rng.random()
    if extra < 0.1:
        penalty.factor = rng.choice([0, 0.1, 1, 10], features, p=[2 / features, 0.1, 0.8 - 2 / features, 0.1])
    elif extra < 0.2:
        penalty.scale = reference.deviations(X.astype(float), np.ones(rows) if weights is None else weights)
    elif extra < 0.3:
        penalty.lower, penalty.upper = rng.choice([-np.inf, -0.1, 0], features), rng.choice([np.inf, 0.2], features)
    elif extra < 0.4:
        penalty.groups = np.arange(features) // rng.choice([1, 3])
    is_sparse, only_sums, fit_intercept = rng.random() < 0.4, rng.random() < 0.25, rng.random() < 0.8
    if wide:
        penalty, is_sparse, only_sums = Penalty(0.0, alpha), True, False
    about = {"kind": kind, "shape": (rows, features, outputs), "dtype": X.dtype.name, "sparse": is_sparse}
    data = Dataset(sparse.csr_array(X) if is_sparse else X, labels, outputs, weights, None, offsets)
    return Case(data, Problem(loss, penalty, fit_intercept), only_sums, about)


def solved(case):
    data = case.data
    if case.only_sums and data.weights is not None:
        data = data.subset(np.flatnonzero(data.weights))
    return solve(LocalSums(data, 2) if case.only_sums else data, case.problem, 2)


def true_excess(data, problem, solution):
    """As a fraction of the optimum; and the mean objective there."""
    X, penalty = (data.X.toarray() if data.sparse else data.X).astype(float), problem.penalty
    weights = np.ones(data.count) if data.weights is None else data.weights
    factor = (1 if penalty.factor is None else penalty.factor) / weights.sum()
    names = ("scale", "lower", "upper", "groups")
    more = {name: getattr(penalty, name) for name in names if getattr(penalty, name) is not None}
    more |= {} if data.offsets is None else {"offset": data.offsets}
    Y = np.eye(max(data.outputs, 2))[data.targets][:, -data.outputs :]
    model = solution.coef, solution.intercept
    return excess(
        problem.loss.name,
        X,
        Y,
        *model,
        weights,
        penalty.l2 * factor,
        penalty.l1 * factor,
        problem.fit_intercept,
        **more,
    )


def fault(case, solution):
    """What is wrong with the solution, or None."""
    if solution.stop is Stop.SEPARABLE:
        return None if len(case.problem.penalty.unpenalised(case.data.X.shape[1])) else "separable, despite a penalty"
    found, optimum = true_excess(case.data, case.problem, solution)
    noise = 1e-9 + 1e-14 / max(optimum, 1e-10)  # of the yardstick's own arithmetic
    if found > solution.gap + noise:
        return f"a gap of {solution.gap:.2g} is below the true excess of {found:.2g}"
    if solution.stop is not Stop.CONVERGED:
        return f"{solution.stop.value}, with a gap of {solution.gap:.2g} and a true excess of {found:.2g}"
    return None if solution.gap <= case.problem.tolerance else f"converged with a gap of {solution.gap:.2g}"
