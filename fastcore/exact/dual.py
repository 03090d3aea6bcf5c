"""Dual coordinate ascent (Shalev-Shwartz and Zhang 2013), for an L2 penalty on wide, sparse data.

Each row keeps an estimate g of its d loss / d score, and the weights are always −Σ s · g · x / (l2 · S). Visiting a row
moves its g towards the true gradient. An epoch costs one pass and no arithmetic on whole weight vectors, and the
duality gap proves when to stop.

Rows are centred implicitly, which nearly frees the intercept from the weights. The intercept is a constant feature
whose penalty pulls it towards an anchor, and the anchor follows it after each epoch, so that the pull fades.
"""

import math

import numpy as np
from scipy.special import entr

from ..dataset import NotFiniteError
from ..kernels.plan import plan_for
from ..loops.dual import DualEpochs
from ..loops.passes import LossGradient
from ..loops.prediction import Answer, predict_into
from .objective import blank_intercepts
from .problem import Problem, Solution, Stop
from .stopping import is_balanced
from .sums import LocalSums

_LEAST_EPOCHS = 30  # before judging the pace, which is slow at first under a weak penalty
_PATIENCE = 200  # the most epochs still to come that beat handing over to quasi-Newton
_CONSTANT = 0.02  # the intercept's feature, squared, beside a row's squared norm
_NORM_PART = 1 << 16  # entries whose squares may be summed in float32


def ascend(sums: LocalSums, problem: Problem, start: Solution | None) -> Solution:
    """Stops with `Stop.STALLED` if progress is too slow to be worth going on."""
    state = _State(sums, problem)
    epochs, weight = DualEpochs(sums.data, state.plan, problem.loss, state), sums.total_weight
    solution = Solution(*state.plan.views(state.weights))
    met: list[float] = []  # each epoch's sum of gaps, as its rows were met
    goal, lead = 0.0, 0.3  # the gap after an epoch is about `lead` times the one met during it
    negligible = 0.1  # of a row's share of the gap that is allowed
    if start is not None:
        state.resume(epochs, start)
    for epoch in range(1, problem.max_iterations + 1):
        loss, gap = (total / weight for total in epochs.run(negligible * goal * weight / sums.count))
        met.append(gap)
        state.anchor += state.constant * state.totals
        penalty = state.weight_penalty()
        goal = problem.tolerance * (loss + penalty)
        if not math.isfinite(gap) or (epoch >= _LEAST_EPOCHS and _epochs_left(met, goal / (lead + 1e-9)) > _PATIENCE):
            solution.stop = Stop.STALLED
        if lead * gap <= goal or solution.stop is Stop.STALLED or epoch == problem.max_iterations:
            model = state.model()
            solution.coef, solution.intercept = state.plan.views(model)
            loss, balanced = state.measure(model)
            bound = state.lower_bound(penalty)
            proven = abs(loss + penalty - bound)
            solution.gap, lead = proven / bound if bound > 0 else math.inf, min(proven / (gap + 1e-300), 3)
            if solution.gap <= problem.tolerance and balanced:
                solution.stop = Stop.CONVERGED
            negligible /= 4  # what was skipped may be what is lacking
        solution.objectives.append(loss + penalty)
        solution.losses.append(loss)
        problem.progress(epoch, loss + penalty)
        if problem.observe:
            problem.observe(*state.plan.views(state.model()))
        if solution.stop is not Stop.ITERATIONS:
            break
    solution.coef, solution.intercept = solution.coef.astype(float), solution.intercept.astype(float)
    return solution


def _epochs_left(gaps: list[float], goal: float) -> float:
    half = len(gaps) // 2
    pace = math.log((min(gaps[:-half]) + 1e-300) / (min(gaps) + 1e-300)) / half
    return math.log(min(gaps) / (goal + 1e-300) + 1) / pace if pace > 0 else math.inf


