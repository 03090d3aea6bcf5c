"""The search for slow corners: every call on shapes far apart, and then one variation at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.linear_model import Perceptron, SGDClassifier
from sklearn.preprocessing import normalize

import neurons

from .. import audits, ours
from ..datasets import Data, Source, synthesise
from ..peers import exact, limits, minibatch
from ..problem import Problem, Weights
from ..race import Entrant, Race
from . import Case, optimum

SHAPES = {
    "tiny": Source(100, 2, 2, np.float64),
    "small": Source(1_000, 20, 3, np.float64),
    "narrow": Source(300_000, 2, 2, np.float64),
    "tall": Source(200_000, 50, 2, np.float64),
    "tallest": Source(10_000_000, 8, 2),
    "square": Source(2_000, 2_000, 2, np.float64),
    "wide": Source(100, 100_000, 2),
    "classes10": Source(20_000, 200, 10),
    "classes1000": Source(20_000, 32, 1_000),
    "text": Source(20_000, 50_000, 2, np.float64, words=100),
    "topics": Source(10_000, 30_000, 20, words=100),
    "hashed": Source(20_000, 1_000_000, 2, np.float64, words=50),
    "phrases": Source(1_000_000, 20_000, 2, words=8),
}


def _table(library: str, X: np.ndarray) -> Any:
    """Each column has its own memory, as when a file is read."""
    columns = {f"x{j}": column.copy() for j, column in enumerate(X.T)}
    return import_module(library).DataFrame(columns, **{"copy": False} if library == "pandas" else {})


FORMS: dict[str, Callable[[Any], Any]] = {
    "fortran": np.asfortranarray,
    "integers": lambda X: X.astype(np.int64),
    "pandas": partial(_table, "pandas"),
    "polars": partial(_table, "polars"),
    "csc": lambda X: X.tocsc(),
}
LABELS: dict[str, Callable[[np.ndarray], Any]] = {
    "strings": np.asarray,
    "objects": lambda y: y.astype(object),
    "pandas-labels": lambda y: import_module("pandas").Series(y, dtype="category"),
    "polars-labels": lambda y: import_module("polars").Series(y),
}
OBJECTIVES: dict[str, dict[str, Any]] = {
    "l1": {"l1_ratio": 1},
    "enet": {"l1_ratio": 0.5},
    "weak": {"C": 1e3},
    "adaline": {"loss": "squared"},
}
OPTIMISERS: dict[str, dict[str, Any]] = {
    "momentum": {"momentum": 0.9},
    "adam": {"solver": "adam"},
    "average": {"average": True},
}
FEW_ROWS = {"1-row": 1, "32-rows": 32}
EPOCHS: dict[str, Any] = {"max_iter": 3, "tol": None, "random_state": 0}


@dataclass(frozen=True)
class Corner(Problem):
    """X and y stay plain for the judge. Entrants get them in the form that `variation` names."""

    variation: str = ""
    call: str = "fit"

    def given(self) -> tuple[Any, Any, dict[str, np.ndarray]]:
        """X, y and any further arguments of `fit`."""
        X, y = self.X, self.y
        if self.variation in FORMS:
            X = FORMS[self.variation](X)
        if self.variation in LABELS:
            y = LABELS[self.variation](np.array([f"class {k:04}" for k in range(self.classes)])[y])
        return X, y, self.options

    def fitting(self, model: Any) -> Callable[[], Weights]:
        X, y, weighted = self.given()
        return lambda: Weights.of(model.fit(X, y, **weighted))

    def trained(self, model: Any) -> Any:
        """A call's time does not depend on how good the model is."""
        return model.set_params(max_iter=3).fit(*self.sample().given()[:2])

    def batch(self) -> "Corner":
        return self.take(slice(FEW_ROWS.get(self.variation)))

    def serving(self, model: Any) -> Callable[[], Any]:
        model, (X, y, _) = self.trained(model), self.batch().given()
        return partial(getattr(model, self.call), *((X, y) if self.call in ("score", "partial_fit") else (X,)))

    @property
    def measure(self) -> str:  # type: ignore[override]
        return {"fit": "objective", "sgd": "error rate"}.get(self.call, "")

    def score(self, answer: Any) -> float | None:
        judge = {"fit": self.objective, "sgd": self.error_rate}.get(self.call)
        return judge(answer) if judge else None

    def __str__(self) -> str:
        return ", ".join(filter(None, (super().__str__(), self.variation)))


def _our_minibatch_model(corner: Corner) -> Any:
    if corner.variation == "perceptron":
        return neurons.Perceptron(**EPOCHS)
    return ours.estimator(corner, **{"solver": "sgd"} | EPOCHS | OPTIMISERS.get(corner.variation, {}))


def _our_epochs(corner: Corner, threads: int) -> Callable[[], Weights]:
    return corner.fitting(_our_minibatch_model(corner))


def _sklearn_epochs(corner: Corner, threads: int) -> Callable[[], Weights]:
    if corner.variation == "perceptron":
        return corner.fitting(Perceptron(n_jobs=threads, **EPOCHS))
    settings = {"penalty": "elasticnet" if corner.l1_ratio else "l2", "average": corner.variation == "average"}
    return corner.fitting(
        SGDClassifier(
            "log_loss", alpha=corner.weight_decay, l1_ratio=corner.l1_ratio, n_jobs=threads, **EPOCHS, **settings
        )
    )


