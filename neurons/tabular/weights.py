"""A model's weights as people read them: by name, and in the columns' own units."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .encoding import Encoding
from .encoding.curves import Curve
from .encoding.parts import Indexed, Numbers


class CurveWeights(NamedTuple):
    """A curve adds `np.interp(value, knots, heights[output])` to a score, and nothing for a missing value."""

    knots: np.ndarray  # in the column's units
    heights: np.ndarray  # outputs × knots
    effects: np.ndarray  # the same with the column's linear weight, and counted from the average row


@dataclass(frozen=True)
class Weights:
    """A score is the intercept, plus each feature times its weight, plus the curves. Each of `outputs` has its own.

    Attributes
    ----------
    intercept : ndarray
    features : dict of ndarray
        The strongest first, as judged on the model's own scale, so that a column's unit has no say in the order.
    curves : dict of CurveWeights
        By column, the strongest first, with `knots`, `heights` and `effects`.

    Examples
    --------
    >>> import neurons
    >>> rows = [{"grams": grams, "heavy": grams > 1500} for grams in (0, 1000, 2000, 3000)]
    >>> neurons.train(rows, neurons.LogisticRegression(C=1), test_size=0).model.weights().features["grams"].round(4)
    array([0.0008])
    """

    intercept: np.ndarray
    features: dict[str, np.ndarray]
    curves: dict[str, CurveWeights]


def named_weights(
    encoding: Encoding,
    coef: np.ndarray,
    intercept: np.ndarray,
    origin: np.ndarray,
    count: int | None,
    original_units: bool,
) -> Weights:
    strengths = np.maximum(coef.max(axis=0), -coef.min(axis=0))
    scales, intercept = np.ones(encoding.width), intercept.astype(np.float64)
    lines, curves = {}, {}
    for part, span in encoding.spans():
        if isinstance(part, Numbers):
            numbers = slice(span.start, span.start + len(part.columns))
            slopes = (coef[:, numbers] / part.scale).T
            lines = {name: (slopes[at], part.mean[at]) for at, name in enumerate(part.columns)}
            if part.standardise and original_units:
                scales[numbers] = part.scale
                intercept -= coef[:, numbers] @ (part.mean / part.scale)
        elif isinstance(part, Indexed) and part.rescale and original_units:
            scales[span] = part.scale
        elif isinstance(part, Curve):
            heights = part.heights(coef[:, span])
            slope, mean = lines[part.column]
            effects = heights - coef[:, span] @ origin[span, None] + np.outer(slope, part.knots - mean)
            curves[part.column] = CurveWeights(part.knots, heights, effects)
            strengths[span] = -1  # its features mean little one by one
    strongest = np.argsort(-strengths, kind="stable")[: np.count_nonzero(strengths >= 0)][:count]
    curved = sorted(curves, key=lambda name: -np.abs(curves[name].effects).mean())[:count]
    features = zip(_told_apart(encoding.names_of(strongest)), (coef[:, strongest] / scales[strongest]).T, strict=True)
    return Weights(intercept, dict(features), {name: curves[name] for name in curved})


def _told_apart(names: list[str]) -> list[str]:
    """Two n-grams can read alike, as parts of one Korean syllable do."""
    repeats = {name: itertools.count(1) for name in names}
    return [name if (repeat := next(repeats[name])) == 1 else f"{name} ({repeat})" for name in names]
