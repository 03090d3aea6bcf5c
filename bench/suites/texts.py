"""From a file of raw texts to its best model, search included, and from a text to its label."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import neurons

from .. import ours
from ..peers import texts as peers
from ..race import Audit, Entrant, Goal, Race, Subject
from .frames import LABEL

SERVED_SINGLY = 1_000
A_POINT = Goal(0.009)  # of `Texts.score`


@dataclass(frozen=True)
class Texts(Subject):
    """Parquet files whose every column but the label is text."""

    training: Path
    test: Path
    description: str
    scratch: Path
    rows: int | None = None  # to train on

    measure = "1 + held-out error rate"

    def __str__(self) -> str:
        return f"a model of {self.description}"

    def sample(self) -> "Texts":
        return replace(self, rows=300)

    def score(self, answer: np.ndarray) -> float | None:
        return 1 + float(np.mean(answer != self.read(self.test)[1]))

    def read(self, path: Path) -> tuple[Any, np.ndarray]:
        import pandas as pd

        table = pd.read_parquet(path)
        table = table.sample(min(self.rows, len(table)), random_state=0) if self.rows else table
        return table.drop(columns=LABEL), table[LABEL].to_numpy(str)

    def for_fasttext(self, path: Path) -> Path:
        X, y = self.read(path)
        written = self.scratch / f"{path.stem}-{self.rows}.txt"
        return written if written.exists() else peers.write_fasttext(written, peers.documents(X), self.numbers(y))

    def classes(self) -> np.ndarray:
        return np.unique(self.read(self.training)[1])

    def numbers(self, labels: np.ndarray) -> np.ndarray:
        return np.where(np.isin(labels, classes := self.classes()), np.searchsorted(classes, labels), -1)


@dataclass(frozen=True)
class Serving(Texts):
    """The test rows, each as one text."""

    singly: bool = False

    measure = ""

    def __str__(self) -> str:
        count = len(self.served())
        return f"labels for {count:,} texts of {self.description}, {'one by one' if self.singly else 'in a batch'}"

    def score(self, answer: np.ndarray) -> None:
        return None

    def served(self) -> list[str]:
        texts = peers.documents(self.read(self.test)[0])
        return texts[:: 1 + len(texts) // SERVED_SINGLY] if self.singly else texts

    def model(self) -> Any:
        X, y = self.read(self.training)
        rows = [{"text": text, LABEL: label} for text, label in zip(peers.documents(X), y.tolist(), strict=True)]
        return neurons.train(rows, choices=neurons.Choices(text=["text"]), test_size=0).model


def _ours(task: Texts, threads: int) -> Callable[[], Any]:
    choices = neurons.Choices(target=LABEL)
    return lambda: partial(neurons.train(task.training, choices=choices, test_size=0).model.predict, task.test)


def _pipeline(task: Texts, threads: int, characters: bool) -> Callable[[], Any]:
    def fit() -> Callable[[], np.ndarray]:
        X, y = task.read(task.training)
        model = peers.tfidf_svm(characters).fit(peers.documents(X), y)
        return lambda: model.predict(peers.documents(task.read(task.test)[0]))

    return fit


def _fasttext(task: Texts, threads: int) -> Callable[[], Any]:
    """Its file is tokenised off the clock."""
    training = task.for_fasttext(task.training)
    settings = peers.best_fasttext_settings(training, task.for_fasttext(task.test), threads)

    def labels(model: Any) -> np.ndarray:
        texts = peers.tokenised(peers.documents(task.read(task.test)[0]))
        return task.classes()[peers.fasttext_classes(model.predict(texts)[0])]

    return lambda: partial(labels, peers.train_fasttext(training, threads, **settings))


def _test_labels(predict: Callable[[], np.ndarray]) -> np.ndarray:
    return predict()


def _training_race(task: Texts, peer: Entrant, group: str) -> Race:
    words = Entrant("TF-IDF of words", partial(_pipeline, characters=False), "witness", "pandas", read=_test_labels)
    return Race(task, [words, Entrant(ours.NAME, _ours, "ours", read=_test_labels), peer], A_POINT, group=group)


def against_tfidf(task: Texts) -> Race:
    prepare = partial(_pipeline, characters=True)
    peer = Entrant("TF-IDF of words and characters", prepare, needs="pandas", threaded=False, read=_test_labels)
    return _training_race(task, peer, "texts, against TF-IDF")


def against_fasttext(task: Texts) -> Race:
    peer = Entrant("fastText", _fasttext, needs="fasttext", read=_test_labels)
    return _training_race(task, peer, "texts, against fastText")


def _calls(predict: Callable[[Any], Any], texts: list[str], singly: bool) -> Callable[[], Any]:
    return (lambda: list(map(predict, texts))) if singly else partial(predict, texts)


def _our_serving(task: Serving, threads: int) -> Callable[[], Any]:
    return _calls(task.model().predict_text, task.served(), task.singly)


def _fasttext_serving(task: Serving, threads: int) -> Callable[[], Any]:
    """With about as many n-grams for a word as we have, short vectors, and texts that are tokenised already."""
    like = {"wordNgrams": 3, "minn": 3, "maxn": 4, "dim": 32}
    model = peers.train_fasttext(task.for_fasttext(task.training), threads, epoch=1, **like)
    return _calls(model.predict, peers.tokenised(task.served()), task.singly)


def serving(singly: bool, texts: Texts) -> Race:
    task = Serving(**vars(texts), singly=singly)

    @cache
    def expected() -> np.ndarray:
        model = task.model()
        coef, intercept = model.estimator.coef_, model.estimator.intercept_
        scores = np.vstack([X @ coef.T + intercept for X in model.encode([{"text": text} for text in task.served()])])
        return np.array(model.classes)[scores.argmax(axis=1) if len(coef) > 1 else (scores[:, 0] > 0) * 1]

    peer = Entrant("fastText", _fasttext_serving, needs="fasttext", threaded=False, read=len)
    audit = Audit("the labels from SciPy's product", lambda labels: np.mean(labels != expected()), 0)
    return Race(task, [Entrant(ours.NAME, _our_serving, "ours", read=np.ravel), peer], audits=[audit], group="serving")
