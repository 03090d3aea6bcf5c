"""Products with chosen rows of a dense X, vectorised across features.

W is outputs × features and the scores are outputs × rows, both padded to whole tiles. X is not padded, and no
vector reads past a row's end. `rows` is padded with valid row numbers. Entries are read as x, or x − shift if
`shifted`, and then squared if `squared`.
"""

from typing import Any

import numpy as np

from ..jit.compiler import inlined
from ..jit.tile import (
    Tile,
    across,
    along,
    column_sums,
    down,
    lane_sums,
    load,
    load_first,
    maximum,
    minimum,
    prefetch,
    scratch,
    store,
    transposed,
    where,
    zeros,
)
from .signatures import PADDING, signature

_INDEX = Tile("int64")
_PANEL = 24576  # the weights that stay in the L2 cache while rows pass
_SHORT_LEAD = 32  # rows between a prefetch and its use, where rows are short and pass quickly
_SCRATCH_BYTES = 16384  # of rows, which stay in the L1 cache while weights pass


def forward(
    stored: str, dtype: str, lanes: int, height: int, width: int, ahead: int, vectors: int, shifted: bool, squared: bool
) -> Any:
    """scores = scale · W X[rows]ᵀ + bias, in tiles of `height` rows × `width` outputs that each prefetch `ahead` rows.

    For very short rows, `vectors` is how many they fill, which spares the loop over them. Otherwise it is 0.
    """
    DOTS, V, ONE = Tile(dtype, lanes, height, width), Tile(dtype, lanes), Tile(dtype)
    AHEAD = Tile("int64", rows=ahead)

    @signature("Product", dtype, stored)
    def forward(
        X: Any, _indices: Any, _starts: Any, shift: Any, stride: int, features: int,
        rows: Any, count: int, known: int,
        W: Any, w_stride: int, outputs: int, scores: Any, z_stride: int, scale: float, bias: Any, _decay: float,
    ) -> None:  # fmt: skip
        last = (vectors - 1 if vectors else (features - 1) // lanes) * lanes
        lead = maximum(height, _SHORT_LEAD if features < 32 else 8 if features < 128 or outputs > width else 0)
        panel, end = outputs, (count + PADDING - 1) // PADDING * PADDING
        while panel * features > _PANEL and panel > width:
            panel = (panel + 2 * width - 1) // (2 * width) * width
        last_output = 0
        while last_output < outputs:
            first_output, last_output = last_output, minimum(last_output + panel, outputs)
            for top in range(0, count, height):
                i = minimum(top, end - height) if PADDING % height else top  # the last tile steps back
                row = load(_INDEX, rows, i + down(DOTS)) * stride
                coming = i + lead
                for k in range(first_output, last_output, width):
                    later = load(_INDEX, rows, minimum(coming, known) + down(AHEAD)) * stride
                    coming = minimum(coming + ahead, i + lead + height - ahead)
                    output = (k + across(DOTS)) * w_stride
                    dots = zeros(DOTS)
                    for j in range(0, last, lanes):
                        prefetch(X, later + j)
                        x = load(V, X, row + j)
                        if shifted:
                            x -= load(V, shift, j)
                        dots += (x * x if squared else x) * load(V, W, output + j)
                    prefetch(X, later + last)
                    prefetch(X, later + (last + lanes - 1))  # a masked load waits even for a line that it ignores
                    x = load_first(V, X, row + last, features - last)
                    if shifted:
                        x -= load(V, shift, last)
                    dots += (x * x if squared else x) * load(V, W, output + last)
                    z = lane_sums(dots) * scale + load(ONE, bias, k + across(DOTS))
                    store(scores, (k + across(DOTS)) * z_stride + i, z)

    return forward


def narrow_forward(stored: str, dtype: str, lanes: int, vectors: int, shifted: bool, squared: bool) -> Any:
    """`forward` for rows that fill so few `vectors` that they can be transposed in the registers."""
    V, ONE, SQUARE = Tile(dtype, lanes), Tile(dtype), Tile("int64", rows=lanes)
    last = (vectors - 1) * lanes

    @inlined
    def columns(x: Any, shift: Any, j: int) -> Any:
        if shifted:
            x -= load(V, shift, j)
        return transposed(x * x if squared else x)

    @signature("Product", dtype, stored)
    def narrow_forward(
        X: Any, _indices: Any, _starts: Any, shift: Any, stride: int, features: int,
        rows: Any, count: int, known: int,
        W: Any, w_stride: int, outputs: int, scores: Any, z_stride: int, scale: float, bias: Any, _decay: float,
    ) -> None:  # fmt: skip
        for i in range(0, count, lanes):
            if i + _SHORT_LEAD < known:
                later = load(_INDEX, rows, i + _SHORT_LEAD + down(SQUARE)) * stride
                prefetch(X, later)
                prefetch(X, later + (vectors * lanes - 1))
                if vectors == 2:
                    prefetch(X, later + last)
            row = load(_INDEX, rows, i + down(SQUARE)) * stride
            right = columns(load_first(V, X, row + last, features - last), shift, last)
            left = columns(load(V, X, row), shift, 0) if vectors == 2 else right
            for k in range(outputs):
                terms = right * load(ONE, W, k * w_stride + last + down(SQUARE))
                if vectors == 2:
                    terms += left * load(ONE, W, k * w_stride + down(SQUARE))
                store(scores, k * z_stride + i, column_sums(terms) * scale + load(ONE, bias, k))

    return narrow_forward


def broad_forward(
    stored: str, dtype: str, lanes: int, height: int, width: int, ahead: int, shifted: bool, squared: bool
) -> Any:
    """`forward` for many outputs, in tiles of `height` outputs × `width` vectors of rows.

    Each tile prefetches `ahead` rows. The rows are first transposed, which spares every score a sum across lanes.
    """
    SUMS, V, ONE = Tile(dtype, lanes, height, width), Tile(dtype, lanes), Tile(dtype)
    SQUARE, AHEAD = Tile("int64", rows=lanes), Tile("int64", rows=ahead)
    band = width * lanes
    depth = _SCRATCH_BYTES * 8 // V.dtype.bitwidth // band
    line, room = 64 // np.dtype(stored).itemsize, scratch(dtype, depth * band)

    @signature("Product", dtype, stored)
    def broad_forward(
        X: Any, _indices: Any, _starts: Any, shift: Any, stride: int, features: int,
        rows: Any, count: int, known: int,
        W: Any, w_stride: int, outputs: int, scores: Any, z_stride: int, scale: float, bias: Any, _decay: float,
    ) -> None:  # fmt: skip
        panel = room()
        for i in range(0, count, band):
            for first in range(0, features, depth):
                length = minimum(depth, features - first)
                for part in range(0, band, lanes):
                    row = load(_INDEX, rows, i + part + down(SQUARE)) * stride + first
                    for j in range(0, length, lanes):
                        x = load_first(V, X, row + j, length - j)
                        if shifted:
                            x -= load(V, shift, first + j)
                        store(panel, (j + down(SQUARE)) * band + part, transposed(x * x if squared else x))
                coming = i + band
                for k in range(0, outputs, height):
                    if coming < minimum(i + 2 * band, known):
                        later = load(_INDEX, rows, coming + down(AHEAD)) * stride + first
                        for j in range(0, length + line, line):
                            prefetch(X, later + j)
                        coming += ahead
                    output, sums = k + down(SUMS), zeros(SUMS)
                    for j in range(length):
                        x = load(V, panel, j * band + across(SUMS) * lanes)
                        sums += load(ONE, W, output * w_stride + first + j) * x
                    at = output * z_stride + i + across(SUMS) * lanes
                    if first == 0:
                        store(scores, at, sums * scale + load(ONE, bias, output))
                    else:
                        store(scores, at, sums * scale + load(V, scores, at))

    return broad_forward


def backward(
    stored: str, dtype: str, lanes: int, height: int, width: int, broad: bool, shifted: bool, squared: bool
) -> Any:
    """W = decay · W + scale · G X[rows], in tiles of `height` outputs × `width` vectors. Needs lanes ≤ features.

    If `broad`, the tiles are so many that it pays to copy the rows side by side first.
    """
    SUMS, V, ONE = Tile(dtype, lanes, height, width), Tile(dtype, lanes), Tile(dtype)
    depth = _SCRATCH_BYTES * 8 // V.dtype.bitwidth // (width * lanes) if broad else 1 << 32
    room = scratch(dtype, depth * width * lanes if broad else 1)

    @inlined
    def entries(X: Any, shift: Any, row: int, column: Any) -> Any:
        x = load(V, X, row + column)
        if shifted:
            x -= load(V, shift, column)
        return x * x if squared else x

    @signature("Product", dtype, stored)
    def backward(
        X: Any, _indices: Any, _starts: Any, shift: Any, stride: int, features: int,
        rows: Any, count: int, _known: int,
        W: Any, w_stride: int, outputs: int, G: Any, g_stride: int, scale: float, _bias: Any, decay: float,
    ) -> None:  # fmt: skip
        panel = room()
        for first in range(0, count, depth):
            length = minimum(depth, count - first)
            for j in range(0, features, width * lanes):
                column = minimum(j + across(SUMS) * lanes, features - lanes)  # the last vector steps back into the row
                if broad:
                    for i in range(length):
                        x = entries(X, shift, rows[first + i] * stride, column)
                        store(panel, (i * width + across(SUMS)) * lanes, x)
                for k in range(0, outputs, height):
                    output = k + down(SUMS)
                    sums = zeros(SUMS)
                    for i in range(length):
                        if broad:
                            x = load(V, panel, (i * width + across(SUMS)) * lanes)
                        else:
                            x = entries(X, shift, rows[first + i] * stride, column)
                        sums += load(ONE, G, output * g_stride + first + i) * x
                    at = output * w_stride + column
                    if j + lanes <= features:
                        store(W, at, load(V, W, at) * decay + sums * scale)
                    else:  # it stepped back over features that the previous tile has updated
                        w = load(V, W, at)
                        store(W, at, where(along(V) < j + lanes - features, w, w * decay + sums * scale))
            decay = 1.0

    return backward


def pack(stored: str, dtype: str, lanes: int) -> Any:
    """out[i] = factors[i] · (X[rows[i]] − centre), padded to whole vectors."""
    V = Tile(dtype, lanes)

    @signature("Pack", dtype, stored)
    def pack(
        X: Any, _indices: Any, _starts: Any, stride: int, features: int, rows: Any, count: int,
        centre: Any, factors: Any, out: Any, out_stride: int,
    ) -> None:  # fmt: skip
        for i in range(count):
            row, later = rows[i] * stride, rows[minimum(i + 4, count - 1)] * stride
            factor, last = factors[i], (features - 1) // lanes * lanes
            for j in range(0, last, lanes):
                prefetch(X, later + j)
                store(out, i * out_stride + j, (load(V, X, row + j) - load(V, centre, j)) * factor)
            prefetch(X, later + last)
            prefetch(X, later + (last + lanes - 1))
            x = load_first(V, X, row + last, features - last)
            store(out, i * out_stride + last, (x - load(V, centre, last)) * factor)

    return pack


def gram(dtype: str, lanes: int, height: int, width: int) -> Any:
    """The upper triangle of out += packedᵀ packed, for few columns: BLAS would spend as long on copying them.

    Both have rows of length `stride`, with room for whole tiles, whose padding and lower parts hold nothing of use.
    """
    SUMS, V, ONE = Tile(dtype, lanes, height, width), Tile(dtype, lanes), Tile(dtype)

    @signature("Gram", dtype)
    def gram(packed: Any, count: int, columns: int, stride: int, out: Any) -> None:
        for k in range(0, columns, height):
            for j in range(k // lanes * lanes, columns, width * lanes):
                left, right = k + down(SUMS), j + across(SUMS) * lanes
                sums = zeros(SUMS)
                for i in range(count):
                    sums += load(ONE, packed, i * stride + left) * load(V, packed, i * stride + right)
                store(out, left * stride + right, load(V, out, left * stride + right) + sums)

    return gram
