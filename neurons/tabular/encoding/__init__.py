"""Cells in, a matrix and class numbers out."""

from .encoding import Encoding, learn_encoding
from .labels import Classes
from .roles import Choices
from .survey import Dataset, survey

__all__ = ["Choices", "Classes", "Dataset", "Encoding", "learn_encoding", "survey"]
