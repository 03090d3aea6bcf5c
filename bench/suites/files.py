"""From a file to a saved model as a whole process, and the svmlight parser alone."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sklearn.datasets import load_svmlight_file

from neurons.tabular.reading import Source

from .. import ours, writers
from ..datasets import Data
from ..peers import scripts
from ..race import Entrant, Race, Subject
from ..script import Finished, run_neurons, run_python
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
    head: Path | None = None  # its first rows, for warming up

    measure = "held-out error rate"

    def score(self, output: Finished) -> float:
        return 1 - json.loads(output.stdout)["test"]["accuracy"]

    def sample(self) -> "Table":
        return Table(self.head or self.path, self.description, self.model, self.target)


class Svmlight(File):
    measure = "sum of values"

    def score(self, output: Any) -> float:
        return float(sum(matrix.data.sum(dtype=float) for matrix in output))


def _train(table: Table, threads: int) -> Callable[[], Finished]:
    target = ["--target", table.target] if table.target else []
    return partial(run_neurons, "train", table.path, "--json", "--output", table.model, *target)


def _script(table: Table, threads: int, solver: str) -> Callable[[], Finished]:
    engine = "pyarrow" if find_spec("pyarrow") else "c"
    arguments = table.path, table.model, table.target, solver, engine
    return partial(run_python, scripts.PANDAS_AND_SKLEARN, *arguments, OMP_NUM_THREADS=str(threads))


def _table_race(table: Table, tolerance: float | None = None) -> Race:
    peers = [
        Entrant(f"pandas and scikit-learn {solver}", partial(_script, solver=solver), needs="pandas")
        for solver in ("lbfgs", "newton-cholesky")
    ]
    return Race(table, [ours.entrant(_train), *peers], tolerance)


def _csv(data: Data) -> Race:
    rows, path, head = 20_000 if data.quick else 1_000_000, data.scratch / "mixed.csv", data.scratch / "head.csv"
    writers.write_csv(path, writers.mixed_table(rows))
    writers.write_csv(head, writers.mixed_table(1_000))
    table = Table(
        path, f"synthetic CSV: {rows:,} rows of 8 numbers and 4 categories", data.scratch / "model", head=head
    )
    return _table_race(table, tolerance=10 / rows**0.5 + 0.01)  # the two hold out different rows


def _own_table(data: Data) -> Race | None:
    path = data.own_file
    if path is None or not path.name.endswith((".csv", ".csv.gz", ".parquet")):
        return None
    return _table_race(Table(path.resolve(), path.name, data.scratch / "model", data.own_target or ""))


def _our_parser(file: File, threads: int) -> Callable[[], Any]:
    return lambda: [batch.matrix for batch in Source(file.path).batches()]


def _sklearn_parser(file: File, threads: int) -> Callable[[], Any]:
    return lambda: load_svmlight_file(file.path)[:1]


def _svmlight(data: Data) -> Race:
    rows, path = 10_000 if data.quick else 200_000, data.scratch / "parse.svm"
    writers.write_sparse(path, rows, seed=0)
    peer = Entrant("scikit-learn", _sklearn_parser, threaded=False)
    return Race(Svmlight(path, f"synthetic svmlight: {rows:,} rows of 30 values"), [ours.entrant(_our_parser), peer])


CASES: dict[str, Case] = {"csv": _csv, "svmlight": _svmlight}
OWN_CASES: dict[str, Case] = {"own": _own_table}
QUICK = ("svmlight",)
