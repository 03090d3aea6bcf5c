"""Builds the Cython modules, and installs `fastcore/` and `bench/` inside the `neurons` package.

The top-level name `fastcore` belongs to fast.ai's package, so the wheel must not claim it.
"""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

FOLDERS = {"neurons": "neurons", "neurons.fastcore": "fastcore", "neurons.bench": "bench"}
CHECKED = bool(os.environ.get("NEURONS_BOUNDS_CHECKS"))  # for fuzzing

extensions = [
    Extension(
        f"neurons.fastcore.{source.stem}",
        [str(source)],
        extra_compile_args=["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno"],
    )
    for source in sorted(Path("fastcore").glob("*.pyx"))
]

setup(
    packages=[*FOLDERS, *(f"{name}.{sub}" for name, folder in FOLDERS.items() for sub in find_packages(folder))],
    package_dir=FOLDERS,
    include_package_data=False,
    exclude_package_data={"neurons": ["fastcore.pyi"]},
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
        },
    ),
)
