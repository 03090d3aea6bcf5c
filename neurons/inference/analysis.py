"""From a fit and its rows to a `Summary`, or to the reason why its figures would be invalid."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._validation import Targets, class_totals
from ..errors import InputError, counted, listed, quoted, suggestion
from ..fastcore import NotFiniteError, serial_blas
from . import sandwich
from .conditioning import conditioned, is_well_conditioned
from .likelihood import Likelihood, contrasts_of
from .margins import average_effects, find_levels
from .maximum import Estimate, firth, maximum_likelihood
from .separation import runaway_direction, separation_error
from .summary import Estimates, Summary

_MOST_PARAMETERS = 8192  # their covariance takes 512 MB
_SAME_LOSS = {8: 1e-7, 4: 1e-5, 2: 1e-5}  # by the bytes of X's entries
_NEAR_OPTIMUM = 1e-3


class Fit(NamedTuple):
    """A model, and what it remembers of its rows. Their order does not matter, and the fit pays nothing for it."""

    coef: np.ndarray
    intercept: np.ndarray
    fit_intercept: bool
    loss: float | None  # the mean, at these weights
    total_weight: float | None


@dataclass(frozen=True)
class Request:
    """The options of the estimators' `summary`, which explains them."""

    names: list[str]
    robust: bool
    clusters: Any
    survey: bool
    firth: bool
    reference: Any
    term_groups: Mapping[str, Sequence[str]] | None
    marginal_effects: bool
    confidence: float

    def __post_init__(self) -> None:
        for name in ("robust", "survey", "firth", "marginal_effects"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} must be True or False. Got {value!r} instead.")
        if not (isinstance(self.confidence, Real) and 0 < self.confidence < 1):
            raise InputError(f"confidence must lie between 0 and 1, such as 0.95. Got {self.confidence!r} instead.")
        if self.firth and self.is_sandwich:
            raise InputError(
                "Firth's estimates have only classical errors: where classes are separable, the residuals are near 0, "
                "and robust, cluster or survey errors would be far too small."
            )

    @property
    def is_sandwich(self) -> bool:
        return bool(self.robust or self.survey or self.clusters is not None)


