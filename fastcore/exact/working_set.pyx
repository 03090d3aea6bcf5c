"""Proximal Newton on a working set of weights (Yuan, Ho and Lin 2012), for rows in memory.

Under L1 most weights stay 0. So it copies only the columns of the others, and of those that are about to move, and
keeps every row's scores. A step minimises the quadratic model through those columns or, once that has cost as much,
on their Hessian. All of X is read only to find weights that must join, which also completes the proof.

The dual point is the gradient after a Newton step, linearised, as in `certificate.py`.
"""

from libc.math cimport INFINITY, isfinite, log, sqrt
from libc.string cimport memcpy, memset

from ..loops.column_quadratic cimport ColumnQuadratic, column_quadratic
from ..loops.hessian cimport stored_hessian
from ..loops.passes cimport Shape
from ..loops.penalty_table cimport Term
from ..loops.quadratic cimport Quadratic, block_quadratic, dot
from ..loops.terms cimport confined, terms_on
from ..loops.weight_list cimport listed
from ..runtime.buffers cimport FLOAT64, all_finite, readable, writable

import numpy as np

from ..dataset import NotFiniteError
from ..kernels.plan import plan_for
from .policy import LARGEST_SIDE, blend_for
from .problem import Stop
from .stopping import ROUNDING as _ROUNDING

MOST_COPIED = 1 << 25  # entries of a dense X
cdef double ROUNDING = _ROUNDING

# A zero weight's slope, as a share of what would move it:
cdef double JOINS = 0.8  # when the set is chosen anew,
cdef double LIKELY = 0.97  # as it is for a new penalty if some weight outside it has this much;
cdef double COPIED = 0.3  # sparse columns, since each copying reads all of X

cdef double CHEAP = 8  # sweeps: a Hessian that costs no more is made for each step
cdef double ROUGH_DECREASE = 1e-2  # of the objective: until steps promise less, the set changes after each
cdef double LEAST_DAMPING = 2e-3  # as in Levenberg and Marquardt's method
cdef double POLISHED = 1e-11  # of the objective: one more Newton step squares it
# A step that promises less than so many allowed gaps gets a proof: sooner where a Hessian makes that cheap.
cdef double NEAR_GOAL = 20, AT_GOAL = 0.5

cdef enum:
    FIRST_ROOM = 16  # for weights that join at once. It grows with those that are not 0
    CORRECTIONS = 8
    MOST_JUMPS = 4  # with a Hessian that is not cheap
    SETBACKS = 12  # proofs in a row that fail, or
    MOST_STEPS = 200  # the steps of a fit, before another method takes over


cdef class Anchor:
    pass


