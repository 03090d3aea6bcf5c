"""A data set with a penalty, and the one objective that judges every entrant's weights."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, TypeVar

import numpy as np
from scipy import sparse, special

from .race import Subject

_Kind = TypeVar("_Kind", bound="Problem")


class Weights(NamedTuple):
    coef: np.ndarray  # outputs × features
    intercept: np.ndarray | float = 0.0

    @classmethod
    def of(cls, model: Any) -> "Weights":
        """Read a model that follows scikit-learn's conventions."""
        return cls(model.coef_, model.intercept_)


@dataclass(frozen=True)
class Problem(Subject):
    X: Any  # a C-ordered array or a CSR matrix of floats
    y: np.ndarray  # classes numbered from 0, or a 0/1 matrix with a column for each label
    C: float = 1.0
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    loss: Literal["log", "squared"] = "log"
    origin: str = ""  # the data set's name, which says so where it is synthetic

    measure = "objective"

    @property
    def rows(self) -> int:
        return self.X.shape[0]

    @cached_property
    def classes(self) -> int:
        return self.y.shape[1] if self.y.ndim == 2 else int(self.y.max()) + 1

    @property
    def outputs(self) -> int:
        return 1 if self.classes == 2 and self.y.ndim == 1 else self.classes

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.X)

    @property
    def alpha(self) -> float:
        return 1 / (self.C * self.rows)

    @property
    def penalty(self) -> dict[str, Any]:
        """The arguments that give this objective, in scikit-learn's names."""
        return {"C": self.C, "l1_ratio": self.l1_ratio, "fit_intercept": self.fit_intercept}

    def targets(self) -> np.ndarray:
        """Zeros and ones, rows × outputs."""
        if self.y.ndim == 2 or self.outputs == 1:
            return self.y.reshape(self.rows, -1).astype(self.X.dtype)
        return np.eye(self.classes, dtype=self.X.dtype)[self.y]

    def fitting(self, model: Any) -> Callable[[], Weights]:
        """The call that fits a scikit-learn-like model to this data."""
        return lambda: Weights.of(model.fit(self.X, self.y))

    def to(self, kind: type[_Kind], **settings: Any) -> _Kind:
        """The same data as a special kind of problem."""
        return kind(**{field.name: getattr(self, field.name) for field in fields(Problem)} | settings)

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def take(self, rows: Any) -> Self:
        return self.but(X=self.X[rows], y=self.y[rows])

    def sample(self, rows: int = 200) -> Self:
        """Rows spread over the data, with several of every class."""
        labels = self.y if self.y.ndim == 1 else self.y.argmax(axis=1)
        of_each = [np.flatnonzero(labels == label)[:6] for label in range(self.classes)]
        return self.take(np.union1d(np.concatenate(of_each), np.linspace(0, self.rows - 1, rows).astype(int)))

    def score(self, output: Any) -> float | None:
        return None if output is None else self.objective(output)

    def objective(self, weights: Weights) -> float:
        """The mean loss plus the penalty, in float64. The intercept is not penalised."""
        coef, scores = np.asarray(weights.coef, float), self._scores(weights)
        if self.loss == "squared":
            total = ((scores - (2 * self.targets() - 1)) ** 2).sum() / 2
        elif self.outputs == 1 or self.y.ndim == 2:
            total = np.logaddexp(0, scores * (1 - 2 * self.targets())).sum()
        else:
            total = -special.log_softmax(scores, axis=1)[np.arange(self.rows), self.y].sum()
        penalty = self.l1_ratio * np.abs(coef).sum() + (1 - self.l1_ratio) * (coef**2).sum() / 2
        return float(total / self.rows + self.alpha * penalty)

    def error_rate(self, weights: Weights) -> float:
        scores = self._scores(weights)
        return float(np.mean(self.y != (scores[:, 0] > 0 if self.outputs == 1 else scores.argmax(axis=1))))

    def _scores(self, weights: Weights) -> np.ndarray:
        W = np.asarray(weights.coef, float).reshape(self.outputs, self.X.shape[1]).T
        block = self.rows if self.is_sparse else 1 + 2**18 // len(W)  # converts X to float64 within the cache
        products = [self.X[start : start + block] @ W for start in range(0, self.rows, block)]
        return np.concatenate(products) + np.ravel(weights.intercept)

    def __str__(self) -> str:
        parts = [
            f"{self.origin}: {self.rows:,} × {self.X.shape[1]:,} {'CSR ' * self.is_sparse}{self.X.dtype}",
            f"{self.classes} {'labels' if self.y.ndim == 2 else 'classes'}",
            f"C={self.C:g}" * bool(self.alpha),
            f"l1_ratio={self.l1_ratio:g}" * bool(self.l1_ratio),
            "no intercept" * (not self.fit_intercept),
        ]
        return ", ".join(filter(None, parts))
