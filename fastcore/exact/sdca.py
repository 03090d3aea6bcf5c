"""Dual coordinate ascent (Shalev-Shwartz and Zhang 2013), for an L2 penalty on wide, sparse data.

Each row keeps an estimate g of its d loss / d score, and the weights are always −Σ s · g · x / l2. Visiting a row
moves its g towards the true gradient. An epoch costs one pass and no arithmetic on whole weight vectors, and the
duality gap proves when to stop.

Rows are centred implicitly, which nearly frees the intercept from the weights. The intercept is a constant feature
whose penalty pulls it towards an anchor, and the anchor follows it after each epoch, so that the pull fades.
"""

import math

import numpy as np

from ..dataset import Dataset, NotFiniteError
from ..kernels.plan import plan_for
from ..loops.centred import make_feasible
from ..loops.passes import LossGradient
from ..loops.prediction import Answer, predict_into
from ..loops.sdca import DualEpochs
from ..losses import Loss
from .problem import Problem, Solution, Stop
from .stopping import ROUNDING, StoppingCriterion
from .sums import LocalSums

_LEAST_EPOCHS = 30  # before judging the pace, which is slow at first under a weak penalty
_PATIENCE = 200  # the most epochs still to come that beat handing over to proximal Newton
_CONSTANT = 0.02  # the intercept's feature, squared, beside a row's squared norm
_NORM_PART = 1 << 16  # entries whose squares may be summed in float32


def ascend(sums: LocalSums, problem: Problem, solution: Solution) -> None:
    """Stops with `Stop.STALLED` if progress is too slow to be worth going on."""
    solution.methods.append("sdca")
    state = _State(sums, problem)
    epochs = DualEpochs(sums.data, state.plan, problem.loss, state)
    met: list[float] = []  # each epoch's sum of gaps, as its rows were met
    # The gap after an epoch is about `lead` times the one met during it.
    goal, lead = 0.0, 0.3 if problem.loss.probabilistic else 0.8
    negligible = 0.1  # of a row's share of the gap that is allowed
    if solution.coef.any():
        state.resume(epochs, solution)
    solution.stop = Stop.ITERATIONS
    while solution.stop is Stop.ITERATIONS and solution.has_room(problem):
        loss, gap = epochs.run(negligible * goal / sums.count)
        met.append(gap)
        state.anchor += state.constant * state.totals
        solution.objective = loss + state.weight_penalty()
        goal = state.criterion.allowed_gap(solution.objective)
        if not math.isfinite(gap) or (len(met) >= _LEAST_EPOCHS and _epochs_left(met, goal / lead) > _PATIENCE):
            solution.stop = Stop.STALLED
        if problem.rough and lead * gap <= goal:
            (solution.coef, solution.intercept), solution.stop = state.model(), Stop.CONVERGED
        elif (
            lead * gap <= goal
            or solution.stop is Stop.STALLED
            or len(solution.objectives) + 1 == problem.max_iterations
        ):
            loss = state.prove(solution)
            lead = min(solution.excess / (gap + 1e-300), 3)
            negligible /= 4  # what was skipped may be what is lacking
        solution.record(problem, loss, state.model)


def _epochs_left(gaps: list[float], goal: float) -> float:
    half = len(gaps) // 2
    pace = math.log((min(gaps[:-half]) + 1e-300) / (min(gaps) + 1e-300)) / half
    return math.log(min(gaps) / (goal + 1e-300) + 1) / pace if pace > 0 else math.inf


