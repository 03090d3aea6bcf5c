"""The losses' formulas. They see one score z and one target y in [0, 1], and know nothing of X."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..jit.compiler import inlined
from ..jit.tile import lane_sums, maximum, minimum, scalar, where
from .elementary import elementary

_STEEP = 2.5  # an effect × curvature from which a closer estimate of the curvature repays its logarithm


class Formulas(NamedTuple):
    """The exact solvers need all three. A dual variable g stands in for d loss / d z."""

    # (z, y) → the loss, and its first two derivatives in z.
    derivatives: Callable[..., Any]
    # (g, y) → the nearest g at which the convex conjugate, max over z of g z − loss, is finite; and its value there.
    conjugate: Callable[..., Any] | None = None
    # (z, y, g, effect) → the loss; a new g, between g and the derivative at z − effect · (new − g); and the loss's
    # curvature on that way. It is one step of dual coordinate ascent.
    dual_step: Callable[..., Any] | None = None


def formulas(name: str, dtype: str) -> Formulas:
    """Softmax has loops of its own in each kernel, and borrows the logistic loss's."""
    return globals()["logistic" if name == "softmax" else name](dtype)


def perceptron(dtype: str) -> Formulas:
    def derivatives(z: Any, y: Any) -> Any:
        t = 2 * y - 1
        return maximum(-t * z, 0), where(t * z <= 0, -t, 0), 0 * t

    return Formulas(derivatives)


def adaline(dtype: str) -> Formulas:
    def derivatives(z: Any, y: Any) -> Any:
        error = z - (2 * y - 1)
        return 0.5 * error * error, error, 0 * y + 1

    def conjugate(g: Any, y: Any) -> Any:
        return g, g * (0.5 * g + 2 * y - 1)

    def dual_step(z: Any, y: Any, g: Any, effect: Any) -> Any:
        error = z - (2 * y - 1)
        return 0.5 * error * error, g + (error - g) / (1 + effect), 0 * y + 1

    return Formulas(derivatives, conjugate, dual_step)


def squared_hinge(dtype: str) -> Formulas:
    def derivatives(z: Any, y: Any) -> Any:
        t = 2 * y - 1
        short = maximum(1 - t * z, 0)
        return short * short, -2 * t * short, where(short == 0, short, 2)

    def conjugate(g: Any, y: Any) -> Any:
        t = 2 * y - 1
        g = t * minimum(t * g, 0)
        return g, g * (0.25 * g + t)

    def dual_step(z: Any, y: Any, g: Any, effect: Any) -> Any:
        t = 2 * y - 1
        short = maximum(1 - t * z, 0)
        return short * short, t * minimum(t * (g + (2 * (z - t) - g) / (1 + 2 * effect)), 0), 0 * y + 2

    return Formulas(derivatives, conjugate, dual_step)


def logistic(dtype: str) -> Formulas:
    exp, log1p, log = elementary(dtype)
    secant = secant_curvature(dtype)

    def derivatives(z: Any, y: Any) -> Any:
        odds = exp(-abs(z))  # of the less likely side, so that nothing overflows or cancels
        likely = 1 / (1 + odds)
        unlikely = odds * likely
        loss = log1p(odds) + where(z < 0, -y, 1 - y) * z
        return loss, where(z < 0, unlikely - y, (1 - y) - unlikely), likely * unlikely

    def conjugate(g: Any, y: Any) -> Any:
        g = minimum(maximum(g, -y), 1 - y)
        yes, no = y + g, (1 - y) - g
        return g, yes * log(yes) + no * log(no)

    at = inlined(derivatives)

    def dual_step(z: Any, y: Any, g: Any, effect: Any) -> Any:
        loss, slope, _ = at(z, y)
        mirrored = 1 - 2 * y < g + slope  # follow the less likely side
        old, new = where(mirrored, (1 - y) - g, y + g), where(mirrored, (1 - y) - slope, y + slope)
        largest = minimum(maximum(old, new), 0.5)
        curvature = secant(old, new, largest * (1 - largest), effect)
        return loss, g + (slope - g) / (1 + effect * curvature), curvature

    return Formulas(derivatives, conjugate, dual_step)


def secant_curvature(dtype: str) -> Any:
    log = elementary(dtype).log

    @inlined
    def secant(old: Any, new: Any, largest: Any, effect: Any) -> Any:
        """A probability's mean slope in its score, between `new` and where it meets its dual, which starts at `old`.

        That point solves p = new · exp(effect · (old − p)). The estimates fall a little short of it, and so are safe.
        """
        change = new - old
        steep = where(effect * largest < _STEEP, 0, where(abs(change) < 0.5 * largest, 0 * old, 1))
        if scalar(lane_sums(steep)) == 0:
            return largest + 1e-30
        growth = log(where(change < 0, old / (maximum(new, 0) + 1e-30), 1 + effect * change / (1 + effect * old)))
        mean = where(change < 0, -change / growth, maximum(old, change / (0.75 * growth) - 1 / effect))
        return where(steep == 0, largest, minimum(largest, abs(mean))) + 1e-30

    return secant
