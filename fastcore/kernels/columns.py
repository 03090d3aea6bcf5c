"""Adds chosen rows of X to a table of sums over each column's non-zero entries.

A column has six sums, in float64: the count; a pivot near the entries, so that the next two don't cancel; the sum,
the sum of squares and the largest size of their deviations from it; and the sum of their rough binary logarithms.
"""

from typing import Any

from numba import float64, int64

from ..jit.compiler import inlined
from ..jit.tile import Tile, along, load, maximum, minimum, prefetch, reinterpret, store, where
from .signatures import signature

_TWO_TO_52_BITS = 1075 << 52  # a small integer added to these bits is added to the float
_LEAD = 64  # columns between a prefetch and its use


def _steps(V: Tile) -> tuple[Any, Any, Any]:
    @inlined
    def read(table: Any, at: int, step: int) -> Any:
        return (
            load(V, table, at), load(V, table, at + step), load(V, table, at + 2 * step),
            load(V, table, at + 3 * step), load(V, table, at + 4 * step), load(V, table, at + 5 * step),
        )  # fmt: skip

    @inlined
    def add(sums: Any, x: Any) -> Any:
        count, pivot, total, squares, reach, logs = sums
        pivot = where(count == 0, x, pivot)
        deviation = where(x == 0, 0, x - pivot)
        exponent = reinterpret((reinterpret(abs(x), int64) >> 52) + _TWO_TO_52_BITS, float64) - 2.0**52
        return (
            where(x == 0, count, count + 1), pivot, total + deviation, squares + deviation * deviation,
            maximum(reach, abs(deviation)), where(x == 0, logs, logs + exponent - 1022.5),
        )  # fmt: skip

    @inlined
    def write(table: Any, at: int, step: int, sums: Any) -> None:
        store(table, at, sums[0])
        store(table, at + step, sums[1])
        store(table, at + 2 * step, sums[2])
        store(table, at + 3 * step, sums[3])
        store(table, at + 4 * step, sums[4])
        store(table, at + 5 * step, sums[5])

    return read, add, write


def dense(stored: str, lanes: int) -> Any:
    """The table is sums × features. Needs lanes ≤ features."""
    V = Tile("float64", lanes)
    read, add, write = _steps(V)

    @signature("Tally", "float64", stored)
    def dense(
        X: Any, _indices: Any, _starts: Any, stride: int, features: int, rows: Any, count: int, table: Any
    ) -> None:
        for j in range(0, features, lanes):
            column = minimum(j, features - lanes)  # the last vector steps back, over columns that are done
            sums = read(table, column, features)
            for i in range(count):
                at = rows[i] * stride + column
                prefetch(X, at + _LEAD)
                sums = add(sums, where(along(V) < j - column, 0, load(V, X, at)))
            write(table, column, features, sums)

    return dense


def sparse(stored: str, index: str) -> Any:
    """The table is features × sums."""
    ONE = Tile("float64")
    read, add, write = _steps(ONE)

    @signature("Tally", "float64", stored, index)
    def sparse(
        X: Any, indices: Any, starts: Any, _stride: int, _features: int, rows: Any, count: int, table: Any
    ) -> None:
        for i in range(count):
            for at in range(starts[rows[i]], starts[rows[i] + 1]):
                place = 6 * int64(indices[at])
                write(table, place, 1, add(read(table, place, 1), load(ONE, X, at)))

    return sparse
