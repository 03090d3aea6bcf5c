from libc.stdint cimport int64_t, uint8_t

from ..loops.column_store cimport ColumnStore
from ..loops.hessian cimport SelectedHessian
from ..loops.penalty_table cimport PenaltyTable
from ..loops.scores cimport Scores
from ..loops.terms cimport Terms
from ..loops.weight_list cimport WeightList
from ..runtime.buffers cimport Arena
from .stopping cimport StoppingCriterion


cdef class Anchor:
    # A proved solution, with its dual point.
    cdef Arena arena
    cdef double multiple
    cdef WeightList weights
    cdef double* x
    cdef double* duals
    cdef double* slopes  # their products with all columns, or NULL if all are in the set


cdef class WorkingSet:
    cdef Arena arena
    cdef object data, loss_kind, class_totals
    cdef readonly object penalty
    cdef PenaltyTable table
    cdef ColumnStore store
    cdef Scores scores
    cdef const int64_t[::1] unpenalised
    cdef int64_t outputs, features
    cdef int threads
    cdef bint fit_intercept, has_l1, has_margin, all_join
    cdef double total_weight
    cdef double multiple  # of `penalty`: the problem in hand
    # Outputs × features
    cdef double* slopes  # as last found, laid out by the plan. NULL until then
    cdef double* violations
    cdef uint8_t* marks  # these have a column for the intercept too
    cdef double outside  # the largest violation outside the set, times `multiple`
    # The set, and vectors on it
    cdef WeightList weights
    cdef Terms terms
    cdef double* x
    cdef double* target  # where the scores' move is aimed
    cdef double* gradient
    cdef double* products  # with the duals
    cdef double* rounding  # of those
    cdef double* spare
    cdef double loss, objective  # at x
    # Its Hessian
    cdef SelectedHessian hessian  # None until one is worth its cost
    cdef SelectedHessian free_hessian  # on the unpenalised weights
    cdef double hessian_cost, sweeps  # the second are those spent since the last
    # On a path
    cdef Anchor earlier, last
    cdef int64_t stride  # values from one anchor to the next

    cdef bint descend(self, double multiple, StoppingCriterion criterion, problem, solution) except -1
    # Among the weights outside the set. Up to 1, a dual point with these slopes is feasible for them.
    cdef double largest_violation(self, const double* slopes, double multiple) except? -1
    cdef double multiple_of(self, double strength) except? -1
