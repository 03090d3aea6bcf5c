"""The update rules. They know the optimiser and the penalty, and nothing of X.

A rule maps a gradient and its own memory to a direction, and to the gain: how far a steady gradient of 1 moves a
weight. The L1 threshold follows the gain, so that every rule comes to rest at the minimum of the same objective.
"""

from typing import Any

from .jit import c_function, inlined, pointer, size
from .simd import Tile, lane_sums, load, maximum, minimum, sqrt, store, where, zeros

RATE, MEAN, L2, L1, MOMENTUM, FIRST_DEBIAS, SECOND_DEBIAS = range(7)  # the fields of `Step` in loops/steps.pxi
_NEGLIGIBLE = 1e-30  # an idle weight's memory must not fade into subnormal numbers, which are slow


def sgd(V: Tile) -> Any:
    def rule(g: Any, first: Any, second: Any, at: int, step: Any) -> Any:
        return g, zeros(V) + 1

    return rule


def momentum(V: Tile) -> Any:
    def rule(g: Any, first: Any, second: Any, at: int, step: Any) -> Any:
        velocity = step[MOMENTUM] * load(V, first, at) + g
        store(first, at, where(abs(velocity) < _NEGLIGIBLE, 0, velocity))
        return velocity, zeros(V) + 1 / (1 - step[MOMENTUM])

    return rule


def adam(V: Tile) -> Any:
    def rule(g: Any, first: Any, second: Any, at: int, step: Any) -> Any:
        mean = step[MOMENTUM] * load(V, first, at) + (1 - step[MOMENTUM]) * g
        square = 0.999 * load(V, second, at) + 0.001 * g * g
        store(first, at, where(abs(mean) < _NEGLIGIBLE, 0, mean))
        store(second, at, where(square < _NEGLIGIBLE, 0, square))
        gain = 1 / (sqrt(square * step[SECOND_DEBIAS]) + 1e-8)
        return gain * mean * step[FIRST_DEBIAS], gain

    return rule


def update(name: str, dtype: str, lanes: int, sparse: bool) -> Any:
    """Steps the listed `lines` of W, features if `sparse` and else outputs, and clears their summed gradient dW.

    The step is taken as if feature j were (x − shift[j]) · scale[j]. `totals` holds each output's Σ gradient, and
    `drift` collects what the shift moves the intercepts by. The penalty on feature j is multiplied by factor[j].
    """
    V, ONE = Tile(dtype, lanes), Tile(dtype)
    FEATURE, OUTPUT = (ONE, V) if sparse else (V, ONE)
    reals, doubles = pointer(dtype), pointer("float64")
    rule = inlined(globals()[name](V))

    @c_function(
        reals, reals, reals, reals, pointer("int64"), size, size, size, reals, reals, reals, doubles, reals, doubles
    )
    def update(
        W: Any, dW: Any, first: Any, second: Any, lines: Any, count: int, stride: int, length: int,
        scale: Any, shift: Any, factor: Any, totals: Any, drift: Any, settings: Any,
    ) -> None:  # fmt: skip
        step = (
            settings[0],
            settings[1],
            settings[2],
            settings[3],
            settings[4],
            settings[5],
            settings[6],
        )  # in registers
        for i in range(count):
            line, moved = lines[i], zeros(V)
            for place in range(0, length, lanes):
                at = line * stride + place
                j, k = (line, place) if sparse else (place, line)
                w, s, m, f = load(V, W, at), load(FEATURE, scale, j), load(FEATURE, shift, j), load(FEATURE, factor, j)
                g = (load(V, dW, at) - m * load(OUTPUT, totals, k)) * step[MEAN] + step[L2] * f * w
                direction, gain = rule(g * s, first, second, at, step)
                stepped = w - step[RATE] * s * direction
                threshold = step[RATE] * step[L1] * f * s * s * gain
                stepped -= minimum(maximum(stepped, -threshold), threshold)
                store(W, at, stepped)
                store(dW, at, zeros(V))
                if sparse:
                    store(drift, k, load(V, drift, k) + m * (w - stepped))
                else:
                    moved += m * (w - stepped)
            if not sparse:
                store(drift, line, load(ONE, drift, line) + lane_sums(moved))

    return update
