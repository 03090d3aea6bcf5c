"""A `Penalty` on a list of weights: its value, its proximal step and its convex conjugate."""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy

from ..runtime.buffers cimport FLOAT64, INT64, readable


cdef class Terms:
    """Without groups, `value` and `duality_gap` also take several lists of such weights, one after another."""

    def __init__(self, PenaltyTable table, columns):
        fill(self, table, <int64_t*>readable(columns, INT64, len(columns)), len(columns))

    cdef void scale(self, double multiple) noexcept nogil:
        cdef int64_t a
        for a in range(self.count):
            self.terms[a].l1, self.terms[a].l2 = multiple * self.units[2 * a], multiple * self.units[2 * a + 1]

    cdef double total(self, const double* x) noexcept nogil:
        cdef int64_t a
        cdef double total = 0
        cdef Term* term
        self.measure(x)
        for a in range(self.count):
            term = self.terms + a
            total += fabs(x[a]) * ((term.group < 0) * term.l1 + 0.5 * term.l2 * fabs(x[a]))
        for a in range(self.groups):
            total += self.norms[a]
        return total

    cdef void measure(self, const double* x) noexcept nogil:
        cdef int64_t group, a
        cdef double total
        for group in range(self.groups):
            total = 0
            for a in self.members[self.starts[group] : self.starts[group + 1]]:
                total += (self.terms[a].l1 * x[a]) * (self.terms[a].l1 * x[a])
            self.norms[group] = sqrt(total)

    cdef double slope(self, int64_t a, double x) noexcept nogil:
        cdef Term* term = self.terms + a
        if x == 0:
            return 0
        if term.group < 0:
            return copysign(term.l1, x) + term.l2 * x
        return term.l1 * (term.l1 * x / self.norms[term.group]) + term.l2 * x

    cdef void add_curvature(self, const double* x, const int64_t* face, int count, double* matrix) noexcept nogil:
        cdef int64_t i, j
        cdef Term* term
        cdef Term* other
        cdef double norm, lean
        for i in range(count):
            term = self.terms + face[i]
            matrix[i * count + i] += term.l2
            if term.group >= 0:
                norm = self.norms[term.group]
                matrix[i * count + i] += term.l1 * term.l1 / norm
                lean = term.l1 * term.l1 * x[face[i]] / (norm * norm * norm)
                for j in range(i, count):
                    other = self.terms + face[j]
                    if other.group == term.group:
                        matrix[i * count + j] -= lean * other.l1 * other.l1 * x[face[j]]

    cdef void add_product(self, const double* x, const double* direction, double* out) noexcept nogil:
        cdef int64_t a, group
        cdef double norm, along, l1
        for a in range(self.count):
            out[a] += self.terms[a].l2 * direction[a]
        for group in range(self.groups):
            norm, along = self.norms[group], 0
            if norm:
                for a in self.members[self.starts[group] : self.starts[group + 1]]:
                    along += self.terms[a].l1 * self.terms[a].l1 * x[a] * direction[a] / (norm * norm)
                for a in self.members[self.starts[group] : self.starts[group + 1]]:
                    l1 = self.terms[a].l1
                    out[a] += l1 * l1 / norm * (direction[a] - along * x[a])

    cdef double change(self, const double* x, const double* start) noexcept nogil:
        cdef int64_t group, a
        cdef double total = 0, before, more, difference
        for a in range(self.count):
            if self.terms[a].group < 0:
                total += growth(self.terms + a, x[a], start[a])
        for group in range(self.groups):
            before = more = 0
            for a in self.members[self.starts[group] : self.starts[group + 1]]:
                difference = (x[a] - start[a]) * (x[a] + start[a])
                before += (self.terms[a].l1 * start[a]) * (self.terms[a].l1 * start[a])
                more += self.terms[a].l1 * self.terms[a].l1 * difference
                total += 0.5 * self.terms[a].l2 * difference
            total += more / (sqrt(max(before + more, 0)) + sqrt(before)) if more else 0
        return total

    cdef void group_prox(self, int64_t group, const double* b, const double* d, double* x) noexcept nogil:
        """With r the group's norm, x = b r / ((d + l2) r + l1²). Newton's method finds r, and never overshoots it."""
        cdef const int64_t* members = self.members + self.starts[group]
        cdef int64_t i, turn, size = self.starts[group + 1] - self.starts[group]
        cdef Term* term
        cdef double r = 0, total, fall, share, divisor, step
        for turn in range(50):
            total = fall = 0
            for i in range(size):
                term = self.terms + members[i]
                divisor = (d[i] + term.l2) * r + term.l1 * term.l1
                x[i], share = b[i] * r / divisor, term.l1 * b[i] / divisor
                total += share * share
                fall += share * share * (d[i] + term.l2) / divisor
            step = total * (sqrt(total) - 1) / fall if total > 1 and fall > 0 else 0
            if not step > 1e-15 * r:
                return
            r += step

    cdef double gap(
        self, const double* x, const double* products, const double* rounding, int64_t lists, double loss,
        double loss_gap,
    ) except? -1:
        cdef int64_t a, at, count = self.count
        cdef Arena arena = Arena()
        cdef double* v = <double*>arena.take(lists * count * sizeof(double))
        memcpy(v, products, lists * count * sizeof(double))
        cdef double share = 1, total = 0
        for at in range(lists):
            at *= count
            self.measure(x + at)
            for a in range(count if rounding else 0):
                if rounding[at + a]:  # it may be taken in our favour
                    v[at + a] -= min(max(v[at + a] + self.slope(a, x[at + a]), -rounding[at + a]), rounding[at + a])
            share = min(share, feasible_share(self, v + at))
        for at in range(lists):
            total += fenchel_young(self, x + at * count, v + at * count, share)
        total += share * loss_gap + (1 - share) * loss
        return max(total, 0) if total == total else INFINITY

    def value(self, weights):
        cdef const double* x = <double*>readable(weights, FLOAT64, self.count)
        cdef int64_t at
        cdef double total = 0
        for at in range(lists(self, weights)):
            total += self.total(x + at * self.count)
        return total

    def increase(self, weights, start):
        """`value(weights) − value(start)`."""
        cdef int64_t size = weights.size
        cdef const double* x = <double*>readable(weights, FLOAT64, size)
        cdef const double* earlier = <double*>readable(start, FLOAT64, size)
        return sum([self.change(x + at * self.count, earlier + at * self.count) for at in range(lists(self, weights))])

    def duality_gap(self, weights, products, rounding, double loss, double loss_gap):
        """How far the objective at these weights, whose summed loss is `loss`, lies above a dual value.

        The dual point G has `products` Xᵀ(s · G), each right to within its `rounding` (or None), and the loss's
        Fenchel-Young gap `loss_gap`. Where the conjugate is infinite at those products, G shrinks until it is not. By
        concavity, and as no loss is below 0, that gives up at most the same share of the loss.
        """
        cdef int64_t size = weights.size
        return self.gap(
            <double*>readable(weights, FLOAT64, size), <double*>readable(products, FLOAT64, size),
            <double*>readable(rounding, FLOAT64, size), lists(self, weights), loss, loss_gap,
        )


