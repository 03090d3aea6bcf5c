"""The numeric core: arrays in, arrays out."""

if __name__ == "fastcore":
    raise ImportError("This folder is installed as `neurons.fastcore`: import it by that name.")

from .columns import Moments
from .data import Data, NotFiniteError, csr_around, rank_table, sum_by_class
from .exact.coarse import coarse_problem, coarse_stride, thinned
from .exact.degeneracy import CollinearError, DegenerateError, SeparableError
from .exact.information import maximum_likelihood
from .exact.path import Path
from .exact.problem import Problem, Solution, Stop
from .exact.solve import solve, solve_sums
from .exact.sums import Evaluation, Frame, LocalSums, Request
from .losses import ADALINE, LOGISTIC, PERCEPTRON, SOFTMAX, Loss
from .minibatch.settings import Settings, Stopping
from .minibatch.trainer import Trainer
from .native import PLAIN_TYPES, Answer, Table, is_sound, look_up_indices, mark_indices
from .prediction import mean_loss, predict, require_finite, weighty
from .svmlight import parse_svmlight, whole_lines
from .threads import serial_blas
