"""Decides when to make which Hessian, by weighing its cost against the passes that it might save.

Nobody knows beforehand how many passes a poor one will take. So a better one is bought once the fit has cost about as
much as it would, which is never far from the best choice in hindsight. Costs are counted in float32 multiplications,
never timed, so that results don't vary between runs.
"""

import math
from typing import NamedTuple

import numpy as np

from ..loops.curvature import Form
from ..losses import Loss
from .hessian import Hessian
from .objective import Objective, Point
from .sums import Request, matrix_count

LARGEST_SIDE = 4096  # one factorisation can't be interrupted
_LEAST_ROOM, _MOST_ROOM = 64 << 20, 384 << 20  # bytes, for Gram matrices; their factors take as much again
_SAMPLING_COST = 1e7  # of preparing to sample
_SHORT = 5  # rows' weights: a step that promises less moves few scores far
_NEAR, _DUE = 0.7, 0.97  # of its penalty: the slope from which a zero weight may move soon, or in the next step

# In passes:
_CREDIT = 12  # what any fit with a poor Hessian is sure to take
_CHEAP = 2.5  # a Hessian that is worth making at each step
_SAMPLE = 0.5  # what a sampled Gram matrix may cost, when it can
_LEAST_USE = 4  # of a Hessian that L-BFGS must complete, before it is renewed

# In rows drawn for each column of a Gram matrix:
_LEAST_DRAWS = 4
_LEAST_WHOLE_DRAWS = 10
_ONLY_DRAWS = 20
_NEWTON_DRAWS = 30  # accurate enough to do without L-BFGS


def blend_for(loss: Loss, decrease: float, value: float) -> float:
    """A row that is far on the wrong side has a slope but no curvature, so Newton's step would overshoot. Until steps
    are short, curvature is taken at probabilities that have moved this share of the way to their targets.
    """
    share = math.sqrt(abs(decrease) / value) if loss.probabilistic and value > 0 else 0.0
    return min(share, 0.15) if share > 1e-3 else 0.0


class _Offer(NamedTuple):
    cost: float
    draws: float = math.inf


