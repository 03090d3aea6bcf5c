"""The parameters that shape the penalty feature by feature: factors, standardising, bounds and groups."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import listed, suggestion
from ..fastcore import Dataset, LocalSums, Penalty, Sums, deviations, weighty

EXACT_ONLY = ("standardize", "lower_bounds", "upper_bounds", "feature_groups")


def penalty_shape(estimator: Any) -> Penalty:
    """With no strength yet, and not `standardized`."""
    lower, upper = bounds(estimator)
    groups = _groups(estimator)
    if groups is not None and not (lower is None and upper is None):
        raise ValueError("feature_groups can't be combined with lower_bounds or upper_bounds: give one or the other.")
    return Penalty(factor=penalty_factor(estimator), lower=lower, upper=upper, groups=groups)


def standardized(penalty: Penalty, rows: Dataset | Sums, threads: int) -> Penalty:
    """The penalty on the weights that standardised columns would have. X itself is left as it is."""
    return replace(penalty, scale=column_deviations(rows, threads))


def column_deviations(rows: Dataset | Sums, threads: int, of_constant: float = 1.0) -> np.ndarray:
    with np.errstate(all="ignore"):  # the solver reports what is not finite
        return deviations(LocalSums(weighty(rows), threads) if isinstance(rows, Dataset) else rows, of_constant)


def penalty_factor(estimator: Any) -> np.ndarray | None:
    if estimator.penalty_factor is None:
        return None
    rule = "a finite number of at least 0"
    factor = _numbers(estimator, "penalty_factor", 1.0, rule)
    if not (np.isfinite(factor) & (factor >= 0)).all():
        raise _refusal(estimator, "penalty_factor", rule)
    return factor


def bounds(estimator: Any) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Each is None if it bounds nothing."""
    lower, upper = _bound(estimator, "lower_bounds", -np.inf), _bound(estimator, "upper_bounds", np.inf)
    if lower is not None and upper is not None and (lower > upper).any():
        at = int(np.argmax(lower > upper))
        feature = repr(estimator.feature_names_in_[at]) if hasattr(estimator, "feature_names_in_") else at
        raise ValueError(f"lower_bounds exceeds upper_bounds for feature {feature}: {lower[at]} > {upper[at]}.")
    return lower, upper


def _bound(estimator: Any, name: str, unbounded: float) -> np.ndarray | None:
    if getattr(estimator, name) is None:
        return None
    rule = f"one number, or a number ({unbounded} for no bound)"
    values = _numbers(estimator, name, unbounded, rule, may_be_one=True)
    if not (np.isfinite(values) | (values == unbounded)).all():
        raise _refusal(estimator, name, rule)
    return values if np.isfinite(values).any() else None


def _groups(estimator: Any) -> np.ndarray | None:
    """Each feature's group, numbered from 0."""
    if estimator.feature_groups is None:
        return None
    labels = _in_column_order(estimator, "feature_groups", None)
    labels = labels if isinstance(labels, list | tuple) else np.asarray(labels).tolist()
    if not isinstance(labels, list | tuple) or len(labels) != estimator.n_features_in_:
        raise _refusal(estimator, "feature_groups", "a group's name or number")
    numbers: dict[Any, int] = {}
    try:  # None, or a missing label, leaves a feature alone
        keys = (object() if label is None or label != label else label for label in labels)
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    except TypeError, ValueError:
        raise _refusal(estimator, "feature_groups", "a group's name or number") from None


def _numbers(estimator: Any, name: str, default: float, rule: str, may_be_one: bool = False) -> np.ndarray:
    given = _in_column_order(estimator, name, default)
    try:
        values = np.array(given, float)
    except TypeError, ValueError:
        raise _refusal(estimator, name, rule) from None
    if may_be_one and not values.ndim:
        return np.full(estimator.n_features_in_, values)
    if values.shape != (estimator.n_features_in_,):
        raise _refusal(estimator, name, rule)
    return values


def _in_column_order(estimator: Any, name: str, default: Any) -> Any:
    """A dict, or a pandas Series that is indexed by text, goes by the names of a data frame's columns."""
    given, columns = getattr(estimator, name), getattr(estimator, "feature_names_in_", None)
    if not isinstance(given, Mapping):
        if columns is None or not hasattr(given, "to_dict") or not isinstance(next(iter(given.index), None), str):
            return given
        given = given.to_dict()
    if columns is None:
        raise ValueError(f"{name} is a dict, so X must be a data frame with named columns when it reaches the model.")
    if unknown := sorted(map(str, given.keys() - set(columns))):
        raise ValueError(f"{name} names {listed(unknown)}, which X lacks.{suggestion(unknown[0], columns)}")
    return [given.get(column, default) for column in columns]


def _refusal(estimator: Any, name: str, rule: str) -> ValueError:
    return ValueError(f"{name} needs {rule} for each of the {estimator.n_features_in_} features.")
