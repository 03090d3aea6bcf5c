"""Dual variables G, which stand in for d loss / d scores: as a certificate's point, and in dual coordinate ascent."""

from typing import Any

from ..jit.compiler import inlined
from ..jit.tile import Tile, along, lane_sums, load, load_first, maximum, scalar, store, where, zeros
from .elementary import elementary
from .gradients import target_reader
from .losses import formulas, secant_curvature
from .signatures import signature

_NEGLIGIBLE = 1e-20  # a smaller move would make subnormal numbers, which are slow
_LARGE_MOVE = 0.5  # of a score: below it, the linearised probability stays well within (0, 1)


def dual_point(name: str, lanes: int, soft: bool, given: bool) -> Any:
    """Replaces `scores` (outputs × rows) by weight × G, for a G within the conjugate's domain. It is all in float64.

    If `given`, G is as near as can be to `values`. Otherwise `values` are moves of the scores, and G is as near to the
    loss's gradient after them, linearised. Added to `sums`: the weighted loss; the weighted Fenchel-Young gap,
    loss(z) + conjugate(G) − G z, which is never below 0; each output's Σ weight · G; and the number of large moves.
    """
    V = Tile("float64", lanes)
    exp, _, log = elementary("float64")
    derivatives, conjugate = map(inlined, formulas(name, "float64")[:2])  # type: ignore[arg-type]
    target = target_reader(V, soft)

    @inlined
    def large(move: Any, curvature: Any) -> Any:
        return where(abs(move) < _LARGE_MOVE, 0, where(curvature == 0, curvature, 1))

    @inlined
    def separate(scores: Any, stride: int, outputs: int, i: int, targets: Any, weight: Any, values: Any) -> Any:
        total, gap, moved = zeros(V), zeros(V), zeros(V)
        for k in range(outputs):
            at, y = k * stride + i, target(targets, stride, outputs, i, k)
            z, value = load(V, scores, at), load(V, values, at)
            loss, slope, curvature = derivatives(z, y)
            g, dual = conjugate(value if given else slope + curvature * value, y)
            total, gap, moved = total + loss, gap + (loss + dual - g * z), moved + large(value, curvature)
            store(scores, at, weight * g)
        return total, gap, moved

    @inlined
    def softmax(scores: Any, stride: int, outputs: int, i: int, targets: Any, weight: Any, values: Any) -> Any:
        """y + G is a distribution q, and the gap is its Kullback-Leibler divergence from the probabilities."""
        top, odds, mean, mass = load(V, scores, i), zeros(V), zeros(V), zeros(V)
        total, gap, moved, wrong = zeros(V), zeros(V), zeros(V), zeros(V)
        for k in range(1, outputs):
            top = maximum(top, load(V, scores, k * stride + i))
        for k in range(outputs):
            p = exp(load(V, scores, k * stride + i) - top)
            odds, mean = odds + p, mean + p * load(V, values, k * stride + i)
        for k in range(outputs):
            at, y = k * stride + i, target(targets, stride, outputs, i, k)
            if given:
                q = y + load(V, values, at)
            else:
                p, move = exp(load(V, scores, at) - top), load(V, values, at) - mean / odds
                q, moved = p + p * move, moved + large(move, p)
            q = maximum(q, 0)
            mass, wrong = mass + q, wrong + (1 - y) * q
            store(values, at, q)
        norm = log(odds)
        for k in range(outputs):
            at, y = k * stride + i, target(targets, stride, outputs, i, k)
            q, surprise = load(V, values, at) / mass, (top - load(V, scores, at)) + norm
            total, gap = total + y * surprise, gap + q * (log(q) + surprise)
            store(scores, at, weight * where(y == 1, -wrong / mass, q - y))  # a confident row keeps its digits
        return total, gap, moved

    rows = softmax if name == "softmax" else separate

    @signature("LossKernel", "float64")
    def dual_point(
        scores: Any, stride: int, outputs: int, count: int, targets: Any, weights: Any, values: Any, sums: Any
    ) -> None:
        total, gap, moved = zeros(V), zeros(V), zeros(V)
        for i in range(0, count, lanes):
            weight, live = load_first(V, weights, i, count - i), along(V) < count - i
            own = rows(scores, stride, outputs, i, targets, weight, values)
            total, gap = total + where(live, weight * own[0], 0), gap + where(live, weight * own[1], 0)
            moved += where(live, own[2], 0)
        for k in range(outputs):
            output = zeros(V)
            for i in range(0, count, lanes):
                output += load_first(V, scores, k * stride + i, count - i)
            sums[2 + k] += scalar(lane_sums(output))
        sums[0] += scalar(lane_sums(total))
        sums[1] += scalar(lane_sums(gap))
        sums[2 + outputs] += scalar(lane_sums(moved))

    return dual_point


