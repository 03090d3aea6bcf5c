"""Follows the path of each fold and scores it, and follows the path on all rows.

A fold starts only from its own earlier fits: another fold's would have seen its test rows, and flatter weak penalties.
"""

import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from sklearn import config_context, get_config

from ..fastcore import Dataset, Path, Problem, Solution, Stop, Stretch
from .folds import Fold
from .path_weights import KeptFit, keep, room_for
from .per_feature import standardized
from .settings import with_strength

_MOST_LOOSENING = 10  # of the tolerance: a score's error is then under 1%, which is less than its spread over folds
_NOISE_SHARE = 0.03  # of weights over rows, which is about how far the rows' own noise moves the objective
_LEAST_SHARED_ENTRIES = 1 << 17  # smaller fits are mostly Python, which threads can't share
_SHARED_WEIGHTS = 1 << 24  # in all the fits that run at once
_MOST_TIGHTENED = 40  # values: among more, each fit starts so near its optimum that its score is right to about 0.1%
_UNFINISHED = (Stop.ITERATIONS, Stop.STALLED)

Scorer = Callable[[Stretch, np.ndarray, int], list[float]]  # of fits, test rows and threads


@dataclass
class Search:
    """Its tables have a column for each of `alphas`, in the order in which they were given to `run`."""

    data: Dataset
    problem: Problem  # with the penalty's shape, for all rows
    l1_ratios: np.ndarray
    folds: list[Fold]
    scorer: Scorer
    progress: Callable[[int, float], None]
    resumable: bool  # keeps each path's last fit, for weaker penalties to start from
    unfinished: set[float] = field(default_factory=set)  # values of alpha

    def __post_init__(self) -> None:
        self._lock, self._done = threading.Lock(), itertools.count(1)
        self._failure: BaseException | None = None
        self._ends: dict[tuple[int | None, int], Solution] = {}
        self.alphas = np.zeros(0)
        self.scores = np.zeros((len(self.folds), len(self.l1_ratios), 0))
        self.iterations = self.scores.astype(int)
        self.losses = np.zeros((len(self.l1_ratios), 0))  # on all rows, as are the fits
        self.fits: dict[tuple[int, int], KeptFit] = {}

    def run(self, alphas: np.ndarray, threads: int) -> None:
        """Much of a sparse fit is serial, so there the paths take a thread each."""
        columns = (len(self.alphas) + np.argsort(-alphas, kind="stable")).tolist()
        self.alphas, more = np.append(self.alphas, alphas), len(alphas)
        self.scores, self.losses = _widened(self.scores, more, np.nan), _widened(self.losses, more, np.nan)
        self.iterations = _widened(self.iterations, more, 0)

        data, usable = self.data, (number for number, fold in enumerate(self.folds) if fold.usable)
        paths = list(itertools.product([None, *usable], range(len(self.l1_ratios))))
        workers = min(threads, len(paths), _SHARED_WEIGHTS // (data.outputs * data.X.shape[1]))
        if workers < 2 or not data.sparse or data.X.nnz < _LEAST_SHARED_ENTRIES:
            for path in paths:
                self._follow(*path, columns, threads)
            return

        config = get_config()  # which each thread has for itself

        def follow(path: tuple[int | None, int]) -> None:
            with self._sharing_failure(), config_context(**config):
                self._follow(*path, columns, 1)

        with ThreadPoolExecutor(workers) as pool, self._sharing_failure():
            list(pool.map(follow, paths))

    def _follow(self, number: int | None, row: int, columns: list[int], threads: int) -> None:
        """Takes one fold, or with None all rows, from the strongest penalty to the weakest."""
        data, problem = self.data, self.problem._replace(progress=self._obey)
        if number is not None:
            data, problem = data.subset(self.folds[number].training), _loosened(problem, data)
            if problem.penalty.scale is not None:
                problem = problem._replace(penalty=standardized(problem.penalty, data, threads))
        alphas, room = self.alphas[columns].tolist(), room_for(self.losses.size, data.outputs)
        goes_on = alphas[-1] == self.alphas.min()
        start = self._ends.pop((number, row), None) if goes_on else None
        unit = problem._replace(penalty=with_strength(problem.penalty, 1, self.l1_ratios[row]))
        for stretch in Path(data, threads, start, tighten=len(alphas) <= _MOST_TIGHTENED).follow(unit, alphas):
            solutions = stretch.solutions
            these, columns = columns[: len(solutions)], columns[len(solutions) :]
            self.unfinished.update(self.alphas[these][[each.stop in _UNFINISHED for each in solutions]].tolist())
            if number is None:
                self.fits.update(zip(((row, column) for column in these), keep(stretch, room), strict=True))
                self.losses[row, these] = [solution.losses[-1] for solution in solutions]
                continue
            self.iterations[number, row, these] = [len(solution.objectives) for solution in solutions]
            with self._lock, self._sharing_failure():  # a user's scorer need not be safe for threads
                self._obey()
                self.scores[number, row, these] = scores = self.scorer(stretch, self.folds[number].test, threads)
                for score in scores:
                    self.progress(next(self._done), score)
        if self.resumable and goes_on:
            self._ends[number, row] = Solution(*stretch.model(-1))

    @contextmanager
    def _sharing_failure(self) -> Iterator[None]:
        """Ends every fold's fit on one fold's error, or on Ctrl-C, which only the main thread hears."""
        try:
            yield
        except BaseException as failure:
            self._failure = self._failure or failure
            raise

    def _obey(self, *progress: float) -> None:
        if self._failure:
            raise self._failure


def _widened(table: np.ndarray, columns: int, blank: float) -> np.ndarray:
    return np.concatenate([table, np.full((*table.shape[:-1], columns), blank)], axis=-1)


def _loosened(problem: Problem, data: Dataset) -> Problem:
    """The folds' fits only rank the penalties, so they need not be much finer than the noise in their rows."""
    noise = _NOISE_SHARE * data.outputs * data.X.shape[1] / data.count
    tolerance = min(noise, _MOST_LOOSENING * problem.tolerance, 0.01)
    if tolerance <= problem.tolerance:
        return problem
    return problem._replace(tolerance=tolerance, imbalance=2 * tolerance**0.5)
