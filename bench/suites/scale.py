"""More rows, more processes, and a file that is streamed."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import islice
from pathlib import Path

import numpy as np
from sklearn.datasets import load_svmlight_files
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import neurons

from .. import ours, writers
from ..datasets import OWN, Data, Source, synthesise
from ..peers import cluster, exact, scripts
from ..problem import Problem, Weights
from ..race import ITERATIONS, Audit, Entrant, Goal, Knob, Race, Timed
from ..script import run_neurons, run_python
from . import Case
from .files import File
from .optimum import GOAL, STANDARD

WITNESS_ROWS = 200_000


def _rows(load: Callable[[Data], Problem], tenth: bool, data: Data) -> Race:
    """A tenth of the rows get the same `weight_decay`, so that the problem is about as hard."""
    problem = load(data)
    if tenth:
        part = problem.sample(problem.rows // 10)
        problem = part.but(C=problem.C * problem.rows / part.rows)
    return Race(problem, [ours.PROVER, exact.witness(problem), ours.entrant(ours.fit)], GOAL)


def _row_cases(name: str, load: Callable[[Data], Problem]) -> dict[str, Case]:
    return {f"rows-{name}": partial(_rows, load, False), f"rows-{name}-tenth": partial(_rows, load, True)}


def _fit_on_workers(problem: Problem, threads: int) -> Callable[[], Weights]:
    model, (X, y) = ours.estimator(problem), cluster.distribute(problem)
    return lambda: Weights.of(model.fit(X, y))


ON_WORKERS = ours.entrant(_fit_on_workers, needs="distributed")
IN_PROCESS = Entrant(f"{ours.NAME}, in process", ours.fit, "variant")


def _dask_ml(data: Data) -> Race:
    problem = data.load("covtype").but(C=np.inf)
    peers = [
        Entrant(f"dask-ml {solver}", partial(cluster.dask_ml_fit, solver=solver), "peer", "dask_ml", ITERATIONS, False)
        for solver in ("newton", "lbfgs", "admm")
    ]
    return Race(problem, [ours.PROVER, exact.witness(problem), ON_WORKERS, *peers, IN_PROCESS], GOAL)


def _workers(data: Data) -> Race:
    """A long fit, in which the rounds between processes should hardly show."""
    X, y = synthesise(Source(2_000, 32, 10) if data.quick else Source(200_000, 512, 1_000))
    problem = Problem(X, y, origin="synthetic embeddings")
    return Race(problem, [ours.PROVER, exact.witness(problem), ON_WORKERS, IN_PROCESS], GOAL)


@dataclass(frozen=True)
class Stream(File):
    """Beside each svmlight file lies a copy in Vowpal Wabbit's format."""

    held_out: Path

    measure = "held-out log loss"

    def score(self, answer: str) -> float:
        return json.loads(answer)["test"]["log_loss"]

    def sample(self) -> "Stream":
        return Stream(self.held_out, self.description, self.held_out)


def _train(stream: Stream, threads: int) -> Callable[[], Timed]:
    output = stream.path.with_suffix(".model")
    return partial(
        run_neurons, "train", stream.path, "--test", stream.held_out, "--no-refit", "--json", "--output", output
    )


def _vowpal(stream: Stream, threads: int, options: tuple[str, ...], passes: int) -> Callable[[], Timed]:
    passes += "--bfgs" in options  # its first pass only takes the gradient
    cache = ["--cache_file", str(stream.path.with_suffix(".cache")), "--kill_cache"] if passes > 1 else []
    files = stream.path.with_suffix(".vw"), stream.held_out.with_suffix(".vw"), stream.path.with_suffix(".regressor")
    return partial(run_python, scripts.VOWPAL_WABBIT, *files, *options, "--holdout_off", f"--passes={passes}", *cache)


def _sklearn_start(stream: Stream, threads: int) -> Callable[[], str]:
    """A fit to the file's first rows, which a fit to all of them must match."""

    def fit() -> str:
        with stream.path.open("rb") as lines:
            X, y, X_test, y_test = load_svmlight_files(
                [BytesIO(b"".join(islice(lines, WITNESS_ROWS))), stream.held_out]
            )
        loss = log_loss(y_test, LogisticRegression().fit(X, y).predict_proba(X_test))
        return json.dumps({"test": {"log_loss": loss}})

    return fit


def _misreport(stream: Stream, answer: str) -> float:
    probabilities = neurons.load(stream.path.with_suffix(".model")).predict_proba(stream.held_out)
    return abs(stream.score(answer) / log_loss(load_svmlight_files([stream.held_out])[1], probabilities) - 1)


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
    witness = Entrant("scikit-learn on the first rows", _sklearn_start, "witness")
    audit = Audit("the saved model's log loss", partial(_misreport, stream), 1e-4)
    return Race(stream, [witness, ours.entrant(_train), *peers], Goal(0.01), [audit])


CASES: dict[str, Case] = {}
for _name in ("covtype", "fashion", "imdb"):
    CASES |= _row_cases(_name, STANDARD[_name])
CASES |= {"dask-ml": _dask_ml, "workers": _workers, "stream": _stream}
OWN_CASES = _row_cases(OWN, lambda data: data.load(OWN))
QUICK = ("rows-covtype",)
