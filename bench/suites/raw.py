"""Whole jobs, from raw columns to a model that is judged on other rows: `texts` and `tables` hold the races.

A task is two Parquet files in a data folder or its `tasks` folder, such as imdb.train.parquet and imdb.test.parquet,
whose target is the column `label`. A task that no folder has gets a seeded stand-in.
"""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import neurons

from .. import writers
from ..datasets import OWN, QUICK_ROWS, Data
from ..race import Race
from . import Case, tables, texts
from .frames import LABEL

TEXTS = {  # the rows, the classes and a row's words
    "banking77": (10_003, 77, 12),
    "agnews": (5_700, 4, 40),
    "waimai": (8_990, 2, 12),
    "imdb": (25_000, 2, 230),
}
TABLES = {"adult": 32_561, "telco": 5_282, "credit": 3_340, "hpc": 3_248}  # the rows
_TEXT_RACES: dict[str, Callable[[texts.Texts], Race]] = {
    "": texts.against_tfidf,
    "-fasttext": texts.against_fasttext,
    "-one": partial(texts.serving, True),
    "-batch": partial(texts.serving, False),
}
_VOCABULARY = 30_000


def _found(name: str, data: Data) -> list[Path] | None:
    for folder in (*data.folders, *(given / "tasks" for given in data.folders)):
        paths = [folder / f"{name}.{part}.parquet" for part in ("train", "test")]
        if not data.quick and all(map(Path.exists, paths)):
            return paths
    return None


def _split(name: str, table: Any, data: Data) -> list[Path]:
    is_test = (np.random.default_rng(0).random(len(table)) < 0.25) & table.duplicated(LABEL).to_numpy()
    paths = [data.scratch / f"{name}.{part}.parquet" for part in ("train", "test")]
    for path, rows in zip(paths, (~is_test, is_test), strict=True):
        table[rows].to_parquet(path, index=False)
    return paths


def _synthetic_texts(rows: int, classes: int, words: int) -> Any:
    """Made-up words that follow Zipf's law, about three of which in a row are its class's own."""
    import pandas as pd

    random = np.random.default_rng(0)
    letters = random.choice(list("aaeeiioubdgklmnprst"), (_VOCABULARY, 9))
    vocabulary = np.array(["".join(word[: 2 + int(np.log10(rank + 1) * 1.5)]) for rank, word in enumerate(letters)])
    y, ranks = random.permutation(rows) % classes, (_VOCABULARY ** random.random((rows, words))).astype(int) - 1
    own = 300 + 30 * y[:, None] + ranks % 30
    ranks = np.where(random.random((rows, words)) < 3 / words, own, ranks)
    return pd.DataFrame({"text": [" ".join(row) for row in vocabulary[ranks].tolist()], LABEL: y})


def _text_task(name: str, data: Data) -> texts.Texts:
    if paths := _found(name, data):
        return texts.Texts(paths[0], paths[1], name, data.scratch)
    rows, classes, words = TEXTS[name]
    paths = _split(name, _synthetic_texts(QUICK_ROWS if data.quick else rows * 4 // 3, classes, words), data)
    return texts.Texts(paths[0], paths[1], f"synthetic {name}", data.scratch)


def _table_task(name: str, data: Data) -> tables.Task:
    import pandas as pd

    if paths := _found(name, data):
        return tables.Task(paths[0], paths[1], name)
    table = pd.DataFrame(writers.curved_table(QUICK_ROWS if data.quick else TABLES[name] * 4 // 3)).infer_objects()
    paths = _split(name, table, data)
    return tables.Task(paths[0], paths[1], f"synthetic {name}")


def _own_texts(data: Data) -> texts.Texts | None:
    """The text columns of the user's table, as `neurons train` reads them."""
    import pandas as pd

    from neurons.tabular.encoding import read_training_set

    if data.own_file is None or data.own_file.suffix == ".npz":
        return None
    rows = read_training_set(neurons.Source(data.own_file), neurons.Choices(target=data.own_target))
    if not (names := rows.roles.having("text")) or rows.classes.is_multilabel:
        return None
    runs = [{f"x{at}": batch.columns[name] for at, name in enumerate(names)} for batch in rows.batches]
    frames = [
        {name: of.spread(np.array(of.values.to_pylist(), object), None) for name, of in run.items()} for run in runs
    ]
    paths = _split(OWN, pd.concat(map(pd.DataFrame, frames)).assign(**{LABEL: rows.y}), data)
    return texts.Texts(paths[0], paths[1], data.own_file.name, data.scratch)


def _race(race_on: Callable[[Any], Race], load: Callable[[Data], Any], data: Data) -> Race | None:
    return race_on(task) if find_spec("pandas") and (task := load(data)) else None


CASES: dict[str, Case] = {
    name + suffix: partial(_race, race_on, partial(_text_task, name))
    for suffix, race_on in _TEXT_RACES.items()
    for name in TEXTS
}
CASES |= {name: partial(_race, tables.race_on, partial(_table_task, name)) for name in TABLES} | tables.CASES
OWN_CASES: dict[str, Case] = {OWN + suffix: partial(_race, race, _own_texts) for suffix, race in _TEXT_RACES.items()}
OWN_CASES |= tables.OWN_CASES
QUICK = ("waimai-batch", *tables.QUICK)
