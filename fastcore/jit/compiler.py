"""Compiles Python functions to object code that links against nothing, with the options that every kernel shares."""

import re
from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.extending import register_jitable

# No `fastmath`, which would delete NaN checks. No runtime and no exceptions, so the code links against nothing.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "boundscheck": False}


def c_function(*arguments: types.Type) -> Callable[[Callable[..., None]], Any]:
    """Compiles for a C caller, who must put two arguments of Numba's calling convention first.

    `numba.cfunc` would hide them, but its wrapper copies the arguments, which costs as much as a short row.
    """
    return numba.njit(types.void(*arguments), no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Any:
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def object_code(factory: Callable[..., Any], *specialisation: object) -> tuple[str, bytes]:
    """The symbol and the code of the `c_function` that the factory makes."""
    (compiled,) = factory(*specialisation).overloads.values()
    if re.search(r"^declare [^@]*@(?!llvm\.|mem)", compiled.library.get_llvm_str(), re.MULTILINE):
        raise RuntimeError(f"{compiled.fndesc.qualname} calls into Numba's runtime, which a later process lacks.")
    _, _, (code, _) = compiled.library.serialize_using_object_code()  # what Numba's own cache stores
    return compiled.fndesc.mangled_name, code
