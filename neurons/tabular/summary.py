"""A statistician's table from raw columns: complete rows, reference levels, and a joint test for each column."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from ..errors import InputError, counted, listed, quoted
from ..estimators.settings import STRENGTHS
from .encoding import Choices, Classes, TrainingSet
from .model import Model
from .sampling import Sampling
from .spool import BatchSpool
from .values import Words, canonical
lazy from ..inference import Summary

_MANY_TERMS = 30


@dataclass(frozen=True)
class SummaryOptions:
    """What kind of summary `train` is to give. Weights, clusters and reference levels are among the `Choices`.

    Parameters
    ----------
    survey : bool, default False
        The weights are sampling weights, whose scale moves nothing. Otherwise they count a row's repeats.
    firth : bool, default False
        Firth's estimates, which are finite even if classes are separable. They become the model's weights.
    robust : bool, default False
        Sandwich (HC0) errors.
    marginal_effects : bool, default False
        Adds the average effects on the probabilities.

    Examples
    --------
    >>> import neurons
    >>> rows = [{"dose": dose, "cured": dose > 2} for dose in range(6)]
    >>> neurons.train(rows, summary=neurons.SummaryOptions(firth=True)).summary.estimate.round(1)
    array([-2.8,  1.1])
    """

    survey: bool = False
    firth: bool = False
    robust: bool = False
    marginal_effects: bool = False


def check_summary(options: SummaryOptions | None, choices: Choices) -> None:
    """Refuses what only a summary uses, where there is none, and what it cannot use."""
    if options is None and choices.clusters is not None:
        raise InputError("--clusters changes only standard errors, so it needs --summary. To split, give --split-by.")
    if options is not None and choices.split_by is not None:
        raise InputError("--summary uses all rows, so it takes no --split-by. For related rows, give --clusters.")
    if options is not None and choices.text:
        raise InputError("--summary cannot give standard errors for the words of a text, so it takes no --text.")
    if options is not None and options.survey and choices.weight is None:
        raise InputError("--survey says what the weights mean, so it needs --weight COLUMN.")


def unpenalised(estimator: Any) -> Any:
    """A copy with no penalty, unless it was given one, which its summary will refuse."""
    if not hasattr(estimator, "summary"):
        raise InputError(f"A summary needs LogisticRegression or SoftmaxRegression, not {type(estimator).__name__}.")
    is_given = any(getattr(estimator, name) is not None for name in STRENGTHS)
    return estimator if is_given else clone(estimator).set_params(C=np.inf)


def complete_rows(data: TrainingSet) -> tuple[TrainingSet, int]:
    """The rows that lack no value, and the number of the others. To fill gaps in would fake or hide effects."""
    if data.classes.is_multilabel:
        raise InputError("A summary needs one label in each row.")
    roles, sampling = data.roles, data.sampling
    roles.dropped |= dict.fromkeys(roles.having("text"), "free text, which a summary cannot use")
    roles.columns = [column for column in roles.columns if column.role != "text"]
    design = {data.choices.weight: sampling.weights, data.choices.clusters: sampling.clusters}
    batches, is_complete, end = BatchSpool(data.source.is_in_memory, rounds=False), np.ones(len(data.y), bool), 0
    gaps: Counter[str] = Counter()
    for batch in data.batches if data.source.kind != "svmlight" else ():
        start, end = end, end + len(batch)
        values = {column.name: canonical(batch, column) for column in roles.columns}
        values |= {name: array[start:end] for name, array in design.items() if name and array is not None}
        if batch.matrix is not None:
            values |= {f"column{at + 1}": column for at, column in enumerate(batch.matrix.T)}
        for name, cells in values.items():
            is_missing = cells.codes < 0 if isinstance(cells, Words) else np.isnan(cells)
            is_complete[start:end] &= ~is_missing
            gaps[name] += int(is_missing.sum())
        batches.append(batch.take(is_complete[start:end]))
    if is_complete.all():
        return data, 0
    causes = ", ".join(f"{quoted(name)} in {count:,}" for name, count in (+gaps).most_common(8))
    causes += f" and {len(+gaps) - 8:,} more columns" * (len(+gaps) > 8)
    present, y = np.unique(data.y[is_complete], return_inverse=True)
    if len(present) < 2:
        left = "The complete rows are all of one class" if len(present) else "No row is complete"
        raise InputError(f"{left}, and a summary uses no others. Values are missing for {causes}. Use --drop COLUMN.")
    incomplete, classes = len(data.y) - len(y), Classes([data.classes.labels[at] for at in present])
    classes.notes = [
        *data.classes.notes,
        f"Left out {incomplete:,} of {counted(len(data.y), 'row')} for missing values: {causes}.",
    ]
    if lost := [label for label in data.classes.labels if label not in classes.labels]:
        classes.notes.append(f"No complete row has the class {listed(lost)}.")
    sampling = sampling.take(is_complete)
    return replace(data, batches=batches, classes=classes, y=y.astype(np.int16), sampling=sampling), incomplete


def summarise(
    model: Model, X: Any, y: np.ndarray, sampling: Sampling, options: SummaryOptions, notes: list[str]
) -> Summary:
    """Of a model that was fitted on these rows. Firth's estimates take the place of its weights.

    A refusal ends with the `notes` on the rows, since no report will follow.
    """
    estimator, names = model.estimator, model.encoding.feature_names()
    terms, features = model.encoding.terms()
    groups = {term: [names[at] for at in np.flatnonzero(features == number)] for number, term in enumerate(terms)}
    roles = {column.name: column.role for column in model.encoding.schema}
    groups = {term: group for term, group in groups.items() if len(group) > (roles.get(term) != "category")}
    labels, estimator.classes_ = estimator.classes_, np.arange(len(model.classes))  # the labels are not sorted as text
    try:
        summary = estimator.summary(
            X, y, sampling.weights, clusters=sampling.clusters, term_groups=groups, feature_names=names, **vars(options)
        )
    except InputError as error:
        raise InputError(" ".join([str(error), *notes, *_widest(groups)])) from None
    finally:
        estimator.classes_ = labels
    if options.firth:
        _adopt(estimator, summary)
    effects = summary.marginal_effects
    effects = effects and replace(effects, classes=labels[effects.classes])
    return replace(summary, classes=labels, marginal_effects=effects)


def _widest(groups: dict[str, list[str]]) -> list[str]:
    wide = sorted((name for name in groups if len(groups[name]) > _MANY_TERMS), key=lambda name: -len(groups[name]))
    return [f"Column {quoted(name)} makes {len(groups[name]):,} terms: consider --drop." for name in wide[:3]]


def _adopt(estimator: Any, summary: Summary) -> None:
    weights = np.atleast_2d(summary.estimate.T)
    if len(estimator.coef_) > len(weights):  # a row for each class, the reference too
        weights = np.vstack([np.zeros(weights.shape[1]), weights])
        weights -= weights.mean(axis=0)
    estimator.coef_ = weights[:, int(summary.has_intercept) :].copy()
    estimator.intercept_, estimator.loss_ = weights[:, 0] * summary.has_intercept, None