class HessianPolicy:
    def __init__(self, objective: Objective) -> None:
        self._objective, sums = objective, objective.sums
        outputs, columns = objective.shape
        self._width = 1 if objective.single else 2
        per_entry = 16 + 4 * outputs if sums.sparse else max(2 * outputs, 16)
        self.sweep = sums.count * (sums.row_entries * per_entry + 80 * outputs) * self._width + sums.latency
        solving = 4 * columns * self._width if columns <= LARGEST_SIDE and outputs > 1 else 0
        self._pass = self.sweep + outputs * columns * (1500 + solving)  # with the solver's own arithmetic
        self.room = min(max(4 * self._width * sums.count * sums.row_entries, _LEAST_ROOM), _MOST_ROOM)
        self.spent = self._since_made = 0.0
        self._demanded = np.zeros(0, np.int64)
        self._value, self._row_weight = math.inf, sums.total_weight / sums.count

        forms = [Form.DIAGONAL, Form.SHARED if outputs > 1 else Form.BLOCKS]
        if outputs > 1 and not objective.loss.quadratic:
            forms += [Form.BLOCKS, Form.PAIRS] if objective.loss.coupled else [Form.BLOCKS]
        offers = {form: self._offer(form) for form in forms if self._fits(form)}
        self._exact = self.exact_costs(np.arange(objective.features), 1)[-1] if columns <= LARGEST_SIDE else math.inf
        if sums.sparse and (exact := self._sparse_offer()).cost < offers.get(forms[-1], _Offer(math.inf)).cost:
            offers = {form: offer for form, offer in offers.items() if offer.cost < exact.cost or form is Form.DIAGONAL}
            offers[Form.EXACT] = exact
        self._offers = dict(reversed(offers.items()))  # the best first

    def _fits(self, form: Form) -> bool:
        outputs, columns = self._objective.shape
        side = outputs * columns if form is Form.PAIRS else columns
        blocks = outputs if form is Form.BLOCKS else 1
        room = _MOST_ROOM if blocks == 1 else self.room
        return form is Form.DIAGONAL or (side <= LARGEST_SIDE and 4 * self._width * blocks * side * side <= room)

    def _offer(self, form: Form) -> _Offer:
        if form is Form.DIAGONAL:
            return _Offer(0.7 * self.sweep)
        count, (outputs, columns) = self._objective.sums.count, self._objective.shape
        matrices, blocks = matrix_count(form, outputs), 1 if form is Form.SHARED else outputs
        row = columns * (0.4 * columns + 40) * self._width
        side = outputs * columns if form is Form.PAIRS else columns
        factorising = (2 if form is Form.PAIRS else blocks) * _factorising(side) * self._width  # 2: on one thread
        least = _LEAST_WHOLE_DRAWS if form is Form.PAIRS or outputs == 1 else _LEAST_DRAWS
        if self._objective.loss.quadratic:  # it is made only once
            least = _ONLY_DRAWS
        draws = max(least, _SAMPLE * max(self.sweep, factorising) / (blocks * columns * row))
        every_row = count * matrices * row
        sampled = blocks * min(draws * columns, count) * row + 0.4 * self.sweep + 60 * count * matrices + _SAMPLING_COST
        return _Offer(every_row + factorising) if every_row < 1.3 * sampled else _Offer(sampled + factorising, draws)

    def _sparse_offer(self) -> _Offer:
        """The whole Hessian, summed over pairs of entries."""
        objective = self._objective
        stride = objective.sums.count / (_LEAST_WHOLE_DRAWS * math.prod(objective.shape))
        if self._exact == math.inf or stride < 2 or objective.loss.quadratic:
            return _Offer(self._exact)
        sampled = self.exact_costs(np.arange(objective.features), stride)[-1] + 0.5 * self.sweep + _SAMPLING_COST
        return _Offer(sampled, _LEAST_WHOLE_DRAWS) if 1.5 * sampled < self._exact else _Offer(self._exact)

    def exact_costs(self, features: np.ndarray, stride: np.ndarray | float) -> np.ndarray:
        """Of the exact Hessian on the first 0, 1, 2, … of these features, from one row in `stride`."""
        objective, sums = self._objective, self._objective.sums
        joint = sums.outputs if objective.loss.coupled else 1
        blocks, columns = sums.outputs // joint, np.arange(len(features) + 1.0) + objective.fit_intercept
        if sums.sparse:
            entries = joint * (np.append(0, sums.moments.density[features].cumsum()) + objective.fit_intercept)
            row = blocks * entries * (30 * entries + 150) + 40 * sums.row_entries
        else:
            row = blocks * joint * columns * (joint * columns + 100)
        costs = sums.count / stride * row + 2 * blocks * _factorising(joint * columns)
        side = joint * columns
        return np.where((side <= LARGEST_SIDE) & (8 * blocks * side * side <= _MOST_ROOM), costs, math.inf)

    def stiffest(self, point: Point | None, hessian: Hessian | None) -> np.ndarray:
        """The features in play, from those whose penalty holds least of their curvature to those where it is most."""
        objective, features = self._objective, self._objective.features
        curvature = objective.sums.total_weight * objective.squares if hessian is None else hessian.diagonal.max(axis=0)
        hold = objective.ridge[:features] + np.square(objective.penalty.thresholds())
        softness = hold / (curvature[:features] + 1e-300)
        softness[objective.unpenalised] = -1 / (1 + curvature[objective.unpenalised])
        playing = np.arange(features)
        if point is not None and objective.penalty.l1:
            playing = playing[objective.in_play(point, _NEAR)[:, :features].any(axis=0)]
            softness[~objective.in_play(point, _DUE)[:, :features].any(axis=0)] = math.inf
        if len(playing) > LARGEST_SIDE:  # one more than can be used, to show that there are more
            playing = playing[np.argpartition(softness[playing], LARGEST_SIDE)[: LARGEST_SIDE + 1]]
        return playing[np.argsort(softness[playing], kind="stable")]

    def _best(self, passes: float) -> Form:
        return next(
            (form for form, offer in self._offers.items() if offer.cost <= passes * self._pass), min(self._offers)
        )

    def first(self, hint: Hessian | None) -> Form:
        form = self._best(_CREDIT)
        if hint is not None and hint.form in self._offers:
            return max(hint.form, form)
        # At zero weights all rows have the same curvature, and a shared Gram matrix is as good as any.
        return form if form is Form.DIAGONAL or self.is_cheap(form) or Form.SHARED not in self._offers else Form.SHARED

    def next(self, present: Hessian, value: float, decrease: float, remaining: float) -> Form:
        """The form to make along with the next pass, if any. `remaining` guesses how many passes are still to come."""
        cost, draws = self._offers[present.form]
        if present.form is Form.DIAGONAL and not np.isin(self._demanded, present.columns).all():
            return Form.DIAGONAL
        quadratic = self._objective.loss.quadratic
        # After a short step, a new sample would be as far off as the last, whose errors L-BFGS can mend.
        short = draws < math.inf and decrease < _SHORT * self._row_weight
        if present.whole and cost <= _CHEAP * self._pass and draws > _NEWTON_DRAWS and not short:
            return Form.NONE if quadratic or remaining <= 1 else present.form
        calm, self._value = value > 0.9 * self._value, value  # until then, a fine Hessian is soon out of date
        form = self._best(min(self.spent / self._pass + (_CREDIT if calm else _CHEAP), max(remaining, _CHEAP)))
        if form > present.form:
            return form
        if remaining <= 1 or (quadratic and present.whole):
            return Form.NONE
        drifted = not quadratic and present.value > 1.02 * value
        aged = self._since_made > max(10 * self._pass + 2 * cost, self.spent / 3 * (present.form is Form.DIAGONAL))
        due = self._since_made >= 0.45 * cost + (0 if present.whole else _LEAST_USE * self._pass)
        return present.form if (drifted or aged) and due and 2 * remaining * self._pass > cost else Form.NONE

    def insist(self) -> Form:
        """For a fit that is stuck: the best Hessian that fits, which is the only one on offer from now on."""
        form = Form.EXACT if self._exact < math.inf else next(iter(self._offers))
        self._offers = {form: _Offer(self._exact) if form is Form.EXACT else self._offers[form]}
        self._since_made = max(self._since_made, 10 * self.spent)
        return form

    def demand(self, features: np.ndarray) -> None:
        """From now on, a diagonal Hessian has a block for these features at least."""
        self._demanded = features

    def is_cheap(self, form: Form) -> bool:
        return self._offers[form].cost <= _CHEAP * self._pass

    def is_sampled(self, form: Form) -> bool:
        return self._offers[form].draws < math.inf

    def note(self, cost: float) -> None:
        self.spent += cost

    def note_pass(self) -> None:
        self.spent += self._pass
        self._since_made += self._pass

    def request(self, form: Form, point: Point | None, earlier: Hessian | None, value: float) -> Request:
        """For parameters near `point`, where the objective is about `value`.

        Columns and leverages are judged by the diagonal of an `earlier` Hessian, or else as they are at zero weights.
        """
        objective, (cost, draws) = self._objective, self._offers[form]
        allowance, self._since_made = self._since_made / 2, 0
        self.spent += cost
        if form is Form.DIAGONAL:  # with a block for the stiffest columns, as far as it is earned
            features = self._demanded
            if allowance > 3 * self._pass:
                stiff = self.stiffest(point, earlier)
                features = np.union1d(features, stiff[: np.count_nonzero(self.exact_costs(stiff, 1)[1:] < allowance)])
            return objective.request(form, features) if len(features) > 1 or len(self._demanded) else Request(form)
        request = objective.request(form, np.arange(objective.features)) if form is Form.EXACT else Request(form)
        if draws == math.inf:
            return request
        if earlier is None:
            means = np.append(objective.sums.moments.variance if objective.frame.shifted else objective.squares, 1)
            squares = np.outer(objective.sums.total_weight * objective.blank_curvature(), means)
            squares[:, :-1] += objective.ridge[: objective.features]
        else:  # curvature falls roughly as the objective does
            squares = earlier.squares() * (1 if objective.loss.quadratic else min(value / (earlier.value + 1e-300), 1))
        return request._replace(reach=draws / np.maximum(squares, 1e-30 if objective.single else 1e-290))


def _factorising[Side: (int, np.ndarray)](side: Side) -> Side | float:
    return side * side * (side / 3 + 150)
