"""From a fitted model and its rows to a `Summary`, or to the reason why its figures would be invalid."""

from numbers import Real
from typing import Any

import numpy as np

from .._validation import Targets, check_features, class_totals, explain_not_finite
from ..errors import InputError, counted, listed, quoted
from ..estimators import settings
from ..estimators.neuron import Neuron
from ..fastcore import CollinearError, DegenerateError, NotFiniteError, SeparableError, Solution, maximum_likelihood
from .summary import Summary

_MOST_PARAMETERS = 8192  # their covariance takes 512 MB


def summarise(
    model: Neuron, X: Any, y: Any, sample_weight: Any, robust: bool, confidence: float, feature_names: Any
) -> Summary:
    model._require_fitted()
    if not isinstance(robust, bool | np.bool_):
        raise InputError(f"robust must be True or False. Got {robust!r} instead.")
    if not (isinstance(confidence, Real) and 0 < confidence < 1):
        raise InputError(f"confidence must lie between 0 and 1, such as 0.95. Got {confidence!r} instead.")
    _require_plain_likelihood(model)
    X = check_features(model, X, reset=False)
    names = model._feature_names(feature_names)
    terms = ["intercept", *names] if model.fit_intercept else names
    targets = model._read_known_targets(y, sample_weight, X.shape[0])
    _require_estimable(targets, len(terms))
    loss, data = model._describe(X, targets)
    coef, intercept = model._parameters()
    start = Solution(coef.astype(float), intercept)
    try:
        fit = maximum_likelihood(data, loss, model.fit_intercept, start, model._threads(), robust=robust)
    except NotFiniteError:
        explain_not_finite(model, X)
        raise InputError("X holds values too large to square: scale them down.") from None
    except DegenerateError as error:
        raise InputError(f"There are no valid standard errors: {_reason(error, names, targets.classes)}") from None
    estimate = fit.contrasts[0] if len(fit.contrasts) == 1 else fit.contrasts.T
    return Summary(
        terms, targets.classes, estimate, fit.covariance, fit.log_likelihood, data.total_weight, confidence, robust
    )


def _require_plain_likelihood(model: Neuron) -> None:
    settings.check_parameters(model)
    factor = settings.penalty_factor(model)
    if any(settings.penalties(model, 1)) and (factor is None or factor.any()):
        name = next((name for name in settings.STRENGTHS if getattr(model, name) is not None), "C")
        setting, remedy = f"{name}={getattr(model, name) or 1.0}", "C=np.inf" if name == "C" else f"{name}=0"
        raise InputError(
            f"There are no valid standard errors for a penalised fit ({setting}): the penalty biases the estimates "
            f"towards 0. Fit with {remedy}."
        )
    if model.class_weight is not None:
        raise InputError(
            "There are no valid standard errors for a fit with class_weight, which counts rows that were never "
            "observed. Fit without it. If rows do stand for repeats, give their counts as sample_weight."
        )
    if model.multilabel_:
        raise InputError("A multilabel model is a separate model for each label: fit and summarise one at a time.")


def _require_estimable(targets: Targets, terms: int) -> None:
    absent = targets.classes[class_totals(targets) == 0].tolist()
    if absent:
        raise InputError(
            f"There are no valid standard errors: y has no rows, with any weight, of the classes {absent}."
        )
    rows = len(targets.values) if targets.weights is None else int(np.count_nonzero(targets.weights))
    if terms > rows:
        raise InputError(
            f"There are no valid standard errors: {counted(terms, 'term')} in {counted(rows, 'row')} must be collinear."
        )
    parameters = terms * (len(targets.classes) - 1)
    if parameters > _MOST_PARAMETERS:
        raise InputError(f"A summary can hold {_MOST_PARAMETERS:,} estimates, but this model has {parameters:,}.")


def _reason(error: DegenerateError, names: list[str], classes: np.ndarray) -> str:
    if isinstance(error, CollinearError):
        column = quoted(names[error.column])
        if not error.others:
            state = "is constant, and so collinear with the intercept" if error.with_intercept else "is always 0"
            return f"column {column} {state}. Drop it."
        others = listed(names[j] for j in error.others) + " and the intercept" * error.with_intercept
        return f"column {column} is collinear with {others}, so their effects can't be told apart. Drop one column."
    if isinstance(error, SeparableError):
        who = "the classes are" if len(classes) == 2 else f"class {classes.tolist()[error.loner]!r} is"
        return (
            f"{who} separable, in all rows or in some, chiefly by {listed(names[j] for j in error.columns)}, so the "
            "estimates grow without limit. Drop such columns, or merge rare categories or classes."
        )
    return (
        "rounding error hides the maximum of the likelihood. Columns are nearly collinear, or classes nearly separable."
    )