cdef class WorkingSet:
    """It solves for any multiple of the problem's penalty, each time from the last solution."""

    def __init__(self, data, problem, int threads, start):
        penalty, loss = problem.penalty.copy(), problem.loss
        self.arena, self.data, self.loss_kind, self.penalty, self.threads = Arena(), data, loss, penalty, threads
        self.outputs, self.features, self.fit_intercept = data.outputs, data.X.shape[1], problem.fit_intercept
        self.total_weight, self.class_totals = data.total_weight, data.class_totals()
        self.table, self.unpenalised = penalty.table(self.features), penalty.unpenalised(self.features)
        self.has_l1, self.all_join, self.has_margin = penalty.l1 > 0, penalty.is_smooth, loss.has_margin
        self.store = ColumnStore(data, self.fit_intercept, threads)
        self.scores = Scores(data, plan_for(data.X, self.outputs, precise=True), loss, self.store, threads)
        self.marks = <uint8_t*>self.arena.take(self.outputs * (self.features + 1))
        self.multiple, self.outside, self.stride = 1, INFINITY, 2

        is_warm = start.coef.any()
        if is_warm:
            start_at(self, start.coef, start.intercept)
        if not (is_warm and self.objective <= self.total_weight * self.outputs):
            start_at(self, np.zeros(start.coef.shape), loss.link(self.class_totals / self.total_weight))

    def minimise(self, problem, solution):
        """Stops with `Stop.STALLED` where it can get no further."""
        criterion = StoppingCriterion(problem, self.total_weight, self.class_totals)
        self.descend(self.multiple_of(problem.penalty.strength), criterion, problem, solution)
        solution.coef, solution.intercept = self.model()

    def model(self):
        return self.weights.model(self.x)

    cdef double multiple_of(self, double strength) except? -1:
        return strength / self.penalty.strength if strength else 1

    cdef bint descend(self, double multiple, StoppingCriterion criterion, problem, solution) except -1:
        """Gives the solution all but its weights. Returns whether it has converged."""
        cdef bint thorough = problem.thorough, rough = self.slopes == NULL and not self.all_join
        cdef int64_t _, setbacks = 0, room = problem.max_iterations - len(solution.objectives)
        cdef double before, goal, near, bound, decrease, length, damping = 0
        solution.methods.append("working_set")
        solution.stop, self.multiple = Stop.STALLED, multiple
        self.terms.scale(multiple)
        if rough:
            find_slopes(self, self.scores.gradient)
        if rough or (self.outside > LIKELY * multiple and not self.all_join):
            rough |= not choose(self, False)
        self.objective = decrease = self.loss + self.terms.total(self.x)
        forecast(self)
        solution.objective = self.objective
        for _ in range(min(MOST_STEPS, room) if isfinite(self.objective) else 0):
            if (setbacks > SETBACKS and not self.has_margin) or is_too_large(self):
                break
            before, goal, bound = self.objective, criterion.allowed_gap(self.objective), -INFINITY
            with nogil:
                self.scores.multiply(self.scores.gradient, NULL, self.gradient)
            require_finite(self.gradient, self.weights.count)
            if rough:
                self.scores.soften(blend_for(self.loss_kind, decrease, before))
            if damping:
                self.scores.damp(damping)
            renew_hessian(self)
            memcpy(self.target, self.x, self.weights.count * sizeof(double))
            decrease = aim(self, self.gradient, 0.1 if rough else 1e-10 if self.hessian_cost <= CHEAP else 0.01, False)
            near = POLISHED * before if thorough else goal * (AT_GOAL if self.hessian is None else NEAR_GOAL)
            if not rough and decrease <= near and damping < 0.01 * LEAST_DAMPING:
                bound, setbacks = before - prove(self, goal), setbacks + 1
                decrease = -dot(self.gradient, step_to_target(self), self.weights.count)
                decrease -= self.terms.change(self.target, self.x)
            length = search(self, decrease, self.all_join)
            if self.has_margin:  # the model can't see rows beyond it, so after a short step they get some curvature
                damping = damping / 3 if length >= 1 else min(max(4 * damping, LEAST_DAMPING), 1)
            if not (length or rough or bound > -INFINITY):
                break
            solution.objective = self.objective
            solution.record(problem, self.loss, self.model)
            if rough:
                find_slopes(self, self.scores.gradient)
                rough = not choose(self, False) or decrease > ROUGH_DECREASE * before
            elif self.objective - bound <= goal:
                if not holds_outside(self):
                    rough, setbacks = not choose(self, True), 0
                    continue
                solution.lower_bound = bound = max(<double>solution.lower_bound, bound)
                if criterion.holds(self.objective, bound, self.scores.totals):
                    solution.stop = Stop.CONVERGED
                    drop_anchor(self)
                    return True
        return False

    cdef double largest_violation(self, const double* slopes, double multiple) except? -1:
        cdef int64_t a
        cdef double largest = 0
        if slopes == NULL:
            return 0
        find_violations(self, slopes, multiple)
        for a in range(self.weights.count):
            if self.weights.column_of[a] < self.features:
                self.violations[self.weights.output_of[a] * self.features + self.weights.column_of[a]] = 0
        for a in range(self.outputs * self.features):
            if self.violations[a] > largest:
                largest = self.violations[a]
        return largest


