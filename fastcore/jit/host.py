"""The CPU that kernels are compiled for."""

import os
from contextlib import suppress
from functools import cache
from typing import NamedTuple


class Host(NamedTuple):
    triple: str
    name: str
    features: str
    vector_bytes: int
    registers: int
    converts_halves: bool  # one instruction turns float16 into float32


@cache
def host() -> Host:
    """This CPU, or the one that `NUMBA_CPU_NAME`, `NUMBA_CPU_FEATURES` and `NUMBA_ENABLE_AVX` describe."""
    import llvmlite.binding as llvm

    triple, name = llvm.get_process_triple(), os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = ""
        if name != "generic":
            with suppress(RuntimeError):  # LLVM can't list every platform's features
                features = llvm.get_host_cpu_features().flatten()
    if not triple.startswith("x86"):
        return Host(triple, name, features, 16, 32, triple.startswith(("aarch64", "arm64")))
    enabled = set(features.split(","))
    if os.environ.get("NUMBA_ENABLE_AVX") == "0":
        features, enabled = f"{features},-avx".lstrip(","), set()  # LLVM drops all that builds on it
    if "+avx512f" in enabled:
        return Host(triple, name, features, 64, 32, True)
    return Host(triple, name, features, 32 if enabled & {"+avx", "+avx2"} else 16, 16, "+f16c" in enabled)
