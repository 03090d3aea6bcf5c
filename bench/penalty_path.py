"""A problem at many penalties, judged at every one."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .problem import Problem, Weights
from .race import Score

VALUES = 100
FOLDS = 5


class Fits(NamedTuple):
    """A path's answer. An entrant that chose one penalty gives that fit alone, and its place among the values."""

    coefs: sparse.csr_matrix  # values × (outputs · features)
    intercepts: np.ndarray  # values × outputs
    chosen: int | None = None

    def at(self, index: int) -> Weights:
        return Weights(self.coefs[index].toarray(), self.intercepts[index])


@dataclass(frozen=True, kw_only=True)
class PenaltyPath(Problem):
    alphas: np.ndarray  # on the summed loss, from the strongest
    folds: np.ndarray | None = None  # each row's, for cross-validation

    @classmethod
    def of(cls, problem: Problem, cross_validated: bool = False) -> "PenaltyPath":
        """The lasso, from the least penalty that zeroes every weight (offsets aside) down to a hundredth of it."""
        lasso, targets = problem.but(C=np.inf, l1_ratio=1), problem.targets().astype(float)
        strongest = lasso.penalty().zeroing_l1(lasso.transposed_product(targets - targets.mean(axis=0)))
        folds = np.argsort(np.argsort(problem.y, kind="stable")) % FOLDS if cross_validated else None
        return lasso.to(cls, alphas=strongest * np.logspace(0, -2, VALUES), folds=folds)

    def take(self, rows: Any) -> Any:
        return super().take(rows).but(folds=None if self.folds is None else self.folds[rows])

    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(np.flatnonzero(self.folds != fold), np.flatnonzero(self.folds == fold)) for fold in range(FOLDS)]

    def score(self, answer: Fits) -> Score | None:
        if answer.chosen is not None:
            scores: list[float | None] = [None] * len(self.alphas)
            scores[answer.chosen] = self.objective(answer.at(0), self.alphas[answer.chosen])
            return scores
        if len(answer.intercepts) != len(self.alphas):  # it gave up on the way
            return None
        return [self.objective(answer.at(index), alpha) for index, alpha in enumerate(self.alphas)]

    def lower_bound(self, answer: Fits) -> Score:
        return [self.dual_objective(answer.at(index), alpha) for index, alpha in enumerate(self.alphas)]

    def __str__(self) -> str:
        return f"{len(self.alphas)} penalties{f' × {FOLDS} folds' * (self.folds is not None)} on {super().__str__()}"
