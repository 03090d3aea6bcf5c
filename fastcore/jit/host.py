"""The CPU that kernels are compiled for."""

import os
from contextlib import suppress
from functools import cache
from typing import NamedTuple


class Host(NamedTuple):
    name: str
    features: str
    vector_bytes: int
    registers: int


@cache
def host() -> Host:
    """This CPU, or the one named by Numba's `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES`."""
    import llvmlite.binding as llvm

    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = ""
        if name != "generic":
            with suppress(RuntimeError):  # LLVM can't list every platform's features
                features = llvm.get_host_cpu_features().flatten()
    enabled = features.split(",")
    if "+avx512f" in enabled:
        return Host(name, features, 64, 32)
    if "+avx" in enabled or "+avx2" in enabled:
        return Host(name, features, 32, 16)
    return Host(name, features, 16, 16 if llvm.get_process_triple().startswith("x86") else 32)
