"""Products with chosen rows of a CSR X, vectorised across outputs.

W is features × outputs and the scores are outputs × rows, with the outputs padded to whole vectors of `lanes`.
Indices may be unsorted or repeated. Entries are squared if `squared`.
"""

from typing import Any

from .jit import c_function, pointer, product, size
from .simd import Tile, down, load, prefetch, stack, store, unstack, zeros

_LEAD = 2  # rows between a prefetch and its use


def forward(stored: str, index: str, dtype: str, lanes: int, squared: bool) -> Any:
    """scores = scale · (X[rows] W)ᵀ + bias."""
    V, ONE, OUTPUTS = Tile(dtype, lanes), Tile(dtype), Tile("int64", rows=lanes)

    @product(stored, index, dtype)
    def forward(
        X: Any, indices: Any, starts: Any, _shift: Any, _stride: int, _features: int, rows: Any, count: int, known: int,
        W: Any, w_stride: int, outputs: int, scores: Any, z_stride: int, scale: float, bias: Any, _decay: float,
    ) -> None:  # fmt: skip
        if lanes == 1:
            w_stride = 1
        for i in range(count):
            start, stop = starts[rows[i]], starts[rows[i] + 1]
            prefetch(starts, rows[min(i + 4 * _LEAD, known - 1)])
            later = starts[rows[min(i + _LEAD, known - 1)]] - start
            whole = stop - (stop - start) % 4
            for k in range(0, outputs, lanes):
                # Four sums, because each addition waits for the one before it.
                a = b = c = d = zeros(V)
                for at in range(start, whole, 4):
                    prefetch(X, later + at)
                    prefetch(indices, later + at)
                    p, q, r, s = load(ONE, X, at), load(ONE, X, at + 1), load(ONE, X, at + 2), load(ONE, X, at + 3)
                    a += (p * p if squared else p) * load(V, W, indices[at] * w_stride + k)
                    b += (q * q if squared else q) * load(V, W, indices[at + 1] * w_stride + k)
                    c += (r * r if squared else r) * load(V, W, indices[at + 2] * w_stride + k)
                    d += (s * s if squared else s) * load(V, W, indices[at + 3] * w_stride + k)
                for at in range(whole, stop):
                    p = load(ONE, X, at)
                    a += (p * p if squared else p) * load(V, W, indices[at] * w_stride + k)
                z = ((a + b) + (c + d)) * scale + load(V, bias, k)
                store(scores, (k + down(OUTPUTS)) * z_stride + i, unstack(z))

    return forward


def backward(stored: str, index: str, dtype: str, lanes: int, squared: bool) -> Any:
    """W += scale · (G X[rows])ᵀ. There is no decay: it would cost in proportion to the features."""
    V, ONE, OUTPUTS = Tile(dtype, lanes), Tile(dtype), Tile("int64", rows=lanes)

    @product(stored, index, dtype)
    def backward(
        X: Any, indices: Any, starts: Any, _shift: Any, _stride: int, _features: int, rows: Any, count: int, _known: int,
        W: Any, w_stride: int, outputs: int, G: Any, g_stride: int, scale: float, _bias: Any, _decay: float,
    ) -> None:  # fmt: skip
        if lanes == 1:
            w_stride = 1
        for i in range(count):
            for k in range(0, outputs, lanes):
                g = stack(load(ONE, G, (k + down(OUTPUTS)) * g_stride + i)) * scale
                for at in range(starts[rows[i]], starts[rows[i] + 1]):
                    x, place = load(ONE, X, at), indices[at] * w_stride + k
                    store(W, place, load(V, W, place) + (x * x if squared else x) * g)

    return backward


def pack(stored: str, index: str, dtype: str) -> Any:
    """out[i] = factors[i] · (X[rows[i]] − centre), as dense rows."""
    reals, numbers = pointer(dtype), pointer("int64")

    @c_function(
        pointer(stored), pointer(index), pointer(index), size, size, numbers, size, reals, pointer("float64"), reals, size
    )
    def pack(
        X: Any, indices: Any, starts: Any, _stride: int, features: int, rows: Any, count: int,
        centre: Any, factors: Any, out: Any, out_stride: int,
    ) -> None:  # fmt: skip
        for i in range(count):
            row, factor = i * out_stride, factors[i]
            for j in range(features):
                out[row + j] = -centre[j]
            for at in range(starts[rows[i]], starts[rows[i] + 1]):
                out[row + indices[at]] += X[at]
            for j in range(features):
                out[row + j] *= factor

    return pack
