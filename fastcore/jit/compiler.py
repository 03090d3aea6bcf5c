"""Compiles Python functions to object code that links against nothing, with the options that every kernel shares."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numba
from numba import types
from numba.core import config
from numba.core.codegen import JITCPUCodegen
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import register_jitable

from .host import host

# No `fastmath`, which would delete NaN checks. No runtime and no exceptions, so the code links against nothing.
# Nor a C wrapper, which would only take time to compile.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "boundscheck": False, "no_cfunc_wrapper": True}


def c_function(*arguments: types.Type) -> Callable[[Callable[..., None]], Any]:
    """Compiles for a C caller, who must put two arguments of Numba's calling convention first.

    `numba.cfunc` would hide them, but its wrapper copies the arguments, which costs as much as a short row.
    """
    return numba.njit(types.void(*arguments), no_cpython_wrapper=True, **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Any:
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def object_code(factory: Callable[..., Any], *specialisation: object) -> tuple[str, bytes]:
    """The symbol and the code of the `c_function` that the factory makes."""
    with _own_settings():
        (compiled,) = factory(*specialisation).overloads.values()
    if re.search(r"^declare [^@]*@(?!llvm\.|mem)", compiled.library.get_llvm_str(), re.MULTILINE):
        raise RuntimeError(f"{compiled.fndesc.qualname} calls into Numba's runtime, which a later process lacks.")
    _, _, (code, _) = compiled.library.serialize_using_object_code()  # what Numba's own cache stores
    return compiled.fndesc.mangled_name, code


@contextmanager
def _own_settings() -> Iterator[None]:
    """Sets aside how the user has configured Numba, so that the code depends only on what the cache's key covers."""
    own = {
        "CPU_NAME": host().name, "CPU_FEATURES": host().features, "DISABLE_JIT": 0, "OPT": type(config.OPT)(3),
        "LOOP_VECTORIZE": 1, "SLP_VECTORIZE": 0, "BOUNDSCHECK": None, "DEBUGINFO_DEFAULT": 0, "DEBUG_JIT": 0,
        "EXTEND_VARIABLE_LIFETIMES": 0,
    }  # fmt: skip
    with global_compiler_lock:
        config.reload_config()
        context = cpu_target.target_context
        theirs, their_generator = {name: getattr(config, name) for name in own}, context._internal_codegen
        try:
            vars(config).update(own)
            context._internal_codegen = _code_generator()
            yield
        finally:
            vars(config).update(theirs)
            context._internal_codegen = their_generator


@cache
def _code_generator() -> Any:
    """It keeps the CPU and the optimisation level that were set when it was made."""
    return JITCPUCodegen("neurons")