class _State:
    """With c = −s · g / (l2 · S) for each row, and m the centre."""

    def __init__(self, sums: LocalSums, problem: Problem) -> None:
        data, self._sums, self._problem = sums.data, sums, problem
        self.plan = plan_for(data.X, data.outputs, one_row=True)
        self.penalty = problem.l2 * data.total_weight
        self.weights = self.plan.zeros()  # Σ c · x
        self.totals, self.leans, self.anchor = np.zeros((3, data.outputs))  # Σ c, Σ c · (x · m), and the anchor
        self.duals = np.zeros((data.count, data.outputs))
        self.notes = np.zeros((data.count, 6))  # a `Note` for each row: first its squared norm, then x · m
        norms, overlaps = self.notes.T[:2]
        norms[:] = self._row_products(np.ones(sums.features), squared=True)
        self.constant = self._centre_norm = 0.0  # the squares of the intercept's feature and of m
        if problem.fit_intercept:
            centre = sums.moments.mean
            overlaps[:], self._centre_norm = self._row_products(centre), centre @ centre
            norms[:] = np.abs(norms - 2 * overlaps + self._centre_norm)
            self.constant = _CONSTANT * norms.mean()
            norms += self.constant
            self.anchor += blank_intercepts(problem.loss, sums.class_totals / data.total_weight)
        self.stiffness = self._centre_norm + self.constant
        loss = self.plan.loss(problem.loss.name, soft=data.soft)
        self._sweep = LossGradient(data, self.plan, loss, sums.threads, differentiate=False)

    def _row_products(self, vector: np.ndarray, *, squared: bool = False) -> np.ndarray:
        data, threads, out = self._sums.data, self._sums.threads, np.empty(self._sums.count)
        plan = plan_for(data.X, 1)
        kernel = plan.forward_squared if squared else plan.forward
        if not predict_into(
            out, data.X, data.rows, plan, vector[None], np.zeros(1), Answer.SCORES, kernel, 0, lambda: threads
        ):
            raise NotFiniteError
        return out

    def resume(self, epochs: DualEpochs, start: Solution) -> None:
        """Takes the best multiple of the gradients at `start` as duals: at worst that is 0, a fresh start."""
        epochs.adopt(self.plan.laid_out(start.coef, start.intercept * self._problem.fit_intercept))
        penalty, rows = self.weight_penalty(), slice(None, None, 1 + self.duals.size // 20000)
        scale = max(np.append(0.7 ** np.arange(12), 0), key=lambda t: self._conjugate(t, rows) - t * t * penalty)
        for part in (self.weights, self.duals, self.totals, self.leans):
            part *= part.dtype.type(scale)
        if self._problem.fit_intercept and scale:
            self.anchor[:] = start.intercept + start.coef @ self._sums.moments.mean - self.constant * self.totals

    def weight_penalty(self) -> float:
        parts = (self.weights[at : at + _NORM_PART] for at in range(0, len(self.weights), _NORM_PART))
        norm = math.fsum(part @ part for part in parts) + self.totals @ (
            self._centre_norm * self.totals - 2 * self.leans
        )
        return float(0.5 * self._problem.l2 * norm)

    def model(self) -> np.ndarray:
        """The weights and intercepts on X as it is, laid out for the kernels."""
        if not self._problem.fit_intercept:
            return self.weights
        flat, centre = self.plan.zeros(), self._sums.moments.mean
        flat[:] = self.weights
        coef, intercept = self.plan.views(flat)
        seen = np.flatnonzero(centre)
        coef.T[seen] -= np.outer(centre[seen], self.totals)
        intercept[:] = self.anchor - self.leans + self.totals * self._centre_norm
        return flat

    def measure(self, model: np.ndarray) -> tuple[float, bool]:
        """The model's mean loss, and whether it predicts each class's total."""
        weight, problem = self._sums.total_weight, self._problem
        loss = self._sweep.total_loss(model) / weight
        if not (problem.fit_intercept and problem.loss.probabilistic):
            return loss, True
        errors, shares = self._sweep.total_gradients() / weight, self._sums.class_totals / weight
        return loss, is_balanced(errors, shares, problem.imbalance)

    def lower_bound(self, penalty: float) -> float:
        """On the minimum. It holds at the best intercepts, taken to be within ten of the anchor's last moves."""
        imbalance = -self._problem.l2 * self.totals * self._problem.fit_intercept
        doubt = 10 * self.constant * np.abs(imbalance) @ np.abs(self.totals)
        return float(self._conjugate(1) - penalty + imbalance @ self.anchor - doubt)

    def _conjugate(self, scale: float, rows: slice = slice(None)) -> float:
        """The mean of −loss*(scale · g): for probabilities, their entropy."""
        data, loss, duals = self._sums.data, self._problem.loss, scale * self.duals[rows]
        targets = data.own_targets()[rows]
        if not data.soft:
            targets = targets[:, None] == np.arange(data.outputs) + (data.outputs == 1)
        if loss.quadratic:
            terms = -duals * (0.5 * duals + 2.0 * targets - 1)
        else:
            terms = entr(np.maximum(duals + targets, 0))
            if not loss.coupled:
                terms += entr(np.maximum((1.0 - targets) - duals, 0))
        return float(np.average(terms.sum(axis=1), weights=None if data.weights is None else data.weights[rows]))
