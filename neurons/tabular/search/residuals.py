"""What a fit leaves unexplained, as the quadratic that approximates each row's loss round its scores.

A term's sums of these tell what it would gain under any penalty, with no new fit.
"""

from dataclasses import dataclass

import numpy as np

PENALTIES = 2.0 ** np.arange(-12, 11)  # of a term's weights: the inverse of their prior variance


@dataclass
class Residuals:
    """Each output is taken by itself. Under softmax they move together, so the curvature is times `coupling`."""

    values: np.ndarray  # rows × (each output's descent, then each one's curvature)
    coupling: float

    @classmethod
    def of(cls, probabilities: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> Residuals:
        p, coupling = probabilities, 1.0
        y = y.reshape(-1, 1) if p.shape[1] == 1 else y
        curvature = p * (1 - p)
        if y.ndim == 1:  # the share of the squared Hessian that is on its diagonal
            y, squares = y[:, None] == np.arange(p.shape[1]), p * p
            off_diagonal = np.square(squares.sum(axis=1)).sum() - np.square(squares).sum()
            coupling += min(off_diagonal / max(np.square(curvature).sum(), 1e-300), 1)
        values = np.concatenate([y - p, coupling * curvature], axis=1)
        return cls(values if weights is None else values * weights[:, None], coupling)

    @property
    def outputs(self) -> int:
        return self.values.shape[1] // 2

    def evidence(
        self, descent: np.ndarray, curvature: np.ndarray, penalty: np.ndarray | float, freedom: float = 1
    ) -> np.ndarray:
        """The log marginal likelihood that a weight adds, if it is independent of the others.

        `freedom` is the share of such weights that the fit had no way to make up for.
        """
        return (descent**2 / (curvature + penalty) - freedom * np.log1p(curvature / penalty) / self.coupling) / 2

    def absorb(self, steps: np.ndarray) -> None:
        """Allows for a change of the scores, rows × outputs."""
        descent, curvature = halves(self.values)
        descent -= curvature * steps


def halves(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The descent and the curvature in sums of `Residuals.values`."""
    outputs = sums.shape[-1] // 2
    return sums[..., :outputs], sums[..., outputs:]
