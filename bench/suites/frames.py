"""Raw data frames and single records, against a scikit-learn pipeline of scaled numbers and one-hot categories."""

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

MILLION = 1_000_000
TRAINING_ROWS = 30_000  # of the model that serves
CHECKED_ROWS = 2_000
LABEL = "label"


@dataclass(frozen=True)
class Frame(Subject):
    """`task` is "fit", "predict" or "record". The file's rows are repeated to make up `rows`."""

    path: Path
    description: str
    task: str
    rows: int

    def __str__(self) -> str:
        size = "one record" if self.task == "record" else f"{self.rows:,} rows"
        return f"{'fit' if self.task == 'fit' else 'predict_proba'} on {size} of {self.description}"

    def sample(self) -> "Frame":
        return Frame(self.path, self.description, self.task, min(self.rows, 10_000))

    def read(self, rows: int | None = None) -> tuple[Any, Any]:
        """X and y: so many rows, or else those that the model learns from."""
        import pandas as pd

        table = pd.read_parquet(self.path)
        rows = rows or (self.rows if self.task == "fit" else min(len(table), TRAINING_ROWS))
        table = table.take(np.arange(rows) % len(table)).reset_index(drop=True)
        return table.drop(columns=LABEL), table[LABEL]

    def checked_rows(self) -> Any:
        return self.read(min(self.rows, CHECKED_ROWS))[0]


def _pipeline(X: Any, **settings: Any) -> Any:
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = list(X.select_dtypes("number"))
    gappy = [name for name in numbers if X[name].isna().any()]
    columns = make_column_transformer(
        (StandardScaler(), [name for name in numbers if name not in gappy]),
        (make_pipeline(StandardScaler(), SimpleImputer(strategy="constant", add_indicator=True)), gappy),
        (OneHotEncoder(handle_unknown="ignore"), [name for name in X if name not in numbers]),
    )
    return make_pipeline(columns, LogisticRegression(max_iter=1000, **settings))


def _call(model: Any, frame: Frame, X: Any, y: Any) -> Callable[[], Any]:
    if frame.task == "fit":
        rows = frame.checked_rows()
        return lambda: (model.fit(X, y), rows)
    return partial(model.fit(X, y).predict_proba, frame.read(frame.rows)[0])


def _ours(frame: Frame, threads: int, is_plain: bool = True) -> Callable[[], Any]:
    """A plain model is the pipeline's own. The default one has a search, curves and pairs."""
    X, y = frame.read()
    classifier = neurons.TableClassifier(
        neurons.LogisticRegression(C=1 if is_plain else None), keep=list(X), linear=is_plain
    )
    if frame.task == "record":
        return partial(classifier.fit(X, y).model_.predict_proba, X.iloc[0].to_dict())
    return _call(classifier, frame, X, y)


def _sklearn(frame: Frame, threads: int, solver: str) -> Callable[[], Any]:
    X, y = frame.read()
    return _call(_pipeline(X, solver=solver), frame, X, y)


def _probabilities(answer: Any) -> np.ndarray:
    return answer[0].predict_proba(answer[1]) if isinstance(answer, tuple) else answer[:CHECKED_ROWS]


def _race(write: Callable[[Data], tuple[Path, str] | None], task: str, is_plain: bool, data: Data) -> Race | None:
    if not find_spec("pandas") or (written := write(data)) is None:
        return None
    frame = Frame(*written, task, 1 if task == "record" else 20_000 if data.quick else MILLION)

    @cache
    def expected() -> np.ndarray:
        X, y = frame.read()
        return _pipeline(X, solver="newton-cholesky", tol=1e-9).fit(X, y).predict_proba(frame.checked_rows())

    solvers = ("lbfgs", "newton-cholesky") if task == "fit" else ("newton-cholesky",)
    entrants = [
        Entrant(ours.NAME, partial(_ours, is_plain=is_plain), "ours", read=_probabilities),
        *(
            Entrant(
                f"ColumnTransformer and {solver}",
                partial(_sklearn, solver=solver),
                "peer",
                "pandas",
                read=_probabilities,
            )
            for solver in solvers
        ),
    ]
    audit = Audit("the probabilities of a tight pipeline, in the mean", lambda p: abs(p - expected()).mean(), 3e-3)
    if not is_plain:
        labels = np.unique(frame.read()[1])
        loss = partial(log_loss, frame.read(min(frame.rows, CHECKED_ROWS))[1], labels=labels)
        slack = 0.01 + 1 / min(frame.rows, CHECKED_ROWS)
        audit = Audit("a tight pipeline's log loss", lambda p: loss(p) - loss(expected()), slack)
    return Race(frame, entrants, audits=[audit], group="the same model" if is_plain else "the default model")


def _synthetic(data: Data) -> tuple[Path, str]:
    import pandas as pd

    path = data.scratch / "frame.parquet"
    if not path.exists():
        pd.DataFrame(writers.curved_table(20_000 if data.quick else MILLION)).infer_objects().to_parquet(path)
    return path, "a synthetic frame with 11 numbers and 4 categories"


def _own(data: Data) -> tuple[Path, str] | None:
    if (table := own_frame(data)) is None:
        return None
    table.to_parquet(path := data.scratch / "own-frame.parquet", index=False)
    return path, str(data.own_file and data.own_file.name)


def own_frame(data: Data) -> Any:
    """The number and category columns of the user's table, as `neurons train` reads them."""
    import pandas as pd

    from neurons.tabular.encoding import Choices, read_training_set
    from neurons.tabular.reading import Source
    from neurons.tabular.values import Words

    if data.own_file is None or data.own_file.suffix == ".npz":
        return None
    rows = read_training_set(Source(data.own_file), Choices(target=data.own_target))
    names = rows.roles.having("number", "boolean", "category")
    if not names or rows.classes.is_multilabel:
        return None

    def series(column: Any) -> Any:
        is_words = isinstance(column, Words)
        return pd.Series(column.spread(np.array(column.values.to_pylist(), object), None) if is_words else column)

    parts = [pd.DataFrame({f"x{at}": series(b.columns[name]) for at, name in enumerate(names)}) for b in rows.batches]
    return pd.concat(parts, ignore_index=True).assign(**{LABEL: rows.y})


_RACES = {
    task + "-default" * (not is_plain): (task, is_plain)
    for task in ("record", "predict", "fit")
    for is_plain in (True, False)
}
CASES: dict[str, Case] = {name: partial(_race, _synthetic, *race) for name, race in _RACES.items()}
OWN_CASES: dict[str, Case] = {f"{OWN}-{name}": partial(_race, _own, *race) for name, race in _RACES.items()}
QUICK = ("record",)
