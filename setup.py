"""Builds the Cython modules, and installs `fastcore/` and `bench/` inside the `neurons` package.

The top-level name `fastcore` belongs to fast.ai's package, so the wheel must not claim it.
"""

import os
import shutil
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

FOLDERS = {"neurons": "neurons", "neurons.fastcore": "fastcore", "neurons.bench": "bench"}
SHARED = "neurons.fastcore.runtime._cython"  # Cython's code for memoryviews, compiled once for all modules
CHECKED = bool(os.environ.get("NEURONS_CHECKED"))  # see `make checked`
BUILD = Path("build/checked" if CHECKED else "build")

# No fused multiply-adds, so that the loops round alike on every CPU.
if sys.platform == "win32":
    FLAGS, YIELD = ["/O2", "/fp:precise"], "SwitchToThread"
else:
    FLAGS, YIELD = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno"], "sched_yield"

# Cython looks for a module's interface under the name that it is installed by.
for interface in Path("fastcore").rglob("*.pxd"):
    copy = BUILD / "pxd/neurons" / interface
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(interface, copy)


def extension(name: str, *sources: str) -> Extension:
    return Extension(name, list(sources), extra_compile_args=FLAGS, define_macros=[("yield_core", YIELD)])


sources = sorted(Path("fastcore").rglob("*.pyx"))
modules = [extension(".".join(("neurons", *path.with_suffix("").parts)), path.as_posix()) for path in sources]

setup(
    packages=[*FOLDERS, *(f"{name}.{sub}" for name, folder in FOLDERS.items() for sub in find_packages(folder))],
    package_dir=FOLDERS,
    include_package_data=False,
    package_data={"neurons.fastcore.kernels": ["signatures.pxd"]},
    exclude_package_data={"neurons": ["fastcore.pyi"]},
    options={"build": {"build_base": str(BUILD)}, "build_ext": {"parallel": os.process_cpu_count()}},
    ext_modules=cythonize(
        [extension(SHARED), *modules],
        build_dir=str(BUILD / "cython"),
        include_path=[".", str(BUILD / "pxd")],
        shared_utility_qualified_name=SHARED,
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
)
