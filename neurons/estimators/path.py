"""A whole regularisation path: the optimum at each of a series of penalties."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
lazy from matplotlib.figure import Figure

from ..fastcore import NotFiniteError, Path, Penalty, Solution, Stretch, null_model
from . import settings
from .classifiers import LogisticRegression
from .convergence import overflow, warn_of_path
from .docstrings import with_shared_text
from .grids import is_count, read_alphas, zeroing_alpha
from .training_rows import read_rows
lazy from ..plots import plot_penalty_path

_VALUES = 100
_DECADES = 2


@with_shared_text
def logistic_path(
    X: Any,
    y: Any,
    alphas: Any = None,
    l1_ratio: float = 1.0,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    standardize: bool = False,
    lower_bounds: Any = None,
    upper_bounds: Any = None,
    feature_groups: Any = None,
    fit_intercept: bool = True,
    class_weight: Any = None,
    tol: float = 1e-4,
    max_iter: int = 1000,
    n_jobs: int | None = None,
) -> LogisticPath:
    """Fit `LogisticRegression` at many values of `alpha`, far faster than one at a time.

    Parameters
    ----------
    X : array, sparse matrix, data frame or Dask collection of shape (rows, features)
        The training rows.
    y : array of shape (rows,)
        Each row's class, or a 0/1 matrix of labels.
    alphas : int or list of float, default=None
        The values, in any order. Or how many (None means 100) to space logarithmically from the least that zeroes
        every weight, reckoned with an `l1_ratio` of at least 0.001, down to a hundredth of it.
    l1_ratio : float, default=1.0
        1 is the lasso, 0 is the L2 penalty, and between them is the elastic net.
    sample_weight : array of shape (rows,), optional
        How many times each row counts.
    offset : array of shape (rows,) or (rows, classes), optional
        A known part of each row's scores.
    {penalty_factor}
    {standardize}
    {lower_bounds}
    {feature_groups}
    {fit_intercept}
    {class_weight}
    tol : float, default=1e-4
        Each fit is proved to be within this fraction of its optimal objective.
    max_iter : int, default=1000
        The most iterations for each value.
    {n_jobs}

    Returns
    -------
    LogisticPath

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from neurons import logistic_path
    >>> path = logistic_path(*load_breast_cancer(return_X_y=True), standardize=True)
    >>> path.n_nonzero[[0, 50]], path.deviance_explained[50].round(2).item()
    (array([0, 5]), 0.76)
    """
    model = LogisticRegression(
        l1_ratio=l1_ratio, penalty_factor=penalty_factor, standardize=standardize, lower_bounds=lower_bounds,
        upper_bounds=upper_bounds, feature_groups=feature_groups, fit_intercept=fit_intercept,
        class_weight=class_weight, tol=tol, max_iter=max_iter, n_jobs=n_jobs,
    )  # fmt: skip
    settings.check_parameters(model, "logistic_path")
    settings.require_tolerance(tol, "logistic_path")
    alphas = _VALUES if alphas is None else alphas if is_count(alphas) else read_alphas(alphas, "logistic_path")
    rows, threads = read_rows(model, X, y, sample_weight, offset), model._threads()
    model._adopt(rows)
    try:
        problem = model._problem(rows)
        start = None
        if is_count(alphas):
            zeroing_l1, null = null_model(rows.source, problem._replace(thorough=True), threads)
            start = Solution(null.coef, null.intercept)
            alphas = zeroing_alpha(zeroing_l1, l1_ratio) * np.logspace(0, -_DECADES, alphas)
        blank = null_model(rows.source, problem._replace(penalty=Penalty()), threads)[1]
        order = np.argsort(-alphas, kind="stable")
        solutions: list[Solution] = []
        blocks, intercepts = [], []
        unit = problem._replace(penalty=settings.with_strength(problem.penalty, 1, l1_ratio))
        for stretch in Path(rows.source, threads, start, tighten=False).follow(unit, alphas[order].tolist()):
            solutions += stretch.solutions
            blocks.append(_flattened(stretch))
            intercepts.append(stretch.intercepts)
    except NotFiniteError:
        rows.explain_not_finite()
        raise overflow() from None
    coefs = blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, "csr")
    if (np.diff(order) < 0).any():
        coefs, solutions = coefs[order.argsort()], [solutions[place] for place in order.argsort()]
    warn_of_path(alphas, solutions, problem, model)
    return LogisticPath(model, alphas, coefs, np.vstack(intercepts)[order.argsort()], solutions, blank.losses[-1])


def _flattened(stretch: Stretch) -> sparse.csr_array:
    (fits, outputs, _), features = stretch.weights.shape, stretch.width
    weights, places = stretch.weights.reshape(fits, -1), np.add.outer(features * np.arange(outputs), stretch.features)
    kept = weights != 0
    starts = np.append(0, kept.sum(axis=1).cumsum())
    indices = np.broadcast_to(places.ravel(), kept.shape)[kept]
    return sparse.csr_array(
        (weights[kept], indices.astype(np.int32), starts.astype(np.int32)), (fits, outputs * features)
    )


class LogisticPath:
    """What `logistic_path` returns.

    Attributes
    ----------
    alphas : array of shape (values,)
    intercepts : array of shape (values, outputs)
        Two classes have one output.
    coefs : scipy.sparse.csr_array of shape (values, outputs × features)
        Each row is one fit's weights, flattened.
    n_nonzero : array of shape (values,)
        How many weights are not 0.
    deviance_explained : array of shape (values,)
        1 − the training loss / that of the intercepts and any offset alone.
    dual_gaps : array of shape (values,)
        Each objective is proved to be at most this fraction above its optimum.
    converged : array of shape (values,)
        Whether each fit met `tol`.
    classes : array

    Examples
    --------
    >>> from neurons import logistic_path
    >>> logistic_path([[0], [1], [2], [3]], [0, 0, 1, 1], alphas=3).alphas.round(2)
    array([2.  , 0.2 , 0.02])
    """

    def __init__(
        self,
        model: LogisticRegression,
        alphas: np.ndarray,
        coefs: Any,
        intercepts: np.ndarray,
        solutions: list[Solution],
        null_loss: float,
    ) -> None:
        self._model, self._solutions = model, solutions  # those have no weights
        self.alphas, self.classes, self.coefs, self.n_nonzero = (
            alphas,
            model.classes_,
            coefs,
            np.diff(coefs.indptr).astype(int),
        )
        self.intercepts = intercepts
        self._shape = self.intercepts.shape[1], model.n_features_in_
        self.deviance_explained = 1 - np.array([solution.losses[-1] for solution in solutions]) / null_loss
        self.dual_gaps = np.array([solution.gap for solution in solutions])
        self.converged = np.array([solution.converged for solution in solutions])

    def coef(self, index: int) -> np.ndarray:
        """Give the weights at one value, in X's own units.

        Parameters
        ----------
        index : int
            The value's place in `alphas`.

        Returns
        -------
        array of shape (outputs, features)

        Examples
        --------
        >>> from neurons import logistic_path
        >>> logistic_path([[0], [1], [2], [3]], [0, 0, 1, 1], alphas=[3, 1]).coef(-1).round(1)
        array([[0.9]])
        """
        count = len(self.alphas)
        if not (isinstance(index, int | np.integer) and -count <= index < count):
            raise IndexError(f"The index must be a place among the {count} values of alphas. Got {index!r}.")
        start, stop = self.coefs.indptr[index % count :][:2]
        coef = np.zeros(self._shape)
        coef.put(self.coefs.indices[start:stop], self.coefs.data[start:stop])
        return coef

    def estimator(self, index: int) -> LogisticRegression:
        """Give the fitted model at one value.

        Parameters
        ----------
        index : int
            The value's place in `alphas`.

        Returns
        -------
        LogisticRegression
            It has the path's settings, so it refits to the same optimum.

        Examples
        --------
        >>> from neurons import logistic_path
        >>> logistic_path([[0], [1], [2], [3]], ["no", "no", "yes", "yes"]).estimator(50).predict([[3]]).tolist()
        ['yes']
        """
        coef, model = self.coef(index), copy.copy(self._model)
        model.alpha = float(self.alphas[index])
        model._take(replace(copy.deepcopy(self._solutions[index]), coef=coef, intercept=self.intercepts[index].copy()))
        return model

    def plot(self, feature_names: Sequence[str] | None = None) -> Figure:
        """Plot the weights against `alpha`, above the deviance explained and the count of weights.

        Parameters
        ----------
        feature_names : list of str, optional
            By default a data frame's columns, or else x0, x1, …

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from neurons import logistic_path
        >>> iris = load_iris()
        >>> logistic_path(iris.data, iris.target).plot(iris.feature_names).savefig("path.png")
        """
        return plot_penalty_path(self, self.estimator(0)._feature_names(feature_names))

    def __len__(self) -> int:
        return len(self.alphas)

    def __repr__(self) -> str:
        """A table of up to 12 values."""
        shown = np.unique(np.linspace(0, len(self) - 1, 12).round().astype(int))
        rows = (
            f"{at:5d}  {self.alphas[at]:10.4g}  {self.n_nonzero[at]:9d}  {self.deviance_explained[at]:z18.4f}"
            for at in shown
        )
        return "\n".join(["index       alpha  n_nonzero  deviance_explained", *rows])
