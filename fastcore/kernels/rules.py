"""The update rules. They know the optimiser and the penalty, and nothing of X.

A rule maps a gradient and its own memory to a direction, and to the gain: how far a steady gradient of 1 moves a
weight. The L1 threshold follows the gain, so that every rule comes to rest at the minimum of the same objective.
"""

from typing import Any

from ..jit.compiler import inlined
from ..jit.tile import (
    Tile,
    along,
    copysign,
    down,
    lane_sums,
    load,
    maximum,
    minimum,
    prefetch,
    sqrt,
    stack,
    store,
    unstack,
    where,
    zeros,
)
from .signatures import signature

_NEGLIGIBLE = 1e-30  # an idle weight and its memory must not fade into subnormal numbers, which are slow
_LEAD = 8  # lines between a prefetch and its use


@inlined
def soft_threshold(w: Any, threshold: Any) -> Any:
    return w - minimum(maximum(w, -threshold), threshold)


def penalise(dtype: str) -> Any:
    """W = decay · soft_threshold(W, shrink)."""
    ONE = Tile(dtype)
    least = _NEGLIGIBLE if dtype == "float32" else 1e-280

    @signature("Penalise", dtype)
    def penalise(W: Any, count: int, decay: float, shrink: float) -> None:
        # A float32 can't hold a decay near 1, but it holds the part that is lost.
        kept, lost = (1.0, 1 - decay) if decay > 0.5 else (decay, 0.0)
        for i in range(count):  # LLVM makes vectors of this
            w = soft_threshold(load(ONE, W, i), shrink)
            store(W, i, where(abs(w) < least, 0, (w - w * lost) * kept))

    return penalise


def sgd(g: Any, first: Any, second: Any, step: Any) -> Any:
    return g, 1, first, second


def momentum(g: Any, velocity: Any, second: Any, step: Any) -> Any:
    velocity = step.momentum * velocity + g
    return velocity, 1 / (1 - step.momentum), velocity, second


def adam(g: Any, mean: Any, square: Any, step: Any) -> Any:
    mean = step.momentum * mean + (1 - step.momentum) * g
    square = step.second_momentum * square + (1 - step.second_momentum) * g * g
    gain = 1 / (sqrt(square * step.second_debias) + 1e-8)
    return gain * mean * step.first_debias, gain, mean, square


_MEMORIES = {"sgd": 0, "momentum": 1, "adam": 2}


def update(name: str, dtype: str, lanes: int, layout: str) -> Any:
    """Steps the listed `lines` of W, and resets their summed gradient dW to `step.blank`.

    In the layout "dense" a line is an output. In "sparse" it is a feature, and so it is in "lone", where it has only
    one output and a vector takes in several lines.

    The step is taken as if feature j were (x − shift[j]) · scale[j]. `totals` holds each output's Σ gradient, and
    `drift` collects what the shift moves the intercepts by. The penalty on feature j is multiplied by factor[j].
    Unless the columns `vary`, all have the scale `step.scale`, no shift and the factor 1.
    Sparse SGD keeps its weights as loops/lazy_penalty.pyx says.
    """
    V, ONE, INDEX = Tile(dtype, lanes), Tile(dtype), Tile("int64", rows=lanes)
    dense, lone = layout == "dense", layout == "lone"
    OUTPUT = V if layout == "sparse" else ONE
    rule, memories, deferring = inlined(globals()[name]), _MEMORIES[name], name == "sgd" and not dense
    group = lanes if lone else 1

    @inlined
    def read(values: Any, at: Any) -> Any:
        return stack(load(ONE, values, at)) if lone else load(V, values, at)

    @inlined
    def write(values: Any, at: Any, vector: Any) -> None:
        store(values, at, unstack(vector) if lone else vector)

    @inlined
    def of_feature(values: Any, j: Any) -> Any:
        return read(values, j) if dense or lone else zeros(V) + load(ONE, values, j)

    @inlined
    def lines_from(lines: Any, i: int, count: int) -> Any:
        if not lone:
            return lines[i]
        if i + lanes <= count:
            return load(INDEX, lines, i + down(INDEX))
        return load(INDEX, lines, minimum(i + down(INDEX), count - 1))  # the last is stepped in several lanes alike

    @signature("Update", dtype)
    def update(
        W: Any, dW: Any, first: Any, second: Any, lines: Any, count: int, stride: int, length: int,
        vary: int, scale: Any, shift: Any, factor: Any, totals: Any, drift: Any, steps: Any,
    ) -> None:  # fmt: skip
        step = steps[0]  # a copy, in registers
        for i in range(0, count, group):
            line, moved = lines_from(lines, i, count), zeros(V)
            for place in range(0, 1 if lone else length, lanes):
                at = line if lone else line * stride + place
                j, k = (place, line) if dense else (line, place)
                if not dense:
                    later = lines_from(lines, minimum(i + _LEAD * group, count - 1), count) * stride + place
                    prefetch(W, later)
                    if memories > 0:
                        prefetch(first, later)
                    if memories > 1:
                        prefetch(second, later)
                w, g = read(W, at), read(dW, at)
                s, m, f = zeros(V) + step.scale, zeros(V), zeros(V) + 1
                if vary:
                    s, m, f = of_feature(scale, j), of_feature(shift, j), of_feature(factor, j)
                    g -= m * load(OUTPUT, totals, k)
                if deferring:
                    w = soft_threshold(w, step.shrink) * step.carry
                g = (g * step.mean + step.l2 * f * w) * s
                direction, gain, mean, square = rule(
                    g, read(first, at) if memories > 0 else g, read(second, at) if memories > 1 else g, step
                )
                stepped = w - step.rate * s * direction
                if step.l1:
                    stepped = soft_threshold(stepped, step.rate * step.l1 * f * s * s * gain)
                write(
                    W,
                    at,
                    where(stepped == 0, 0, stepped + copysign(step.next_shrink, stepped)) if deferring else stepped,
                )
                write(dW, at, copysign(zeros(V), step.blank))
                if memories > 0:
                    write(first, at, where(abs(mean) < _NEGLIGIBLE, 0, mean))
                if memories > 1:
                    write(second, at, where(square < _NEGLIGIBLE, 0, square))
                if vary:
                    if dense or lone:
                        moved += m * (w - stepped)
                    else:
                        store(drift, k, load(V, drift, k) + m * (w - stepped))
            if vary and (dense or lone):
                output = line if dense else 0
                moved = where(along(V) < count - i, moved, 0) if lone else moved
                store(drift, output, load(ONE, drift, output) + lane_sums(moved))

    return update
