"""A `Penalty`, as the loops read it: a few numbers for each feature."""

from libc.math cimport INFINITY, fabs, sqrt

from ..runtime.buffers cimport FLOAT64, INT64, Arena, Array, array_of, readable, writable

import numpy as np


cdef class PenaltyTable:
    def __init__(self, int64_t features, l1, l2, lower, upper, groups):
        """`l1` and `l2` are numbers, or arrays as the rest are."""
        self.features, self.held = features, (l1, l2, lower, upper, groups)
        self.l1s, self.l2s = each_feature(l1, features, &self.l1), each_feature(l2, features, &self.l2)
        self.lowers = <double*>readable(lower, FLOAT64, features)
        self.uppers = <double*>readable(upper, FLOAT64, features)
        self.groups = <int64_t*>readable(groups, INT64, features)
        if groups is not None:
            if groups.min() < 0:
                raise ValueError("Groups are numbered from 0.")
            self.group_count = groups.max() + 1

    cdef Term term(self, int64_t j) noexcept nogil:
        if not 0 <= j < self.features:
            return Term(0, 0, -INFINITY, INFINITY, -1)
        return Term(
            self.l1s[j] if self.l1s else self.l1, self.l2s[j] if self.l2s else self.l2,
            self.lowers[j] if self.lowers else -INFINITY, self.uppers[j] if self.uppers else INFINITY, -1,
        )

    cdef int find_violations(
        self, const double* slopes, int64_t outputs, int64_t output_step, int64_t feature_step, double multiple,
        double* out,
    ) except -1:
        cdef int64_t j, k, features = self.features
        cdef const double* given
        cdef double* line
        cdef double inverse = 1 / (multiple * self.l1 + 1e-150)
        for k in range(outputs):
            given, line = slopes + k * output_step, out + k * features
            for j in range(0 if self.l1s else features):
                line[j] = fabs(given[j * feature_step]) * inverse
            for j in range(features if self.l1s else 0):
                line[j] = fabs(given[j * feature_step]) / (multiple * self.l1s[j] + 1e-150)
            for j in range(features if self.lowers else 0):
                line[j] *= given[j * feature_step] < 0 or self.lowers[j] != 0
            for j in range(features if self.uppers else 0):
                line[j] *= given[j * feature_step] > 0 or self.uppers[j] != 0
        if self.groups == NULL:
            return 0
        cdef Arena arena = Arena()
        cdef double* norms = <double*>arena.take(self.group_count * sizeof(double))
        for k in range(outputs):
            for j in range(features):
                norms[self.groups[j]] += out[k * features + j] ** 2 if self.term(j).l1 else 0
        for j in range(self.group_count):
            norms[j] = sqrt(norms[j])
        for k in range(outputs):
            for j in range(features):
                out[k * features + j] = norms[self.groups[j]] if self.term(j).l1 else out[k * features + j]
        return 0

    cdef int mark_groups(self, uint8_t* marks, int64_t outputs, int64_t stride) except -1:
        if self.groups == NULL:
            return 0
        cdef Arena arena = Arena()
        cdef char* marked = arena.take(self.group_count)
        cdef int64_t j, k
        for k in range(outputs):
            for j in range(self.features):
                marked[self.groups[j]] |= marks[k * stride + j]
        for k in range(outputs):
            for j in range(self.features):
                marks[k * stride + j] = marked[self.groups[j]]
        return 0

    def violations(self, slopes):
        cdef Array given = array_of(slopes)
        if given.dtype != FLOAT64 or given.columns != self.features:
            raise ValueError(f"Expected outputs × {self.features} slopes, in float64.")
        out = np.empty((given.rows, self.features))
        self.find_violations(
            <double*>given.start, given.rows, given.row_step // 8, given.column_step // 8, 1,
            <double*>writable(out, FLOAT64, out.size),
        )
        return out

    def complete_groups(self, uint8_t[:, ::1] marks):
        if marks.shape[1] < self.features:
            raise ValueError(f"Expected marks for {self.features} features.")
        self.mark_groups(&marks[0, 0], marks.shape[0], marks.shape[1])


cdef const double* each_feature(values, int64_t features, double* common) except? NULL:
    if isinstance(values, (float, int)):
        common[0] = values
        return NULL
    return <double*>readable(values, FLOAT64, features)
