"""More rows, more processes, and a file that is streamed."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from .. import ours, writers
from ..datasets import OWN, Data, Source, synthesise
from ..peers import cluster, exact, scripts
from ..problem import Problem, Weights
from ..race import ITERATIONS, Entrant, Knob, Race
from ..script import Finished, run_neurons, run_python
from . import Case
from .files import File
from .optimum import OUR_WITNESS, PROBLEMS, TOLERANCE


def _fit_a_tenth(problem: Problem, threads: int) -> Callable[[], None]:
    """With the same `alpha`, so that the problem is about as hard."""
    tenth = problem.sample(problem.rows // 10)
    fit = ours.fit(tenth.but(C=problem.C * problem.rows / tenth.rows), threads)

    def unscored() -> None:
        fit()

    return unscored


def _rows(load: Callable[[Data], Problem], data: Data) -> Race:
    tenth = Entrant(f"{ours.NAME}, a tenth of the rows", _fit_a_tenth, "reference")
    return Race(load(data), [ours.entrant(ours.fit), tenth])


def _fit_on_workers(problem: Problem, threads: int) -> Callable[[], Weights]:
    model, (X, y) = ours.estimator(problem), cluster.distribute(problem)
    return lambda: Weights.of(model.fit(X, y))


ON_WORKERS = ours.entrant(_fit_on_workers, needs="distributed")
IN_PROCESS = Entrant(f"{ours.NAME}, in process", ours.fit, "reference")


def _dask_ml(data: Data) -> Race:
    problem = data.load("covtype").but(C=np.inf)
    peers = [
        Entrant(f"dask-ml {solver}", partial(cluster.dask_ml_fit, solver=solver), "peer", "dask_ml", ITERATIONS, False)
        for solver in ("newton", "lbfgs", "admm")
    ]
    return Race(problem, [OUR_WITNESS, exact.witness(problem), ON_WORKERS, *peers, IN_PROCESS], TOLERANCE)


def _workers(data: Data) -> Race:
    """A long fit, in which the rounds between processes should hardly show."""
    X, y = synthesise(Source(2_000, 32, 10) if data.quick else Source(200_000, 512, 1_000))
    return Race(Problem(X, y, origin="synthetic embeddings"), [ON_WORKERS, IN_PROCESS], TOLERANCE)


@dataclass(frozen=True)
class Stream(File):
    """Beside each svmlight file lies a copy in Vowpal Wabbit's format."""

    held_out: Path

    measure = "held-out log loss"

    def score(self, output: Finished) -> float:
        return json.loads(output.stdout)["test"]["log_loss"]

    def sample(self) -> "Stream":
        return Stream(self.held_out, self.description, self.held_out)


def _train(stream: Stream, threads: int) -> Callable[[], Finished]:
    output = stream.path.with_suffix(".model")
    return partial(
        run_neurons, "train", stream.path, "--test", stream.held_out, "--no-refit", "--json", "--output", output
    )


def _vowpal(stream: Stream, threads: int, options: tuple[str, ...], passes: int) -> Callable[[], Finished]:
    passes += "--bfgs" in options  # its first pass only takes the gradient
    cache = ["--cache_file", str(stream.path.with_suffix(".cache")), "--kill_cache"] if passes > 1 else []
    files = stream.path.with_suffix(".vw"), stream.held_out.with_suffix(".vw"), stream.path.with_suffix(".regressor")
    return partial(run_python, scripts.VOWPAL_WABBIT, *files, *options, "--holdout_off", f"--passes={passes}", *cache)


def _stream(data: Data) -> Race:
    """With NEURONS_STREAM_ROWS=17000000 the file encodes to over 4 GB, and the race needs 16 GB of disk."""
    rows = 10_000 if data.quick else int(os.environ.get("NEURONS_STREAM_ROWS", 1_000_000))
    train, test = data.scratch / "train.svm", data.scratch / "test.svm"
    for seed, (path, count) in enumerate({train: rows, test: min(rows // 20, 200_000)}.items()):
        writers.write_sparse(path, count, seed)
        writers.write_sparse(path.with_suffix(".vw"), count, seed, vowpal=True)
    passes = Knob("passes", range(1, 33))
    variants = {f"rate {rate}": ("--learning_rate", rate) for rate in ("0.5", "0.2")} | {
        "BFGS": ("--bfgs", "--l2", "1")
    }
    peers = [
        Entrant(f"Vowpal Wabbit {name}", partial(_vowpal, options=options), "peer", "vowpalwabbit", passes, False)
        for name, options in variants.items()
    ]
    stream = Stream(train, f"synthetic svmlight: {rows:,} rows of 30 values", test)
    return Race(stream, [ours.entrant(_train), *peers], tolerance=0.01)


CASES: dict[str, Case] = {f"rows-{name}": partial(_rows, PROBLEMS[name]) for name in ("covtype", "fashion", "imdb")}
CASES |= {"dask-ml": _dask_ml, "workers": _workers, "stream": _stream}
OWN_CASES: dict[str, Case] = {f"rows-{OWN}": partial(_rows, lambda data: data.load(OWN))}
QUICK = ("rows-covtype",)
