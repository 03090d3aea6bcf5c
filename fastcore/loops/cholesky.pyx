"""Stacks of symmetric matrices, one task each. Only upper triangles are read."""

from cython cimport floating
from libc.stdint cimport int64_t
from libc.string cimport memcpy
from scipy.linalg.cython_blas cimport dtrsv, strsv
from scipy.linalg.cython_lapack cimport dpotrf, dpotrs, spotrf, spotrs

from ..runtime.buffers cimport FLOAT64, Arena, Reals, float_dtype, get, put, readable, writable
from ..runtime.threadpool cimport ThreadPool, parallel_for, thread_pool

import numpy as np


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


def gather_blocks(
    const floating[:, :, ::1] matrices, const double[::1] scales, const int64_t[::1] chosen, const double[::1] diagonal
):
    """Some rows and columns of a block-diagonal matrix, with another diagonal: its blocks as one flat array, and the
    places in `chosen` where they start. Block b is scales[b] times the symmetric matrices[b % len(matrices)].
    """
    cdef int64_t b, i, j, first, size, at = 0, side = matrices.shape[1]
    cdef const floating* line
    cdef const int64_t* own
    starts = np.searchsorted(chosen, np.arange(0, len(scales) * side + 1, side))
    cdef const int64_t[::1] bounds = starts
    for b in range(len(scales)):
        at += (bounds[b + 1] - bounds[b]) * (bounds[b + 1] - bounds[b])
    result = np.empty(at)
    cdef double* block = <double*>writable(result, FLOAT64, at)
    for b in range(len(scales)):
        first, size = bounds[b], bounds[b + 1] - bounds[b]
        own = &chosen[0] + first
        for i in range(size):
            line = &matrices[b % matrices.shape[0], own[i] - b * side, 0] - b * side
            block[i * size + i] = diagonal[first + i]
            for j in range(i + 1, size):
                block[i * size + j] = block[j * size + i] = scales[b] * line[own[j]]
        block += size * size
    return result, starts


cdef class Cholesky:
    """The factors of a stack of matrices, with each diagonal entry d replaced by (d + extra) · (1 + damping).

    `extra` is a flat array that is repeated to cover all diagonals.
    """

    cdef object factors
    cdef const char* matrices
    cdef const double* extra
    cdef int64_t period
    cdef double damping
    cdef Reals lower, vectors
    cdef double* pivots
    cdef int size, width
    cdef int64_t count, sides, strip
    cdef ThreadPool pool
    cdef readonly double least_pivot  # over its diagonal entry: tiny if columns are nearly collinear; 0 on failure

    def __init__(self, matrices, extra, double damping, int threads):
        self.count, self.size, _ = shape = matrices.shape
        self.factors, self.width = np.empty(shape, matrices.dtype), matrices.itemsize
        self.matrices = readable(matrices, float_dtype(self.width), self.count * self.size * self.size)
        self.lower = writable(self.factors, float_dtype(self.width), 0)
        self.extra, self.period, self.damping = <double*>readable(extra, FLOAT64, 1), extra.size, damping
        cdef Arena arena = Arena()
        cdef int64_t i
        self.pivots = <double*>arena.take(self.count * sizeof(double))
        self.pool = thread_pool(threads if self.count * self.size * self.size > 30000 else 1)
        with nogil:
            parallel_for(&self.pool, factorise, <void*>self, self.count)
        self.least_pivot = 1
        for i in range(self.count):
            self.least_pivot = min(self.least_pivot, self.pivots[i])

    def solve(self, vectors):
        """Overwrites a stack of right-hand sides, which take the matrices in turn, in the factors' dtype."""
        self.vectors = writable(vectors, float_dtype(self.width), 0)
        self.sides = vectors.size // (self.count * self.size)
        self.strip = self.sides if self.count > 1 or self.sides < 8 else (self.sides + 1) // 2
        with nogil:
            parallel_for(
                &self.pool, substitute, <void*>self, self.count * ((self.sides + self.strip - 1) // self.strip)
            )

    cdef inline double diagonal(self, int64_t matrix, int64_t i) noexcept nogil:
        cdef double bare = get(self.matrices, matrix * self.size * self.size + i * (self.size + 1), self.width)
        return (bare + self.extra[(matrix * self.size + i) % self.period]) * (1 + self.damping)

    cdef void factorise(self, int64_t matrix) noexcept nogil:
        cdef int info, size = self.size, width = self.width
        cdef int64_t i, at, start = matrix * size * size
        cdef Reals factor = self.lower + start * width
        cdef double pivot, least = 1
        for i in range(size):
            at = i * (size + 1)
            memcpy(factor + at * width, self.matrices + (start + at) * width, (size - i) * width)
            put(factor, at, self.diagonal(matrix, i), width)
        if width == 4:
            spotrf(b"L", &size, <float*>factor, &size, &info)
        else:
            dpotrf(b"L", &size, <double*>factor, &size, &info)
        for i in range(size):
            pivot = get(factor, i * (size + 1), width) ** 2 / self.diagonal(matrix, i)
            least = min(least, pivot) if pivot > 0 else 0
        self.pivots[matrix] = 0 if info else least

    cdef void substitute(self, int64_t task) noexcept nogil:
        cdef int info, one = 1, size = self.size, width = self.width, stride = self.count * size
        cdef int64_t side, matrix = task % self.count, first = task // self.count * self.strip
        cdef int sides = min(self.strip, self.sides - first)
        cdef Reals factor = self.lower + matrix * size * size * width
        cdef Reals vector = self.vectors + (first * stride + matrix * size) * width
        if sides >= 4 and width == 4:
            spotrs(b"L", &size, &sides, <float*>factor, &size, <float*>vector, &stride, &info)
        elif sides >= 4:
            dpotrs(b"L", &size, &sides, <double*>factor, &size, <double*>vector, &stride, &info)
        for side in range(sides if sides < 4 else 0):  # LAPACK would first copy the factor
            if width == 4:
                strsv(b"L", b"N", b"N", &size, <float*>factor, &size, <float*>vector, &one)
                strsv(b"L", b"T", b"N", &size, <float*>factor, &size, <float*>vector, &one)
            else:
                dtrsv(b"L", b"N", b"N", &size, <double*>factor, &size, <double*>vector, &one)
                dtrsv(b"L", b"T", b"N", &size, <double*>factor, &size, <double*>vector, &one)
            vector += stride * width


cdef void factorise(void* factors, int64_t task, int thread) noexcept nogil:
    (<Cholesky>factors).factorise(task)


cdef void substitute(void* factors, int64_t task, int thread) noexcept nogil:
    (<Cholesky>factors).substitute(task)
