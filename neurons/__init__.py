"""Fast, trustworthy linear classifiers on a CPU."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

# Python started in a checkout imports this folder, and must still find the installed, compiled core.
__path__ = extend_path(__path__, __name__)

if TYPE_CHECKING:
    from .errors import InputError
    from .estimators import Adaline, LogisticRegression, LogisticRegressionCV, Perceptron, SoftmaxRegression
    from .tabular.encoding import Choices
    from .tabular.evaluation import evaluate
    from .tabular.model import Model
    from .tabular.model_file import load, save
    from .tabular.predictions import write_predictions
    from .tabular.reading import ReadOptions, Source
    from .tabular.training import train

# Names load on first use, so that `neurons --help` waits for no scientific library.
_HOMES = {
    "Adaline": ".estimators",
    "LogisticRegression": ".estimators",
    "LogisticRegressionCV": ".estimators",
    "Perceptron": ".estimators",
    "SoftmaxRegression": ".estimators",
    "Choices": ".tabular.encoding",
    "InputError": ".errors",
    "Model": ".tabular.model",
    "ReadOptions": ".tabular.reading",
    "Source": ".tabular.reading",
    "evaluate": ".tabular.evaluation",
    "load": ".tabular.model_file",
    "save": ".tabular.model_file",
    "train": ".tabular.training",
    "write_predictions": ".tabular.predictions",
}
__all__ = [
    "Adaline",
    "Choices",
    "InputError",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Model",
    "Perceptron",
    "ReadOptions",
    "SoftmaxRegression",
    "Source",
    "evaluate",
    "load",
    "save",
    "train",
    "write_predictions",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOMES[name], __name__), name)
    return value


def __dir__() -> list[str]:
    return __all__
