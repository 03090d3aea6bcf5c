"""What to search for, given what the user has settled, and what came of it."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone

from ..._validation import read_targets, weigh_classes
from ...estimators import LogisticRegression
from ...estimators.settings import STRENGTHS, alpha, is_exact
from ..encoding import Encoding, TrainingSet
from ..encoding.encoding import NUMERIC_ROLES
from ..sampling import Sampling
from .path import Trials, walk
from .pilot import Pilot, Term
from .sample import draw_sample
from .text import TextPenalty, search_text

MAX_CURVED_COLUMNS = 200  # a table with more numbers gets no curves or pairs,
MAX_CURVED_CLASSES = 50  # nor does one with more classes
_BY_FEATURE = ("lower_bounds", "upper_bounds", "feature_groups")  # settings that count on which features there are
_BESIDE_THE_OBJECTIVE = ("tol", "max_iter", "warm_start", "random_state", "n_jobs", "verbose")


@dataclass
class Tuning:
    """What a search chose. It holds for any encoding of the same columns, such as a refit's."""

    alpha: float | None = None  # unless the penalty was given
    terms: list[Term] = field(default_factory=list)  # each with its features' `penalty_factor`
    losses: dict[float, float] = field(default_factory=dict)  # the mean validation loss of each alpha that was tried
    rows: int = 0  # that the search looked at
    start: tuple[np.ndarray, np.ndarray] | None = None  # weights and intercepts near the optimum
    has_open_text: bool = False  # whether n-grams get penalties of their own,
    text: TextPenalty | None = None  # which the first fit chooses, as it has them encoded

    def apply(self, encoding: Encoding, estimator: Any) -> Encoding:
        """Sets the estimator's penalty, and returns the encoding with the curves and pairs."""
        if self.alpha is not None:
            estimator.set_params(alpha=self.alpha)
        if not self.terms:
            return encoding
        extended = encoding.extended([part for part, _ in self.terms])
        parts = extended.parts[len(encoding.parts) :]
        factors = (
            np.resize(of, part.width) for part, (_, of) in zip(parts, self.terms, strict=True)
        )  # a pair's are equal
        estimator.set_params(penalty_factor=np.concatenate([np.ones(encoding.width), *factors]))
        return extended

    def apply_to_text(
        self, encoding: Encoding, estimator: Any, X: Any, y: np.ndarray, sampling: Sampling, seed: int
    ) -> dict[str, Any]:
        """Gives the n-grams their penalties, which follow these rows' labels. Returns the settings that it changed."""
        factors = np.ones(encoding.width) if estimator.penalty_factor is None else estimator.penalty_factor
        others = factors * alpha(estimator, len(y))
        if self.text is None:
            self.text = search_text(estimator, encoding, X, y, sampling, others, seed)
            if len(encoding.parts) == 1:
                self.alpha, self.losses, self.rows = self.text.alpha, self.text.losses, self.text.rows
        strength = self.alpha or 1.0
        penalties = self.text.penalties(encoding, X, y, sampling.weights, others)
        vars(estimator).update(changes := {"alpha": strength, "penalty_factor": penalties / strength})
        return changes


def search(
    data: TrainingSet, held: np.ndarray | None, encoding: Encoding, estimator: Any, linear: bool, seed: int
) -> Tuning:
    """Looks only at the rows that are not `held`. `encoding` has their linear features.

    The estimator's `class_weight` goes by the classes' positions.
    """
    settings, roles = estimator.get_params(), [column.role for column in encoding.schema]
    if encoding.kind != "table" or settings["penalty_factor"] is not None:
        return Tuning()
    is_open = "cv" not in settings and is_exact(estimator) and all(settings[name] is None for name in STRENGTHS)
    given = math.inf if is_open or "cv" in settings else alpha(estimator, len(data.y))
    is_free = not settings["standardize"] and all(settings[name] is None for name in _BY_FEATURE)
    tuning = Tuning(has_open_text=is_open and is_free and "text" in roles)
    if set(roles) == {"text"}:
        return tuning
    is_curved = (
        is_free
        and not linear
        and given > 0
        and sum(role in NUMERIC_ROLES for role in roles) <= MAX_CURVED_COLUMNS
        and len(data.classes.labels) <= MAX_CURVED_CLASSES
    )
    if not (is_open or is_curved) or (sample := draw_sample(data, encoding, held, seed)) is None:
        return tuning

    pilot, tuning.rows = Pilot(encoding, sample, estimator._threads()), len(sample.y)
    is_like_pilot = type(estimator) is LogisticRegression and _objective(settings) == _PILOTS_OBJECTIVE
    losses = pilot.choose_alpha() if is_curved or is_like_pilot else {}
    terms = pilot.find_terms() if is_curved else []
    # A penalty that was given shrinks the terms too if it is stronger than the pilot's, but never leaves them rougher.
    tuning.terms = [(part, penalties / min(pilot.alpha, given / sample.unit)) for part, penalties in terms]
    if is_open and is_like_pilot:
        tuning.alpha = pilot.alpha * sample.unit
        tuning.losses = {tried * sample.unit: loss for tried, loss in losses.items()}
        if len(sample.classes) == len(data.classes.labels):
            (coef, intercept), shifts = pilot.start(terms), np.log(sample.rates)
            tuning.start = coef, intercept - (shifts if len(coef) > 1 else shifts[-1] - shifts[0])
    elif is_open:
        trial, y = clone(estimator), sample.y if sample.y.ndim == 2 else sample.classes[sample.y]
        targets = read_targets(y, sample.weights * sample.unit, len(y), "multilabel")
        weights = weigh_classes(targets, trial.class_weight).weights
        assert weights is not None
        tuning.apply(pilot.encoding, trial.set_params(class_weight=None))
        trials = Trials(trial, pilot.features(terms), sample.y, weights, sample.folds)
        tuning.alpha, tuning.losses = walk(trials, pilot.alpha * sample.unit)
    return tuning


def _objective(settings: dict[str, Any]) -> dict[str, str]:
    return {name: repr(value) for name, value in settings.items() if name not in _BESIDE_THE_OBJECTIVE}


_PILOTS_OBJECTIVE = _objective(LogisticRegression().get_params())
