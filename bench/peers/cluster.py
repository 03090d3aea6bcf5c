"""Two Dask workers on loopback, and dask-ml's solvers on them."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from .. import machine
from ..problem import Problem, Weights

WORKERS = 2


@cache
def _client() -> Any:
    from distributed import Client, LocalCluster

    threads = max(1, machine.cores() // WORKERS)
    return Client(LocalCluster(n_workers=WORKERS, threads_per_worker=threads, host="127.0.0.1", dashboard_address=None))


def distribute(problem: Problem) -> tuple[Any, Any]:
    """X and y as Dask arrays that are already on the workers, with one chunk for each thread."""
    import dask.array as da

    client = _client()
    homes = [worker for worker, threads in client.nthreads().items() for _ in range(threads)]

    def scatter(array: np.ndarray) -> Any:
        chunks = zip(np.array_split(array, len(homes)), homes, strict=True)
        placed = [(client.scatter(chunk, workers=[home], hash=False), chunk) for chunk, home in chunks]
        whole = da.concatenate([da.from_delayed(future, chunk.shape, chunk.dtype) for future, chunk in placed])
        return whole.map_blocks(np.copy).persist()  # what comes off the wire is not aligned, which slows every entrant

    return scatter(problem.X), scatter(problem.y)


def dask_ml_fit(problem: Problem, threads: int, solver: str, max_iter: int) -> Callable[[], Weights]:
    """Only without a penalty is its objective ours: it penalises the intercept, and standardises first."""
    from dask_ml.linear_model import LogisticRegression

    X, y = distribute(problem)
    model = LogisticRegression(C=problem.C, solver=solver, tol=1e-12, max_iter=max_iter)
    return lambda: Weights.of(model.fit(X, y))
