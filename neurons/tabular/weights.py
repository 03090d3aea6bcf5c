"""A model's weights as people read them: by name, and in the columns' own units."""

from dataclasses import dataclass

import numpy as np

from .encoding import Encoding
from .encoding.parts import Indexed, Numbers


@dataclass(frozen=True)
class Weights:
    """Each array has an entry for each of the model's `outputs`.

    Attributes
    ----------
    intercept : ndarray
    features : dict of ndarray
        The strongest first, as judged on the model's own scale, so that a column's unit has no say in the order.

    Examples
    --------
    >>> import neurons
    >>> rows = [{"grams": grams, "heavy": grams > 1500} for grams in (0, 1000, 2000, 3000)]
    >>> neurons.train(rows, neurons.LogisticRegression(C=1), test_size=0).model.weights().features["grams"].round(4)
    array([0.0009])
    """

    intercept: np.ndarray
    features: dict[str, np.ndarray]


def named_weights(
    encoding: Encoding, coef: np.ndarray, intercept: np.ndarray, count: int | None, original_units: bool
) -> Weights:
    strengths = np.maximum(coef.max(axis=0), -coef.min(axis=0))
    scales, intercept = np.ones(encoding.width), intercept.astype(np.float64)
    for part, span in encoding.spans() if original_units else ():
        if isinstance(part, Numbers) and part.standardise:
            numbers = slice(span.start, span.start + len(part.columns))
            scales[numbers] = part.scale
            intercept -= coef[:, numbers] @ (part.mean / part.scale)
        elif isinstance(part, Indexed) and part.rescale:
            scales[span] = part.scale
    names = encoding.feature_names()
    strongest = np.argsort(-strengths, kind="stable")[:count]
    return Weights(intercept, {names[at]: coef[:, at] / scales[at] for at in strongest})