# The set

cdef int start_at(WorkingSet self, coef, intercept) except -1:
    coef = np.ascontiguousarray(self.penalty.clip(coef), float)
    cdef const double* given = <double*>readable(coef, FLOAT64, self.outputs * self.features)
    cdef int64_t j, k
    for k in range(self.outputs):
        for j in range(self.features):
            self.marks[k * (self.features + 1) + j] = self.all_join | (given[k * self.features + j] != 0)
    select(self)
    self.weights.load(coef, intercept, self.x)
    with nogil:
        self.scores.place(self.x)
        self.loss = self.scores.evaluate(0)
    self.objective = self.loss + self.terms.total(self.x)
    return 0


cdef int select(WorkingSet self) except -1:
    """Takes the marked weights, with the intercepts and all that are unpenalised."""
    cdef int64_t a, k, width = self.features + 1
    self.table.mark_groups(self.marks, self.outputs, width)
    for k in range(self.outputs):
        self.marks[k * width + self.features] = self.fit_intercept
        for a in range(len(self.unpenalised)):
            self.marks[k * width + self.unpenalised[a]] = True
    self.weights = listed(self.marks, self.outputs, self.store)
    cdef int64_t count = self.weights.count
    self.scores.select(self.weights)
    self.terms = terms_on(self.table, self.weights.column_of, count)
    self.terms.scale(self.multiple)
    self.x = self.weights.vectors(6)
    self.target, self.gradient, self.products = self.x + count, self.x + 2 * count, self.x + 3 * count
    self.rounding, self.spare = self.x + 4 * count, self.x + 5 * count
    self.hessian = self.free_hessian = None
    self.hessian_cost, self.sweeps = cost_in_sweeps(self), 0
    return 0


cdef bint choose(WorkingSet self, bint keep) except -1:
    """Chooses the set anew. Returns whether it had room for all weights that must move."""
    cdef WeightList old = self.weights
    cdef const double* x = self.x
    cdef double* violations = find_violations(self, self.slopes, self.multiple)
    cdef int64_t a, j, k, kept = 0, joining = 0, features = self.features
    cdef bint sparse = self.store.X.indices != NULL
    cdef double least = JOINS
    if sparse:
        fetch_ahead(self)
    memset(self.marks, 0, self.outputs * (features + 1))
    for a in range(old.count):
        j, k = old.column_of[a], old.output_of[a]
        if j < features and (keep or x[a]):
            violations[k * features + j], self.marks[k * (features + 1) + j], kept = 0, True, kept + 1
    for a in range(self.outputs * features):
        joining += violations[a] >= JOINS
    cdef int64_t room = max(FIRST_ROOM * self.outputs, kept, <int64_t>(10 * sqrt(self.store.examples.count)) * sparse)
    if joining > room:
        least = nth_largest(violations, self.outputs * features, joining, room)
    for k in range(self.outputs):
        for j in range(features):
            self.marks[k * (features + 1) + j] |= violations[k * features + j] >= least
    select(self)
    self.weights.align(old, x, self.x)
    return least <= 1


cdef double nth_largest(const double* violations, int64_t size, int64_t joining, int64_t n) except? -1:
    large = np.empty(joining + 1)
    cdef double* out = <double*>writable(large, FLOAT64, joining + 1)
    cdef int64_t a, count = 0
    for a in range(size):
        out[count] = violations[a]
        count += violations[a] >= JOINS
    return np.partition(large[:joining], joining - n)[joining - n]


cdef int fetch_ahead(WorkingSet self) except -1:
    cdef Arena arena = Arena()
    cdef int64_t* columns = <int64_t*>arena.take(self.features * sizeof(int64_t))
    cdef int64_t j, k, count = 0
    cdef double largest
    cdef bint is_due = False
    for j in range(self.features):
        largest = 0
        for k in range(self.outputs):
            largest = max(largest, self.violations[k * self.features + j])
        if largest > COPIED and self.store.columns[j].values == NULL:
            columns[count], count, is_due = j, count + 1, is_due or largest >= JOINS
    return self.store.fetch(columns, count * is_due)


