"""Products with chosen rows of a CSR X, vectorised across outputs.

W is features × outputs and the scores are outputs × rows, with the outputs padded to whole vectors of `lanes`.
Indices may be unsorted or repeated. Entries are squared if `squared`.
"""

from typing import Any

from numba import int64

from ..jit.compiler import inlined
from ..jit.tile import (
    Tile,
    across,
    column_sums,
    copysign,
    down,
    is_negative_zero,
    load,
    minimum,
    prefetch,
    stack,
    store,
    unstack,
    widen,
    zeros,
)
from .rules import soft_threshold
from .signatures import signature

_LEAD = 8  # rows between a prefetch and its use
_W_LEAD = 16  # entries
_INDEX = Tile("int64")


def forward(stored: str, index: str, dtype: str, lanes: int, width: int, squared: bool, shrinking: str = "none") -> Any:
    """scores = scale · (X[rows] W)ᵀ + bias, for `width` vectors of outputs at a time.

    `shrinking` says which weights are read through the soft threshold `shrink`: "none", "all", or "some", which are
    those of the features whose `defers` is 1.
    """
    # Each addition waits for the one before it, so a narrow tile sums several entries side by side.
    height = 8 if lanes == 1 else max(1, 4 // width)
    SUMS, V, ONE = Tile(dtype, lanes, height, width), Tile(dtype, lanes, 1, width), Tile(dtype)
    LANES = Tile("int64", rows=lanes)
    shrinks, exempts = shrinking != "none", shrinking == "some"

    @inlined
    def fetch(X: Any, indices: Any, at: int) -> None:
        prefetch(X, at)
        prefetch(indices, at)

    @inlined
    def term(x: Any, j: Any, w: Any, defers: Any, shrink: float) -> Any:
        if shrinks:
            w = soft_threshold(w, load(ONE, defers, j) * shrink if exempts else shrink)
        return (x * x if squared else x) * w

    @signature("Product", dtype, stored, index)
    def forward(
        X: Any, indices: Any, starts: Any, defers: Any, _stride: int, _features: int, rows: Any, count: int, known: int,
        W: Any, w_stride: int, outputs: int, scores: Any, z_stride: int, scale: float, bias: Any, shrink: float,
    ) -> None:  # fmt: skip
        if lanes == 1:
            w_stride = outputs = 1
        for i in range(count):
            start, stop = int64(starts[rows[i]]), int64(starts[rows[i] + 1])
            prefetch(starts, rows[minimum(i + 4 * _LEAD, known - 1)])
            coming = rows[minimum(i + _LEAD, known - 1)]
            later = starts[coming] - start
            whole = stop - (stop - start) % height
            for k in range(0, outputs, width * lanes):
                output = k + across(V) * lanes
                sums = zeros(SUMS)
                for at in range(start, whole, height):
                    fetch(X, indices, later + at)
                    if lanes > 1:  # such a W outgrows the cache
                        soon = load(_INDEX, indices, minimum(at + _W_LEAD, stop - height) + down(SUMS))
                        prefetch(W, soon * w_stride + output)
                    x, j = load(ONE, X, at + down(SUMS)), load(_INDEX, indices, at + down(SUMS))
                    sums += term(x, j, load(V, W, j * w_stride + output), defers, shrink)
                z = column_sums(sums)
                for at in range(whole, stop):
                    last = indices[at]
                    z += term(load(ONE, X, at), last, load(V, W, last * w_stride + output), defers, shrink)
                store(scores, (output + down(LANES)) * z_stride + i, unstack(z * scale + load(V, bias, output)))
            # The rest of the coming row. A short one needs no turn of the loop, whose end is hard to predict.
            fetch(X, indices, later + whole)
            fetch(X, indices, starts[coming + 1])
            for at in range(later + whole + 16, starts[coming + 1], 16):
                fetch(X, indices, at)

    return forward


def backward(
    stored: str, index: str, dtype: str, lanes: int, width: int, squared: bool, also: str = "", among: str = "all"
) -> Any:
    """W += scale · (G X[rows])ᵀ. There is no decay: it would cost in proportion to the features.

    For minibatch steps, whose bookkeeping loops/lazy_penalty.pyx explains, it can `also`
    - "shrink": read and write W through the soft threshold `amount`;
    - "average": take `amount` times each change from `ledger`, which is laid out as W is;
    - "list": append to `ledger`, whose first entry is its length, each feature whose first weight was −0.
    The first two apply `among` "all" features, or "some": those whose `defers` is 1.
    """
    V, ONE, LANES = Tile(dtype, lanes, 1, width), Tile(dtype), Tile("int64", rows=lanes)
    SUMS = V.of("float64")
    shrinks, averages, lists = also == "shrink", also == "average", also == "list"
    exempts = among == "some"

    @signature("Product", dtype, stored, index, "int64" if lists else "float64")
    def backward(
        X: Any, indices: Any, starts: Any, defers: Any, _stride: int, _features: int,
        rows: Any, count: int, _known: int,
        W: Any, w_stride: int, outputs: int, G: Any, g_stride: int, scale: float, ledger: Any, amount: float,
    ) -> None:  # fmt: skip
        if lanes == 1:
            w_stride = outputs = 1
        listed = ledger[0] if lists else 0
        for i in range(count):
            start, stop = int64(starts[rows[i]]), int64(starts[rows[i] + 1])
            for k in range(0, outputs, width * lanes):
                output = k + across(V) * lanes
                g = stack(load(ONE, G, (output + down(LANES)) * g_stride + i)) * scale
                for at in range(start, stop):
                    x, j = load(ONE, X, at), int64(indices[at])
                    place = j * w_stride + output
                    if lanes > 1 and (lists or averages):  # these lines are not in the cache from the forward pass
                        soon = indices[minimum(at + _W_LEAD, stop - 1)] * w_stride + output
                        if lists:
                            prefetch(W, soon)
                        else:
                            prefetch(ledger, soon)
                    old, own = load(V, W, place), defers[j] * amount if exempts else amount
                    new = (soft_threshold(old, own) if shrinks else old) + (x * x if squared else x) * g
                    if shrinks:
                        new += copysign(own, new)
                    if averages:
                        store(ledger, place, load(SUMS, ledger, place) + widen(old - new) * own)
                    if lists:
                        ledger[listed + 1] = j
                        listed += is_negative_zero(W, j * w_stride)  # no branch: it could not be predicted
                        new += 0  # never −0
                    store(W, place, new)
        if lists:
            ledger[0] = listed

    return backward


def pack(stored: str, index: str, dtype: str) -> Any:
    """out[i] = factors[i] · (X[rows[i]] − centre), as dense rows."""

    @signature("Pack", dtype, stored, index)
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
