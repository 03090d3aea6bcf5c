"""The scikit-learn estimators: a thin layer that turns labels and settings into the core's arrays and problems."""

from .classifiers import Adaline, LinearSVC, LogisticRegression, Perceptron, SoftmaxRegression
from .cross_validation import LogisticRegressionCV

__all__ = ["Adaline", "LinearSVC", "LogisticRegression", "LogisticRegressionCV", "Perceptron", "SoftmaxRegression"]
