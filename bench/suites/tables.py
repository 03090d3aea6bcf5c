"""From a raw table's file to its best model, search included, against a careful scikit-learn pipeline of splines."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import log_loss

import neurons

from .. import ours, writers
from ..datasets import OWN, Data
from ..race import Audit, Entrant, Race, Subject
from . import Case
from .frames import LABEL, own_frame


@dataclass(frozen=True)
class Task(Subject):
    training: Path
    test: Path
    description: str

    measure = "held-out log loss"

    def __str__(self) -> str:
        return f"a model of {self.description}"

    def score(self, answer: np.ndarray) -> float:
        return log_loss(_read(self.test)[1], answer, labels=np.unique(_read(self.training)[1]))


def _read(path: Path) -> tuple[Any, Any]:
    import pandas as pd

    table = pd.read_parquet(path)
    return table.drop(columns=LABEL), table[LABEL].to_numpy(str)


def _ours(task: Task, threads: int) -> Callable[[], Any]:
    options = neurons.ReadOptions(allow_new=True)
    return lambda: (neurons.train(task.training, options=options, test_size=0).model, task)


def _splines(task: Task, threads: int) -> Callable[[], Any]:
    """Each number as itself and as a spline of its rank, one-hot categories, and C chosen on five folds."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import MissingIndicator, SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, SplineTransformer, StandardScaler

    def fit() -> tuple[Any, Task]:
        X, y = _read(task.training)
        numbers, filled = list(X.select_dtypes("number")), SimpleImputer(strategy="median")
        categories = [name for name in X if name not in numbers and X[name].nunique() < len(X) / 2]
        ranks = QuantileTransformer(n_quantiles=min(200, len(y)), random_state=0)
        columns = make_column_transformer(
            (make_pipeline(filled, StandardScaler()), numbers),
            (make_pipeline(filled, ranks, SplineTransformer(n_knots=8)), numbers),
            (MissingIndicator(error_on_new=False), numbers),
            (OneHotEncoder(handle_unknown="ignore"), categories),
            sparse_threshold=0,
        )
        grid = {"alpha": np.logspace(-2, 2, 5)}
        search = GridSearchCV(LogisticRegression(solver="newton-cholesky"), grid, scoring="neg_log_loss")
        return make_pipeline(columns, search).fit(X, y), task

    return fit


def _probabilities(answer: tuple[Any, Task]) -> np.ndarray:
    """With the classes in the order of their spelling."""
    model, X = answer[0], _read(answer[1].test)[0]
    if isinstance(model, neurons.Model):
        return model.predict_proba(X, neurons.ReadOptions(allow_new=True))[:, np.argsort(model.classes)]
    return model.predict_proba(X)


def _race(make: Callable[[Data], tuple[Any, str] | None], data: Data) -> Race | None:
    if not find_spec("pandas") or (made := make(data)) is None:
        return None
    table, description = made
    is_test = (np.random.default_rng(0).random(len(table)) < 0.25) & table.duplicated(LABEL).to_numpy()
    task = Task(data.scratch / "training.parquet", data.scratch / "test.parquet", description)
    table[~is_test].to_parquet(task.training, index=False)
    table[is_test].to_parquet(task.test, index=False)
    return race_on(task)


def race_on(task: Task) -> Race:
    theirs = cache(lambda: task.score(_probabilities(_splines(task, 1)())))
    entrants = [
        Entrant(ours.NAME, _ours, "ours", read=_probabilities),
        Entrant("splines and GridSearchCV", _splines, needs="pandas", read=_probabilities),
    ]
    audit = Audit("the spline pipeline's log loss", lambda answer: task.score(answer) / theirs() - 1, 0.02)
    return Race(task, entrants, audits=[audit], group="tables")


def _synthetic(rows: int, data: Data) -> tuple[Any, str]:
    import pandas as pd

    rows = min(rows, 3_000) if data.quick else rows
    table = pd.DataFrame(writers.curved_table(rows)).infer_objects()
    return table, f"a synthetic table with curves and a pair, {rows:,} rows"


def _own(data: Data) -> tuple[Any, str] | None:
    return None if (table := own_frame(data)) is None else (table, str(data.own_file and data.own_file.name))


CASES: dict[str, Case] = {
    "table-small": partial(_race, partial(_synthetic, 5_000)),
    "table-large": partial(_race, partial(_synthetic, 100_000)),
}
OWN_CASES: dict[str, Case] = {f"table-{OWN}": partial(_race, _own)}
QUICK = ("table-small",)
