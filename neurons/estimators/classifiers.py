"""The four classifiers."""

import math
from functools import partialmethod
from typing import TYPE_CHECKING, Any

from ..fastcore import ADALINE, LOGISTIC, PERCEPTRON, SOFTMAX, Loss
from .model import ProbabilisticModel
from .neuron import Neuron

if TYPE_CHECKING:
    from ..inference import Summary


def _one_against_rest(classes: int) -> int:
    return 1 if classes == 2 else classes


class _LikelihoodNeuron(ProbabilisticModel, Neuron):
    def summary(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        robust: bool = False,
        confidence: float = 0.95,
        feature_names: Any = None,
    ) -> Summary:
        """Estimates, standard errors, p values and confidence intervals, from the rows that the model was fitted on.

        It polishes a copy of the weights to full precision. `sample_weight` counts each row's repeats, and `robust`
        gives sandwich (HC0) errors. Where the figures would be invalid, it raises a ValueError that says why.
        """
        from ..inference import summarise

        return summarise(self, X, y, sample_weight, robust, confidence, feature_names)


class LogisticRegression(_LikelihoodNeuron):
    """Logistic regression: one sigmoid output for two classes, softmax for more, and a sigmoid for each column of a
    0/1 matrix y. By default, `fit` returns the optimum to within the fraction `tol`. Parameters: see `Neuron`.
    """

    _matrix_targets = "multilabel"

    def _loss_and_outputs(self, classes: int) -> tuple[Loss, int]:
        return (LOGISTIC, 1) if classes == 2 else (SOFTMAX, classes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class SoftmaxRegression(_LikelihoodNeuron):
    """Softmax regression, with a row of weights for every class. y may also be rows × classes of probabilities or
    counts. By default, `fit` returns the optimum to within the fraction `tol`. Parameters: see `Neuron`.
    """

    _matrix_targets = "soft"

    def _loss_and_outputs(self, classes: int) -> tuple[Loss, int]:
        return SOFTMAX, classes


class Adaline(Neuron):
    """Least squares on targets of ±1, one class against the rest. By default, `fit` returns the optimum to within the
    fraction `tol`. Parameters: see `Neuron`.
    """

    def _loss_and_outputs(self, classes: int) -> tuple[Loss, int]:
        return ADALINE, _one_against_rest(classes)


class Perceptron(Neuron):
    """Rosenblatt's rule, one class against the rest: by default one row a step, a rate of 1 and no penalty.
    Parameters: see `Neuron`.
    """

    _default_C = math.inf

    # scikit-learn reads the parameters and their defaults from the signature.
    __init__ = partialmethod(Neuron.__init__, batch_size=1, learning_rate=1.0)  # type: ignore[assignment]

    def _loss_and_outputs(self, classes: int) -> tuple[Loss, int]:
        return PERCEPTRON, _one_against_rest(classes)
