"""The scikit-learn estimators: a thin layer that turns labels and settings into the core's arrays and problems."""

from .classifiers import Adaline, LogisticRegression, Perceptron, SoftmaxRegression
from .cross_validation import LogisticRegressionCV

__all__ = ["Adaline", "LogisticRegression", "LogisticRegressionCV", "Perceptron", "SoftmaxRegression"]
