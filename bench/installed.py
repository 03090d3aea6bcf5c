"""Which peers are installed, and where: here, under the peers' own interpreter, or in R."""

import json
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

_PACKAGES = """
    fastneurons numba numpy scipy scikit-learn adelie cyanure dask dask-ml fasttext-community glum jax
    liblinear-official pandas pyarrow scikit-learn-intelex skglm snapml statsmodels torch vowpalwabbit
"""
_VERSIONS = """
import json, platform, sys
from importlib import metadata

found = {name: package.version for name in sys.argv[1:] for package in metadata.distributions(name=name)}
print(json.dumps({"python": platform.python_version()} | found))
"""
_FIND = "import importlib.util, sys; print(importlib.util.find_spec(sys.argv[1]) is not None)"


def _ask(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True, stdin=subprocess.DEVNULL).stdout.strip()


@cache
def has(needs: str, python: Path | None = None) -> bool:
    """Whether a module, or an "R::package", is there. With no `python`, it looks in this interpreter."""
    if needs.startswith("R::"):
        return r_version(needs.removeprefix("R::")) is not None
    return _ask(python, "-E", "-P", "-c", _FIND, needs) == "True" if python else find_spec(needs) is not None


@cache
def r_version(package: str) -> str | None:
    with suppress(OSError, subprocess.CalledProcessError):
        return _ask("Rscript", "--vanilla", "-e", f"cat(format(packageVersion('{package}')))")
    return None


def versions(python: Path | None = None) -> dict[str, str]:
    command = [python, "-E"] if python else [sys.executable]
    found = json.loads(_ask(*command, "-P", "-c", _VERSIONS, *_PACKAGES.split()))
    return found | ({"glmnet": glmnet} if not python and (glmnet := r_version("glmnet")) else {})


def check_interpreter(python: Path) -> None:
    try:
        found = versions(python)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        raise ValueError(f"{python} does not run as Python 3.12 or later.") from error
    if tuple(map(int, found["python"].split(".")[:2])) < (3, 12) or "scikit-learn" not in found:
        raise ValueError(f"{python} must be Python 3.12 or later, with scikit-learn installed.")
