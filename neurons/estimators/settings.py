"""Checks an estimator's parameters, and turns them into what the core's solvers take."""

import inspect
import math
import warnings
from collections.abc import Callable, Mapping
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ..fastcore import Penalty, Settings, Stopping
from .per_feature import EXACT_ONLY, penalty_factor

Rule = tuple[Callable[[Any], bool], str]

_STREAM_DECAY = 1e-4
_ADAPTIVE_STREAM_DECAY = 1e-5  # Adam's steps would magnify a stronger one where a word's gradient is small
STRENGTHS = ("C", "alpha", "weight_decay")  # three ways to state one thing
# Any other value in one of these asks for minibatch training.
_EXACT_VALUES = {
    "solver": "auto", "batch_size": None, "learning_rate": None, "schedule": None, "momentum": None, "average": False,
    "init": "zeros", "shuffle": True, "early_stopping": False, "n_iter_no_change": 5,
}  # fmt: skip


def _real(value: Any) -> bool:
    return type(value) in (float, int) or (isinstance(value, Real) and not isinstance(value, bool))


def _whole(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def _is_weighting(value: Any) -> bool:
    return isinstance(value, Mapping) and all(map(_real, value.values()))


def _one_of(*choices: str) -> Rule:
    return lambda value: isinstance(value, str) and value in choices, " or ".join(map(repr, choices))


def _optional(rule: Rule) -> Rule:
    return lambda value: value is None or rule[0](value), f"{rule[1]}, or None"


_FLAG: Rule = (lambda value: isinstance(value, bool | np.bool_), "True or False")
_COUNT: Rule = (lambda value: _whole(value) and 1 <= value < 1 << 62, "a whole number of at least 1")
_AMOUNT: Rule = (lambda value: _real(value) and 0 <= value < math.inf, "a finite number of at least 0")
_RULES: dict[str, Rule] = {
    "C": _optional((lambda value: _real(value) and value >= 1e-100, "a number above 0 (np.inf for no penalty)")),
    "alpha": _optional(_AMOUNT),
    "weight_decay": _optional(_AMOUNT),
    "l1_ratio": (lambda value: _real(value) and 0 <= value <= 1, "a number from 0 to 1"),
    "standardize": _FLAG,
    "fit_intercept": _FLAG,
    "class_weight": _optional(
        (lambda value: _one_of("balanced")[0](value) or _is_weighting(value), "'balanced' or a dict of numbers")
    ),
    "solver": _one_of("auto", "sgd", "adam"),
    "tol": _optional(_AMOUNT),
    "max_iter": _COUNT,
    "batch_size": _optional(_COUNT),
    "learning_rate": _optional(
        (
            lambda value: 0 < value < math.inf if _real(value) else _one_of("auto")[0](value),
            "a number above 0 or 'auto'",
        )
    ),
    "schedule": _optional(_one_of("constant", "invsqrt", "cosine")),
    "momentum": _optional((lambda value: _real(value) and 0 <= value < 1, "a number of at least 0 and below 1")),
    "average": (
        lambda value: _FLAG[0](value) or (_whole(value) and 0 <= value < 1 << 62),
        "True, False or a number of rows",
    ),
    "init": _one_of("zeros", "random"),
    "shuffle": _FLAG,
    "early_stopping": _FLAG,
    "validation_fraction": (lambda value: _real(value) and 0 < value < 1, "a number between 0 and 1"),
    "n_iter_no_change": _COUNT,
    "warm_start": _FLAG,
    "random_state": _optional(
        (
            lambda value: value >= 0 if _whole(value) else isinstance(value, np.random.RandomState),
            "a seed or a RandomState",
        )
    ),
    "n_jobs": _optional((lambda value: _whole(value) and value != 0, "a whole number other than 0")),
    "rule": _one_of("best", "1se"),
    "verbose": (lambda value: _FLAG[0](value) or (_whole(value) and value >= 0), "True, False or a level"),
}
NAMES = (*_RULES.keys() - {"rule"}, "penalty_factor")


@cache
def _defaults(kind: type) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in inspect.signature(kind).parameters.items()}


def check_parameters(estimator: Any, owner: str | None = None) -> None:
    """`owner` is who took them, if not the estimator."""
    defaults = _defaults(estimator.__class__)
    for name, value in vars(estimator).items():
        if name in _RULES and value is not defaults.get(name, _RULES) and not _RULES[name][0](value):
            raise refusal(name, owner or type(estimator).__name__, _RULES[name][1], value)
    if len(given := [name for name in STRENGTHS if getattr(estimator, name, None) is not None]) > 1:
        raise ValueError(f"{' and '.join(given)} each set the penalty's strength: give only one, not both.")
    if given == ["alpha"] and not is_exact(estimator):
        raise _ambiguous_alpha(estimator.alpha)
    if getattr(estimator, "validation_fraction", 0.1) != 0.1 and not estimator.early_stopping:
        warnings.warn("validation_fraction has no effect without early_stopping=True.", stacklevel=3)
    if estimator.feature_groups is not None and getattr(estimator, "l1_ratio", None) == 0:
        warnings.warn("feature_groups has no effect on the L2 penalty: give an l1_ratio above 0.", stacklevel=3)


def require_tolerance(tol: float | None, owner: str) -> None:
    if tol is None:
        raise refusal("tol", owner, "a number, as its fits are exact", tol)


def refusal(name: str, owner: str, rule: str, value: Any) -> ValueError:
    return ValueError(f"The {name!r} parameter of {owner} must be {rule}. Got {value!r}.")