cdef int find_slopes(WorkingSet self, const double* G) except -1:
    cdef int64_t size = self.scores.layout.W.size
    if self.slopes == NULL:
        self.slopes = <double*>self.arena.take(size * sizeof(double))
        self.violations = <double*>self.arena.take(self.outputs * self.features * sizeof(double))
    with nogil:
        self.scores.multiply_all(G, self.slopes)
    return require_finite(self.slopes, size)


cdef double* find_violations(WorkingSet self, const double* slopes, double multiple) except NULL:
    cdef Shape* W = &self.scores.layout.W
    self.table.find_violations(slopes, self.outputs, W.output_stride, W.feature_stride, multiple, self.violations)
    return self.violations


cdef bint holds_outside(WorkingSet self) except -1:
    if self.all_join:
        return True
    find_slopes(self, self.scores.duals)
    cdef double largest = self.largest_violation(self.slopes, self.multiple)
    self.outside = largest * self.multiple if self.has_l1 else INFINITY
    return largest <= 1


cdef bint is_too_large(WorkingSet self) except -1:
    cdef double sparse_entries = self.store.examples.count * self.store.X.row_entries * (self.store.X.indices != NULL)
    return self.store.entries > max(<double>MOST_COPIED, 1.5 * sparse_entries)


cdef int require_finite(const double* products, int64_t count) except -1:
    if not all_finite(<char*>products, count, sizeof(double)):
        raise NotFiniteError
    return 0


# Paths

cdef int drop_anchor(WorkingSet self) except -1:
    if self.last is not None and self.multiple >= self.last.multiple:
        return 0
    cdef Anchor anchor = Anchor.__new__(Anchor)
    anchor.arena, anchor.multiple, anchor.weights = Arena(), self.multiple, self.weights
    anchor.x = copied(anchor.arena, self.x, self.weights.count)
    anchor.duals = copied(anchor.arena, self.scores.duals, self.scores.size)
    if self.slopes != NULL:
        anchor.slopes = copied(anchor.arena, self.slopes, self.scores.layout.W.size)
    self.earlier, self.last = self.last, anchor
    return 0


cdef double* copied(Arena arena, const double* values, int64_t count) except NULL:
    return <double*>memcpy(arena.take(count * sizeof(double)), values, count * sizeof(double))


cdef int forecast(WorkingSet self) except -1:
    """Goes on along the last step between anchors."""
    if self.earlier is None or self.multiple >= self.last.multiple:
        return 0
    cdef double last = self.last.multiple
    cdef double length = min(log(last / self.multiple) / log(self.earlier.multiple / last), 1.5)
    cdef double* now = self.target
    cdef int64_t a
    self.weights.align(self.earlier.weights, self.earlier.x, self.spare)
    self.weights.align(self.last.weights, self.last.x, now)
    for a in range(self.weights.count):  # a weight that reaches zero tends to stay there
        self.target[a] = confined(self.terms.terms + a, now[a] + length * (now[a] - self.spare[a]), now[a])
    with nogil:
        self.scores.aim(step_to_target(self), False)
    search(self, 0, False)
    return 0


# Steps

cdef const double* step_to_target(WorkingSet self) noexcept nogil:
    cdef int64_t a
    for a in range(self.weights.count):
        self.spare[a] = self.target[a] - self.x[a]
    return self.spare


