"""Dual coordinate ascent (Shalev-Shwartz and Zhang 2013), for an L2 penalty on wide data.

Each row keeps an estimate g of its d loss / d score, and the weights are always −Σ s · g · x / (l2 · S). Visiting a row
moves its g towards the true gradient. An epoch costs one pass and no arithmetic on whole weight vectors, and the
duality gap proves when to stop.

Rows are centred implicitly, which nearly frees the intercept from the weights. The intercept is a constant feature
whose penalty pulls it towards an anchor, and the anchor follows it after each epoch, so that the pull fades.
"""

import math

import numpy as np
from scipy.special import entr

from ..data import NotFiniteError
from ..native import Answer, DualEpochs, Sweep, predict_into
from ..plan import plan_for
from .objective import blank_intercepts
from .problem import Problem, Solution, Stop
from .stopping import is_balanced
from .sums import LocalSums

_LEAST_EPOCHS = 30  # before judging the pace
_PATIENCE = 200  # the most epochs still to come that beat handing over to quasi-Newton
DEBUG = False
RHO = 0.02
SKIP = 0.1
LEAST = 0.3
MOST = 30


class _State:
    """With c = −s · g / (l2 · S) for each row, and m the centre."""

    def __init__(self, sums: LocalSums, problem: Problem) -> None:
        data = self.data = sums.data
        self.plan = plan_for(data.X, data.outputs, one_row=True)
        self.penalty = problem.l2 * data.total_weight
        self.weights = self.plan.zeros()  # Σ c · x
        self.totals, self.leans = np.zeros((2, data.outputs))  # Σ c, and Σ c · (x · m)
        self.duals = np.zeros((data.count, data.outputs))
        self.anchor = np.zeros(data.outputs)
        self.notes = np.zeros((data.count, 3))  # from each row's last visit: its loss, its gap and its resistance
        self.norms = _row_products(sums, np.ones(sums.features), squared=True)
        self.overlaps, self.centre = np.zeros(data.count), None  # x · m, and m
        self.constant = self.centre_norm = 0.0  # the square of the intercept's feature, and of m
        if problem.fit_intercept:
            self.centre = sums.moments.mean
            self.overlaps, self.centre_norm = _row_products(sums, self.centre), self.centre @ self.centre
            self.norms = np.abs(self.norms - 2 * self.overlaps + self.centre_norm)
            self.constant = RHO * self.norms.mean()
            self.norms += self.constant
            self.anchor += blank_intercepts(problem.loss, sums.class_totals / data.total_weight)
        self.stiffness = self.centre_norm + self.constant

    def norm(self) -> float:
        """The weights' squared norm, summed in parts to spare float32."""
        parts = np.array_split(self.weights, 1 + len(self.weights) // 32768)
        uncentred = math.fsum(part @ part for part in parts)
        return uncentred + self.totals @ (self.centre_norm * self.totals - 2 * self.leans)

    def model(self) -> np.ndarray:
        """The weights and intercepts on X as it is, laid out for the kernels."""
        if self.centre is None:
            return self.weights
        flat = self.plan.zeros()
        flat[:] = self.weights
        coef, intercept = self.plan.views(flat)
        seen = np.flatnonzero(self.centre)
        coef.T[seen] -= np.outer(self.centre[seen], self.totals)
        intercept[:] = self.anchor - self.leans + self.totals * self.centre_norm
        return flat


def _row_products(sums: LocalSums, vector: np.ndarray, *, squared: bool = False) -> np.ndarray:
    data, out = sums.data, np.empty(sums.count)
    plan = plan_for(data.X, 1)
    kernel = plan.forward_squared if squared else plan.forward
    if not predict_into(out, data.X, data.rows, plan, vector[None], np.zeros(1), Answer.SCORES, kernel, 0, lambda: sums.threads):
        raise NotFiniteError
    return out


def ascend(sums: LocalSums, problem: Problem) -> Solution:
    """Stops with `Stop.STALLED` if progress is too slow to be worth going on."""
    data, loss, weight = sums.data, problem.loss, sums.total_weight
    state = _State(sums, problem)
    epochs = DualEpochs(data, state.plan, loss, state)
    plan = state.plan
    sweep = Sweep(data, plan, plan.loss(loss.name, soft=data.soft), sums.threads, differentiate=False)
    shares = sums.class_totals / weight
    met: list[float] = []  # each epoch's sum of gaps, as its rows were met
    solution = Solution(*plan.views(state.weights))
    work = 0.0
    goal, lead = 0.0, 0.3  # the gap after an epoch is about `lead` times the one met during it
    for epoch in range(1, problem.max_iterations + 1):
        order = np.arange(data.count) if epoch == 1 else _visits(state.notes, epoch)
        work += len(order) / data.count
        epochs.run(order, SKIP * goal * weight / data.count)
        mean_loss, gap, _ = np.einsum("ij->j", state.notes) / weight
        met.append(gap)
        moved = state.constant * state.totals
        state.anchor += moved
        penalty = 0.5 * problem.l2 * state.norm()
        goal = problem.tolerance * (mean_loss + penalty)
        if not math.isfinite(met[-1]) or (epoch >= _LEAST_EPOCHS and _epochs_left(met, goal / lead) > _PATIENCE):
            solution.stop = Stop.STALLED
        if lead * met[-1] <= goal or solution.stop is Stop.STALLED or epoch == problem.max_iterations:
            flat = state.model()
            solution.coef, solution.intercept = plan.views(flat)
            mean_loss = sweep.total_loss(flat) / weight
            bound = _conjugate(sums, problem, state.duals) / weight - penalty
            balanced = True
            if problem.fit_intercept:  # the bound holds at the best intercepts, which are still a little further on
                imbalance = -problem.l2 * state.totals
                bound += imbalance @ state.anchor - 10 * np.abs(imbalance) @ np.abs(moved)
                balanced = not loss.probabilistic or is_balanced(sweep.total_gradients() / weight, shares)
            gap = abs(mean_loss + penalty - bound)
            solution.gap, lead = gap / bound if bound > 0 else math.inf, min(gap / (met[-1] + 1e-300), 3)
            if solution.gap <= problem.tolerance and balanced:
                solution.stop = Stop.CONVERGED
            if DEBUG:
                print(f"[{solution.gap:.0e} work {work:.1f} {balanced}]", end=" ")
        if DEBUG:
            print(f"{epoch}:{met[-1] / (mean_loss + penalty):.0e}", end=" ") if epoch < 12 or epoch % 10 == 0 else 0
        solution.objectives.append(float(mean_loss + penalty))
        solution.losses.append(mean_loss)
        problem.progress(epoch, mean_loss + penalty)
        if problem.observe:
            problem.observe(*plan.views(state.model()))
        if solution.stop is not Stop.ITERATIONS:
            break
    solution.coef, solution.intercept = solution.coef.astype(float), solution.intercept.astype(float)
    return solution


def _visits(notes: np.ndarray, epoch: int) -> np.ndarray:
    """An epoch's rows. A visit closes only 1 / (1 + resistance) of a row's gap, so resistant rows come more often."""
    need = np.cbrt(notes[:, 1] * (1 + notes[:, 2])) + 1e-100
    often = np.clip(need / need.mean(), LEAST, MOST)
    phase = np.arange(len(notes)) * 0.6180339887
    return np.repeat(np.arange(len(notes)), (phase + often * epoch).astype(int) - (phase + often * (epoch - 1)).astype(int))


def _epochs_left(gaps: list[float], goal: float) -> float:
    half = len(gaps) // 2
    pace = math.log((gaps[-1 - half] + 1e-300) / (gaps[-1] + 1e-300)) / half
    return math.log(gaps[-1] / goal + 1) / pace if pace > 0 else math.inf


def _conjugate(sums: LocalSums, problem: Problem, duals: np.ndarray) -> float:
    """−Σ s · loss*(g): for probabilities their entropy."""
    data = sums.data
    targets = data.own_targets()
    if targets.ndim == 1:
        targets = targets[:, None] == np.arange(data.outputs) + (data.outputs == 1)
    if problem.loss.quadratic:
        terms = -duals * (0.5 * duals + 2.0 * targets - 1)
    else:
        terms = entr(np.maximum(duals + targets, 0))
        if not problem.loss.coupled:
            terms += entr(np.maximum((1.0 - targets) - duals, 0))
    return float(terms.sum() if data.weights is None else data.weights @ terms.sum(axis=1))
