"""Proximal Newton on a working set of weights (Yuan, Ho and Lin 2012), for rows in memory.

Under L1 most weights stay 0. So it copies only the columns of the others, and of those that are about to move, and
keeps every row's scores. A step minimises the quadratic model through those columns or, once that has cost as much,
on their Hessian. All of X is read only to find weights that must join, which also completes the proof.

The dual point is the gradient after a Newton step, linearised, as in `certificate.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from ..dataset import Dataset, NotFiniteError
from ..kernels.plan import plan_for
from ..loops.column_store import ColumnStore
from ..loops.hessian import SelectedHessian
from ..loops.quadratic import BlockQuadratic
from ..loops.scores import ColumnQuadratic, Scores
from ..loops.terms import Terms
from ..penalties import Penalty
from .certificate import ROUNDING
from .policy import LARGEST_SIDE, blend_for
from .problem import Problem, Solution, Stop
from .selection import Selection

# A zero weight's slope, as a share of what would move it:
_JOINS = 0.8  # when the set is chosen anew,
_LIKELY = 0.97  # as it is for a new penalty if some weight outside it has this much;
_COPIED = 0.3  # sparse columns, since each copying reads all of X

_FIRST_ROOM = 16  # for weights that join at once. It grows with those that are not 0
_CHEAP = 8  # sweeps: a Hessian that costs no more is made for each step
_ROUGH_DECREASE = 1e-2  # of the objective: until steps promise less, the set changes after each
# A step that promises less than so many allowed gaps gets a proof: sooner where a Hessian makes that cheap.
_NEAR_GOAL, _AT_GOAL = 20, 0.5
_POLISHED = 1e-11  # of the objective: one more Newton step squares it
_CORRECTIONS = 8
_SETBACKS = 12  # proofs in a row that fail, or the steps of a fit, before another method takes over
_MOST_STEPS = 200
MOST_COPIED = 1 << 25  # entries of a dense X


class Anchor(NamedTuple):
    """A proved solution, with its dual point."""

    penalty: Penalty
    selection: Selection
    x: np.ndarray
    duals: np.ndarray
    slopes: np.ndarray | None  # outputs × features: their products with all columns, unless all are in the set


class WorkingSet:
    """It keeps its weights from one `minimise` to the next, so a path starts each fit from the last."""

    def __init__(self, data: Dataset, problem: Problem, threads: int, start: Solution) -> None:
        self._data, self._threads, self._loss_kind = data, threads, problem.loss
        self._outputs, self._features, self._fit_intercept = data.outputs, data.X.shape[1], problem.fit_intercept
        self.totals = data.class_totals()
        self._store = ColumnStore(data, problem.fit_intercept, threads)
        self.scores = Scores(data, plan_for(data.X, data.outputs, precise=True), problem.loss, self._store, threads)
        self._unpenalised = problem.penalty.unpenalised(self._features)
        self._all_join = not problem.penalty.l1 and not problem.penalty.is_bounded
        self._slopes: np.ndarray | None = None  # outputs × features, as last found
        self._outside = math.inf  # the largest `kkt_violation` outside the set, times l1
        self.trail: list[Anchor] = []  # the last two, by falling penalty

        is_warm = start.coef.any()
        if is_warm:
            self._start_at(problem.penalty, start.coef, start.intercept)
        if not (is_warm and self._loss + self._terms.value(self._x) <= data.total_weight * data.outputs):
            blank = np.zeros(start.coef.shape)
            self._start_at(problem.penalty, blank, problem.loss.link(self.totals / data.total_weight))

    def _start_at(self, penalty: Penalty, coef: np.ndarray, intercept: np.ndarray) -> None:
        coef = penalty.clip(coef)
        self._select((coef != 0) | self._all_join, penalty)
        self._x: np.ndarray = self.selection.vector(coef, intercept)
        self.scores.set(self._x)
        self._loss: float = self.scores.evaluate(0)

    def minimise(self, problem: Problem, solution: Solution) -> None:
        """Stops with `Stop.STALLED` where it can get no further."""
        penalty, scores = problem.penalty, self.scores
        solution.methods.append("working_set")
        self._penalty, solution.stop = penalty, Stop.STALLED
        rough = self._slopes is None and not self._all_join
        if rough:
            self._slopes = _finite(scores.all_products(None))
        if rough or (self._outside > _LIKELY * penalty.l1 and not self._all_join):
            rough |= not self._choose(keep=False)
        else:
            self._terms = self.terms_of(penalty)
        solution.objective = self._loss + self._terms.value(self._x)
        self._forecast(solution)
        setbacks, decrease = 0, solution.objective
        for _ in range(_MOST_STEPS if math.isfinite(solution.objective) else 0):
            if not solution.has_room(problem) or setbacks > _SETBACKS or self._is_too_large():
                break
            before, goal = solution.objective, problem.allowed_gap(solution.objective, solution.total_weight)
            gradient = _finite(scores.products(None))
            if rough:
                scores.soften(blend_for(self._loss_kind, decrease, before))
            self._renew_hessian()
            target, decrease = self._minimum(self._x, gradient, 0.1 if rough else 1e-10 if self._is_cheap else 0.01)
            bound = -math.inf
            near = _POLISHED * before if problem.thorough else goal * (_NEAR_GOAL if self.blocks else _AT_GOAL)
            if not rough and decrease <= near:
                target, gap = self._prove(target, goal)
                decrease = -gradient.dot(target - self._x) - self._terms.increase(target, self._x)
                bound, setbacks = before - gap, setbacks + 1
            moved = self._search(target, decrease, solution, extend=penalty.is_smooth)
            if not (moved or rough or bound > -math.inf):
                break
            solution.record(problem, self._loss, self._model)
            if rough:
                self._slopes = scores.all_products(None)
                rough = not self._choose(keep=False) or decrease > _ROUGH_DECREASE * before
            elif solution.objective - bound <= goal:
                if not self._holds_outside():
                    rough, setbacks = not self._choose(keep=True), 0
                    continue
                solution.lower_bound = max(solution.lower_bound, bound)
                if problem.is_solved(solution, scores.totals(), self.totals):
                    solution.stop = Stop.CONVERGED
                    if not self.trail or penalty.strength < self.trail[-1].penalty.strength:
                        anchor = Anchor(penalty, self.selection, self._x, scores.duals.copy(), self._slopes)
                        self.trail = [*self.trail[-1:], anchor]
                    break
        solution.coef, solution.intercept = self._model()

    # The set

    def terms_of(self, penalty: Penalty) -> Terms:
        return penalty.on(self.selection.columns, self._features)

    def largest_violation(self, penalty: Penalty, slopes: np.ndarray | None) -> float:
        """Among the weights outside the set. Up to 1, a dual point with these slopes is feasible for them."""
        if slopes is None:
            return 0
        violation = penalty.kkt_violation(slopes)
        violation.put(self.selection.places, 0)
        return float(violation.max())

    def _select(self, chosen: np.ndarray, penalty: Penalty) -> None:
        """Takes the `chosen` of outputs × features, with the intercepts and all unpenalised weights."""
        marks = np.empty((self._outputs, self._features + 1), bool)
        marks[:, :-1], marks[:, -1] = chosen, self._fit_intercept
        penalty.complete_groups(marks[:, :-1])
        if len(self._unpenalised):
            marks[:, self._unpenalised] = True
        self.selection = Selection(marks, self._store, self._unpenalised, self._data.total_weight)
        self.scores.select(self.selection.output_of, self.selection.columns)
        self._terms = self.terms_of(penalty)
        self._selected: SelectedHessian | None = None
        self._free_selected: SelectedHessian | None = None
        self.blocks: tuple[np.ndarray, np.ndarray] | None = None  # the last Hessian's, and their bounds
        self._hessian_cost, self._sweeps = self._cost_in_sweeps(), 0.0  # and those spent on this set since the last
        self._is_cheap = self._hessian_cost <= _CHEAP

    def _model(self) -> tuple[np.ndarray, np.ndarray]:
        return self.selection.model(self._x)

    def _choose(self, keep: bool) -> bool:
        """Chooses the set anew. Returns whether it had room for all weights that must move."""
        assert self._slopes is not None
        violation, old = self._penalty.kkt_violation(self._slopes), self.selection
        if self._data.sparse:
            largest = violation.max(axis=0)
            if len(self._store.missing((largest > _JOINS).nonzero()[0])):
                self._store.fetch((largest > _COPIED).nonzero()[0])
        kept = old.places if keep else old.places[self._x[old.own] != 0]
        violation.put(kept, 0)
        room = max(_FIRST_ROOM * self._outputs, len(kept), int(10 * self._data.count**0.5) * self._data.sparse)
        chosen, least = violation > _JOINS, _JOINS
        if np.count_nonzero(chosen) > room:
            least = np.partition(violation[chosen], -room)[-room]
            chosen = violation >= least
        chosen.put(kept, True)
        self._select(chosen, self._penalty)
        self._x = self.selection.aligned(old, self._x)
        return bool(least <= 1)

    def _holds_outside(self) -> bool:
        if self._all_join:
            return True
        self._slopes = self.scores.all_products(self.scores.duals)
        largest = self.largest_violation(self._penalty, self._slopes)
        self._outside = largest * self._penalty.l1 if self._penalty.l1 else math.inf
        return largest <= 1

    def _is_too_large(self) -> bool:
        return self._store.entries > max(
            MOST_COPIED, 1.5 * self._data.count * self._data.row_entries * self._data.sparse
        )

    # Steps

    def _forecast(self, solution: Solution) -> None:
        """On a path, goes on along the last step."""
        penalty, selection = self._penalty, self.selection
        if len(self.trail) < 2 or not self.trail[1].penalty.strength > penalty.strength:
            return
        first, last = (anchor.penalty.strength for anchor in self.trail)
        earlier, now = (selection.aligned(anchor.selection, anchor.x) for anchor in self.trail)
        ahead = now + (now - earlier) * min(math.log(last / penalty.strength) / math.log(first / last), 1.5)
        self._terms.confine(ahead, now)  # a weight that reaches zero tends to stay there
        self.scores.aim(ahead - self._x)
        self._search(ahead, 0, solution, extend=False)

    def _cost_in_sweeps(self) -> float:
        """Of the Hessian and of solving with it. The constants are nanoseconds."""
        data, count, entries = self._data, max(len(self.selection.keys), 1), self.scores.entries
        coupled = self._loss_kind.coupled
        side = count if coupled else count / self._outputs
        if side > LARGEST_SIDE or count * side > LARGEST_SIDE**2:
            return math.inf
        if data.sparse:
            sweep = entries * 1.2 + 15 * count
            per_entry = 3 + entries / data.count * side / count
            hessian = data.count * (data.row_entries + 10 * self._outputs) + entries * per_entry
        else:
            sweep = entries * (0.4 + 0.4 * coupled) + 30 * count
            hessian = entries * (0.5 + side / 50)
        return (hessian + count * side * (3 + side / 100)) / (sweep + 3 * data.count * self._outputs + 1000)

    def _renew_hessian(self) -> None:
        if self._is_cheap or self._sweeps >= self._hessian_cost:
            self._selected = self._selected or self._hessian_on(slice(None))
            self.blocks, self._sweeps = (self.scores.hessian(self._selected), self._selected.bounds), 0

    def _hessian_on(self, weights: np.ndarray | slice) -> SelectedHessian:
        selection = self.selection
        lists = selection.output_of[weights], selection.columns[weights], selection.centres[weights]
        return SelectedHessian(self._data, *lists, self._loss_kind.coupled, self._threads, self._store)

    def _minimum(self, start: np.ndarray, gradient: np.ndarray, accuracy: float) -> tuple[np.ndarray, float]:
        """Of the quadratic model that has this gradient at `start`, and the decrease that it would bring if linear.
        The scores' move is aimed there.
        """
        if self.blocks is not None:
            self._sweeps += 2
            found = BlockQuadratic(self._terms, start, gradient, *self.blocks).minimise(min(accuracy, 1e-3))
            self.scores.aim(found[0] - self._x)
            return found
        model = ColumnQuadratic(self._terms, start, gradient, self.scores)
        found = model.minimise(accuracy, int(min(max(self._hessian_cost - self._sweeps, 10), 500)))
        model.aim(further=start is not self._x)
        self._sweeps += model.sweeps + 1
        return found

    def _search(self, target: np.ndarray, decrease: float, solution: Solution, extend: bool) -> bool:
        """Backtracks along the scores' move to a sufficient decrease, or goes on beyond a step that beats its model."""
        scores, start, terms, length = self.scores, self._x, self._terms, 1.0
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
        scores, terms, rounding = self.scores, self._terms, self.selection.rounding
        for turn in range(_CORRECTIONS):
            loss_gap, products = scores.dualise(), scores.products(scores.duals)
            misfit = terms.duality_gap(target, products, rounding, self._loss, 0)
            if misfit > goal / 2 and (turn > 1 or len(self._unpenalised)):
                rounding = self.selection.rounding + ROUNDING * scores.product_sizes()
                misfit = terms.duality_gap(target, products, rounding, self._loss, 0)
            if misfit <= goal / 2 or turn == _CORRECTIONS - 1:
                break
            misfit = terms.duality_gap(target, products, self.selection.lenient(), self._loss, 0)
            if misfit > goal / 3:
                if not self._is_cheap:
                    self._renew_hessian()
                target = self._minimum(target, products, min(max(0.3 * goal / misfit, 0.02), 0.3) ** 2)[0]
            else:
                target = self._balanced(target, products)
        self.rounding = rounding  # of the last dual point's products
        return target, terms.duality_gap(self._x, products, rounding, self._loss, loss_gap)

    def _balanced(self, target: np.ndarray, products: np.ndarray) -> np.ndarray:
        """After an exact Newton step in the unpenalised weights alone, whose products must be 0."""
        free, step = self.selection.free, np.zeros(len(target))
        self._free_selected = selected = self._free_selected or self._hessian_on(free)
        terms = self._penalty.on(self.selection.columns[free], self._features)
        model = BlockQuadratic(terms, target[free], products[free], self.scores.hessian(selected), selected.bounds)
        step[free] = model.minimise(1e-20, 6)[0] - target[free]
        self.scores.aim(step, further=True)
        return target + step


def _finite(products: np.ndarray) -> np.ndarray:
    if not math.isfinite(products.sum()):
        raise NotFiniteError
    return products
