from libc.stdint cimport int64_t

from ..kernels.signatures cimport LossKernel, Product
from ..runtime.buffers cimport Arena, Reals
from ..runtime.threadpool cimport ThreadPool
from .column_store cimport ColumnStore
from .hessian cimport SelectedHessian
from .passes cimport Block, Examples, Layout
from .weight_list cimport WeightList


cdef class Scores:
    cdef Arena arena
    cdef object data, plan, loss
    cdef ColumnStore store
    cdef Layout layout
    cdef Examples examples
    cdef ThreadPool pool
    cdef Block block  # all rows
    cdef bint coupled
    cdef LossKernel gradients, dual_point, given_point
    # Outputs × rows, each of `size` entries
    cdef int64_t size
    cdef double* Z
    cdef double* U
    cdef double* gradient
    cdef double* duals
    cdef double* spare
    cdef double* weighted  # weight · the loss kernel's curvature, once `find_diagonal` has run
    cdef double* totals  # each output's Σ G, for the G that was made last
    cdef double* sums  # the kernels', for each part
    cdef int64_t sums_stride, loss_parts
    cdef Reals partials  # of the products with all columns
    cdef WeightList weights
    cdef int64_t count
    # What `find_diagonal` finds
    cdef bint knows_diagonal
    cdef double* diagonal  # of the Hessian. It is above 0
    cdef double* overlaps  # each weight's entry of the Hessian beside its output's intercept
    cdef double* masses  # each output's sum of second derivatives
    # The call in flight
    cdef int64_t parts
    cdef double length
    cdef LossKernel kernel
    cdef const double* wanted
    cdef Reals G
    cdef double* vector  # a number for each weight
    cdef double* target
    cdef Product backward

    cdef int select(self, WeightList weights) except -1
    # Z for these weights.
    cdef int place(self, const double* x) except -1 nogil
    # U for this step or, if it goes `further`, for the last and then this one.
    cdef int aim(self, const double* step, bint further) except -1 nogil
    cdef void advance(self, double length) noexcept nogil
    # The summed loss at Z + length · U. The gradient and the curvature become those there.
    cdef double evaluate(self, double length) except? -1 nogil
    cdef void soften(self, double blend) noexcept nogil
    # Gives every row at least this curvature.
    cdef void damp(self, double least) noexcept nogil
    # Makes the duals the gradient at Z + U, linearised. Returns their Fenchel-Young gap at Z.
    cdef double dualise(self) except? -1 nogil
    # The Fenchel-Young gap at Z + U of the duals, which the caller has set.
    cdef double gap_of_duals(self) except? -1 nogil

    # Adds the columns, times these weights, to outputs × rows.
    cdef int combine(self, const double* x, double* target) except -1 nogil
    # Each weight's column times G: for all, or for those whose entry of `wanted` is not 0.
    cdef int multiply(self, const double* G, const double* wanted, double* out) except -1 nogil
    # For each product with the duals, a bound on the sum of its terms' sizes.
    cdef void find_product_sizes(self, double* out) noexcept nogil
    # Every column of X, as it is, times G. The plan lays them out.
    cdef int multiply_all(self, const double* G, double* out) except -1 nogil
    cdef int find_diagonal(self) except -1 nogil
    cdef int sum_hessian(self, SelectedHessian selected) except -1


cdef inline double* line_of(Scores self, const void* grid, int64_t a) noexcept nogil:
    """The part of outputs × rows that belongs to a weight's output."""
    return <double*>grid + self.weights.output_of[a] * self.block.stride
