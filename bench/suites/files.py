"""From a file to a saved model as a whole process, and the svmlight parser alone."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special
from sklearn.datasets import load_svmlight_file
from sklearn.metrics import log_loss

import neurons

from .. import audits, machine, ours, writers
from ..datasets import Data
from ..peers import scripts
from ..race import Audit, Entrant, Race, Subject, Timed
from ..script import run_neurons, run_python
from . import Case


@dataclass(frozen=True)
class File(Subject):
    path: Path
    description: str

    def __str__(self) -> str:
        return f"{self.description}, {self.path.stat().st_size / 1e6:,.1f} MB"


@dataclass(frozen=True)
class Table(File):
    model: Path
    target: str = ""
    head: Path | None = None  # a small file like it, for warming up

    measure = "held-out error rate"

    def score(self, answer: str) -> float:
        return 1 - json.loads(answer)["test"]["accuracy"]

    def sample(self) -> "Table":
        return Table(self.head or self.path, self.description, self.model, self.target)


def _train(table: Table, threads: int) -> Callable[[], Timed]:
    target = ["--target", table.target] if table.target else []
    return partial(run_neurons, "train", table.path, "--json", "--output", table.model, *target)


def _script(table: Table, threads: int, solver: str) -> Callable[[], Timed]:
    engine = "pyarrow" if find_spec("pyarrow") else "c"
    arguments = table.path, table.model, table.target, solver, engine
    return partial(run_python, scripts.PANDAS_AND_SKLEARN, *arguments, OMP_NUM_THREADS=str(threads))


def _table_race(table: Table, audit: Audit) -> Race:
    peers = [
        Entrant(f"pandas and scikit-learn {solver}", partial(_script, solver=solver), needs="pandas")
        for solver in ("lbfgs", "newton-cholesky")
    ]
    return Race(table, [ours.entrant(_train), *peers], audits=[audit])


def _csv(data: Data) -> Race:
    rows, path, fresh = 20_000 if data.quick else 1_000_000, data.scratch / "mixed.csv", data.scratch / "fresh.csv"
    columns, log_odds = writers.mixed_table(20_000, seed=1)
    writers.write_csv(fresh, columns)
    writers.write_csv(path, writers.mixed_table(rows)[0])
    description = f"synthetic CSV: {rows:,} rows of 8 numbers and 4 categories"
    table = Table(path, description, data.scratch / "model", head=fresh)

    def excess(answer: str) -> float:
        found = log_loss(columns["label"], neurons.load(table.model).predict_proba(fresh))
        return found / log_loss(columns["label"], special.expit(log_odds)) - 1

    return _table_race(table, Audit("the true model's log loss, on fresh rows", excess, 0.002 + 200 / rows))


def _own_table(data: Data) -> Race | None:
    path = data.own_file
    if path is None or not path.name.endswith((".csv", ".csv.gz", ".parquet")):
        return None
    if not find_spec("pandas"):
        data.notify("Skipping the race on files: without pandas, nothing can check our answer.")
        return None
    table = Table(path.resolve(), path.name, data.scratch / "model", data.own_target or "")
    theirs = cache(lambda: table.score(_script(table, machine.cores(), "lbfgs")().answer))

    def shortfall(answer: str) -> float:
        """The two hold out different rows, so their error rates differ by chance."""
        rate, rows = table.score(answer), json.loads(answer)["test"]["rows"]
        pooled = (rate + theirs()) / 2
        return (rate - theirs()) / ((2 * pooled * (1 - pooled) / rows) ** 0.5 + 0.003)

    return _table_race(table, Audit("scikit-learn's error rate, in standard errors", shortfall, 3))


def _our_parser(file: File, threads: int) -> Callable[[], Any]:
    return lambda: [batch.matrix for batch in neurons.Source(file.path).batches()]


def _sklearn_parser(file: File, threads: int) -> Callable[[], Any]:
    return lambda: load_svmlight_file(file.path)[:1]


def _cells(matrices: Any) -> np.ndarray:
    """Each row's length, then each cell's column, from the first in use, and its value in single precision."""
    columns = np.concatenate([X.indices for X in matrices])
    lengths, values = [np.diff(X.indptr) for X in matrices], [X.data.astype(np.float32) for X in matrices]
    return np.concatenate([*lengths, columns - columns.min(), *values])


def _svmlight(data: Data) -> Race:
    rows, path = 10_000 if data.quick else 200_000, data.scratch / "parse.svm"
    writers.write_sparse(path, rows, seed=0)
    file = File(path, f"synthetic svmlight: {rows:,} rows of 30 values")
    peer = Entrant("scikit-learn", _sklearn_parser, threaded=False)
    audit = audits.equal_to("scikit-learn's matrix", lambda: _cells(_sklearn_parser(file, 1)()), 0)
    return Race(file, [replace(ours.entrant(_our_parser), read=_cells), peer], audits=[audit])


CASES: dict[str, Case] = {"csv": _csv, "svmlight": _svmlight}
OWN_CASES: dict[str, Case] = {"own": _own_table}
QUICK = TOUR = ("svmlight",)