cdef double cost_in_sweeps(WorkingSet self) except? -1:
    """Of the Hessian and of solving with it. The constants are nanoseconds."""
    cdef double count = max(self.weights.count, 1), entries = self.weights.entries, rows = self.store.examples.count
    cdef double sweep, hessian, side = count if self.scores.coupled else count / self.outputs, largest = LARGEST_SIDE
    if side > largest or count * side > largest * largest:
        return INFINITY
    if self.store.X.indices != NULL:
        sweep = entries * 1.2 + 15 * count
        hessian = rows * (self.store.X.row_entries + 10 * self.outputs) + entries * (3 + entries / rows * side / count)
    else:
        sweep = entries * (0.4 + 0.4 * self.scores.coupled) + 30 * count
        hessian = entries * (0.5 + side / 50)
    return (hessian + count * side * (3 + side / 100)) / (sweep + 3 * rows * self.outputs + 1000)


cdef int renew_hessian(WorkingSet self) except -1:
    cdef WeightList weights = self.weights
    if self.hessian_cost <= CHEAP or self.sweeps >= self.hessian_cost:
        if self.hessian is None:
            self.hessian = hessian_on(self, weights.count, weights.output_of, weights.column_of, weights.centres)
        self.scores.sum_hessian(self.hessian)
        self.sweeps = 0
    return 0


cdef SelectedHessian hessian_on(
    WorkingSet self, int64_t count, const int64_t* output_of, const int64_t* column_of, const double* centres
):
    return stored_hessian(self.store, self.outputs, count, output_of, column_of, centres, self.scores.coupled)


cdef double aim(WorkingSet self, const double* gradient, double accuracy, bint further) except? -1:
    """Moves the target to the minimum of the quadratic model that has this gradient there, and aims the scores at it.
    Returns the decrease that this would bring if the model were linear.
    """
    cdef Quadratic model
    cdef SelectedHessian hessian = self.hessian
    cdef double decrease
    cdef int64_t most
    if hessian is not None:
        model = block_quadratic(self.terms, self.target, gradient, hessian.blocks, hessian.bounds, hessian.block_count)
        most = 1000 if self.hessian_cost <= CHEAP else MOST_JUMPS * model.sweeps_per_jump + 2
        decrease = model.solve(min(accuracy, 1e-3), most)
        if model.sweeps == most and self.hessian_cost > CHEAP:  # its face keeps changing, at a factorisation each
            self.hessian, self.hessian_cost = None, MOST_JUMPS * self.hessian_cost
    else:
        model = column_quadratic(self.terms, self.target, gradient, self.scores)
        decrease = model.solve(accuracy, <int64_t>min(max(self.hessian_cost - self.sweeps, 10), 500))
    memcpy(self.target, model.x, model.count * sizeof(double))
    self.sweeps += model.sweeps + 1 if hessian is None else 2
    with nogil:
        if hessian is None:
            (<ColumnQuadratic>model).aim(further)
        else:
            self.scores.aim(step_to_target(self), False)
    return decrease


cdef double value_along(WorkingSet self, double length, double* loss) except? -1 nogil:
    """The objective at this share of the way to the target. The weights there are left in `spare`."""
    cdef int64_t a
    for a in range(self.weights.count):
        self.spare[a] = self.target[a] if length == 1 else self.x[a] + length * (self.target[a] - self.x[a])
    loss[0] = self.scores.evaluate(length)
    return loss[0] + self.terms.total(self.spare)


cdef double search(WorkingSet self, double decrease, bint extend) except -1:
    """Backtracks from the target to a sufficient decrease, or may `extend` a step that beats its model. Returns the
    share of the way that it went.
    """
    cdef double loss, value, further, length = 1, noise = 100 * ROUNDING * self.objective
    cdef int _
    with nogil:
        for _ in range(30 if decrease else 1):
            value = value_along(self, length, &loss)
            if value <= self.objective - 1e-4 * length * decrease + noise:
                break
            length *= 0.4
        else:
            self.scores.evaluate(0)
            return 0
        while extend and length >= 1 and self.objective - value > 0.56 * decrease > noise:
            further = value_along(self, 1.5 * length, &loss)
            if not further < value:
                value_along(self, length, &loss)
                break
            extend, value, length = value - further > 0.1 * decrease, further, 1.5 * length
        self.scores.advance(length)
    memcpy(self.x, self.spare, self.weights.count * sizeof(double))
    self.loss, self.objective = loss, value
    return length