def _our_call(corner: Corner, threads: int) -> Callable[[], Any]:
    return corner.serving(ours.estimator(corner))


def _sklearn_call(corner: Corner, threads: int, library: str = "sklearn") -> Callable[[], Any]:
    if corner.call == "partial_fit":
        return corner.serving(SGDClassifier("log_loss", random_state=0))
    return corner.serving(exact.sklearn_model(corner, library))


def _reading(corner: Corner, threads: int) -> Callable[[], None]:
    X = corner.X
    return limits.reading(np.append(X.data, X.indices.view(np.float32).astype(X.dtype)) if corner.is_sparse else X)


@lru_cache(maxsize=1)
def _problem(shape: str, quick: bool) -> Problem:
    source = SHAPES[shape]
    if quick:
        source = source._replace(rows=min(source.rows, 2_000), features=min(source.features, 200))
    X, y = synthesise(source)
    return Problem(normalize(X) if source.words else X, y, origin=f"synthetic {shape}")


def _race(shape: str, call: str, variation: str, data: Data) -> Race | None:
    library = variation.partition("-")[0]
    if library in ("pandas", "polars") and not find_spec(library):
        data.notify(f"Skipping {shape}-{call}-{variation}: {library} is not installed.")
        return None
    corner = _problem(shape, data.quick).to(Corner, variation=variation, call=call, **OBJECTIVES.get(variation, {}))
    if variation == "integers":
        corner = corner.but(X=np.ceil(corner.X * 10) if not corner.is_sparse else (corner.X * 10).ceil())
    if variation in ("float32", "float64"):
        corner = corner.but(X=corner.X.astype(variation))
    if variation == "weights":
        corner = corner.but(sample_weight=(1 + np.arange(corner.rows) % 3).astype(corner.X.dtype))
    if call == "sgd":
        checks = audits.repeatable(corner, partial(_our_minibatch_model, corner))
        checks += [audits.has_learnt(corner)] * (variation != "perceptron")
        peers = [Entrant("scikit-learn", _sklearn_epochs)]
        if variation in ("momentum", "adam"):  # scikit-learn has neither
            same_rule = partial(minibatch.numpy_with_memory, adam=variation == "adam", epochs=EPOCHS["max_iter"])
            peers = [Entrant("NumPy", same_rule), Entrant("scikit-learn, plain SGD", _sklearn_epochs, "reference")]
        return Race(corner, [ours.entrant(_our_epochs), *peers], audits=checks)
    if call == "fit":
        race = optimum.race_on(corner)
        return replace(race, entrants=[one for one in race.entrants if variation != "weights" or not one.needs])
    model = partial(ours.estimator, corner)
    if call == "partial_fit":
        checks = [audits.has_learnt(corner.batch()), audits.same_rule(corner, model, call)]
    else:
        checks = [audits.same_prediction(corner.batch, lambda: corner.trained(model()), call)]
    peers = [Entrant("scikit-learn", _sklearn_call, threaded=variation not in FEW_ROWS)]
    if variation not in FEW_ROWS:
        peers.append(Entrant("intelex", partial(_sklearn_call, library="sklearnex"), needs="sklearnex"))
        peers.append(Entrant("limit: reading X", _reading, "reference"))
    return Race(corner, [ours.entrant(_our_call), *peers], audits=checks)


_DENSE = ("fortran", "integers", "pandas", "polars")
_CALLS = ("fit", "sgd", "predict", "predict_proba", "predict_log_proba", "decision_function", "score")
# Shapes × calls × variations
_GRID = [
    (SHAPES, _CALLS, [""]),
    (SHAPES, ["fit"], ["l1", "adaline"]),
    (["tiny", "wide", "classes1000", "topics", "hashed"], ["predict_proba", "partial_fit"], [*FEW_ROWS]),
    (["small", "tall", "wide", "classes10", "topics", "hashed"], ["sgd"], ["perceptron"]),
    (["small", "tall", "classes10"], ["fit", "predict_proba"], _DENSE),
    (["text", "topics", "hashed", "phrases"], ["fit", "predict_proba"], ["csc", "integers"]),
    (["tall", "text"], ["fit", "sgd", "predict_proba"], ["float32"]),
    (["classes10", "topics"], ["fit", "sgd", "predict_proba"], ["float64"]),
    (["small", "narrow"], ["fit", "predict", "score"], [*LABELS]),
    (["tall", "classes10", "text", "topics"], ["fit"], ["weights", "enet", "weak"]),
    (["tall", "classes10", "text", "topics", "hashed"], ["sgd"], ["weights", "l1", "enet", *OPTIMISERS]),
]
CASES: dict[str, Case] = {
    "-".join(filter(None, (shape, call, variation))): partial(_race, shape, call, variation)
    for shape in SHAPES  # so that each is made once
    for shapes, calls, variations in _GRID
    if shape in shapes
    for call in calls
    for variation in variations
}
QUICK = ("small-predict_proba-fortran",)
