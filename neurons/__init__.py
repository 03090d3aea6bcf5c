"""Fast, trustworthy linear classifiers on a CPU."""

import sys
from pkgutil import extend_path

# Lazy, so that `neurons --help` waits for no scientific library.
lazy from .errors import InputError
lazy from .estimators import Adaline, LinearSVC, LogisticRegression, LogisticRegressionCV, Perceptron, SoftmaxRegression
lazy from .estimators.path import LogisticPath, logistic_path
lazy from .tabular.classifier import TableClassifier
lazy from .tabular.encoding import Choices
lazy from .tabular.evaluation import evaluate
lazy from .tabular.model import Model
lazy from .tabular.model_file import load, save
lazy from .tabular.predictions import write_predictions
lazy from .tabular.reading import ReadOptions, Source
lazy from .tabular.sql import to_sql
lazy from .tabular.summary import SummaryOptions
lazy from .tabular.training import train

# Python started in a checkout imports this folder, and must still find the installed, compiled core.
__path__ = extend_path(__path__, __name__)

if sys.get_lazy_imports() == "all":
    # These libraries fail unless their own imports run at once.
    _EAGER = ("pyarrow", "pandas", "matplotlib", "mpl_toolkits")
    _earlier = sys.get_lazy_imports_filter() or (lambda *_: True)
    sys.set_lazy_imports_filter(lambda by, *rest: not str(by).startswith(_EAGER) and _earlier(by, *rest))

__all__ = [
    "Adaline",
    "Choices",
    "InputError",
    "LinearSVC",
    "LogisticPath",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Model",
    "Perceptron",
    "ReadOptions",
    "SoftmaxRegression",
    "Source",
    "SummaryOptions",
    "TableClassifier",
    "evaluate",
    "load",
    "logistic_path",
    "save",
    "to_sql",
    "train",
    "write_predictions",
]
