"""Decides when to make which curvature, by weighing its cost against the passes that it might save.

Nobody knows beforehand how many passes a poor curvature will take. So a better one is bought once the fit has cost
about as much as it would, which is never far from the best choice in hindsight. Costs are counted in float32
multiplications, never timed, so that results don't vary between runs.
"""

import math
from typing import NamedTuple

import numpy as np

from ..loops.curvature import Form
from .curvature import Curvature
from .objective import Objective
from .sums import Request, matrix_count

_BYTES = 384 << 20  # for the Gram matrices; their factors take as much again
_LARGEST_SIDE = 4096  # one factorisation can't be interrupted
_SAMPLING_COST = 1e7  # of preparing to sample

# In passes:
_CREDIT = 12  # what any fit with a poor curvature is sure to take
_CHEAP = 2.5  # a curvature that is worth making at each step
_SAMPLE = 0.5  # what a sampled Gram matrix may cost, when it can
_LEAST_USE = 4  # of a curvature that secant pairs must complete, before it is renewed

# In rows drawn for each column of a Gram matrix:
_LEAST_DRAWS = 4
_LEAST_WHOLE_DRAWS = 10
_ONLY_DRAWS = 20
_NEWTON_DRAWS = 30  # accurate enough to do without secant pairs

_MOST_BLEND = 0.5


class _Offer(NamedTuple):
    cost: float
    draws: float = math.inf


class Budget:
    def __init__(self, objective: Objective) -> None:
        self._objective, sums = objective, objective.sums
        outputs, columns = objective.shape
        self._width = 1 if objective.single else 2
        per_entry = 16 + 4 * outputs if sums.sparse else max(2 * outputs, 16)
        self._sweep = sums.count * (sums.row_entries * per_entry + 80 * outputs) * self._width + sums.latency
        solving = 4 * columns * self._width if columns <= _LARGEST_SIDE and outputs > 1 else 0
        self._pass = self._sweep + outputs * columns * (1500 + solving)  # with the solver's own arithmetic
        self._spent = self._since_made = 0.0
        self._value = math.inf

        forms = [Form.DIAGONAL, Form.SHARED if outputs > 1 else Form.BLOCKS]
        if outputs > 1 and not objective.loss.quadratic:
            forms += [Form.BLOCKS, Form.PAIRS] if objective.loss.coupled else [Form.BLOCKS]
        self._offers = {form: self._offer(form) for form in reversed(forms) if self._fits(form)}  # the best first

    def _fits(self, form: Form) -> bool:
        outputs, columns = self._objective.shape
        side = outputs * columns if form is Form.PAIRS else columns
        entries = side * side * (outputs if form is Form.BLOCKS else 1)
        return form is Form.DIAGONAL or (side <= _LARGEST_SIDE and 4 * self._width * entries <= _BYTES)

    def _offer(self, form: Form) -> _Offer:
        if form is Form.DIAGONAL:
            return _Offer(0.7 * self._sweep)
        count, (outputs, columns) = self._objective.sums.count, self._objective.shape
        matrices, blocks = matrix_count(form, outputs), 1 if form is Form.SHARED else outputs
        row = columns * (0.4 * columns + 40) * self._width
        side = outputs * columns if form is Form.PAIRS else columns
        factorising = (2 if form is Form.PAIRS else blocks) * side**2 * (side / 3 + 150) * self._width  # 2: one thread
        least = _LEAST_WHOLE_DRAWS if form is Form.PAIRS or outputs == 1 else _LEAST_DRAWS
        if self._objective.loss.quadratic:  # it is made only once
            least = _ONLY_DRAWS
        draws = max(least, _SAMPLE * max(self._sweep, factorising) / (blocks * columns * row))
        every_row = count * matrices * row
        sampled = (
            blocks * min(draws * columns, count) * row + 0.4 * self._sweep + 60 * count * matrices + _SAMPLING_COST
        )
        return _Offer(every_row + factorising) if every_row < 1.3 * sampled else _Offer(sampled + factorising, draws)

    def _best(self, passes: float) -> Form:
        for form, offer in self._offers.items():
            if offer.cost <= passes * self._pass:
                return form
        return Form.DIAGONAL

    def first(self, hint: Curvature | None) -> Form:
        form = self._best(_CREDIT)
        if hint is not None and hint.form in self._offers:
            return max(hint.form, form)
        # At zero weights all rows have the same curvature, and a shared Gram matrix is as good as any.
        return form if self._objective.shape[0] == 1 or self.is_cheap(form) else min(form, Form.SHARED)

    def next(self, present: Curvature, value: float, remaining: float) -> Form:
        """The form to make along with the next pass, if any. `remaining` guesses how many passes are still to come."""
        cost, draws = self._offers[present.form]
        if present.whole and cost <= _CHEAP * self._pass and draws > _NEWTON_DRAWS:
            return Form.NONE if self._objective.loss.quadratic or remaining <= 1 else present.form
        calm, self._value = value > 0.9 * self._value, value  # until then, fine curvature is soon out of date
        form = self._best(min(self._spent / self._pass + (_CREDIT if calm else _CHEAP), max(remaining, _CHEAP)))
        if form > present.form:
            return form
        if self._objective.loss.quadratic or remaining <= 1:
            return Form.NONE
        drifted = present.value > 1.02 * value or self._since_made > 10 * self._pass + 2 * cost
        due = self._since_made >= 0.45 * cost + (0 if present.whole else _LEAST_USE * self._pass)
        return present.form if drifted and due and 2 * remaining * self._pass > cost else Form.NONE

    def is_cheap(self, form: Form) -> bool:
        return self._offers[form].cost <= _CHEAP * self._pass

    def is_sampled(self, form: Form) -> bool:
        return self._offers[form].draws < math.inf

    def note_pass(self) -> None:
        self._spent += self._pass
        self._since_made += self._pass

    def request(self, form: Form, earlier: Curvature | None, value: float, unrest: float) -> Request:
        """`unrest` is the last step's expected gain, as a fraction of the objective, which is now about `value`.

        Leverages are judged by the diagonal of an `earlier` curvature, or else as they are at zero weights.
        """
        objective, (cost, draws) = self._objective, self._offers[form]
        self._spent += cost
        self._since_made = 0
        blend = min(_MOST_BLEND, 2 * unrest) if objective.loss.probabilistic and unrest > 1e-3 else 0.0
        if draws == math.inf:
            return Request(form, None, blend)
        if earlier is None:
            squares = np.append(objective.sums.moments.variance if objective.frame.shifted else objective.squares, 1)
            squares = np.outer(objective.blank_bends(), squares) + np.append(objective.l2[: objective.features], 0)
            squares *= objective.sums.total_weight
        else:  # curvature falls roughly as the objective does
            squares = earlier.squares() * (1 if objective.loss.quadratic else min(value / earlier.value, 1))
        return Request(form, draws / np.maximum(squares, 1e-30 if objective.single else 1e-290), blend)