# The proof

cdef double prove(WorkingSet self, double goal) except? -1:
    """Refines the step until its dual point fits the target. Returns the gap within the set, before that step."""
    cdef Terms terms = self.terms
    cdef int64_t a, turn
    cdef double loss_gap, misfit
    allow_rounding(self, False)
    for turn in range(CORRECTIONS):
        with nogil:
            loss_gap = self.scores.dualise()
            self.scores.multiply(self.scores.duals, NULL, self.products)
        misfit = terms.gap(self.target, self.products, self.rounding, 1, self.loss, 0)
        if misfit > goal / 2 and (turn > 1 or len(self.unpenalised)):
            allow_rounding(self, True)
            misfit = terms.gap(self.target, self.products, self.rounding, 1, self.loss, 0)
        if misfit <= goal / 2 or turn == CORRECTIONS - 1:
            break
        for a in range(self.weights.count):  # as if the unpenalised weights were mended
            self.spare[a] = INFINITY if is_unpenalised(self, a) else 0
        misfit = terms.gap(self.target, self.products, self.spare, 1, self.loss, 0)
        if misfit > goal / 3 and turn and self.has_margin:  # rows cross it, which only a new step's model can see
            break
        if misfit > goal / 3:
            if self.hessian_cost > CHEAP:
                renew_hessian(self)
            aim(self, self.products, min(max(0.3 * goal / misfit, 0.02), 0.3) ** 2, True)
        else:
            balance(self)
    return terms.gap(self.x, self.products, self.rounding, 1, self.loss, loss_gap)


cdef void allow_rounding(WorkingSet self, bint measured) noexcept nogil:
    """In the intercepts' products and, at the cost of a pass, in all."""
    cdef int64_t a
    if measured:
        self.scores.find_product_sizes(self.rounding)
    for a in range(self.weights.count):
        self.rounding[a] = ROUNDING * (self.rounding[a] if measured else 0)
        self.rounding[a] += ROUNDING * self.total_weight * (self.weights.column_of[a] == self.features)


cdef inline bint is_unpenalised(WorkingSet self, int64_t a) noexcept nogil:
    cdef Term* term = self.terms.terms + a
    return term.l1 == 0 and term.l2 == 0 and term.upper - term.lower == INFINITY


cdef int balance(WorkingSet self) except -1:
    """An exact Newton step in the unpenalised weights alone, whose products must be 0."""
    cdef WeightList weights = self.weights
    cdef Arena arena = Arena()
    cdef int64_t a, i, count = 0
    cdef int64_t* free = <int64_t*>arena.take(3 * weights.count * sizeof(int64_t))
    for a in range(weights.count):
        free[count] = a
        count += is_unpenalised(self, a)
    cdef int64_t* output_of = free + count
    cdef int64_t* column_of = output_of + count
    cdef double* start = <double*>arena.take(3 * count * sizeof(double))
    cdef double* products = start + count
    cdef double* centres = products + count
    for i in range(count):
        a = free[i]
        output_of[i], column_of[i], centres[i] = weights.output_of[a], weights.column_of[a], weights.centres[a]
        start[i], products[i] = self.target[a], self.products[a]
    if self.free_hessian is None:
        self.free_hessian = hessian_on(self, count, output_of, column_of, centres)
    cdef SelectedHessian hessian = self.free_hessian
    self.scores.sum_hessian(hessian)
    cdef Terms terms = terms_on(self.table, column_of, count)
    cdef Quadratic model = block_quadratic(terms, start, products, hessian.blocks, hessian.bounds, hessian.block_count)
    model.solve(1e-20, 6)
    memset(self.spare, 0, weights.count * sizeof(double))
    for i in range(count):
        self.spare[free[i]], self.target[free[i]] = model.x[i] - start[i], model.x[i]
    with nogil:
        return self.scores.aim(self.spare, True)
