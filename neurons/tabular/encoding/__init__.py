"""From canonical values to a matrix and class numbers, by what the training rows show."""

from .choices import Choices
from .encoding import Encoding, learn_encoding
from .labels import Classes
from .training_set import TrainingSet, read_training_set

__all__ = ["Choices", "Classes", "Encoding", "TrainingSet", "learn_encoding", "read_training_set"]
