"""The numeric core: arrays in, arrays out."""

if __name__ == "fastcore":
    raise ImportError("This folder is installed as `neurons.fastcore`: import it by that name.")

from .data import Data, NotFiniteError
from .exact import Evaluation, Frame, LocalSums, Problem, Request, Solution, Stop, Sums, solve, solve_sums
from .columns import ColumnTally, Moments
from .exact.degeneracy import CollinearError, DegenerateError, SeparableError
from .exact.information import maximum_likelihood
from .losses import ADALINE, LOGISTIC, PERCEPTRON, SOFTMAX, Loss
from .minibatch import Run, Settings, Stopping, Trainer
from .native import Answer, is_finite, is_sound
from .prediction import mean_loss, predict, require_finite
from .svmlight import parse_svmlight
from .threads import serial_blas

__all__ = [
    "ADALINE", "LOGISTIC", "PERCEPTRON", "SOFTMAX", "Answer", "ColumnTally", "Data", "Evaluation", "Frame", "LocalSums",
    "Loss", "Moments", "NotFiniteError", "Problem", "Request", "Run", "Settings", "Solution", "Stop", "Stopping", "Sums",
    "Trainer", "is_finite", "is_sound", "mean_loss", "predict", "require_finite", "serial_blas", "solve", "solve_sums",
    "CollinearError", "DegenerateError", "SeparableError", "maximum_likelihood", "parse_svmlight",
]  # fmt: skip
