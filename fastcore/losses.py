"""What solvers need to know of each loss. Its formula is the function of the same name in `kernels/losses.py`."""

from typing import NamedTuple


class Loss(NamedTuple):
    name: str
    curvature: float  # bounds the second derivative; 0 if the loss is not smooth, which rules out the exact solvers
    probabilistic: bool = False  # the gradient is a probability minus its target, and so is bounded
    coupled: bool = False  # the outputs share one distribution
    quadratic: bool = False
    mistake_driven: bool = False  # rows that are classified rightly have no gradient

    @property
    def unbounded(self) -> bool:
        """Whether the gradient grows with the error, so that one long row can make a step overshoot."""
        return not (self.probabilistic or self.mistake_driven)


PERCEPTRON = Loss("perceptron", 0.0, mistake_driven=True)
ADALINE = Loss("adaline", 1.0, quadratic=True)
LOGISTIC = Loss("logistic", 0.25, probabilistic=True)
SOFTMAX = Loss("softmax", 0.5, probabilistic=True, coupled=True)
