"""A loss and its derivatives on a block of rows. Softmax couples the outputs, and so has a loop of its own."""

from typing import Any

from ..jit.compiler import inlined
from ..jit.tile import Tile, lane_sums, load, load_first, maximum, scalar, store, where, zeros
from .elementary import elementary
from .losses import formulas
from .signatures import signature

_MOST_FACTORS = 6  # each is at most the number of classes, and their product must fit a float32


def target_reader(V: Tile, soft: bool) -> Any:
    """The function that gives output k's targets for the rows from i on. A lone output stands for class 1."""

    @inlined
    def target(targets: Any, stride: int, outputs: int, i: int, k: int) -> Any:
        if soft:
            return load(V, targets, k * stride + i)
        return where(load(V, targets, i) == k + (outputs == 1), zeros(V) + 1, 0)

    return target


def gradients(name: str, dtype: str, lanes: int, soft: bool, curved: bool) -> Any:
    """Replaces `scores` (outputs × rows) by weight × d loss / d score.

    `targets` holds a class number for each row or, if `soft`, is shaped as `scores`. If `curved`, `curvature` gets the
    unweighted second derivatives; for softmax, the probabilities. Added to `sums`: the weighted loss, which is not
    finite if any score is not; then Σ|gradient|; then each output's Σ gradient. Rows are padded to whole vectors.
    """
    V = Tile(dtype, lanes)
    exp, log1p, _ = elementary(dtype)
    coupled = name == "softmax"
    formula = inlined(formulas(name, dtype).derivatives)
    target = target_reader(V, soft)

    # Each of these two gives some rows' loss as a + log1p(b).

    @inlined
    def separate(scores: Any, stride: int, outputs: int, i: int, targets: Any, weight: Any, curvature: Any) -> Any:
        total = zeros(V)
        for k in range(outputs):
            at = k * stride + i
            z = load(V, scores, at)
            y = target(targets, stride, outputs, i, k)
            loss, slope, second = formula(z, y)
            total += loss + 0 * z
            store(scores, at, weight * slope)
            if curved:
                store(curvature, at, second)
        return total, zeros(V)

    @inlined
    def softmax(scores: Any, stride: int, outputs: int, i: int, targets: Any, weight: Any, curvature: Any) -> Any:
        first = top = load(V, scores, i)
        best = zeros(V)
        for k in range(1, outputs):
            z = load(V, scores, k * stride + i)
            top, best = maximum(top, z), where(top < z, zeros(V) + k, best)
        # The top class's odds are 1, so class 0 takes its turn at `exp`. That 1 stays out of `rest`, so that a
        # confident row's tiny loss and gradient keep their digits.
        total, rest, first_odds = target(targets, stride, outputs, i, 0) * (top - first), zeros(V), zeros(V)
        for k in range(1, outputs):
            z = load(V, scores, k * stride + i)
            total += target(targets, stride, outputs, i, k) * (top - z)
            odds = exp(where(best == k, first, z) - top)
            rest, first_odds = rest + odds, where(best == k, odds, first_odds)
            store(scores, k * stride + i, odds)
        store(scores, i, first_odds)
        share = 1 / (1 + rest)
        for k in range(outputs):
            at, y = k * stride + i, target(targets, stride, outputs, i, k)
            odds = load(V, scores, at)
            store(scores, at, weight * where(best == k, (1 - y) - rest * share, odds * share - y))
            if curved:
                store(curvature, at, where(best == k, share, odds * share))
        return total, rest

    rows = softmax if coupled else separate

    @signature("LossKernel", dtype)
    def loss(
        scores: Any, stride: int, outputs: int, count: int, targets: Any, weights: Any, curvature: Any, sums: Any
    ) -> None:
        total, magnitude, product, uneven = zeros(V), zeros(V), zeros(V), zeros(V)
        for i in range(0, count if coupled else 0, lanes):
            weight = load_first(V, weights, i, count - i)
            uneven += abs(weight * weight - weight)
        even, factors = coupled and scalar(lane_sums(uneven)) == 0, 0
        for i in range(0, count, lanes):
            weight = load_first(V, weights, i, count - i)
            plain, rest = rows(scores, stride, outputs, i, targets, weight, curvature)
            total += weight * plain
            if coupled:  # rows of weight 1 share a logarithm. `product` is that of their 1 + rest, less 1
                product, factors = product + (weight * rest if even else rest) * (1 + product), factors + 1
                if not even or factors == _MOST_FACTORS or i + lanes >= count:
                    total += log1p(product) * (zeros(V) + 1 if even else weight)
                    product, factors = zeros(V), 0
        for k in range(outputs):
            gradient = zeros(V)
            for i in range(0, count, lanes):
                g = load(V, scores, k * stride + i)
                gradient += g
                magnitude += abs(g)
            sums[2 + k] += scalar(lane_sums(gradient))
        sums[0] += scalar(lane_sums(total))
        sums[1] += scalar(lane_sums(magnitude))

    return loss
