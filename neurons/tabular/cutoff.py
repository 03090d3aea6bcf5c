"""The cutoff: the probability from which a model of two classes answers the second."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError

_ENOUGH_POSITIVES = 2000  # and as many negatives: they place a recall within about a point


@dataclass(frozen=True)
class Goal:
    """The best "f1", or a "recall" or "precision" of at least `least`."""

    measure: str
    least: float = 0.0


def read_cutoff(cutoff: float | str | None) -> float | Goal | None:
    if cutoff is None:
        return None
    measure, has_level, level = str(cutoff).lower().replace(" ", "").rpartition("=")
    if (measure, level) == ("", "f1"):
        return Goal("f1")
    try:
        value = float(level)
    except ValueError:
        value = np.nan
    if not has_level and 0 < value < 1:
        return value
    if measure in ("recall", "precision") and 0 < value <= 1:
        return Goal(measure, value)
    raise InputError(
        f"The cutoff must be a probability between 0 and 1, f1, or such as recall=0.9 or precision=0.9, not {cutoff!r}."
    )


def check_cutoff(cutoff: Any, estimator: Any, classes: int = 2, is_multilabel: bool = False) -> None:
    if cutoff is None:
        return
    if not hasattr(estimator, "predict_proba"):
        raise InputError(f"A cutoff needs probabilities, which {type(estimator).__name__} does not give.")
    if is_multilabel or classes != 2:
        found = "each row may have several labels" if is_multilabel else f"there are {classes:,}"
        raise InputError(f"A cutoff moves the decision between two classes, but {found}.")


def choose_cutoff(goal: Goal, folds: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray | None]]) -> float:
    """Each fold gives the probabilities, classes and weights of rows that its model never saw. Few may be enough."""
    runs, counts = [], np.zeros(2, np.int64)
    for probabilities, y, weights in folds:
        runs.append([probabilities, y, np.ones(len(y)) if weights is None else weights])
        if (counts := counts + np.bincount(y, minlength=2)).min() >= _ENOUGH_POSITIVES:
            break
    if not counts.all():
        raise InputError("A class has too few rows to choose a cutoff by validation. Give --cutoff a probability.")
    from sklearn.metrics import precision_recall_curve

    probabilities, y, weights = np.concatenate(runs, axis=1)
    precision, recall, cutoffs = precision_recall_curve(y, probabilities, sample_weight=weights)
    precision, recall = precision[:-1], recall[:-1]  # the cutoffs rise, and the last point is above them all
    match goal.measure:
        case "f1":
            best = np.argmax(precision * recall / np.maximum(precision + recall, 1e-300))
        case "recall":
            best = np.flatnonzero(recall >= goal.least - 1e-12)[-1]
        case _:
            if precision.max() < goal.least:
                raise InputError(
                    f"No cutoff gives a precision of {goal.least:g}: the best in validation is {precision.max():.3g}."
                )
            best = np.argmax(precision >= goal.least)
    # Any cutoff down to the next probability decides these rows alike.
    return float(np.clip(cutoffs[max(best - 1, 0) : best + 1].mean(), 1e-300, 1 - 1e-16))
