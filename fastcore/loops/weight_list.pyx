"""Some of the weights, by output. A vector x has an entry for each, on columns as a `ColumnStore` centres them."""

from libc.string cimport memchr, memset

from ..runtime.buffers cimport FLOAT64, writable

import numpy as np


cdef WeightList listed(const uint8_t* marks, int64_t outputs, ColumnStore store):
    cdef WeightList self = WeightList.__new__(WeightList)
    cdef int64_t a, count = 0, width = store.X.features + 1
    for a in range(outputs * width):
        count += marks[a]
    self.arena, self.count, self.outputs, self.features = Arena(), count, outputs, store.X.features
    self.output_of = <int64_t*>self.arena.take(2 * count * sizeof(int64_t))
    self.column_of, self.centres = self.output_of + count, self.vectors(1)
    cdef int64_t place = -1
    for a in range(count):
        place = <uint8_t*>memchr(marks + place + 1, 1, outputs * width - place - 1) - marks
        self.output_of[a], self.column_of[a] = place // width, place % width
    store.fetch(self.column_of, count)
    for a in range(count):
        self.centres[a] = store.columns[self.column_of[a]].centre
        self.entries += store.columns[self.column_of[a]].count
    return self


cdef inline int64_t key(WeightList self, int64_t a) noexcept nogil:
    return self.output_of[a] * (self.features + 1) + self.column_of[a]


cdef class WeightList:
    cdef double* vectors(self, int64_t count) except NULL:
        return <double*>self.arena.take(count * self.count * sizeof(double))

    cdef void align(self, WeightList other, const double* x, double* out) noexcept nogil:
        cdef int64_t a, b = 0
        for a in range(self.count):
            while b < other.count and key(other, b) < key(self, a):
                b += 1
            out[a] = x[b] if b < other.count and key(other, b) == key(self, a) else 0

    cdef void find_intercepts(self, const double* x, double* out) noexcept nogil:
        cdef int64_t a
        memset(out, 0, self.outputs * sizeof(double))
        for a in range(self.count):  # the intercept's column has a centre of −1
            out[self.output_of[a]] -= x[a] * self.centres[a]

    cdef tuple model(self, const double* x):
        cdef int64_t a
        coef, intercept = np.zeros((self.outputs, self.features)), np.empty(self.outputs)
        cdef double* weights = <double*>writable(coef, FLOAT64, self.outputs * self.features)
        for a in range(self.count):
            if self.column_of[a] < self.features:
                weights[self.output_of[a] * self.features + self.column_of[a]] = x[a]
        self.find_intercepts(x, <double*>writable(intercept, FLOAT64, self.outputs))
        return coef, intercept

    cdef int load(self, coef, intercept, double* x) except -1:
        coef, intercept = np.array(coef, float, order="C"), np.array(intercept, float)
        cdef double* weights = <double*>writable(coef, FLOAT64, self.outputs * self.features)
        cdef double* centred = <double*>writable(intercept, FLOAT64, self.outputs)
        cdef int64_t a, k
        for a in range(self.count):  # an intercept is the last of its output's
            k = self.output_of[a]
            x[a] = weights[k * self.features + self.column_of[a]] if self.column_of[a] < self.features else centred[k]
            centred[k] += x[a] * self.centres[a]
        return 0
