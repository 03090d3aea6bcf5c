"""How much each number's curve may bend, and how finely."""

from dataclasses import replace

import numpy as np

from ...fastcore import locate, sum_by_cell
from ..encoding.curves import Curve, quantile_knots
from .residuals import PENALTIES, Residuals, halves

# A hat's prior variance is its width to a power, down to some depth: 1 is a random walk, and 3 a cubic spline.
_ROUGHNESSES = ((2.0, 4), (0.7, 12))
_RAMP_WIDTH = 2.0
_MARGIN = 0.5  # of evidence, by which a rougher curve must beat a smoother
_NEGLIGIBLE = 0.3  # degrees of freedom
# Few rows cannot rule a curve out, and a mild one is then the better bet. So penalties have a prior round 4.
_PRIOR = 1.5 - 0.1 * np.log(PENALTIES / 4) ** 2
# A curve that is not yet in the fit claims all that is unexplained. Under the weakest penalties that fit would be slow.
_FIRST_PRIOR = np.where(PENALTIES >= 2**-6, _PRIOR, -np.inf)


class Smoother:
    """Chooses a curve's penalties by their marginal likelihood: the validation score summed over all sizes of split."""

    def __init__(self, curve: Curve, values: np.ndarray) -> None:
        self._curve, self.column = curve, curve.column
        self._segments, self._fractions = locate(values, curve.knots)
        line = curve.knots - curve.knots[len(curve.knots) // 2]
        self._basis = np.concatenate([[np.ones(len(line)), line / np.abs(line).max()], curve.basis])
        first, peak, last = curve.ranks[curve.hats.T[:3]]
        self._widths = np.append(_RAMP_WIDTH, 4 * (peak - first) * (last - peak) / (last - first))
        self._depths = np.append(0, curve.hats[:, 3])

    @classmethod
    def of(cls, column: str, values: np.ndarray) -> Smoother | None:
        """None for a column with too few values to bend."""
        segments = 16 << int(np.searchsorted((1_000, 8_000, 25_000), len(values)))
        knots, ranks = quantile_knots(values, segments)
        return cls(Curve(column, knots, ranks, _ROUGHNESSES[-1][1]), values) if len(knots) > 2 else None

    def smooth(
        self, residuals: Residuals, least: float, heights: np.ndarray | None = None
    ) -> tuple[Curve, np.ndarray] | None:
        """The curve with its features' penalties, or None if its evidence is under `least`.

        `heights` are those of the curve in the fit that left the residuals, if it had one.
        """
        descent, hessian = self._sums(residuals, heights)
        best, to_beat = None, least + _MARGIN
        for power, depth in _ROUGHNESSES:
            size = np.count_nonzero(self._depths <= depth)
            deviations, depths = self._widths[:size] ** (power / 2), self._depths[:size]
            scaled = hessian[:, :size, :size] * np.outer(deviations, deviations)
            curvature, directions = np.linalg.eigh(scaled)
            along = np.vecmat(descent[:, :size] * deviations, directions)
            evidence = residuals.evidence(along.reshape(-1, 1), curvature.clip(0).reshape(-1, 1), PENALTIES).sum(axis=0)
            evidence += _PRIOR if heights is not None else _FIRST_PRIOR
            if evidence.max() > to_beat:
                penalty, to_beat = PENALTIES[evidence.argmax()], evidence.max() + _MARGIN
                diagonal = np.diagonal(scaled, axis1=1, axis2=2)
                freedom = np.bincount(depths, (diagonal / (diagonal + penalty)).max(axis=0))
                needed = int(np.count_nonzero(freedom[::-1].cumsum()[:-1] > _NEGLIGIBLE))
                best = replace(self._curve, depth=needed), penalty / deviations[depths <= needed] ** 2
        return best

    def _sums(self, residuals: Residuals, heights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The descent and the Hessian of each output's loss in the curve's weights, where those are 0."""
        size, left = len(self._curve.knots), np.arange(len(self._curve.knots) - 1)
        (g, h), (gt, ht), (_, htt) = (
            halves(sum_by_cell(self._segments, residuals.values, size - 1, factors=factors))
            for factors in (None, self._fractions, self._fractions**2)
        )
        descent, hessian = np.zeros((residuals.outputs, size)), np.zeros((residuals.outputs, size, size))  # by knot
        descent[:, :-1] = (g - gt).T
        descent[:, 1:] += gt.T
        hessian[:, left, left] = (h - 2 * ht + htt).T
        hessian[:, left + 1, left + 1] += htt.T
        hessian[:, left, left + 1] = hessian[:, left + 1, left] = (ht - htt).T
        if heights is not None:
            descent += np.matvec(hessian, heights)
        descent, hessian = descent @ self._basis.T, self._basis @ hessian @ self._basis.T
        # The intercept and the column's linear term are free to move too.
        taken = np.linalg.solve(hessian[:, :2, :2] + 1e-9 * np.eye(2), hessian[:, :2, 2:])
        return descent[:, 2:] - np.vecmat(descent[:, :2], taken), hessian[:, 2:, 2:] - hessian[:, 2:, :2] @ taken
