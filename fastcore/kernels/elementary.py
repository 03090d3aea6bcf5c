"""`exp` and logarithms on tiles, right to a few ulp."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from ..jit.compiler import inlined
from ..jit.tile import maximum, polynomial, reinterpret, where

_LN2, _LOG2_E = math.log(2), math.log2(math.e)
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469057e-4  # the first has few bits, so its multiples are exact


class Elementary(NamedTuple):
    exp: Any
    log1p: Any
    log: Any


def _economised(series: list[float], radius: float, terms: int) -> list[float]:
    """A shorter power series that is nearly the best within ±radius."""
    chebyshev = np.polynomial.Polynomial(series).convert((-radius, radius), np.polynomial.Chebyshev)
    return list(map(float, chebyshev.truncate(terms).convert(kind=np.polynomial.Polynomial).coef.real))


@cache
def elementary(dtype: str) -> Elementary:
    info = np.finfo(dtype)
    real, integer = getattr(types, dtype), getattr(types, f"int{info.bits}")
    mantissa, bias = info.nmant, info.maxexp - 1
    tiny, lowest = float(info.tiny), math.ceil(math.log(info.tiny))
    # Added to a number, this rounds it, and leaves it in the low bits, biased as an exponent.
    rounder = 1.5 * 2.0**mantissa + bias
    rounder_bits, root_half_bits = np.array([rounder, 0.5**0.5], dtype).view(f"int{info.bits}").tolist()
    single = info.bits == 32
    exp_series = polynomial(
        [1, 1, *_economised([1 / math.factorial(i) for i in range(2, 20)], _LN2 / 2, 5 if single else 10)]
    )
    atanh_series = polynomial([2 / (2 * i + 1) for i in range(5 if single else 10)])

    @inlined
    def exp(x: Any) -> Any:
        """For x ≤ 0. Results too small to be normal numbers, which slow some CPUs a hundredfold, are 0."""
        rounded = x * _LOG2_E + rounder
        n = rounded - rounder
        power = reinterpret(reinterpret(rounded, integer) << mantissa, real)
        return where(x < lowest, 0, exp_series(x - n * _LN2_HIGH - n * _LN2_LOW) * power)

    @inlined
    def logarithm(x: Any, less_one: Any) -> Any:
        """With x = 2ⁿ (1 + f), it is n ln 2 + 2 atanh(f / (2 + f))."""
        bits = reinterpret(x, integer)
        n = (bits - root_half_bits) >> mantissa
        f = where(n == 0, less_one, reinterpret(bits - (n << mantissa), real) - 1)
        s = f / (f + 2)
        return (reinterpret(n + rounder_bits, real) - rounder) * _LN2 + s * atanh_series(s * s)

    @inlined
    def log1p(x: Any) -> Any:
        return logarithm(x + 1, x)

    @inlined
    def log(x: Any) -> Any:
        """Finite even at 0, so that x log x is 0 there."""
        return logarithm(maximum(x, tiny), x - 1)

    return Elementary(exp, log1p, log)
