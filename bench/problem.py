"""A data set with a penalty, and the one objective that judges every entrant's weights."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from .duality import LOSSES, Loss, LossName, Penalty
from .race import Score, Subject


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
    loss: LossName = "log"
    origin: str = ""  # the data set's name, which says so where it is synthetic
    known_classes: int = 0  # a part of the rows may lack some
    # These mean what they mean in neurons.
    sample_weight: np.ndarray | None = None
    offset: np.ndarray | None = None
    standardize: bool = False
    lower_bounds: np.ndarray | None = None
    upper_bounds: np.ndarray | None = None
    feature_groups: np.ndarray | None = None

    measure = "objective"

    @property
    def rows(self) -> int:
        return self.X.shape[0]

    @cached_property
    def classes(self) -> int:
        return self.y.shape[1] if self.y.ndim == 2 else self.known_classes or int(self.y.max()) + 1

    @property
    def outputs(self) -> int:
        return 1 if self.classes == 2 and self.y.ndim == 1 else self.classes

    @property
    def is_softmax(self) -> bool:
        return self.loss == "log" and self.outputs > 1 and self.y.ndim == 1

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.X)

    @property
    def weight_decay(self) -> float:
        """The penalty's coefficient beside the mean loss."""
        return 1 / (self.C * float(self._row_weights.sum()))

    @property
    def options(self) -> dict[str, Any]:
        """Those that are in use."""
        names = "sample_weight", "offset", "lower_bounds", "upper_bounds", "feature_groups"
        given = {name: value for name in names if (value := getattr(self, name)) is not None}
        return given | ({"standardize": True} if self.standardize else {})

    def targets(self) -> np.ndarray:
        """Zeros and ones, rows × outputs."""
        if self.y.ndim == 2 or self.outputs == 1:
            return self.y.reshape(self.rows, -1).astype(self.X.dtype)
        return np.eye(self.classes, dtype=self.X.dtype)[self.y]

    def fitting(self, model: Any) -> Callable[[], Weights]:
        """The call that fits a scikit-learn-like model to this data."""
        by_row = self._by_row()
        return lambda: Weights.of(model.fit(self.X, self.y, **by_row))

    def to[Kind: "Problem"](self, kind: type[Kind], **settings: Any) -> Kind:
        """The same data as a special kind of problem."""
        return kind(**{field.name: getattr(self, field.name) for field in fields(Problem)} | settings)

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def scaled(self) -> Self:
        """Dense columns standardised."""
        return self if self.is_sparse else self.but(X=StandardScaler().fit_transform(self.X))

    def take(self, rows: Any) -> Self:
        parts = {name: part[rows] for name, part in {"X": self.X, "y": self.y, **self._by_row()}.items()}
        return self.but(known_classes=self.classes, **parts)

    def sample(self, rows: int = 200) -> Self:
        """Rows spread over the data, with several of every class."""
        labels = self.y if self.y.ndim == 1 else self.y.argmax(axis=1)
        of_each = [np.flatnonzero(labels == label)[:6] for label in range(self.classes)]
        return self.take(np.union1d(np.concatenate(of_each), np.linspace(0, self.rows - 1, rows).astype(int)))

    def score(self, answer: Any) -> Score | None:
        return self.objective(answer)

    def lower_bound(self, answer: Any) -> Score | None:
        return self.dual_objective(answer)

    def objective(self, weights: Weights, alpha: float | None = None) -> float:
        """The summed loss plus the penalty, over the rows' weight, in float64. `alpha` takes the place of 1 / C."""
        total = self._row_weights @ self._loss.value(self.scores(weights), self._targets)
        return float((total + self.penalty(alpha).value(self._coef(weights))) / self._row_weights.sum())

    def dual_objective(self, weights: Weights, alpha: float | None = None) -> float:
        """A lower bound on the objective, from the loss's derivatives at any weights, made feasible."""
        s, Y, penalty = self._row_weights, self._targets, self.penalty(alpha)
        G = self._loss.derivative(self.scores(weights), Y)
        if self.fit_intercept:
            G = self._loss.balanced(G, Y, s)
        pull = -self.transposed_product(s[:, None] * G)
        share = penalty.feasible_share(pull)
        G *= share
        by_row = (G * self._offset).sum(axis=1) - self._loss.conjugate(G, Y)
        return float((s @ by_row - penalty.conjugate(share * pull)) / s.sum())

    def penalty(self, alpha: float | None = None) -> Penalty:
        alpha = 1 / self.C if alpha is None else alpha
        lower = -np.inf if self.lower_bounds is None else self.lower_bounds
        upper = np.inf if self.upper_bounds is None else self.upper_bounds
        groups = None if self.feature_groups is None else np.unique(self.feature_groups, return_inverse=True)[1]
        return Penalty(alpha * self.l1_ratio, alpha * (1 - self.l1_ratio), self._deviations, lower, upper, groups)

    def error_rate(self, weights: Weights) -> float:
        return float(np.mean(self.y != self.decide(self.scores(weights))))

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return (scores[:, 0] > 0).astype(int) if self.outputs == 1 else scores.argmax(axis=1)

    def scores(self, weights: Weights) -> np.ndarray:
        W = np.ascontiguousarray(self._coef(weights).T)
        return np.concatenate([block @ W for _, block in self._blocks()]) + np.ravel(weights.intercept) + self._offset

    def transposed_product(self, G: np.ndarray) -> np.ndarray:
        """Gᵀ X, in float64."""
        return np.asarray(sum(block.T @ G[rows] for rows, block in self._blocks())).T

    def _blocks(self) -> Any:
        """A dense X is converted to float64 within the cache."""
        if self.is_sparse:
            return [(slice(None), self._sparse64)]
        size = 64 + 2**18 // self.X.shape[1]
        return ((slice(start, start + size), self.X[start : start + size]) for start in range(0, self.rows, size))

    def _by_row(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in self.options.items() if name in ("sample_weight", "offset")}

    def _coef(self, weights: Weights) -> np.ndarray:
        return np.asarray(weights.coef, float).reshape(self.outputs, self.X.shape[1])

    @property
    def _loss(self) -> Loss:
        return LOSSES["softmax" if self.is_softmax else self.loss]

    @property
    def _offset(self) -> np.ndarray | float:
        return 0.0 if self.offset is None else self.offset.reshape(self.rows, -1)

    @property
    def _row_weights(self) -> np.ndarray:
        return np.ones(self.rows) if self.sample_weight is None else self.sample_weight.astype(float)

    @property
    def _targets(self) -> np.ndarray:
        return self.targets().astype(float, copy=False)

    @cached_property
    def _sparse64(self) -> Any:
        return self.X.astype(float, copy=False)

    @cached_property
    def _deviations(self) -> np.ndarray | float:
        """The weighted population deviation of each column, where the penalty applies to standardised ones."""
        if not self.standardize:
            return 1.0
        s, X = self._row_weights / self._row_weights.sum(), self.X.astype(float)
        variance = X.power(2).T @ s - (X.T @ s) ** 2 if self.is_sparse else s @ (X - s @ X) ** 2
        return np.sqrt(np.where(variance > 1e-20, variance, 1))

    def __str__(self) -> str:
        parts = [
            f"{self.origin}: {self.rows:,} × {self.X.shape[1]:,} {'CSR ' * self.is_sparse}{self.X.dtype}",
            f"{self.classes} {'labels' if self.y.ndim == 2 else 'classes'}",
            f"C={self.C:g}" * (np.inf > self.C),
            f"l1_ratio={self.l1_ratio:g}" * bool(self.l1_ratio),
            "no intercept" * (not self.fit_intercept),
            *self.options,
        ]
        return ", ".join(filter(None, parts))
