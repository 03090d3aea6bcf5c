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
    lane_sums,
    load,
    load_first,
    maximum,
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
_CACHED_BYTES = 2 << 20  # of one output's weights
_INDEX = Tile("int64")


@inlined
def _fetch(X: Any, indices: Any, at: int) -> None:
    prefetch(X, at)
    prefetch(indices, at)


@inlined
def _coming_row(starts: Any, rows: Any, i: int, known: int) -> tuple[int, int]:
    """Where the row lies whose entries are prefetched during row i."""
    prefetch(starts, rows[minimum(i + 4 * _LEAD, known - 1)])
    coming = rows[minimum(i + _LEAD, known - 1)]
    return int64(starts[coming]), int64(starts[coming + 1])


@inlined
def _fetch_rest(X: Any, indices: Any, start: int, stop: int) -> None:
    """A short rest needs no turn of the loop, whose end is hard to predict."""
    _fetch(X, indices, start)
    _fetch(X, indices, stop)
    for at in range(start + 16, stop, 16):
        _fetch(X, indices, at)


def forward(stored: str, index: str, dtype: str, lanes: int, width: int, squared: bool, shrinking: str = "none") -> Any:
    """scores = scale · (X[rows] W)ᵀ + bias, for `width` vectors of outputs at a time.

    `shrinking` says which weights are read through the soft threshold `shrink`: "none", "all", or "some", which are
    those of the features whose `defers` is 1.
    """
    shrinks, exempts = shrinking != "none", shrinking == "some"
    if lanes == 1:
        return _lone_forward(stored, index, dtype, squared, shrinks, exempts)
    height = max(1, 4 // width)  # each addition waits for the one before, so a narrow tile sums entries side by side
    SUMS, V, ONE = Tile(dtype, lanes, height, width), Tile(dtype, lanes, 1, width), Tile(dtype)
    LANES = Tile("int64", rows=lanes)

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
        for i in range(count):
            start, stop = int64(starts[rows[i]]), int64(starts[rows[i] + 1])
            coming, coming_stop = _coming_row(starts, rows, i, known)
            later, whole = coming - start, stop - (stop - start) % height
            for k in range(0, outputs, width * lanes):
                output = k + across(V) * lanes
                sums = zeros(SUMS)
                for at in range(start, whole, height):
                    _fetch(X, indices, later + at)
                    soon = load(_INDEX, indices, minimum(at + _W_LEAD, stop - height) + down(SUMS))
                    prefetch(W, soon * w_stride + output)
                    x, j = load(ONE, X, at + down(SUMS)), load(_INDEX, indices, at + down(SUMS))
                    sums += term(x, j, load(V, W, j * w_stride + output), defers, shrink)
                z = column_sums(sums)
                for at in range(whole, stop):
                    last = indices[at]
                    z += term(load(ONE, X, at), last, load(V, W, last * w_stride + output), defers, shrink)
                store(scores, (output + down(LANES)) * z_stride + i, unstack(z * scale + load(V, bias, output)))
            _fetch_rest(X, indices, later + whole, coming_stop)

    return forward


def _lone_forward(stored: str, index: str, dtype: str, squared: bool, shrinks: bool, exempts: bool) -> Any:
    """For one output, a vector holds neighbouring entries of a row."""
    lanes = 4
    V, ONE, LANES = Tile(dtype, lanes), Tile(dtype), Tile("int64", rows=lanes)
    cached_features = _CACHED_BYTES * 8 // V.dtype.bitwidth

    @inlined
    def terms(x: Any, j: Any, W: Any, defers: Any, shrink: float) -> Any:
        w = stack(load(ONE, W, j))
        if shrinks:
            w = soft_threshold(w, stack(load(ONE, defers, j)) * shrink if exempts else shrink)
        return (x * x if squared else x) * w

    @signature("Product", dtype, stored, index)
    def lone_forward(
        X: Any, indices: Any, starts: Any, defers: Any, _stride: int, features: int, rows: Any, count: int, known: int,
        W: Any, _w_stride: int, _outputs: int, scores: Any, _z_stride: int, scale: float, bias: Any, shrink: float,
    ) -> None:  # fmt: skip
        for i in range(count):
            at, stop = int64(starts[rows[i]]), int64(starts[rows[i] + 1])
            coming, coming_stop = _coming_row(starts, rows, i, known)
            later, soon, soon_last = coming - at, 0, 0
            if features > cached_features:  # the weights of the row after next are prefetched too
                row = rows[minimum(i + 2, known - 1)]
                soon, soon_last = starts[row] - at, maximum(starts[row + 1] - 1, 0)
            sums = zeros(V)
            while at < stop:
                _fetch(X, indices, later + at)
                places = at + down(LANES)
                if features > cached_features:
                    prefetch(W, load(_INDEX, indices, minimum(soon + places, soon_last)))
                if at + lanes >= stop:
                    j = load(_INDEX, indices, minimum(places, stop - 1))
                    sums += terms(load_first(V, X, at, stop - at), j, W, defers, shrink)
                    break
                sums += terms(load(V, X, at), load(_INDEX, indices, places), W, defers, shrink)
                at += lanes
            store(scores, i, lane_sums(sums) * scale + load(ONE, bias, 0))
            _fetch_rest(X, indices, later + at + lanes, coming_stop)

    return lone_forward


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
