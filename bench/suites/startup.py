"""What a new process pays: compiling, loading the compiled kernels, and imports."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from .. import ours
from ..datasets import Data
from ..peers import scripts
from ..race import Entrant, Race, Subject
from ..script import Finished, run_neurons, run_python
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
print(time.perf_counter() - start)
"""


@dataclass(frozen=True)
class Launch(Subject):
    description: str
    file: Path = Path()

    def __str__(self) -> str:
        return self.description


def _first_fit(launch: Launch, threads: int, model: tuple[str, ...], cold: bool = False) -> Callable[[], Finished]:
    def run() -> Finished:
        with TemporaryDirectory() as empty:
            finished = run_python(FIRST_FIT, *model, **{"NEURONS_CACHE_DIR": empty} if cold else {})
        return finished._replace(seconds=float(finished.stdout))

    return run


def _first_fit_race(solver: str, peer: str, data: Data) -> Race:
    model = "neurons", "LogisticRegression", f'{{"solver": "{solver}"}}'
    entrants = [
        ours.entrant(_first_fit, model=model),
        Entrant("scikit-learn", partial(_first_fit, model=("sklearn.linear_model", peer, "{}")), threaded=False),
        Entrant(f"{ours.NAME}, empty cache", partial(_first_fit, model=model, cold=True), "reference"),
    ]
    return Race(Launch("the first fit of a process, on Iris, beyond the imports"), entrants)


def _train(launch: Launch, threads: int) -> Callable[[], Finished]:
    return partial(run_neurons, "train", launch.file)


def _script(launch: Launch, threads: int) -> Callable[[], Finished]:
    return partial(run_python, scripts.MINIMAL, launch.file)


def _train_race(data: Data) -> Race:
    iris, file = data.load("iris"), data.scratch / "iris.csv"
    write_csv(file, {f"x{index}": column for index, column in enumerate(iris.X.T)} | {"species": iris.y})
    peer = Entrant("pandas and scikit-learn", _script, needs="pandas", threaded=False)
    return Race(Launch("`neurons train` on Iris, whole process", file), [ours.entrant(_train), peer])


CASES: dict[str, Case] = {
    "first-fit": partial(_first_fit_race, "auto", "LogisticRegression"),
    "first-fit-sgd": partial(_first_fit_race, "sgd", "SGDClassifier"),
    "train-iris": _train_race,
}
OWN_CASES: dict[str, Case] = {}
QUICK = ("train-iris",)
