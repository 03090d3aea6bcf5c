"""The folds of a cross-validation. A fold is a list of row numbers, never a copy of X."""

from typing import Any, NamedTuple

import numpy as np
lazy from sklearn.model_selection import check_cv

from .._validation import Targets


class Fold(NamedTuple):
    training: np.ndarray
    test: np.ndarray
    usable: bool


def split_folds(cv: Any, X: Any, targets: Targets, metadata: dict[str, Any]) -> list[Fold]:
    """`metadata`, such as groups, goes to the splitter."""
    splitter = check_cv(cv, targets.values, classifier=True)
    if metadata and not hasattr(cv, "split"):
        raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold(5).")
    rows = np.arange(len(targets.values))
    folds = []
    for number, sides in enumerate(splitter.split(X, targets.values, **metadata)):
        try:  # the kernels trust row numbers
            training, test = (np.sort(rows[np.asarray(side)] if len(side) else rows[:0], axis=None) for side in sides)
        except IndexError as error:
            raise ValueError(f"Fold {number} of cv does not pick from X's {len(rows)} rows: {error}.") from None
        folds.append(_fold(training, test, targets))
    if not any(fold.usable for fold in folds):
        raise ValueError(
            "No fold of cv has 2 classes among its training rows, and a test row of such a class. "
            "Use stratified or shuffled folds."
        )
    return folds


def _fold(training: np.ndarray, test: np.ndarray, targets: Targets) -> Fold:
    if targets.weights is not None:
        training = training[targets.weights[training] > 0]
    if targets.multilabel:
        return Fold(training, test, bool(len(training) and len(test)))
    # A class that was never seen has an infinite loss whatever the penalty, which would drown what the others tell.
    seen = np.bincount(targets.values[training], minlength=len(targets.classes)) > 0
    test = test[seen[targets.values[test]]]
    return Fold(training, test, bool(seen.sum() >= 2 and len(test)))
