"""Proximal Newton on a working set of weights (Yuan, Ho and Lin 2012), for rows in memory.

Under L1 most weights stay 0. So it copies only the columns of the others, and of those that are about to move, and
keeps every row's scores. A step minimises the quadratic model by coordinate descent on those columns or, once that has
cost as much, on their Hessian. All of X is read only to find weights that must join, which also completes the proof.

The dual point is the gradient after a Newton step, linearised, as in `certificate.py`.
"""

import math

import numpy as np

from ..dataset import Dataset, NotFiniteError
from ..kernels.plan import plan_for
from ..loops.column_store import ColumnStore
from ..loops.hessian import SelectedHessian
from ..loops.quadratic import BlockQuadratic, Quadratic
from ..loops.scores import ColumnQuadratic, Scores
from ..penalties import Penalty
from .certificate import ROUNDING
from .policy import LARGEST_SIDE
from .problem import Problem, Solution, Stop

# A zero weight's slope, as a share of what would move it:
_JOINS = 0.8  # when the set is chosen anew,
_LIKELY = 0.97  # as it is for a new penalty if some weight outside it has this much;
_COPIED = 0.3  # sparse columns, since each copying reads all of X

_FIRST_ROOM = 16  # for weights that join at once. It grows with those that are not 0
_CHEAP = 12  # sweeps: a Hessian that costs no more is made for each step
_ROUGH_DECREASE = 1e-2  # of the objective: until steps promise less, the set changes after each
_NEAR_GOAL = 50  # a step that promises less than so many allowed gaps is likely to be the last
_POLISHED = 1e-11  # of the objective: one more Newton step squares it
_CORRECTIONS = 8
_SETBACKS = 12  # proofs in a row that fail, or the steps of a fit, before another method takes over
_MOST_STEPS = 200