cdef Terms terms_on(PenaltyTable table, const int64_t* columns, int64_t count):
    cdef Terms terms = Terms.__new__(Terms)
    fill(terms, table, columns, count)
    return terms


cdef int fill(Terms self, PenaltyTable table, const int64_t* columns, int64_t count) except -1:
    cdef int64_t a
    self.arena, self.count = Arena(), count
    self.terms = <Term*>self.arena.take(count * (sizeof(Term) + 2 * sizeof(double)))
    self.units = <double*>(self.terms + count)
    for a in range(count):
        self.terms[a] = table.term(columns[a])
        self.units[2 * a], self.units[2 * a + 1] = self.terms[a].l1, self.terms[a].l2
    return 0 if table.groups == NULL else form_groups(self, columns, table.groups)


cdef int64_t lists(Terms terms, weights) except -1:
    cdef int64_t size = weights.size, count = size // max(terms.count, 1)
    if count * terms.count != size or (terms.groups and count != 1):
        raise ValueError(f"Expected {terms.count} weights, got {size}.")
    return count


cdef int form_groups(Terms self, const int64_t* columns, const int64_t* labels) except -1:
    """A weight with no L1 penalty adds nothing to a norm, and so stays alone, as does a group of one."""
    cdef int64_t a, group, largest = 0
    labelled = {}
    for a in range(self.count):
        if self.terms[a].l1:
            labelled.setdefault(labels[columns[a]], []).append(a)
    members = [own for own in labelled.values() if len(own) > 1]
    self.groups = len(members)
    self.starts = <int64_t*>self.arena.take((self.groups + 1) * sizeof(int64_t))
    self.members = <int64_t*>self.arena.take(self.count * sizeof(int64_t))
    self.norms = <double*>self.arena.take(self.groups * sizeof(double))
    for group, own in enumerate(members):
        self.starts[group + 1], largest = self.starts[group] + len(own), max(largest, len(own))
        for a in range(len(own)):
            self.members[self.starts[group] + a] = own[a]
            self.terms[<int64_t>own[a]].group = group
    self.scratch = <double*>self.arena.take(3 * largest * sizeof(double))
    return 0


cdef double feasible_share(Terms self, const double* v) noexcept nogil:
    """The largest multiple of v, up to 1, at which the conjugate is finite."""
    cdef int64_t a, group
    cdef Term* term
    cdef double share = 1, total
    for a in range(self.count):
        term = self.terms + a
        if term.l2 == 0 and fabs(v[a]) * share > term.l1 and (term.lower if v[a] > 0 else -term.upper) == -INFINITY:
            share = term.l1 / fabs(v[a])
    for group in range(self.groups):
        total = 0
        for a in self.members[self.starts[group] : self.starts[group + 1]]:
            if self.terms[a].l2 == 0:
                total += (v[a] / self.terms[a].l1) * (v[a] / self.terms[a].l1)
        if total * share * share > 1:
            share = 1 / sqrt(total)
    return share


cdef double fenchel_young(Terms self, const double* x, const double* v, double share) noexcept nogil:
    """penalty(x) + conjugate(−share · v) + share · v · x. The conjugate's maximiser is a `prox` with no curvature."""
    cdef int64_t a, i, group, size
    cdef Term* term
    cdef double total = 0, best, pull, norm
    for a in range(self.count):
        term, pull = self.terms + a, -share * v[a]
        if term.group < 0:
            best = prox(term, pull, 0)
            if fabs(best) == INFINITY:  # by a rounding of `share`
                best = prox(term, 0, 0)
            total += growth(term, x[a], best) - pull * (x[a] - best)
    self.measure(x)
    cdef double* pulls = self.scratch
    cdef const int64_t* members
    for group in range(self.groups):
        members, size, norm = self.members + self.starts[group], self.starts[group + 1] - self.starts[group], 0
        for i in range(size):
            pulls[i], pulls[size + i] = -share * v[members[i]], 0
        self.group_prox(group, pulls, pulls + size, pulls + 2 * size)
        for i in range(size):
            a, best = members[i], pulls[2 * size + i]
            norm += (self.terms[a].l1 * best) * (self.terms[a].l1 * best)
            total += (x[a] - best) * (0.5 * self.terms[a].l2 * (x[a] + best) - pulls[i])
        total += self.norms[group] - sqrt(norm)
    return total
