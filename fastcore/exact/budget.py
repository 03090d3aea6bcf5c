"""Decides when to make which curvature, by weighing its cost against the passes that it might save.

Nobody knows beforehand how many passes a poor curvature will take. So a better one is bought once the passes have cost
about as much as it would, which is never far from the best choice in hindsight. Costs are counted in multiplications,
never timed, so that results don't vary between runs.
"""

import numpy as np

from ..native import Form
from .curvature import Curvature
from .objective import Objective
from .sums import Request, matrix_count

_BYTES = 384 << 20  # for the Gram matrices; their factors take as much again
_LARGEST_SIDE = 4096  # one factorisation can't be interrupted
LEAST_DRAWS = 4.0  # rows for each column of a sampled Gram matrix
CREDIT = 12.0  # passes that any fit with a poor curvature is sure to take
UPGRADE = 1.0
RENEW = 0.5
RENEW_WHOLE = 0.5
NEWTON_DRAWS = 30
WHOLE_DRAWS = 10
DRAW_PASSES = 0.7
MOST_BLEND = 0.5
BLEND = 2.0
RENEW_POOR = 5
DRIFT = 1.02
CHEAP = 2
REST = 1e-3
POWER = 1
HOPE = 1
CALM = 0.9


class Budget:
    def __init__(self, objective: Objective, thorough: bool) -> None:
        self._objective, sums = objective, objective.sums
        outputs, columns = objective.shape
        self._size = 1 if objective.single else 2
        per_entry = 16 + 4 * outputs if sums.sparse else max(2 * outputs, 16)
        self._sweep = sums.count * (sums.row_entries * per_entry + 80 * outputs) * self._size + sums.latency
        self._pass = self._sweep + 1500 * outputs * columns
        self._spent = self._since_made = 0.0
        self._value = np.inf

        forms = [Form.DIAGONAL, Form.SHARED if outputs > 1 else Form.BLOCKS]
        if outputs > 1 and not objective.loss.quadratic:
            forms += [Form.BLOCKS, Form.PAIRS] if objective.loss.coupled else [Form.BLOCKS]
        self._offers = {form: self._offer(form, thorough) for form in forms if self._fits(form)}

    def _fits(self, form: Form) -> bool:
        outputs, columns = self._objective.shape
        side = outputs * columns if form is Form.PAIRS else columns
        entries = side * side * (outputs if form is Form.BLOCKS else 1)
        return form is Form.DIAGONAL or (side <= _LARGEST_SIDE and 4 * self._size * entries <= _BYTES)

    def _offer(self, form: Form, thorough: bool) -> tuple[float, float | None]:
        """The form's cost, and the rows to draw for each column, or None for all."""
        if form is Form.DIAGONAL:
            return 0.7 * self._sweep, None
        count, (outputs, columns) = self._objective.sums.count, self._objective.shape
        matrices, blocks = matrix_count(form, outputs), 1 if form is Form.SHARED else outputs
        row = columns * (0.4 * columns + 40) * self._size
        side = outputs * columns if form is Form.PAIRS else columns
        factorising = (blocks if form is not Form.PAIRS else 2) * side**2 * (side / 3 + 150) * self._size
        whole = count * matrices * row + factorising
        draws = max(WHOLE_DRAWS if form is Form.PAIRS or outputs == 1 else LEAST_DRAWS, DRAW_PASSES * max(self._sweep, factorising) / (blocks * columns * row))
        sampled = blocks * min(draws * columns, count) * row + factorising + 0.4 * self._sweep + 60 * count * matrices
        sampled += 2 * self._objective.sums.latency
        return (whole, None) if whole < 1.3 * sampled else (sampled, draws)

    def first(self, hint: Curvature | None) -> Form:
        """At zero weights all rows have the same curvature, and a shared Gram matrix is as good as any."""
        if hint is not None and hint.form in self._offers:
            return max(hint.form, self._best(CREDIT * self._pass))
        form = self._best(CREDIT * self._pass)
        return form if self._objective.shape[0] == 1 or self.is_cheap(form) else min(form, Form.SHARED)

    def _best(self, credit: float) -> Form:
        return max((form for form, (cost, _) in self._offers.items() if cost <= credit), default=Form.DIAGONAL)

    def note_pass(self) -> None:
        self._spent += self._pass
        self._since_made += self._pass

    def next(self, present: Curvature, value: float, remaining: float) -> Form:
        """The form to make along with the next pass, if any. `remaining` guesses how many passes are still to come."""
        calm, self._value = value > CALM * self._value, value  # until then, fine curvature is soon out of date
        credit = UPGRADE * self._spent + (CREDIT if calm else CHEAP) * self._pass
        form = self._best(min(credit, max(remaining, 3) * self._pass))
        if form > present.form:
            return form
        if self._objective.loss.quadratic:
            return Form.NONE
        cost, draws = self._offers[present.form]
        if present.whole and cost <= CHEAP * self._pass and (draws is None or draws > NEWTON_DRAWS):
            return present.form
        drifted = present.value > DRIFT * value or self._since_made > 10 * self._pass + 2 * cost
        due = self._since_made >= (RENEW_WHOLE * cost if present.whole else RENEW * cost + RENEW_POOR * self._pass)
        return present.form if drifted and due and HOPE * remaining * self._pass > cost else Form.NONE

    def is_cheap(self, form: Form) -> bool:
        return self._offers[form][0] <= 3 * self._pass

    def request(self, form: Form, earlier: Curvature | None, value: float, unrest: float) -> Request:
        """Leverages are judged by the diagonal of an earlier curvature, or else by the columns' moments."""
        cost, draws = self._offers[form]
        self._spent += cost
        self._since_made = 0
        blend = min(MOST_BLEND, BLEND * unrest**POWER) if self._objective.loss.probabilistic and unrest > REST else 0.0
        if draws is None:
            return Request(form, None, blend)
        objective, sums = self._objective, self._objective.sums
        if earlier is None:
            squares = np.append(sums.moments.variance if objective.frame.shifted else objective.squares, 1)
            squares = np.outer(objective.blank_bends(), squares) + np.append(objective.l2[: objective.features], 0)
            squares *= sums.total_weight
        else:  # curvature falls roughly as the loss does
            squares = earlier.squares() * (1 if objective.loss.quadratic else min(value / earlier.value, 1))
        return Request(form, draws / np.maximum(squares, 1e-30 if objective.single else 1e-290), blend)
