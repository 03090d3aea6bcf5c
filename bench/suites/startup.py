"""What a new process pays: compiling, loading the compiled kernels, and imports."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from .. import audits, ours
from ..datasets import Data
from ..peers import scripts
from ..problem import Problem, Weights
from ..race import Entrant, Race, Subject, Timed
from ..script import run_neurons, run_python
from ..writers import write_csv
from . import Case

FIRST_FIT = """
import json, sys, time
from importlib import import_module
from sklearn.datasets import load_iris

X, y = load_iris(return_X_y=True)
model = getattr(import_module(sys.argv[1]), sys.argv[2])(**json.loads(sys.argv[3]))
start = time.perf_counter()
model.fit(X, y)
print(json.dumps([time.perf_counter() - start, model.coef_.tolist(), model.intercept_.tolist()]))
"""


@dataclass(frozen=True)
class Launch(Subject):
    description: str
    file: Path = Path()

    def __str__(self) -> str:
        return self.description


def _first_fit(launch: Launch, threads: int, model: tuple[str, ...], cold: bool = False) -> Callable[[], Timed]:
    def run() -> Timed:
        with TemporaryDirectory() as empty:
            finished = run_python(FIRST_FIT, *model, **{"NEURONS_CACHE_DIR": empty} if cold else {})
        seconds, *weights = json.loads(finished.answer)
        return Timed(Weights(*map(np.array, weights)), seconds, finished.peak_bytes)

    return run


def _first_fit_race(solver: str, peer: str, data: Data) -> Race:
    model = "neurons", "LogisticRegression", json.dumps({"solver": solver, "random_state": 0})
    entrants = [
        ours.entrant(_first_fit, model=model),
        Entrant("scikit-learn", partial(_first_fit, model=("sklearn.linear_model", peer, "{}")), threaded=False),
        Entrant(f"{ours.NAME}, empty cache", partial(_first_fit, model=model, cold=True), "variant"),
    ]
    iris = data.load("iris")
    checks = [audits.near_optimum(lambda weights: (iris, weights), 1e-4 if solver == "auto" else 0.1)]
    return Race(Launch("the first fit of a process, on Iris, beyond the imports"), entrants, audits=checks)


def _train(launch: Launch, threads: int) -> Callable[[], Timed]:
    """Like the script, it fits all rows with C = 1, and is scored on them."""
    return partial(run_neurons, "train", launch.file, "--C", "1", "--test-size", "0", "--json")


def _reported(problem: Problem, answer: str) -> tuple[Problem, Weights]:
    report = json.loads(answer)
    coef = np.transpose([report["weights"][f"x{index}"] for index in range(problem.X.shape[1])])
    return problem, Weights(coef, np.array(report["intercept"]))


def _script(launch: Launch, threads: int) -> Callable[[], Timed]:
    return partial(run_python, scripts.MINIMAL, launch.file)


def _train_race(data: Data) -> Race:
    iris, file = data.load("iris"), data.scratch / "iris.csv"
    write_csv(file, {f"x{index}": column for index, column in enumerate(iris.X.T)} | {"species": iris.y})
    peer = Entrant("pandas and scikit-learn", _script, needs="pandas", threaded=False)
    checks = [audits.near_optimum(partial(_reported, data.scaled("iris")), 1e-4)]
    return Race(Launch("`neurons train` on Iris, whole process", file), [ours.entrant(_train), peer], audits=checks)


CASES: dict[str, Case] = {
    "first-fit": partial(_first_fit_race, "auto", "LogisticRegression"),
    "first-fit-sgd": partial(_first_fit_race, "sgd", "SGDClassifier"),
    "train-iris": _train_race,
}
QUICK = ("train-iris",)
TOUR = ("first-fit", "train-iris")
