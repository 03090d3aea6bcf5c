"""Fits and scores every penalty on every fold.

A fold starts only from its own earlier fits: another fold's would have seen its test rows, and flatter weak penalties.
"""

import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from sklearn import config_context, get_config

from ..fastcore import Dataset, Path, Problem, Stop
from .folds import Fold
from .path_means import PathMeans, Place
from .settings import split_penalty

_MOST_LOOSENING = 10  # of the tolerance: a score's error is then under 1%, which is less than its spread over folds
_NOISE_SHARE = 0.03  # of weights over rows, which is about how far the rows' own noise moves the objective
_LEAST_SHARED_ENTRIES = 1 << 17  # smaller fits are mostly Python, which threads can't share
_SHARED_WEIGHTS = 1 << 24  # in all the fits that run at once

Scorer = Callable[[np.ndarray, np.ndarray, np.ndarray, int], float]  # of weights, intercepts, rows and threads
_Traces = list[tuple[Place, np.ndarray, np.ndarray | None]]  # what `PathMeans.add` takes


class Search:
    def __init__(
        self, data: Dataset, problem: Problem, Cs: np.ndarray, l1_ratios: np.ndarray, folds: list[Fold], scorer: Scorer
    ) -> None:
        """`problem` has all but the penalty."""
        self._data, self._Cs, self._l1_ratios, self._folds, self._scorer = data, Cs, l1_ratios, folds, scorer
        self._problem = _loosened(problem, data)._replace(progress=self._obey)
        self._lock, self._done = threading.Lock(), itertools.count(1)
        self._failure: BaseException | None = None
        grid = (len(l1_ratios), len(Cs))
        self.scores, self.iterations = np.full((len(folds), *grid), np.nan), np.zeros((len(folds), *grid), int)
        self.means = PathMeans(grid, data.outputs, data.X.shape[1])
        self.unfinished: set[float] = set()  # values of C

    def run(self, threads: int, progress: Callable[[int, float], None]) -> None:
        """The first fold goes alone, as it picks the features to follow. Much of a sparse fit is serial, so the other
        folds then take a thread each.
        """
        data, (first, *rest) = self._data, (number for number, fold in enumerate(self._folds) if fold.usable)
        self._add(self._trace(first, threads, progress))
        workers = min(threads, len(rest), _SHARED_WEIGHTS // (data.outputs * data.X.shape[1]))
        if workers < 2 or not data.sparse or data.X.nnz < _LEAST_SHARED_ENTRIES:
            for number in rest:
                self._add(self._trace(number, threads, progress))
            return

        config = get_config()  # which each thread has for itself

        def trace(number: int) -> _Traces:
            with self._sharing_failure(), config_context(**config):
                return self._trace(number, 1, progress)

        with ThreadPoolExecutor(workers) as pool, self._sharing_failure():
            for traces in pool.map(trace, rest):
                self._add(traces)

    def _trace(self, number: int, threads: int, progress: Callable[[int, float], None]) -> _Traces:
        """Takes one fold from the strongest penalty to the weakest, for each `l1_ratio`."""
        fold, traces = self._folds[number], []
        training = self._data.subset(fold.training)
        for row, l1_ratio in enumerate(self._l1_ratios):
            path = Path(training, threads)
            for column in np.argsort(self._Cs).tolist():
                l2, l1 = split_penalty(1 / self._Cs[column], l1_ratio)
                solution = path.solve(self._problem._replace(penalty=replace(self._problem.penalty, l1=l1, l2=l2)))
                with self._lock:  # a user's scorer need not be safe for threads
                    score = self._scorer(solution.coef, solution.intercept, fold.test, threads)
                    progress(next(self._done), score)
                self.scores[number, row, column], self.iterations[number, row, column] = score, len(solution.objectives)
                if solution.stop in (Stop.ITERATIONS, Stop.STALLED):
                    self.unfinished.add(float(self._Cs[column]))
                intercept = solution.intercept if fold.has_every_class else None
                traces.append(((row, column), self.means.followed(solution.coef), intercept))
        return traces

    def _add(self, traces: _Traces) -> None:
        for trace in traces:
            self.means.add(*trace)

    @contextmanager
    def _sharing_failure(self) -> Iterator[None]:
        """Ends every fold's fit on one fold's error, or on Ctrl-C, which only the main thread hears."""
        try:
            yield
        except BaseException as failure:
            self._failure = self._failure or failure
            raise

    def _obey(self, iteration: int, objective: float) -> None:
        if self._failure:
            raise self._failure


def _loosened(problem: Problem, data: Dataset) -> Problem:
    """The folds' fits only rank the penalties, so they need not be much finer than the noise in their rows."""
    noise = _NOISE_SHARE * data.outputs * data.X.shape[1] / data.count
    tolerance = min(noise, _MOST_LOOSENING * problem.tolerance, 0.01)
    if tolerance <= problem.tolerance:
        return problem
    return problem._replace(tolerance=tolerance, imbalance=2 * tolerance**0.5)
