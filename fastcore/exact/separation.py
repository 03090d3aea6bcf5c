"""Finds classes that unpenalised weights can separate, in all rows or in some. Then there is no minimum."""

import numpy as np
from scipy.linalg import eigh

from ..loops.curvature import Form
from .objective import Objective, Point
from .sums import Request

_FLAT = 1e-7  # of the curvature at zero weights


class Separation:
    """Such weights run off along a direction in which the loss has stopped curving."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._free = np.append(objective.unpenalised, np.arange(objective.features, objective.shape[1]))
        sums = objective.sums.evaluate(objective.frame, np.zeros(objective.shape), Request(Form.DIAGONAL))
        assert sums.curvature is not None and sums.totals is not None
        squares = sums.curvature[0] * objective.spread
        self._sizes = np.sqrt(np.append(squares, sums.totals[0]) + 1e-300)  # of the columns

    def flat_direction(self, point: Point, hessian: np.ndarray, columns: np.ndarray) -> np.ndarray | None:
        """The part of the parameters in which the loss's `hessian`, a stack of blocks on these columns, is flat."""
        outputs, free = self._objective.shape[0], np.isin(columns, self._free)
        joint = outputs // len(hessian)
        places, sizes = np.flatnonzero(np.tile(free, joint)), np.tile(self._sizes[columns[free]], joint)
        scaled = (point.parameters[:, columns[free]].reshape(len(hessian), -1) * sizes).copy()
        for block, weights in zip(hessian, scaled, strict=True):
            matrix = block[places[:, None], places] / sizes / sizes[:, None]
            if joint > 1:  # softmax is flat in what all classes share
                matrix += np.kron(np.full((joint, joint), 1 / joint), np.eye(len(places) // joint))
            try:
                np.linalg.cholesky(matrix - _FLAT * np.eye(len(matrix)))
                weights[:] = 0
            except np.linalg.LinAlgError:
                flat = eigh(matrix, subset_by_value=(-np.inf, _FLAT), check_finite=False)[1]
                weights[:] = flat @ (weights @ flat)
        direction = np.zeros(point.parameters.shape)
        direction[:, columns[free]] = (scaled / sizes).reshape(outputs, -1)
        return direction if direction.any() else None

    def free_part(self, parameters: np.ndarray) -> np.ndarray:
        direction = np.zeros(parameters.shape)
        direction[:, self._free] = parameters[:, self._free]
        return direction

    def blame(self, point: Point, direction: np.ndarray) -> list[int]:
        """The columns that move the scores most along a direction of recession, or none if this is not one.

        The loss must rise against it, which it would not among collinear columns, and be nearly spent far along it.
        """
        objective, features = self._objective, self._objective.features
        absent = (objective.shares < 1e-14) | (objective.shares > 1 - 1e-14)
        if objective.loss.coupled:
            direction -= direction[~absent].mean(axis=0)
        direction[absent] = 0  # such a class's intercept runs off, but does no harm
        weights, along = point.parameters[:, :features], direction[:, :features]
        if objective.penalty.is_bounded:
            far = weights + 1e30 * along
            along *= objective.penalty.clip(far) == far
        here, behind, ahead = (
            objective.at(point.parameters + length * direction, Request(), precise=True).sums.loss
            for length in (0, -1, 10)
        )
        least = objective.sums.least_weight
        if not (behind > here + max(0.05 * least, 100 * (here - ahead)) and ahead <= here * (1 + 1e-13) + 1e-6 * least):
            return []
        effects = np.abs(along).max(axis=0) * self._sizes[:features]
        return np.argsort(-effects, kind="stable")[: np.count_nonzero(effects > 0.2 * effects.max())].tolist()
