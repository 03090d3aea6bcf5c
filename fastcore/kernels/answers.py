"""From scores to probabilities, or straight to their logarithms, which stay finite where those round to 0."""

from typing import Any

from ..jit.compiler import inlined
from ..jit.tile import Tile, load, maximum, store, where, zeros
from .elementary import elementary
from .losses import logistic
from .signatures import signature


def probabilities(dtype: str, lanes: int, link: str, logarithms: bool) -> Any:
    """Replaces `scores` (outputs × rows, padded to whole vectors) by probabilities.

    The link is "softmax", "sigmoids" for separate outputs, or "pair", which turns a lone score into two outputs.
    """
    V = Tile(dtype, lanes)
    exp, log1p, _ = elementary(dtype)
    formula = inlined(logistic(dtype).derivatives)

    @inlined
    def sigmoid(z: Any) -> Any:
        return -formula(z, zeros(V) + 1)[0] if logarithms else formula(z, zeros(V))[1]

    @inlined
    def sigmoids(scores: Any, stride: int, outputs: int, i: int) -> None:
        for k in range(outputs):
            store(scores, k * stride + i, sigmoid(load(V, scores, k * stride + i)))

    @inlined
    def pair(scores: Any, stride: int, _outputs: int, i: int) -> None:
        z = load(V, scores, i)
        store(scores, i, sigmoid(-z))
        store(scores, stride + i, sigmoid(z))

    @inlined
    def softmax(scores: Any, stride: int, outputs: int, i: int) -> None:
        top = load(V, scores, i)
        for k in range(1, outputs):
            top = maximum(top, load(V, scores, k * stride + i))
        rest, ties = zeros(V), zeros(V) - 1  # apart from the top class's 1, which would swallow a small rest
        for k in range(outputs):
            z = load(V, scores, k * stride + i) - top
            odds = exp(z)
            rest += where(z < 0, odds, 0)
            ties += where(z < 0, 0, odds)
            store(scores, k * stride + i, z if logarithms else odds)
        norm = log1p(rest + ties) if logarithms else 1 / (rest + ties + 1)
        for k in range(outputs):
            value = load(V, scores, k * stride + i)
            store(scores, k * stride + i, value - norm if logarithms else value * norm)

    rows = {"sigmoids": sigmoids, "pair": pair, "softmax": softmax}[link]

    @signature("Link", dtype)
    def probabilities(scores: Any, stride: int, outputs: int, count: int) -> None:
        for i in range(0, count, lanes):
            rows(scores, stride, outputs, i)

    return probabilities