@np.errstate(all="ignore")
def summarise(
    fit: Fit, X: Any, targets: Targets, offsets: np.ndarray | None, request: Request, threads: int
) -> Summary:
    """Raises `NotFiniteError` if X holds NaN, infinity or values too large to square."""
    terms = ["intercept"] * fit.fit_intercept + request.names
    groups = _read_groups(request, int(fit.fit_intercept))
    clusters = None if request.clusters is None else sandwich.read_clusters(request.clusters, X.shape[0])
    _require_estimable(targets, len(terms), request)
    total_weight = X.shape[0] if targets.weights is None else float(targets.weights.sum())
    if fit.total_weight is not None and not math.isclose(total_weight, fit.total_weight, rel_tol=1e-9):
        raise _other_rows(f"Their total weight is {total_weight:,.10g}, and the fit's was {fit.total_weight:,.10g}")

    start = contrasts_of(fit.coef, fit.intercept, fit.fit_intercept)
    order = _reference_first(targets.classes, request.reference)
    targets, start = _reordered(targets, order), _against(order, start)
    if offsets is not None:
        offsets = _against(order, contrasts_of(offsets.T, offsets[0], False)).T
    observations, weights = total_weight, targets.weights
    if request.survey and weights is not None:
        observations = int(np.count_nonzero(weights))
        weights = weights * (observations / total_weight)
    given = Likelihood(X, targets.values, weights, len(targets.classes), bool(fit.fit_intercept), threads, offsets)
    with serial_blas():
        likelihood, basis, estimate = _estimate(given, start, fit, request, targets.classes)
        covariance, cluster_count = _covariance(likelihood, estimate, request, clusters)
        margins = None
        if request.marginal_effects:
            levels = find_levels(given, groups.values())
            full_basis = np.eye(len(terms)) if basis is None else basis
            effects, jacobian = average_effects(likelihood, estimate.contrasts, full_basis, levels)
            if len(effects) == 2:  # the first class's effects are the second's, negated
                effects, jacobian = effects[1:], jacobian[len(jacobian) // 2 :]
            shown = targets.classes[-len(effects) :]
            spread = jacobian @ covariance @ jacobian.T
            margins = Estimates(request.names, shown, _by_term(effects), spread, request.confidence)
        contrasts = estimate.contrasts
        if basis is not None:
            each_class = np.kron(np.eye(len(contrasts)), basis)
            contrasts, covariance = contrasts @ basis.T, each_class @ covariance @ each_class.T
    return Summary(
        terms,
        targets.classes,
        _by_term(contrasts),
        covariance,
        request.confidence,
        log_likelihood=-estimate.loss,
        null_log_likelihood=-likelihood.null_loss(),
        observations=observations,
        has_intercept=bool(fit.fit_intercept),
        weights=None if weights is None else "sampling" if request.survey else "frequency",
        robust=request.is_sandwich,
        survey=bool(request.survey),
        clusters=cluster_count,
        firth=bool(request.firth),
        term_groups={name: [terms[at] for at in group] for name, group in groups.items()},
        marginal_effects=margins,
    )


def _estimate(
    given: Likelihood, start: np.ndarray, fit: Fit, request: Request, classes: np.ndarray
) -> tuple[Likelihood, np.ndarray | None, Estimate]:
    """The likelihood on well-conditioned terms, their basis, and the estimate in them."""
    at_start, total_weight = given.derivatives(start), given.row_weights.sum()
    if not (np.isfinite(at_start.loss) and np.isfinite(at_start.hessian).all()):
        raise NotFiniteError
    loss = at_start.loss / total_weight
    # Large weights on large columns cancel, and leave their rounding in the scores.
    rounding = 1e-9 + 1e-13 * np.abs(fit.intercept).max()
    same = _SAME_LOSS[given.X.dtype.itemsize]
    if fit.loss is not None and not math.isclose(loss, fit.loss, rel_tol=same, abs_tol=rounding):
        raise _other_rows(f"The model's mean loss on them is {loss:.8g}, and in its fit it was {fit.loss:.8g}")

    likelihood, basis = given, None
    # A block of the Hessian is a weighted Gram matrix, so it can clear the columns without a pass of their own.
    if not is_well_conditioned(at_start.hessian[: given.terms, : given.terms]):
        likelihood, basis = conditioned(given, request.names)
    if request.firth:
        return likelihood, basis, firth(likelihood)
    if basis is None:
        estimate = maximum_likelihood(likelihood, start, at_start)
    else:
        estimate = maximum_likelihood(likelihood, np.linalg.solve(basis, start.T).T)
    # The rounding in replaced columns can make separable classes overlap, which leaves a false, flat maximum.
    if not estimate.exists or (basis is not None and not is_well_conditioned(estimate.hessian)):
        direction = runaway_direction(likelihood, estimate)
        raise separation_error(direction if basis is None else direction @ basis.T, given.X, request.names, classes)
    if fit.loss is None and at_start.loss > (1 + _NEAR_OPTIMUM) * estimate.loss:
        raise InputError(
            "The model is not the best fit to these rows, so a summary would describe another model. "
            "Fit it to them exactly, with no minibatch settings."
        )
    return likelihood, basis, estimate


def _covariance(
    likelihood: Likelihood, estimate: Estimate, request: Request, clusters: np.ndarray | None
) -> tuple[np.ndarray, int | None]:
    """And the number of clusters."""
    bread, contrasts = estimate.covariance(), estimate.contrasts
    if not request.is_sandwich:
        return bread, None
    if clusters is None and not request.survey:
        return bread @ sandwich.of_observations(likelihood, contrasts) @ bread, None
    units = np.arange(len(likelihood.y)) if clusters is None else clusters
    count = int(np.count_nonzero(np.bincount(units, likelihood.row_weights)))
    if count < 2:
        raise InputError("Cluster-robust errors need at least 2 clusters, and some dozens to be trusted.")
    correction = count / (count - 1)  # as in R's survey package
    if not request.survey:  # as in statsmodels
        if (observations := likelihood.row_weights.sum()) <= contrasts.size:
            raise InputError("There are no more observations than estimates. For sampling weights, give survey=True.")
        correction *= (observations - 1) / (observations - contrasts.size)
    filling = correction * sandwich.of_clusters(likelihood, contrasts, units)
    return bread @ filling @ bread, None if clusters is None else count


def _reference_first(classes: np.ndarray, reference: Any) -> np.ndarray:
    """An order of the classes."""
    labels = classes.tolist()
    if reference is not None and reference not in labels:
        raise InputError(f"The reference {reference!r} is not among the classes {labels}.")
    first = 0 if reference is None else labels.index(reference)
    return np.append(first, np.delete(np.arange(len(labels)), first))


def _reordered(targets: Targets, order: np.ndarray) -> Targets:
    if not order[0]:
        return targets
    y = targets.values[:, order] if targets.values.ndim == 2 else order.argsort().astype(np.int32)[targets.values]
    return Targets(targets.classes[order], y, targets.weights)


def _against(order: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
    """The contrasts with the first class in this order."""
    parameters = np.vstack([np.zeros(contrasts.shape[1]), contrasts])[order]
    return parameters[1:] - parameters[0]


def _read_groups(request: Request, first: int) -> dict[str, list[int]]:
    """Each group's terms, by number."""
    places = {name: first + column for column, name in enumerate(request.names)}
    if not isinstance(groups := request.term_groups or {}, Mapping):
        raise InputError(f"term_groups must be a dict of lists of column names. Got {groups!r} instead.")
    for group, names in groups.items():
        if isinstance(names, str) or not len(names):
            raise InputError(f"term_groups needs a list of column names for {group!r}. Got {names!r} instead.")
        if unknown := [str(name) for name in names if name not in places]:
            hint = suggestion(unknown[0], places)
            raise InputError(f"The group {quoted(str(group))} names {listed(unknown)}, which X lacks.{hint}")
    return {str(group): sorted({places[name] for name in names}) for group, names in groups.items()}


def _require_estimable(targets: Targets, terms: int, request: Request) -> None:
    if request.survey and targets.values.ndim == 2:
        raise InputError("survey=True needs a row for each respondent, with one class in y.")
    if absent := targets.classes[class_totals(targets) == 0].tolist():
        raise InputError(
            f"There are no valid standard errors: y has no rows, with any weight, of the classes {absent}."
        )
    rows = len(targets.values) if targets.weights is None else int(np.count_nonzero(targets.weights))
    if terms > rows:
        raise InputError(
            f"There are no valid standard errors: {counted(terms, 'term')} in {counted(rows, 'row')} must be collinear."
        )
    if (parameters := terms * (len(targets.classes) - 1)) > _MOST_PARAMETERS:
        raise InputError(f"A summary can hold {_MOST_PARAMETERS:,} estimates, but this model has {parameters:,}.")


def _other_rows(evidence: str) -> InputError:
    return InputError(
        f"These are not the rows and weights that the model was fitted on. {evidence}. "
        "Pass the same X, y, sample_weight and offset as to fit, or fit again."
    )


def _by_term(by_class: np.ndarray) -> np.ndarray:
    return by_class[0] if len(by_class) == 1 else by_class.T
