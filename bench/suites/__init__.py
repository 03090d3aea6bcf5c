"""A suite is a module that declares its races.

`CASES` maps a name to a function from the data sets to a race. A suite may also have `OWN_CASES`, which does the same
for the user's file, and `QUICK` and `TOUR`, which name its cases in a quick run and in a bare `neurons bench`.
To add a suite, write the module and list it in `MINUTES`.
"""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..datasets import Data
    from ..race import Race

# Roughly what each takes on two cores, with every peer installed and no earlier settings.
MINUTES = {
    "epochs": 10,
    "optimum": 40,
    "paths": 20,
    "prediction": 2,
    "start-up": 1,
    "files": 2,
    "frames": 2,
    "raw": 15,
    "scale": 15,
    "tasks": 20,
    "corners": 60,
}
NAMES = tuple(MINUTES)

Case = Callable[["Data"], "Race | None"]  # None where the case does not apply to the data


def load(name: str) -> ModuleType:
    return import_module(f".{name.replace('-', '')}", __name__)
