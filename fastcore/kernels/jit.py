"""The JIT options, set once for every kernel."""

from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.extending import register_jitable

# No `fastmath`, which would delete NaN checks. No runtime and no exceptions, so the code links against nothing.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "boundscheck": False}

size = types.int64
double = types.float64


def pointer(dtype: str) -> types.Type:
    return types.CPointer(getattr(types, dtype))


def c_function(*arguments: types.Type) -> Callable[[Callable[..., None]], Any]:
    """Compiles for a C caller, who must put two arguments of Numba's calling convention first: see `Outcome`.

    `numba.cfunc` would hide them, but its wrapper copies the arguments, which costs as much as a short row.
    """
    return numba.njit(types.void(*arguments), no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Any:
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def product(stored: str, index: str, dtype: str, bias: str | None = None) -> Callable[[Callable[..., None]], Any]:
    """The signature that forward and backward share in every layout. Each ignores what it has no use for.

    X: its values, indices and row starts (CSR), shift and row stride (dense), and features. The rows: their numbers,
    how many to use, and how many are known, for prefetching. W with its stride and outputs. The scores with their
    stride. Last: scale, bias and decay. Sparse kernels have other uses for the last two, and for the shift.
    """
    reals = pointer(dtype)
    matrix = (pointer(stored), pointer(index), pointer(index), reals, size, size)
    last = (double, pointer(bias or dtype), double)
    return c_function(*matrix, pointer("int64"), size, size, reals, size, size, reals, size, *last)
