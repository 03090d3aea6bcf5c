"""Plain minibatch SGD on the log loss, written the fastest way that we know in each library.

All start from zero, shuffle in every epoch and step by the batch's mean gradient. Each function does its
untimed preparation, and returns the call to time.
"""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse, special

from ..problem import Problem, Weights


@dataclass(frozen=True)
class Training(Problem):
    """A problem with the settings of its minibatch fit."""

    batch_size: int = 32
    epochs: int = 5
    learning_rate: float = 0.01

    def sample(self, rows: int = 200) -> Self:
        return super().sample(rows).but(epochs=1)

    def __str__(self) -> str:
        return f"{super().__str__()}, {self.epochs:,} epochs at batch {self.batch_size}"


def numpy_sgd(problem: Training, threads: int) -> Callable[[], Weights]:
    def fit() -> Weights:
        rng = np.random.default_rng(0)
        return descend(problem, (rng.permutation(problem.rows) for _ in range(problem.epochs)))

    return fit


def descend(problem: Training, orders: Iterable[np.ndarray]) -> Weights:
    """An epoch for each order of the rows."""
    X, size, targets = problem.X, problem.batch_size, problem.targets()
    W, b = np.zeros((X.shape[1], problem.outputs), X.dtype), np.zeros(problem.outputs, X.dtype)
    for order in orders:
        for start in range(0, problem.rows, size):
            rows = order[start : start + size]
            batch = X[rows]
            step = _activate(batch @ W + b) - targets[rows]
            step *= problem.learning_rate / len(rows)
            if problem.is_sparse and batch.nnz < 0.1 * len(W) and problem.outputs > 1:
                touched, columns = np.unique(batch.indices, return_inverse=True)
                W[touched] -= sparse.csc_array((batch.data, columns, batch.indptr)) @ step
            else:
                W -= batch.T @ step
            b -= step.sum(axis=0)
    return Weights(W.T, b)


def numpy_with_memory(problem: Problem, threads: int, adam: bool, epochs: int) -> Callable[[], Weights]:
    """Momentum or Adam at batch 32 and a fixed rate. On sparse rows, a step touches only the batch's features."""

    def fit() -> Weights:
        X, targets, rng = problem.X, problem.targets(), np.random.default_rng(0)
        state = np.zeros((X.shape[1] + 1, 3, problem.outputs), X.dtype)  # weight and both memories; intercepts last
        orders = (rng.permutation(problem.rows) for _ in range(epochs))
        batches = (order[start : start + 32] for order in orders for start in range(0, problem.rows, 32))
        for number, rows in enumerate(batches, start=1):
            batch, touched = X[rows], np.arange(X.shape[1])
            if problem.is_sparse:
                touched, columns = np.unique(batch.indices, return_inverse=True)
                batch = sparse.csr_array((batch.data, columns, batch.indptr))
            own = state[touched := np.append(touched, -1)]
            W, first, second = own.swapaxes(0, 1)
            error = (_activate(batch @ W[:-1] + W[-1]) - targets[rows]) / len(rows)
            gradient = np.vstack([batch.T @ error + problem.weight_decay * W[:-1], error.sum(axis=0)])
            if adam:
                first += 0.1 * (gradient - first)
                second += 0.001 * (gradient * gradient - second)
                W -= 0.01 / (1 - 0.9**number) * first / (np.sqrt(second / (1 - 0.999**number)) + 1e-8)
            else:
                first[:] = 0.9 * first + gradient
                W -= 0.01 * first
            state[touched] = own
        return Weights(state[:-1, 0].T, state[-1, 0])

    return fit


def _activate(scores: np.ndarray) -> np.ndarray:
    if scores.shape[1] == 1:
        return special.expit(scores)
    scores = np.exp(scores - scores.max(axis=1, keepdims=True))
    return scores / scores.sum(axis=1, keepdims=True)


def jax_sgd(problem: Training, threads: int) -> Callable[[], Weights]:
    """The whole fit is one compiled `lax.scan`. The data is on the device beforehand."""
    import jax
    import jax.extend.backend
    import jax.numpy as jnp

    os.environ["PJRT_NPROC"] = str(threads)  # XLA sizes its thread pools by this when a backend starts
    jax.extend.backend.clear_backends()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", problem.X.dtype == np.float64)
    activate = jax.nn.sigmoid if problem.outputs == 1 else jax.nn.softmax
    size = min(problem.batch_size, problem.rows)
    whole = problem.rows // size * size

    @jax.jit
    def train(X: Any, targets: Any, orders: Any) -> Any:
        def step(weights: Any, rows: Any) -> Any:
            (W, b), batch = weights, X[rows]
            change = (activate(batch @ W + b) - targets[rows]) * (problem.learning_rate / len(rows))
            return (W - batch.T @ change, b - change.sum(axis=0)), None

        def epoch(weights: Any, order: Any) -> Any:
            weights, _ = jax.lax.scan(step, weights, order[:whole].reshape(-1, size))
            return step(weights, order[whole:]) if whole < problem.rows else (weights, None)

        zeros = jnp.zeros((X.shape[1], problem.outputs), X.dtype), jnp.zeros(problem.outputs, X.dtype)
        return jax.lax.scan(epoch, zeros, orders)[0]

    X, targets = jnp.asarray(problem.X), jnp.asarray(problem.targets())
    in_order = np.tile(np.arange(problem.rows, dtype=np.int32), (problem.epochs, 1))
    compiled = train.lower(X, targets, in_order).compile()

    def fit() -> Weights:
        # NumPy shuffles several times faster than `jax.random.permutation`, which sorts.
        W, b = compiled(X, targets, np.random.default_rng(0).permuted(in_order, axis=1))
        return Weights(np.asarray(W).T, np.asarray(b))

    return fit


def torch_sgd(problem: Training, threads: int) -> Callable[[], Weights]:
    """The gradient is written out: autograd, an optimiser object and a `DataLoader` would each add time."""
    import torch

    torch.set_num_threads(threads)
    X, targets = torch.from_numpy(problem.X), torch.from_numpy(problem.targets())

    @torch.inference_mode()
    def fit() -> Weights:
        torch.manual_seed(0)
        W, b = X.new_zeros(problem.outputs, X.shape[1]), X.new_zeros(problem.outputs)
        for _ in range(problem.epochs):
            for rows in torch.randperm(problem.rows).split(problem.batch_size):
                batch, rate = X.index_select(0, rows), problem.learning_rate / len(rows)
                scores = torch.addmm(b, batch, W.T)
                error = scores.sigmoid_() if problem.outputs == 1 else scores.softmax(1)
                error -= targets.index_select(0, rows)
                W.addmm_(error.T, batch, alpha=-rate)
                b.sub_(error.sum(0), alpha=rate)
        return Weights(W.numpy(), b.numpy())

    return fit


def sklearn_sgd(problem: Training, threads: int) -> Callable[[], Weights]:
    """`SGDClassifier` has no batches and no softmax: it takes a row a step, one class against the rest."""
    from sklearn.linear_model import SGDClassifier

    model = SGDClassifier(
        loss="log_loss",
        penalty=None,
        learning_rate="constant",
        eta0=problem.learning_rate / problem.batch_size,
        max_iter=problem.epochs,
        tol=None,
        n_jobs=threads,
        random_state=0,
    )
    return problem.fitting(model)


def sklearn_perceptron(problem: Training, threads: int) -> Callable[[], Weights]:
    from sklearn.linear_model import Perceptron

    return problem.fitting(Perceptron(max_iter=problem.epochs, tol=None, n_jobs=threads, random_state=0))