class _State:
    """With c = −s · g / l2 for each row, and m the centre."""

    def __init__(self, sums: LocalSums, problem: Problem) -> None:
        data, self._sums, self._problem = sums.data, sums, problem
        self.plan, self._precise = (
            plan_for(data.X, data.outputs, one_row=True),
            plan_for(data.X, data.outputs, precise=True),
        )
        self.penalty, self.criterion = (
            problem.penalty.l2,
            StoppingCriterion(problem, data.total_weight, sums.class_totals),
        )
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
            self.anchor += problem.loss.link(sums.class_totals / data.total_weight)
        self.stiffness = self._centre_norm + self.constant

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
        data, problem = self._sums.data, self._problem
        epochs.adopt(self.plan.laid_out(start.coef, start.intercept * problem.fit_intercept))
        rows = np.arange(0, data.count, 1 + self.duals.size // 20000)
        sample, duals = data.subset(rows), self.duals[rows]
        penalty = self.weight_penalty() * sample.total_weight / data.total_weight
        scale = min(
            np.append(0.7 ** np.arange(12), 0),
            key=lambda t: make_feasible(sample, self._precise, problem.loss, t * duals) + t * t * penalty,
        )
        for part in (self.weights, self.duals, self.totals, self.leans):
            part *= part.dtype.type(scale)
        if problem.fit_intercept and scale:
            self.anchor[:] = start.intercept + start.coef @ self._sums.moments.mean - self.constant * self.totals

    def weight_penalty(self) -> float:
        parts = (self.weights[at : at + _NORM_PART] for at in range(0, len(self.weights), _NORM_PART))
        centring = self.totals @ (self._centre_norm * self.totals - 2 * self.leans)
        return float(0.5 * self.penalty * (math.fsum(part @ part for part in parts) + centring))

    def model(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights and intercepts on X as it is."""
        coef = self.plan.views(self.weights)[0].astype(float)
        if not self._problem.fit_intercept:
            return coef, np.zeros(len(coef))
        centre = self._sums.moments.mean
        seen = np.flatnonzero(centre)
        coef.T[seen] -= np.outer(centre[seen], self.totals)
        return coef, self.anchor - self.leans + self.totals * self._centre_norm

    def prove(self, solution: Solution) -> float:
        """Gives the solution the model, and the duals' lower bound once they are made feasible. Returns the loss."""
        sums, problem, duals = self._sums, self._problem, self.duals
        solution.coef, solution.intercept = coef, intercept = self.model()
        if problem.fit_intercept:
            duals = duals.copy()
            make_feasible(sums.data, self._precise, problem.loss, duals)
            _balance(duals, sums.data, problem.loss)
        loss, loss_gap, products, totals = sums.sums_of_duals(problem.loss, coef, intercept, duals)
        flat = coef.ravel("K")
        solution.objective = loss + 0.5 * self.penalty * flat.dot(flat)
        if problem.fit_intercept and not np.abs(totals).max() <= ROUNDING * sums.total_weight:
            return loss
        gap = loss_gap + problem.penalty.ridge_gap(coef, products)
        solution.lower_bound = max(solution.lower_bound, solution.objective - gap)
        if self.criterion.is_met(solution, totals) and self.criterion.is_met(solution, self._total_errors(solution)):
            solution.stop = Stop.CONVERGED
        return loss

    def _total_errors(self, solution: Solution) -> np.ndarray:
        data, problem, plan = self._sums.data, self._problem, self.plan
        if not (problem.fit_intercept and problem.loss.probabilistic):
            return np.zeros(data.outputs)
        plan = plan_for(data.X, data.outputs)
        sums = LossGradient(
            data, plan, plan.loss(problem.loss.name, soft=data.soft), self._sums.threads, differentiate=False
        )
        sums.total_loss(plan.laid_out(solution.coef, solution.intercept))
        return sums.total_gradients()


def _balance(duals: np.ndarray, data: Dataset, loss: Loss) -> None:
    """Makes each output's weighted sum 0, as a free intercept demands. The duals move as if by a step in the
    intercepts, each in proportion to its room within the conjugate's domain.
    """
    weights = np.ones(data.count) if data.weights is None else data.weights
    room = np.abs(duals)
    if loss.probabilistic:
        targets = data.own_targets()
        room = duals + (targets if data.soft else targets[:, None] == np.arange(data.outputs) + (data.outputs == 1))
    if not loss.coupled:
        room *= 1 - room if loss.probabilistic else 1
        duals -= room * (weights @ duals / (weights @ room + 1e-300))
        return
    hessian = np.diag(weights @ room * (1 + 1e-14) + 1e-300) - room.T @ (room * weights[:, None])
    step = np.linalg.solve(hessian, -(weights @ duals))
    step -= np.median(step)
    duals += room * (step - (room @ step)[:, None])
