"""What solvers need to know of each loss. Its formulas are the function of the same name in `kernels/losses.py`."""

from typing import NamedTuple

import numpy as np

ABSENT = 1e-18  # the probability given to a class that has no weight


class Loss(NamedTuple):
    name: str
    curvature: float  # bounds the second derivative; 0 if the loss is not smooth, which rules out the exact solvers
    probabilistic: bool = False  # the gradient is a probability minus its target, and so is bounded
    coupled: bool = False  # the outputs share one distribution
    quadratic: bool = False
    has_margin: bool = False  # beyond which a row has no loss, and no curvature
    mistake_driven: bool = False  # rows that are classified rightly have no gradient

    @property
    def unbounded(self) -> bool:
        """Whether the gradient grows with the error, so that one long row can make a step overshoot."""
        return not (self.probabilistic or self.mistake_driven)

    def link(self, shares: np.ndarray) -> np.ndarray:
        """The scores that are best for rows whose mean targets are `shares`."""
        if not self.probabilistic:
            return 2 * shares - 1
        logs = np.log(shares + ABSENT)
        return logs - logs.sum() / len(logs) if self.coupled else logs - np.log(np.abs(1 - shares) + ABSENT)

    def curvature_at(self, shares: np.ndarray) -> np.ndarray:
        """Each output's second derivative at `link(shares)`."""
        return shares * (1 - shares) + ABSENT if self.probabilistic else np.full(len(shares), self.curvature)


PERCEPTRON = Loss("perceptron", 0.0, mistake_driven=True)
ADALINE = Loss("adaline", 1.0, quadratic=True)
SQUARED_HINGE = Loss("squared_hinge", 2.0, has_margin=True)
LOGISTIC = Loss("logistic", 0.25, probabilistic=True)
SOFTMAX = Loss("softmax", 0.5, probabilistic=True, coupled=True)
