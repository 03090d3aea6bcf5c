"""The script that serves a peer under another interpreter, which needs scikit-learn but no neurons.

python guest.py PIPE FOLDER
"""

import sys
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType


def adopt_package() -> None:
    """Makes this folder `neurons.bench`, in a `neurons` that holds nothing else."""
    for name, folders in {"neurons": [], "neurons.bench": [str(Path(__file__).parent)]}.items():
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = folders


if __name__ == "__main__":
    adopt_package()
    import_module("neurons.bench.timing").serve(Connection(int(sys.argv[1])), Path(sys.argv[2]))