def _ambiguous_alpha(alpha: float) -> ValueError:
    return ValueError(
        f"alpha={alpha} is ambiguous in a minibatch fit, partial_fit or a Perceptron: scikit-learn's "
        "LogisticRegression means 1 / C by it, and its SGD classes the penalty on the mean loss. "
        f"For the latter, give weight_decay={alpha}. For the former, give C = 1 / alpha."
    )


def minibatch_requests(estimator: Any) -> list[str]:
    """The parameters that ask for minibatch training."""
    names = [name for name, value in _EXACT_VALUES.items() if getattr(estimator, name) != value]
    if names == ["n_iter_no_change"] and exact_only_setting(estimator):  # scikit-learn's checks set it on any model
        names = []
    return [*names, "tol"] if estimator.tol is None else names


class NeedsExactFit(ValueError, AttributeError):
    """Also an AttributeError, by which scikit-learn's tools learn that a model has no `partial_fit`."""


def exact_only_setting(estimator: Any) -> str | None:
    """The first that is given."""
    if estimator.standardize:
        return "standardize"
    for name in EXACT_ONLY[1:]:
        if getattr(estimator, name) is not None:
            return name
    return None


def needs_exact_fit(estimator: Any, name: str) -> NeedsExactFit:
    if estimator._loss_and_outputs(2)[0].mistake_driven:
        cause = f"a {type(estimator).__name__} has none: use LinearSVC or LogisticRegression"
    elif requests := minibatch_requests(estimator):
        cause = f"{', '.join(f'{key}={getattr(estimator, key)!r}' for key in requests)} asks for minibatches"
    else:
        cause = "partial_fit takes minibatches: use fit"
    return NeedsExactFit(f"{name} needs an exact fit, but {cause}.")


def is_exact(estimator: Any) -> bool:
    """Whether `fit` finds the optimum, as opposed to training by minibatches."""
    if not hasattr(estimator, "solver"):  # a cross-validation
        return True
    return bool(estimator._loss_and_outputs(2)[0].curvature) and not minibatch_requests(estimator)


def alpha(estimator: Any, total_weight: float) -> float:
    """The penalty's coefficient beside the summed loss, however it was given."""
    if estimator.weight_decay is not None:
        return float(estimator.weight_decay) * total_weight
    return 1 / float(estimator.C or estimator._default_C) if estimator.alpha is None else float(estimator.alpha)


def penalties(estimator: Any, total_weight: float) -> tuple[float, float]:
    """The L2 and L1 coefficients beside the mean loss."""
    decay = estimator.weight_decay
    return split_penalty(alpha(estimator, total_weight) / total_weight if decay is None else decay, estimator.l1_ratio)


def with_strength(shape: Penalty, alpha: float, l1_ratio: float) -> Penalty:
    l2, l1 = split_penalty(alpha, l1_ratio)
    return shape.at(l1, l2)


def split_penalty(strength: float, l1_ratio: float) -> tuple[float, float]:
    return float(strength) * (1 - float(l1_ratio)), float(strength) * float(l1_ratio)


def stream_settings(estimator: Any, is_sparse: bool) -> Settings:
    """In one pass of SGD a rare word hardly moves, so sparse rows get a rate for each weight, unless told otherwise."""
    is_open = estimator.solver == "auto" and estimator.learning_rate in (None, "auto") and estimator.momentum is None
    if is_sparse and is_open and not estimator._loss_and_outputs(2)[0].mistake_driven:
        return minibatch_settings(estimator, *_stream_penalties(estimator, _ADAPTIVE_STREAM_DECAY))._replace(
            rule="adam"
        )
    return minibatch_settings(estimator, *_stream_penalties(estimator, _STREAM_DECAY))


def _stream_penalties(estimator: Any, default: float) -> tuple[float, float]:
    if estimator.alpha is not None:
        raise _ambiguous_alpha(estimator.alpha)
    if estimator.weight_decay is not None:
        return split_penalty(estimator.weight_decay, estimator.l1_ratio)
    C = estimator.C or estimator._default_C
    if C not in (estimator._default_C, math.inf):
        raise ValueError(
            f"partial_fit can't use C={C}: the penalty is 1 / (C × rows), and a stream's length "
            "is unknown. Set weight_decay to that value instead."
        )
    return split_penalty(0 if math.isinf(C) else default, estimator.l1_ratio)


def minibatch_settings(estimator: Any, l2: float, l1: float) -> Settings:
    rate = None if estimator.learning_rate in (None, "auto") else float(estimator.learning_rate)
    adam = estimator.solver == "adam"
    momentum = (0.9 if adam else 0.0) if estimator.momentum is None else float(estimator.momentum)
    return Settings(
        rule="adam" if adam else "momentum" if momentum else "sgd",
        batch_size=estimator.batch_size or 32,
        rate=rate,
        schedule=estimator.schedule or ("invsqrt" if rate is None else "constant"),
        momentum=momentum,
        l2=l2,
        l1=l1,
        factor=penalty_factor(estimator),
        fit_intercept=estimator.fit_intercept,
        shuffle=estimator.shuffle,
        average_from=int(estimator.average) if estimator.average else -1,
    )


def stopping(estimator: Any) -> Stopping:
    return Stopping(estimator.max_iter, estimator.tol, estimator.n_iter_no_change, estimator.early_stopping)


def draw_seed(random_state: Any) -> int:
    drawn = random_state if _whole(random_state) else check_random_state(random_state).randint(1 << 62, dtype=np.int64)
    return int(drawn) * 0x9E3779B97F4A7C15 % (1 << 64)  # far apart, since each epoch adds 1
