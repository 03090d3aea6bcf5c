"""The independent answers that ours are held against, where a race has no optimum to reach."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import special
from sklearn.base import clone

from . import ours
from .peers import exact, minibatch
from .problem import Problem, Weights
from .race import Audit

REPLAYED_ROWS = 256
REPLAYED_CELLS = 2**24  # steps × weights, beyond which the NumPy reference takes over a second


def distance(found: Any, expected: Any) -> float:
    """The largest difference, as a fraction of the largest expected value."""
    found, expected = (
        np.concatenate([np.ravel(part) for part in value]) if isinstance(value, Weights) else np.asarray(value, float)
        for value in (found, expected)
    )
    if found.shape != expected.shape:
        return np.inf
    return float(abs(found - expected).max() / max(abs(expected).max(), 1e-300))


def equal_to(against: str, expected: Callable[[], Any], tolerance: float) -> Audit:
    """`expected` runs once, when the first answer is in."""
    expected = cache(expected)
    return Audit(against, lambda answer: distance(answer, expected()), tolerance)


def rounding(problem: Problem) -> float:
    """What may separate two ways of doing the same sums."""
    return 1e-4 if problem.X.dtype == np.float32 else 1e-9


def near_optimum(locate: Callable[[Any], tuple[Problem, Weights]], tolerance: float) -> Audit:
    """For an answer that holds weights among other things. `locate` gives the problem that they solve, and them."""
    optima: dict[str, float] = {}

    def excess(answer: Any) -> float:
        problem, weights = locate(answer)
        if str(problem) not in optima:
            optima[str(problem)] = problem.objective(exact.witness(problem).prepare(problem, 1)())
        return problem.objective(weights) / optima[str(problem)] - 1

    return Audit("the objective of scikit-learn's tight fit", excess, tolerance)


def same_steps(training: minibatch.Training, random_state: int) -> Audit:
    """For plain SGD at a fixed rate."""

    def replay() -> Weights:
        orders = ours.row_orders(training.rows, training.epochs, random_state)
        return minibatch.descend(training.but(X=training.X.astype(float)), orders)

    return equal_to("the same steps in NumPy", replay, rounding(training))


def repeatable(problem: Problem, model: Callable[[], Any]) -> list[Audit]:
    """For a minibatch fit that can't be replayed whole: its rate is automatic, or one rounding changes its course."""
    alone = equal_to("the same fit on one thread", lambda: problem.fitting(model().set_params(n_jobs=1))(), 0)
    return [alone, same_rule(problem, model)]


def same_rule(problem: Problem, model: Callable[[], Any], method: str = "fit") -> Audit:
    """The model's rule beside `reference.train`, on a sample of the rows, in order and at a fixed rate."""

    @cache
    def deviation() -> float:
        from neurons import reference

        twin, few = clone(model()), problem.to(Problem).sample(REPLAYED_ROWS)
        batch_size, is_perceptron = twin.batch_size or 32, type(twin).__name__ == "Perceptron"
        steps = REPLAYED_CELLS // (few.outputs * min(few.X.size, few.X.shape[1]))
        few = few.sample(max(1, min(REPLAYED_ROWS, steps * batch_size)))
        few = few.but(X=(few.X * 64).rint() / 64 if few.is_sparse else (few.X * 64).round() / 64)  # ties stay ties
        used = np.unique(few.X.indices) if few.is_sparse else np.arange(few.X.shape[1])
        X = (few.X[:, used].toarray() if few.is_sparse else few.X).astype(float)
        rate = 1.0 if is_perceptron else 1 / (1 + (X**2).sum(axis=1).mean()) / (100 if twin.solver == "adam" else 1)
        twin.set_params(learning_rate=rate, shuffle=False, max_iter=1, tol=None)
        if method == "fit":
            found, decay = few.fitting(twin)(), 0 if is_perceptron else few.weight_decay
        else:
            found, decay = Weights.of(twin.set_params(C=np.inf).partial_fit(few.X, few.y, np.arange(few.classes))), 0

        weights = np.ones(few.rows) if few.sample_weight is None else few.sample_weight / few.sample_weight.mean()
        adam = twin.solver == "adam"
        coef = np.zeros((few.outputs, few.X.shape[1]))
        coef[:, used], intercept = reference.train(
            reference.perceptron if is_perceptron else reference.softmax if few.is_softmax else reference.logistic,
            X,
            few.targets().astype(float),
            weights,
            [(np.arange(few.rows)[at : at + batch_size], rate) for at in range(0, few.rows, batch_size)],
            reference.Rule("adam" if adam else "momentum" if twin.momentum else "sgd", twin.momentum or 0.9),
            l2=decay * (1 - few.l1_ratio),
            l1=decay * few.l1_ratio,
            average=bool(twin.average),
            sparse=few.is_sparse,
        )
        return distance(found, Weights(coef, intercept))

    # Adam divides by a gradient's size, which magnifies the rounding of one that should be zero.
    tolerance = rounding(problem) * (100 if model().solver == "adam" else 1)
    return Audit("reference.py on a sample of the rows", lambda answer: deviation(), tolerance)


def has_learnt(problem: Problem) -> Audit:
    """The automatic rate has no reference, but it must end below the loss of zero weights."""
    plain = problem.to(Problem, C=np.inf)

    def share(answer: Any) -> float:
        weights = answer if isinstance(answer, Weights) else Weights.of(answer)
        return plain.objective(weights) / plain.objective(Weights(0 * weights.coef))

    return Audit("no loss, where zero weights have 1", share, 1 - 1e-6)


def same_prediction(batch: Callable[[], Problem], model: Callable[[], Any], method: str) -> Audit:
    """A fitted model's `method`, worked out in NumPy from its weights. Labels must sort as the classes' numbers do."""

    @cache
    def setting() -> tuple[Problem, Any, np.ndarray]:
        rows, fitted = batch(), model()
        W = np.asarray(fitted.coef_, float).T
        scores = np.vstack([rows.X[at : at + 10_000] @ W for at in range(0, rows.rows, 10_000)]) + fitted.intercept_
        return rows, fitted.classes_, np.c_[np.zeros(rows.rows), scores] if W.shape[1] == 1 else scores

    def deviation(answer: Any) -> float:
        rows, classes, scores = setting()
        close = rounding(rows) * abs(scores).max()  # classes whose scores are this close may swap
        if method == "predict":
            places = np.searchsorted(classes, answer).clip(max=len(classes) - 1)
            if np.shape(answer) != (rows.rows,) or (classes[places] != answer).any():
                return np.inf
            return distance(scores[np.arange(rows.rows), places], scores.max(axis=1))
        if method == "score":
            lead = scores[np.arange(rows.rows), rows.y][:, None] - scores
            lead[np.arange(rows.rows), rows.y] = np.inf
            return max(0, np.mean(lead.min(axis=1) > close) - answer, answer - np.mean(lead.min(axis=1) >= -close))
        if method == "decision_function":
            return distance(answer, scores[:, 1] if len(classes) == 2 else scores)
        return distance(answer, (special.softmax if method == "predict_proba" else special.log_softmax)(scores, axis=1))

    return Audit("NumPy on the model's weights", deviation, 1e-5)
