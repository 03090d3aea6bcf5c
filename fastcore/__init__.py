"""The numeric core: arrays in, arrays out."""

if __name__ == "fastcore":
    raise ImportError("This folder is installed as `neurons.fastcore`: import it by that name.")

from .columns import Moments
from .dataset import Dataset, NotFiniteError, csr_around, rank_table, sum_by_class
from .exact.path import Path, null_model
from .exact.problem import Problem, Solution, Stop
from .exact.solve import solve, solver_for
from .exact.stretch import Stretch
from .exact.sums import DualSums, Evaluation, Frame, LocalSums, Request, Sums, deviations, thinned
from .loops.cells import compress_slots, evaluate_lines, locate, scatter_slots, sum_by_cell, sum_by_two_cells
from .loops.cholesky import assemble_softmax
from .loops.curvature import Form
from .loops.entries import count_by_class, scale_columns
from .loops.prediction import Answer
from .loops.selection import look_up_indices, mark_indices
from .loops.texts import Texts
from .loops.tfidf import TextChooser, Vectoriser
from .loops.vocabulary import NgramCounter
from .losses import ADALINE, LOGISTIC, PERCEPTRON, SOFTMAX, SQUARED_HINGE, Loss
from .minibatch.settings import Settings, Stopping
from .minibatch.trainer import Trainer
from .penalties import Penalty
from .prediction import mean_loss, predict, require_finite, weighty
from .runtime.blas import serial_blas
from .runtime.buffers import PLAIN_TYPES
from .runtime.matrix import is_sound
from .runtime.table import Table
from .svmlight import parse_svmlight, whole_lines
