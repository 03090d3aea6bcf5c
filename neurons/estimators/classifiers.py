"""The classifiers."""

import math
from functools import partialmethod
from typing import ClassVar

from ..fastcore.losses import ADALINE, LOGISTIC, PERCEPTRON, SOFTMAX, SQUARED_HINGE, Loss
from .docstrings import with_shared_text
from .likelihood_neuron import LikelihoodNeuron
from .neuron import Neuron


def _one_against_rest(classes: int) -> int:
    return 1 if classes == 2 else classes


@with_shared_text
class LogisticRegression(LikelihoodNeuron):
    """Logistic regression: one sigmoid output for two classes, and softmax for more.

    It minimises Σ sample_weight · log loss + alpha · (l1_ratio · |W|₁ + (1 − l1_ratio) · |W|² / 2), by default to
    within the fraction `tol`. A 0/1 matrix y is multilabel, and each of its columns gets a sigmoid output.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from neurons import LogisticRegression
    >>> model = LogisticRegression(alpha=0.1).fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[1], [2]]).tolist(), model.converged_
    (['no', 'yes'], True)
    """

    _matrix_targets = "multilabel"

    def _loss_and_outputs(self, classes: int) -> tuple[Loss, int]:
        return (LOGISTIC, 1) if classes == 2 else (SOFTMAX, classes)


@with_shared_text
class SoftmaxRegression(LikelihoodNeuron):
    """Softmax regression, with a row of weights for every class, even of two.

    It minimises Σ sample_weight · cross-entropy + alpha · (l1_ratio · |W|₁ + (1 − l1_ratio) · |W|² / 2), by default to
    within the fraction `tol`. y may also be rows × classes of probabilities or counts.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from neurons import SoftmaxRegression
    >>> doses, outcomes = [[0], [1]], [[90, 10], [20, 80]]
    >>> SoftmaxRegression(alpha=0).fit(doses, outcomes).predict_proba(doses).round(2)
    array([[0.9, 0.1],
           [0.2, 0.8]])
    """

    _matrix_targets = "soft"

    def _loss_and_outputs(self, classes: int) -> tuple[Loss, int]:
        return SOFTMAX, classes


@with_shared_text
class LinearSVC(Neuron):
    """A linear support vector machine, one class against the rest: the usual best linear model for text.

    With targets of ±1, it minimises Σ sample_weight · max(0, 1 − target · score)² + alpha · (l1_ratio · |W|₁ +
    (1 − l1_ratio) · |W|² / 2), by default to within the fraction `tol`. That is the objective of scikit-learn's
    `LinearSVC`, except that the intercept is free. A 0/1 matrix y is multilabel.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from neurons import LinearSVC
    >>> LinearSVC(C=1000).fit([[0], [1], [3], [9]], [0, 0, 1, 1]).decision_function([[1], [3]]).round(2)
    array([-1.,  1.])
    """

    _matrix_targets = "multilabel"

    def _loss_and_outputs(self, classes: int) -> tuple[Loss, int]:
        return SQUARED_HINGE, _one_against_rest(classes)


@with_shared_text
class Adaline(Neuron):
    """Least squares on targets of ±1, one class against the rest: scikit-learn's `RidgeClassifier`.

    It minimises Σ sample_weight · (score − target)² / 2 + alpha · (l1_ratio · |W|₁ + (1 − l1_ratio) · |W|² / 2), by
    default to within the fraction `tol`.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from neurons import Adaline
    >>> Adaline(alpha=0).fit([[0], [1], [2], [3]], [0, 0, 1, 1]).decision_function([[0], [3]]).round(2)
    array([-1.2,  1.2])
    """

    def _loss_and_outputs(self, classes: int) -> tuple[Loss, int]:
        return ADALINE, _one_against_rest(classes)


@with_shared_text
class Perceptron(Neuron):
    """Rosenblatt's rule, one class against the rest: each mistake adds its row to the weights.

    By default it takes one row a step at a rate of 1, with no penalty, and stops after an epoch with no mistake.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from neurons import Perceptron
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]
    >>> Perceptron(shuffle=False, tol=None, max_iter=20).fit(X, y).predict(X)
    array([0, 0, 0, 1])
    """

    _default_C = math.inf
    _default_steps: ClassVar = {"batch_size": 1, "learning_rate": 1.0}

    # scikit-learn reads the parameters and their defaults from the signature.
    __init__ = partialmethod(Neuron.__init__, **_default_steps)  # type: ignore[assignment]

    def _loss_and_outputs(self, classes: int) -> tuple[Loss, int]:
        return PERCEPTRON, _one_against_rest(classes)
