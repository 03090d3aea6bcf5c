"""A suite is a module that declares its races.

`CASES` maps a name to a function from the data sets to a race, `OWN_CASES` does the same for the user's file,
and `QUICK` names the cases of a quick run.
"""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..datasets import Data
    from ..race import Race

NAMES = ("epochs", "optimum", "prediction", "start-up", "files", "scale", "tasks", "corners")

Case = Callable[["Data"], "Race | None"]  # None where the case does not apply to the data


def load(name: str) -> ModuleType:
    return import_module(f".{name.replace('-', '')}", __name__)