class WorkingSet:
    """It keeps its weights from one `minimise` to the next, so a path starts each fit from the last."""

    def __init__(self, data: Dataset, problem: Problem, threads: int, start: Solution) -> None:
        self._data, self._threads, self._coupled = data, threads, problem.loss.coupled
        self._outputs, self._features, self._fit_intercept = data.outputs, data.X.shape[1], problem.fit_intercept
        self._totals = data.class_totals()
        self._store = ColumnStore(data, problem.fit_intercept, threads)
        self._scores = Scores(data, plan_for(data.X, data.outputs, precise=True), problem.loss, self._store, threads)
        self._unpenalised = problem.penalty.unpenalised(self._features)
        self._all_join = not problem.penalty.l1 and not problem.penalty.is_bounded
        self._slopes: np.ndarray | None = None  # outputs × features, as last found
        self._outside = math.inf  # the largest `kkt_violation` outside the set, times l1
        self._earlier: tuple[np.ndarray, float] | None = None  # the weights and l1 of the fit before last
        self._l1 = self._sweeps = 0.0  # of the last fit; spent since the last Hessian

        self._start_at(problem.penalty, start.coef, start.intercept)
        if not (start.coef.any() and self._loss + self._terms.value(self._x) <= data.total_weight * data.outputs):
            self._start_at(problem.penalty, 0 * start.coef, problem.loss.link(self._totals / data.total_weight))

    def _start_at(self, penalty: Penalty, coef: np.ndarray, intercept: np.ndarray) -> None:
        coef = penalty.clip(coef)
        self._select((coef != 0) | self._all_join, penalty, coef, intercept)
        self._scores.set(self._x)
        self._loss: float = self._scores.evaluate(0)

    def minimise(self, problem: Problem, solution: Solution) -> None:
        """Stops with `Stop.STALLED` where it can get no further."""
        penalty, scores = problem.penalty, self._scores
        solution.methods.append("working_set")
        self._penalty = penalty
        solution.stop, self._terms = Stop.STALLED, penalty.on(self._columns, self._features)
        rough = self._slopes is None and not self._all_join
        if rough:
            self._slopes = _finite(scores.all_products(False))
        if rough or (self._outside > _LIKELY * penalty.l1 and not self._all_join):
            rough |= not self._choose(penalty, keep=False)
        solution.objective = self._loss + self._terms.value(self._x)
        self._forecast(penalty, solution)
        setbacks = 0
        for _ in range(_MOST_STEPS if math.isfinite(solution.objective) else 0):
            if not solution.has_room(problem) or setbacks > _SETBACKS or self._is_too_large():
                break
            before, goal = solution.objective, problem.allowed_gap(solution.objective, solution.total_weight)
            gradient = _finite(scores.products(False))
            self._renew_hessian()
            accuracy = 0.1 if rough else 1e-10 if self._is_cheap else 0.03
            target, decrease = self._minimum(self._x, gradient, accuracy)
            scores.aim(target - self._x)
            bound = -math.inf
            if not rough and decrease <= (_POLISHED * before if problem.thorough else _NEAR_GOAL * goal):
                target, gap = self._prove(target, goal)
                decrease = -gradient.dot(target - self._x) - self._terms.increase(target, self._x)
                bound, setbacks = before - gap, setbacks + 1
            if (
                not self._search(target, decrease, solution, extend=penalty.is_smooth)
                and bound == -math.inf
                and not rough
            ):
                break
            solution.record(problem, self._loss, self._model)
            if rough:
                self._slopes = scores.all_products(False)
                rough = not self._choose(penalty, keep=False) or decrease > _ROUGH_DECREASE * before
            elif solution.objective - bound <= goal:
                if not self._holds_outside(penalty):
                    rough, setbacks = not self._choose(penalty, keep=True), 0
                    continue
                solution.lower_bound = max(solution.lower_bound, bound)
                if problem.is_solved(solution, scores.totals(), self._totals):
                    solution.stop = Stop.CONVERGED
                    break
        solution.coef, solution.intercept = self._model()

    # The set

    def _select(self, chosen: np.ndarray, penalty: Penalty, coef: np.ndarray, intercept: np.ndarray) -> None:
        """Takes the `chosen` of outputs × features, with the intercepts and all unpenalised weights."""
        marks = np.full((self._outputs, self._features + 1), self._fit_intercept)
        marks[:, :-1] = chosen
        penalty.complete_groups(marks[:, :-1])
        marks[:, self._unpenalised] = True
        self._output_of, self._columns = np.divmod(marks.ravel().nonzero()[0], self._features + 1)
        self._scores.select(self._output_of, self._columns)
        self._centres = self._store.centres_of(self._columns)
        self._terms = penalty.on(self._columns, self._features)
        is_intercept = self._columns == self._features
        self._intercepts, self._own = is_intercept.nonzero()[0], (~is_intercept).nonzero()[0]
        self._places = (self._output_of * self._features + self._columns)[self._own]  # in outputs × features
        self._free = (
            (is_intercept | np.isin(self._columns, self._unpenalised)).nonzero()[0]
            if len(self._unpenalised)
            else self._intercepts
        )
        self._x = np.zeros(len(self._columns))
        self._x[self._own] = coef.take(self._places)
        if self._fit_intercept:
            self._x[self._intercepts] = intercept + self._shifts()
        self._rounding = is_intercept * (ROUNDING * self._data.total_weight)
        self._lenient = self._rounding.copy()
        self._lenient[self._free] = math.inf
        self._selected: SelectedHessian | None = None
        self._free_selected: SelectedHessian | None = None
        self._blocks: np.ndarray | None = None  # of the last Hessian
        self._hessian_cost = self._cost_in_sweeps()
        self._is_cheap = self._hessian_cost <= _CHEAP

    def _shifts(self) -> np.ndarray:
        """What centring the columns adds to each intercept."""
        return np.bincount(self._output_of[self._own], (self._x * self._centres)[self._own], self._outputs)

    def _model(self) -> tuple[np.ndarray, np.ndarray]:
        coef = np.zeros((self._outputs, self._features))
        coef.put(self._places, self._x[self._own])
        return coef, self._x[self._intercepts] - self._shifts() if self._fit_intercept else np.zeros(self._outputs)

    def _choose(self, penalty: Penalty, keep: bool) -> bool:
        """Chooses the set anew. Returns whether it had room for all weights that must move."""
        assert self._slopes is not None
        violation, (coef, intercept) = penalty.kkt_violation(self._slopes), self._model()
        if self._data.sparse:
            copied = (violation.max(axis=0) > _COPIED).nonzero()[0]
            if len(self._store.missing((violation.max(axis=0) > _JOINS).nonzero()[0])):
                self._store.fetch(copied)
        kept = self._places if keep else self._places[self._x[self._own] != 0]
        violation.put(kept, 0)
        room = max(_FIRST_ROOM * self._outputs, len(kept), int(10 * self._data.count**0.5) * self._data.sparse)
        chosen = violation > _JOINS
        least = _JOINS
        if np.count_nonzero(chosen) > room:
            least = np.partition(violation[chosen], -room)[-room]
            chosen = violation >= least
        chosen.put(kept, True)
        earlier, places = self._earlier, self._places
        self._select(chosen, penalty, coef, intercept)
        if earlier:
            coef.put(places, earlier[0][: len(places)])
            self._earlier = np.append(coef.take(self._places), earlier[0][len(places) :]), earlier[1]
        return bool(least <= 1)

    def _holds_outside(self, penalty: Penalty) -> bool:
        """Whether the dual point is feasible for the weights outside the set too."""
        if self._all_join:
            return True
        self._slopes = self._scores.all_products(True)
        violation = penalty.kkt_violation(self._slopes)
        violation.put(self._places, 0)
        largest = violation.max()
        self._outside = largest * penalty.l1 if penalty.l1 else math.inf
        return bool(largest <= 1)

    def _is_too_large(self) -> bool:
        return self._store.entries > max(1 << 25, 1.5 * self._data.count * self._data.row_entries * self._data.sparse)

    # Steps

    def _forecast(self, penalty: Penalty, solution: Solution) -> None:
        """On a path, goes on along the last step, where that costs less than a Newton step."""
        now = np.append(self._x[self._own], self._model()[1]) if penalty.l1 and not self._is_cheap else None
        earlier, l1 = self._earlier, self._l1
        self._earlier, self._l1 = None if now is None or not l1 else (now, l1), penalty.l1
        if now is None or earlier is None or not earlier[1] > l1 > penalty.l1:
            return
        ahead = now + (now - earlier[0]) * min(math.log(l1 / penalty.l1) / math.log(earlier[1] / l1), 1.5)
        weights, intercepts = np.split(ahead, [len(self._own)])
        if not penalty.is_grouped:
            weights *= weights * now[: len(weights)] > 0  # a weight that reaches zero tends to stay there
        if penalty.is_bounded:
            weights = penalty.take(self._columns[self._own]).clip(weights)
        start, self._x = self._x, self._x.copy()
        self._x[self._own] = weights
        if self._fit_intercept:
            self._x[self._intercepts] = intercepts + self._shifts()
        target, self._x = self._x, start
        self._scores.aim(target - start)
        self._search(target, 0, solution, extend=False)

    def _cost_in_sweeps(self) -> float:
        """Of the Hessian and of solving with it. The constants are nanoseconds."""
        data, count, entries = self._data, max(len(self._columns), 1), self._scores.entries
        side = count if self._coupled else count / self._outputs
        if side > LARGEST_SIDE or count * side > LARGEST_SIDE**2:
            return math.inf
        if data.sparse:
            sweep = entries * 1.2 + 15 * count
            hessian = data.count * (data.row_entries + 10 * self._outputs) + entries * (
                3 + entries / data.count * side / count
            )
        else:
            sweep = entries * (0.4 + 0.4 * self._coupled) + 30 * count
            hessian = entries * (0.5 + side / 50)
        return (hessian + count * side * (3 + side / 100)) / (sweep + 3 * data.count * self._outputs + 1000)

    def _renew_hessian(self) -> None:
        if self._is_cheap or self._sweeps >= self._hessian_cost:
            self._selected = self._selected or self._hessian_on(slice(None))
            self._blocks, self._sweeps = self._scores.hessian(self._selected), 0

    def _hessian_on(self, weights: np.ndarray | slice) -> SelectedHessian:
        lists = self._output_of[weights], self._columns[weights], self._centres[weights]
        return SelectedHessian(self._data, *lists, self._coupled, self._threads, self._store)

    def _minimum(self, start: np.ndarray, gradient: np.ndarray, accuracy: float) -> tuple[np.ndarray, float]:
        """Of the quadratic model that has this gradient at `start`, and the decrease that it would bring if linear."""
        model: Quadratic
        if self._blocks is not None and self._selected is not None:
            self._sweeps += 2
            return BlockQuadratic(self._terms, start, gradient, self._blocks, self._selected.bounds).minimise(
                min(accuracy, 1e-3)
            )
        model = ColumnQuadratic(self._terms, start, gradient, self._scores)
        found = model.minimise(accuracy, int(min(max(self._hessian_cost - self._sweeps, 10), 300)))
        self._sweeps += model.sweeps + 2
        return found

    def _search(self, target: np.ndarray, decrease: float, solution: Solution, extend: bool) -> bool:
        """Backtracks along the scores' move to a sufficient decrease, or goes on beyond a step that beats its model."""
        scores, start, terms, length = self._scores, self._x, self._terms, 1.0
        noise = ROUNDING * 100 * solution.objective
        for _ in range(30 if decrease else 1):
            x = target if length == 1 else start + length * (target - start)
            loss = scores.evaluate(length)
            value = loss + terms.value(x)
            if value <= solution.objective - 1e-4 * length * decrease + noise:
                break
            length *= 0.4
        else:
            scores.evaluate(0)
            return False
        while extend and length >= 1 and solution.objective - value > 0.56 * decrease > noise:
            further = start + 1.5 * length * (target - start)
            further_loss = scores.evaluate(1.5 * length)
            if not (further_value := further_loss + terms.value(further)) < value:
                scores.evaluate(length)
                break
            extend = value - further_value > 0.1 * decrease
            x, loss, value, length = further, further_loss, further_value, 1.5 * length
        scores.advance(length)
        self._x, self._loss, solution.objective = x, loss, value
        return True

    def _prove(self, target: np.ndarray, goal: float) -> tuple[np.ndarray, float]:
        """Refines the step until its dual point fits `target`. Returns that, and the gap within the set before it."""
        scores, terms, rounding = self._scores, self._terms, self._rounding
        for turn in range(_CORRECTIONS):
            loss_gap, products = scores.dualise(), scores.products(True)
            misfit = terms.duality_gap(target, products, rounding, self._loss, 0)
            if misfit > goal / 2 and (turn > 1 or len(self._unpenalised)):
                rounding = self._rounding + ROUNDING * scores.product_sizes()
                misfit = terms.duality_gap(target, products, rounding, self._loss, 0)
            if misfit <= goal / 2 or turn == _CORRECTIONS - 1:
                break
            misfit = terms.duality_gap(target, products, self._lenient, self._loss, 0)
            if misfit > goal / 3:
                if not self._is_cheap:
                    self._renew_hessian()
                target = self._minimum(target, products, min(max(0.1 * goal / misfit, 1e-2), 0.3) ** 2)[0]
            else:
                target = self._balanced(target, products)
            scores.aim(target - self._x)
        return target, terms.duality_gap(self._x, products, rounding, self._loss, loss_gap)

    def _balanced(self, target: np.ndarray, products: np.ndarray) -> np.ndarray:
        """After an exact Newton step in the unpenalised weights alone, whose products must be 0."""
        free = self._free
        self._free_selected = selected = self._free_selected or self._hessian_on(free)
        terms = self._penalty.on(self._columns[free], self._features)
        target = target.copy()
        model = BlockQuadratic(terms, target[free], products[free], self._scores.hessian(selected), selected.bounds)
        target[free] = model.minimise(1e-20, 6)[0]
        return target


def _finite(products: np.ndarray) -> np.ndarray:
    if not np.isfinite(products.sum()):
        raise NotFiniteError
    return products
