"""Logistic fits to the sample. Two of them are enough to find the curves and pairs of any estimator."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...fastcore import Solution
from ..encoding import Encoding
from ..encoding.blocks import compact_matrix
from ..encoding.curves import Curve
from ..encoding.encoding import NUMERIC_ROLES, WORDY_PARTS
from ..encoding.pairs import Pair
from .interactions import candidate_axes, find_pairs
from .path import choose_alpha, walk
from .quick import QuickFits, QuickTrials
from .residuals import Residuals
from .sample import Sample
from .smoothing import Smoother

type Term = tuple[Curve | Pair, np.ndarray]  # with a penalty for each of its features

_FIRST_ALPHA = 2.0
_LEAST_CURVE_SHARE = 1e-4  # of the loss: a term that gains less is not worth its time
_LEAST_PAIR_SHARE = 1e-3
_DECISIVE = 1 / 3  # curves that leave less of the linear fit's loss are smoothed by validation
_LEAST_STIFFNESS = 1 / 64


class Pilot:
    """It leaves out any text. Its penalties go with the sample's weights."""

    def __init__(self, encoding: Encoding, sample: Sample, threads: int) -> None:
        self.sample, self.alpha = sample, _FIRST_ALPHA
        self._rows = sample.y, sample.weights, threads
        self.encoding = replace(encoding, parts=[part for part in encoding.parts if not isinstance(part, WORDY_PARTS)])
        self._blocks = [part.transform(sample.batch) for part in self.encoding.parts]
        self._linear = compact_matrix(self._blocks)
        self._coefs: dict[str | None, np.ndarray] = {}  # of the last fit: the linear features', and each curve's

    def choose_alpha(self) -> dict[float, float]:
        """For the linear features. Returns the mean validation loss of each that it tried."""
        trials = QuickTrials(self._linear, *self._rows, self.sample.folds)
        self.alpha, losses = walk(trials, _FIRST_ALPHA)
        self._remember(trials.fits[0].last, [])
        return losses

    def find_terms(self) -> list[Term]:
        sample, (curves, residuals, loss) = self.sample, self._find_curves()
        axes = candidate_axes(self.encoding, sample.batch, self._by_weight(), residuals.outputs)
        terms: list[Term] = [*curves, *find_pairs(axes, residuals, sample.folds, _LEAST_PAIR_SHARE * loss)]
        # The marginal likelihood takes rows as independent. In groups they are not: a term could learn each group.
        return self._validated(terms, 2, least=1) if terms and sample.has_keys else terms

    def _find_curves(self) -> tuple[list[Term], Residuals, float]:
        """They are smoothed twice: first each by itself, and then with the others in the fit."""
        names = [column.name for column in self.encoding.schema if column.role in NUMERIC_ROLES]
        smoothers = [smoother for name in names if (smoother := Smoother.of(name, self.sample.batch.columns[name]))]
        residuals, linear_loss = self._fit([])
        curves = [term for each in smoothers if (term := each.smooth(residuals, _LEAST_CURVE_SHARE * linear_loss))]
        if not curves:
            return [], residuals, linear_loss
        residuals, loss = self._fit(curves)
        if loss < _DECISIVE * linear_loss:  # rows that it is sure of have no curvature, so would say it needs no curves
            terms = self._validated(curves, 1, _LEAST_STIFFNESS)
            return terms, *self._fit(terms)
        heights = {curve.column: curve.heights(self._coefs[curve.column]) for curve, _ in curves}
        least = _LEAST_CURVE_SHARE * loss
        smoothed = (each.smooth(residuals, least, heights.get(each.column)) for each in smoothers)
        # For the same reason, the less loss is left, the more the marginal likelihood overstates their penalties.
        return [(curve, of * (loss / linear_loss)) for curve, of in filter(None, smoothed)], residuals, loss

    def features(self, terms: Sequence[Term]) -> Any:
        blocks = [part.transform(self.sample.batch) for part, _ in terms]
        return compact_matrix(self._blocks + blocks) if terms else self._linear

    def start(self, terms: Sequence[Term]) -> tuple[np.ndarray, np.ndarray]:
        """The last fit's weights and intercepts, laid out for these terms."""
        runs = [self._coefs[None]]
        for part, _ in terms:
            runs.append(run := np.zeros((len(runs[0]), part.width)))
            if isinstance(part, Curve) and (earlier := self._coefs.get(part.column)) is not None:
                run[:, : earlier.shape[1]] = earlier[:, : part.width]
        return np.concatenate(runs, axis=1), self._intercept

    def _fit(self, terms: Sequence[Term]) -> tuple[Residuals, float]:
        """With the summed loss."""
        fits = QuickFits(self.features(terms), *self._rows)
        fits.last = Solution(*self.start(terms))
        fits.fit(self.alpha, self._factors(terms))
        self._remember(fits.last, terms)
        return Residuals.of(fits.probabilities(), self.sample.y, self.sample.weights), fits.loss()

    def _remember(self, solution: Solution, terms: Sequence[Term]) -> None:
        ends = np.cumsum([self._linear.shape[1], *(part.width for part, _ in terms)])
        names = [None, *(vars(part).get("column") for part, _ in terms)]
        self._coefs = dict(zip(names, np.split(solution.coef, ends[:-1], axis=1), strict=True))
        self._intercept = solution.intercept

    def _factors(self, terms: Sequence[Term], stiffness: float = 1) -> np.ndarray:
        return np.concatenate([np.ones(self._linear.shape[1]), *(of * (stiffness / self.alpha) for _, of in terms)])

    def _validated(self, terms: Sequence[Term], start: float, least: float) -> list[Term]:
        """With all their penalties times the stiffness that validation prefers."""
        trials = QuickTrials(self.features(terms), *self._rows, self.sample.folds)

        def loss(stiffness: float) -> float:
            return trials.loss(self.alpha, self._factors(terms, stiffness)) if stiffness >= least / 2 else math.inf

        stiffness = max(choose_alpha(loss, start)[0], least)
        return [(part, penalties * stiffness) for part, penalties in terms]

    def _by_weight(self) -> list[str]:
        """The columns, those with the largest linear weights first."""
        names, term_of = Encoding("table", [*self.encoding.parts], False).terms()
        sizes = np.bincount(term_of, np.square(self._coefs[None]).sum(axis=0))
        sizes += [np.square(self._coefs.get(name, 0)).sum() for name in names]
        return [names[at] for at in np.argsort(-sizes, kind="stable")]
