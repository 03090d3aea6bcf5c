"""Checks an estimator's parameters, and turns them into what the core's solvers take."""

import inspect
import math
import os
import warnings
from collections.abc import Callable, Mapping
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ..fastcore import Settings, Stopping

Rule = tuple[Callable[[Any], bool], str]

_STREAM_ALPHA = 1e-4
# Any but its default value in one of these asks for minibatch training.
_MINIBATCH_NAMES = (
    "solver", "batch_size", "learning_rate", "schedule", "momentum", "average", "init", "shuffle", "early_stopping",
    "n_iter_no_change",
)  # fmt: skip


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
    "C": (lambda value: _real(value) and value >= 1e-100, "a number above 0 (np.inf for no penalty)"),
    "alpha": _optional(_AMOUNT),
    "l1_ratio": (lambda value: _real(value) and 0 <= value <= 1, "a number from 0 to 1"),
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
    "verbose": (lambda value: _FLAG[0](value) or (_whole(value) and value >= 0), "True, False or a level"),
}
NAMES = (*_RULES, "penalty_factor")


@cache
def _defaults(kind: type) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in inspect.signature(kind).parameters.items()}


def check_parameters(estimator: Any) -> None:
    defaults = _defaults(estimator.__class__)
    for name, value in vars(estimator).items():
        if name in _RULES and value is not defaults.get(name, _RULES) and not _RULES[name][0](value):
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {_RULES[name][1]}. Got {value!r}."
            )
    if getattr(estimator, "validation_fraction", 0.1) != 0.1 and not estimator.early_stopping:
        warnings.warn("validation_fraction has no effect without early_stopping=True.", stacklevel=3)


@cache
def _minibatch_defaults() -> dict[str, Any]:
    from .neuron import Neuron  # which imports this module

    return {name: _defaults(Neuron)[name] for name in _MINIBATCH_NAMES}


def minibatch_requests(estimator: Any) -> list[str]:
    """The parameters that ask for minibatch training."""
    names = [name for name, default in _minibatch_defaults().items() if getattr(estimator, name) != default]
    return [*names, "tol"] if estimator.tol is None else names


def penalties(estimator: Any, total_weight: float) -> tuple[float, float]:
    """The L2 and L1 coefficients."""
    return split_penalty(
        1 / estimator.C / total_weight if estimator.alpha is None else estimator.alpha, estimator.l1_ratio
    )


def split_penalty(alpha: float, l1_ratio: float) -> tuple[float, float]:
    return float(alpha) * (1 - float(l1_ratio)), float(alpha) * float(l1_ratio)


def stream_penalties(estimator: Any, default_C: float) -> tuple[float, float]:
    if estimator.alpha is not None:
        return split_penalty(estimator.alpha, estimator.l1_ratio)
    if estimator.C not in (default_C, math.inf):
        raise ValueError(
            f"partial_fit can't use C={estimator.C}: the penalty is 1 / (C × rows), and a stream's length "
            "is unknown. Set alpha to that value instead."
        )
    return split_penalty(0 if math.isinf(estimator.C) else _STREAM_ALPHA, estimator.l1_ratio)


def penalty_factor(estimator: Any) -> np.ndarray | None:
    if estimator.penalty_factor is None:
        return None
    factor = np.array(estimator.penalty_factor, float)
    if factor.shape != (estimator.n_features_in_,) or not (np.isfinite(factor) & (factor >= 0)).all():
        raise ValueError(
            f"penalty_factor needs a finite number of at least 0 for each of the {estimator.n_features_in_} features."
        )
    return factor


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
    drawn = random_state if _whole(random_state) else check_random_state(random_state).randint(1 << 62)
    return int(drawn) * 0x9E3779B97F4A7C15 % (1 << 64)  # far apart, since each epoch adds 1


@cache
def _quota() -> int:
    from joblib import cpu_count  # it knows of containers' limits, but is slow

    return cpu_count()


def thread_count(n_jobs: int | None) -> int:
    """Never more than the cores: the results are the same, and more threads would only wait for each other."""
    cores = min(_quota(), len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else _quota()
    if n_jobs is None:  # joblib sets this in its workers
        limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        n_jobs = int(limit) if limit.isdecimal() and int(limit) else cores
    return max(1, min(n_jobs, cores) if n_jobs > 0 else cores + 1 + n_jobs)