def dual_step(name: str, dtype: str, lanes: int) -> Any:
    """Replaces one row's `scores` by the moves of its `duals`. A move of 1 lowers its own score by `effect`.

    `targets` is padded with zeros to whole vectors of outputs, and `scores` has twice that room and a vector more.
    `notes` gets the row's loss, an estimate of its
    Fenchel-Young gap, and its curvature.
    """
    V = Tile(dtype, lanes)
    exp, _, log = elementary(dtype)
    step, secant = inlined(formulas(name, dtype).dual_step), secant_curvature(dtype)  # type: ignore[arg-type]

    @inlined
    def separate(scores: Any, outputs: int, targets: Any, duals: Any, effect: Any) -> Any:
        total, gap, stiffness = zeros(V), zeros(V), zeros(V)
        for k in range(0, outputs, lanes):
            live, g = along(V) < outputs - k, load_first(V, duals, k, outputs - k)
            loss, new, curvature = step(load(V, scores, k), load(V, targets, k), g, effect)
            move = where(live, new - g, 0)
            whole = move * (1 + effect * curvature)
            total, gap = total + where(live, loss, 0), gap + whole * whole / curvature
            stiffness = where(move == 0, stiffness, stiffness + curvature)
            store(scores, k, move)
        return total, gap, stiffness

    @inlined
    def softmax(scores: Any, outputs: int, targets: Any, duals: Any, effect: Any) -> Any:
        """Each class steps as if alone, and then all give back a share, so that the probabilities still sum to 1."""
        top = scores[0]
        for k in range(1, outputs):
            top = scores[k] if scores[k] > top else top
        odds, total = zeros(V), zeros(V)
        for k in range(0, outputs, lanes):
            z = load(V, scores, k) - top
            p = where(along(V) < outputs - k, exp(z), 0)
            odds, total = odds + p, total - load(V, targets, k) * z
            store(scores, k, p)
        whole, gap, stiffness, excess, room = lane_sums(odds), zeros(V), zeros(V), zeros(V), zeros(V)
        for k in range(0, outputs, lanes):
            old, new = load(V, targets, k) + load_first(V, duals, k, outputs - k), load(V, scores, k) / whole
            change = new - old
            largest = maximum(maximum(old, new), abs(change)) + 1e-30
            gap, stiffness = gap + change * change / largest, stiffness + largest * (1 - largest)
            curvature = secant(maximum(old, 0), new, largest, effect)
            damping = 1 / (1 + effect * curvature)
            excess, room = excess + change * damping, room + curvature * damping
            store(scores, k, change * damping)
            store(scores, outputs + lanes + k, curvature * damping)
        share = lane_sums(excess) / lane_sums(room)
        for k in range(0, outputs, lanes):
            move = load(V, scores, k) - share * load(V, scores, outputs + lanes + k)
            store(scores, k, where(abs(move) < _NEGLIGIBLE, 0, move))
        return where(along(V) < 1, total + log(whole), total), gap, abs(stiffness)

    row = softmax if name == "softmax" else separate

    @signature("DualStep", dtype)
    def dual_step(scores: Any, outputs: int, targets: Any, duals: Any, effect: float, notes: Any) -> None:
        loss, gap, stiffness = row(scores, outputs, targets, duals, zeros(V) + effect)
        notes[0] = scalar(lane_sums(loss))
        notes[1] = 0.5 * scalar(lane_sums(gap))
        notes[2] = scalar(lane_sums(stiffness))

    return dual_step
