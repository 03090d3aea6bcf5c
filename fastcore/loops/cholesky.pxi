# Stacks of symmetric matrices, one task each. Only upper triangles are read.

from scipy.linalg.cython_blas cimport dtrsv, strsv
from scipy.linalg.cython_lapack cimport dpotrf, spotrf


def assemble_softmax(const floating[:, :, ::1] pairs, floating[:, ::1] hessian):
    """Adds Σ (e_k − e_l)(e_k − e_l)ᵀ ⊗ pairs[k, l] to the upper triangle of `hessian`."""
    cdef int64_t i, j, k, l, pair = 0, size = pairs.shape[1]
    cdef floating value
    for l in range(len(hessian) // size):
        for k in range(l):
            for i in range(size):
                for j in range(i, size):
                    value = pairs[pair, i, j]
                    hessian[k * size + i, k * size + j] += value
                    hessian[l * size + i, l * size + j] += value
                    hessian[k * size + i, l * size + j] = hessian[k * size + j, l * size + i] = -value
            pair += 1


def mirror(floating[:, :, ::1] matrices):
    """Copies each upper triangle into the lower."""
    cdef int64_t m, i, j, strip, size = matrices.shape[1]
    for m in range(len(matrices)):
        for strip in range(0, size, 16):
            for j in range(strip, size):
                for i in range(strip, min(strip + 16, j)):
                    matrices[m, j, i] = matrices[m, i, j]


cdef class Cholesky:
    """The factors of a stack of matrices, after `diagonals` has replaced theirs."""

    cdef readonly object factors
    cdef const char* matrices
    cdef const double* diagonals
    cdef Reals lower, vectors
    cdef double* pivots
    cdef int size, width
    cdef int64_t count, sides
    cdef Crew crew
    cdef readonly double least_pivot  # relative to its diagonal entry: tiny if columns are nearly collinear; 0 on failure

    def __init__(self, matrices, const double[:, ::1] diagonals, int threads):
        factors, pivots = np.empty_like(matrices), np.empty(len(matrices))
        self.factors = factors
        self.matrices, self.diagonals = address(matrices), &diagonals[0, 0]
        self.lower, self.pivots = address(factors), <double*>address(pivots)
        self.count, self.size, self.width = diagonals.shape[0], diagonals.shape[1], matrices.itemsize
        self.crew = hire(threads if self.count * self.size * self.size > 30000 else 1)
        with nogil:
            share(&self.crew, factorise, <void*>self, self.count)
        self.least_pivot = min([self.pivots[i] for i in range(self.count)])

    def solve(self, vectors):
        """`vectors` is sides × matrices × size, in the factors' dtype, and is overwritten."""
        self.vectors, self.sides = address(vectors), vectors.size // (self.count * self.size)
        with nogil:
            share(&self.crew, substitute, <void*>self, self.count)


cdef void factorise(void* context, int64_t task, int thread) noexcept nogil:
    cdef int info, size = (<Cholesky>context).size, width = (<Cholesky>context).width
    cdef int64_t i, at, start = task * size * size
    cdef Reals factor = (<Cholesky>context).lower + start * width
    cdef const double* diagonal = (<Cholesky>context).diagonals + task * size
    cdef double pivot, least = 1
    for i in range(size):
        at = i * (size + 1)
        memcpy(factor + at * width, (<Cholesky>context).matrices + (start + at) * width, (size - i) * width)
        put(factor, at, diagonal[i], width)
    if width == 4:
        spotrf(b"L", &size, <float*>factor, &size, &info)
    else:
        dpotrf(b"L", &size, <double*>factor, &size, &info)
    for i in range(size):
        pivot = get(factor, i * (size + 1), width) ** 2 / diagonal[i]
        least = min(least, pivot) if pivot > 0 else 0
    (<Cholesky>context).pivots[task] = 0 if info else least


cdef void substitute(void* context, int64_t task, int thread) noexcept nogil:
    cdef int one = 1, size = (<Cholesky>context).size, width = (<Cholesky>context).width
    cdef Reals factor = (<Cholesky>context).lower + task * size * size * width
    cdef Reals vector
    cdef int64_t side
    for side in range((<Cholesky>context).sides):
        vector = (<Cholesky>context).vectors + (side * (<Cholesky>context).count + task) * size * width
        if width == 4:
            strsv(b"L", b"N", b"N", &size, <float*>factor, &size, <float*>vector, &one)
            strsv(b"L", b"T", b"N", &size, <float*>factor, &size, <float*>vector, &one)
        else:
            dtrsv(b"L", b"N", b"N", &size, <double*>factor, &size, <double*>vector, &one)
            dtrsv(b"L", b"T", b"N", &size, <double*>factor, &size, <double*>vector, &one)
