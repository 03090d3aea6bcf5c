"""Logistic regression that chooses its own penalty."""

import copy
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing
lazy from matplotlib.figure import Figure

from .._validation import (
    check_features,
    explain_not_finite,
    read_offset,
    read_targets,
    require_two_classes,
    weigh_classes,
)
from ..fastcore import NotFiniteError, Problem
from . import settings
from .classifiers import LogisticRegression
from .convergence import overflow
from .docstrings import with_shared_text
from .folds import split_folds
from .grids import GrowingGrid, is_count, numbers, read_alphas
from .linear_model import ProbabilisticModel
from .path_weights import KeptFit, tabulate
from .per_feature import EXACT_ONLY, penalty_shape, standardized
from .progress import Progress, reporting
from .scoring import LOG_LOSS, CallableScorer, NamedScorer, mean_scores
from .search import Search
lazy from ..plots import plot_path

_NAME = "LogisticRegressionCV"
_SHARED = ("penalty_factor", *EXACT_ONLY, "fit_intercept", "class_weight", "tol", "max_iter", "n_jobs")
_OF_FINAL_FIT = (
    "coef_", "intercept_", "classes_", "multilabel_", "has_offset_", "converged_", "dual_gap_", "history_",
    "total_weight_",
)  # fmt: skip


@with_shared_text
class LogisticRegressionCV(CallbackSupportMixin, ProbabilisticModel):
    """`LogisticRegression` with the penalty that scores best in cross-validation, refitted on all rows.

    Parameters
    ----------
    alphas : int or list of float, default=None
        The values of `alpha` to try, or how many to space logarithmically from 1e4 to 1e-4. By default the grid
        starts where the data leave next to no weights, and grows until the best score lies inside it.
    Cs : int or list of float, default=None
        The same as values of C = 1 / alpha. Give `alphas` or `Cs`, not both.
    l1_ratios : list of float, default=(0.0,)
        The values of `l1_ratio` to try with each.
    cv : int, splitter or list, default=None
        The number of stratified folds (None means 5), a scikit-learn splitter, or pairs of training and test rows.
    scoring : str or callable, default="neg_log_loss"
        A scikit-learn scorer or its name. None means accuracy. A named one takes the second of two classes as
        positive, and weighs rows as training does. A callable gets the labels as given, and any `sample_weight`.
    rule : "best" or "1se", default="best"
        "1se" takes the strongest penalty whose mean score is within one standard error of the best.
    {penalty_factor}
    {standardize}
    {lower_bounds}
    {feature_groups}
    {fit_intercept}
    {class_weight}
    tol : float, default=1e-4
        The final fit ends within this fraction of its optimum. On wide data, the folds' fits stop at up to 10 times it.
    max_iter : int, default=1000
        The most iterations of each fit.
    {n_jobs}
    {verbose}

    Attributes
    ----------
    alpha_, C_, l1_ratio_ : float
        The choice. Among equal scores, the strongest penalty wins.
    best_estimator_ : LogisticRegression
        The fit on all rows, whose `coef_`, `intercept_`, `classes_`, `converged_` and `history_` this model shares.
    alphas_, Cs_, l1_ratios_ : array
        The values tried.
    scores_, n_iter_ : array of shape (folds, l1_ratios, alphas)
        A fold that can't be trained or scored has NaN scores, and is left out.
    coef_path_ : array of shape (l1_ratios, alphas, outputs, path_features)
        The weights of the fits on all rows.
    path_features_ : array of int
        All columns or, where their path would exceed 32 MB, those with large weights. A weight that was too small to
        keep is then NaN.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from neurons import LogisticRegressionCV
    >>> X, y = load_iris(return_X_y=True)
    >>> LogisticRegressionCV(alphas=[100, 1, 0.01]).fit(X, y).alpha_
    0.01
    """

    __metadata_request__fit: ClassVar = {"groups": UNUSED}  # the splitter asks for them

    def __init__(
        self,
        *,
        alphas: Any = None,
        Cs: Any = None,
        l1_ratios: Any = (0.0,),
        cv: Any = None,
        scoring: Any = LOG_LOSS,
        rule: str = "best",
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
        verbose: int = 0,
    ) -> None:
        self.alphas = alphas
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.penalty_factor = penalty_factor
        self.standardize = standardize
        self.lower_bounds = lower_bounds
        self.upper_bounds = upper_bounds
        self.feature_groups = feature_groups
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Choose the penalty, and train the model. A failed or interrupted fit leaves it as it was.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, features)
            The training rows.
        y : array of shape (rows,)
            Each row's class, or a 0/1 matrix of labels.
        sample_weight : array of shape (rows,), optional
            How many times each row counts, in training and in scoring.
        offset : array of shape (rows,) or (rows, classes), optional
            A known part of each row's scores, in training and in scoring. Predictions then need one too.
        groups : array of shape (rows,), optional
            For a splitter such as `GroupKFold`.
        **params
            With scikit-learn's metadata routing, what the splitter, the scorer or a callback has requested.

        Returns
        -------
        self

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.model_selection import GroupKFold
        >>> from neurons import LogisticRegressionCV
        >>> X, y = load_iris(return_X_y=True)
        >>> LogisticRegressionCV(alphas=10, cv=GroupKFold(3)).fit(X, y, groups=[0, 1, 2] * 50).scores_.shape
        (3, 1, 10)
        """
        settings.check_parameters(self)
        settings.require_tolerance(self.tol, _NAME)
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise settings.refusal("scoring", _NAME, "a scikit-learn scorer, its name or None", self.scoring)
        metadata = params | ({} if groups is None else {"groups": groups})
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **metadata)
            for_splitter, for_scorer = routed.splitter.split, routed.scorer.score
        elif params:
            raise TypeError(
                f"fit takes {', '.join(params)} only with sklearn.set_config(enable_metadata_routing=True)."
            )
        else:
            for_splitter, for_scorer = metadata, {}
        with reporting(self, "fit", "score", None, X, y, sample_weight=sample_weight, **metadata) as progress:
            draft = copy.copy(self)
            draft._fit(X, y, sample_weight, offset, dict(for_splitter), dict(for_scorer), progress)
            self.__dict__ = draft.__dict__
        return self

    def plot_path(self, feature_names: Any = None) -> Figure:
        """Plot the coefficient path of the chosen `l1_ratio_`, above the validation curves.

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
        >>> from neurons import LogisticRegressionCV
        >>> iris = load_iris()
        >>> LogisticRegressionCV().fit(iris.data, iris.target).plot_path(iris.feature_names).savefig("path.png")
        """
        names = self._feature_names(feature_names)
        if not hasattr(self, "coef_path_"):
            raise ValueError("A model file does not keep the path: plot it before saving, or fit again.")
        return plot_path(self, names)

    def get_metadata_routing(self) -> MetadataRouter:
        """For scikit-learn: `fit` passes metadata on to the splitter, the scorer and the callbacks."""
        router = super().get_metadata_routing()
        router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        return router.add(scorer=self.scoring, method_mapping=MethodMapping().add(caller="fit", callee="score"))

    def _fit(
        self,
        given_X: Any,
        y: Any,
        sample_weight: Any,
        offset: Any,
        for_splitter: Any,
        for_scorer: Any,
        progress: Progress,
    ) -> None:
        grid = _read_grid(self.alphas, self.Cs)
        self.l1_ratios_ = _read_l1_ratios(self.l1_ratios)
        if self.feature_groups is not None and not self.l1_ratios_.any():
            warnings.warn("feature_groups has no effect on the L2 penalty: give l1_ratios above 0.", stacklevel=3)
        X = check_features(self, given_X, reset=True)
        final = LogisticRegression(**{name: getattr(self, name) for name in _SHARED})
        targets = read_targets(y, sample_weight, X.shape[0], final._matrix_targets)
        weighted = weigh_classes(targets, self.class_weight)
        require_two_classes(weighted)
        loss, data = final._describe(X, weighted)
        data.offsets = read_offset(offset, data.count, data.outputs, targets.multilabel)
        scorer = (
            CallableScorer(self.scoring, given_X, data, targets, for_scorer)
            if callable(self.scoring)
            else NamedScorer(self.scoring or "accuracy", data, targets)
        )
        folds = split_folds(self.cv, given_X, weighted, for_splitter)
        penalty, threads = penalty_shape(self), self._threads()

        def report(done: int, score: float) -> None:
            progress.show(done, score)
            if progress.tasks:
                progress.tasks.end_step()

        try:
            penalty = standardized(penalty, data, threads) if self.standardize else penalty
            problem = Problem(loss, penalty, self.fit_intercept, self.tol, self.max_iter)
            search = Search(data, problem, self.l1_ratios_, folds, scorer, report, resumable=grid is None)
            fits = self._run(search, grid, threads)
        except NotFiniteError:
            explain_not_finite(self, X)
            raise overflow() from None
        self._warn_of(search.unfinished)

        row, column = self._choice()
        self.l1_ratio_, self.alpha_ = float(self.l1_ratios_[row]), float(self.alphas_[column])
        self.C_, start = float(self.Cs_[column]), fits[row * len(self.alphas_) + column]
        final.coef_, final.intercept_ = start.coef(X.shape[1]), start.intercept
        strength = {"C": self.C_} if self.alphas is None else {"alpha": self.alpha_}
        final.set_params(**strength, l1_ratio=self.l1_ratio_, warm_start=True)
        if not self.l1_ratio_:
            final.feature_groups = None
        labels = targets.values if targets.multilabel else targets.classes[targets.values]
        final.fit(given_X if hasattr(self, "feature_names_in_") else X, labels, targets.weights, offset=data.offsets)
        self.best_estimator_ = final.set_params(warm_start=False)
        for name in _OF_FINAL_FIT:
            setattr(self, name, getattr(final, name))
        path, self.path_features_ = tabulate(fits, final.coef_)
        self.coef_path_ = path.reshape(len(self.l1_ratios_), len(self.alphas_), *path.shape[1:])
        self.coef_path_[row, column] = final.coef_[:, self.path_features_]

    def _run(self, search: Search, grid: tuple[np.ndarray, np.ndarray] | None, threads: int) -> list[KeptFit]:
        """Records the grid and its scores, and returns the fits on all rows: l1_ratios × alphas, flattened."""
        if grid is not None:
            search.run(grid[0], threads)
            (self.alphas_, self.Cs_), order = grid, np.arange(len(grid[0]))
        else:
            growing = GrowingGrid(search.data, search.problem, search.l1_ratios, threads)
            alphas = growing.first
            while len(alphas):
                search.run(alphas, threads)
                order = np.argsort(-search.alphas)
                alphas = growing.extension(*mean_scores(search.scores[..., order]), search.losses[:, order])
            self.alphas_, self.Cs_ = search.alphas[order], 1 / search.alphas[order]
        self.scores_, self.n_iter_ = search.scores[..., order], search.iterations[..., order]
        return [search.fits[row, column] for row in range(len(self.l1_ratios_)) for column in order.tolist()]

    def _warn_of(self, unfinished: set[float]) -> None:
        if unfinished:
            message = (
                f"With alpha in [{', '.join(f'{alpha:.4g}' for alpha in sorted(unfinished))}], some fits did not "
                f"converge, so their scores may be off. Raise max_iter={self.max_iter} or tol={self.tol}, or leave "
                "those values out."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _choice(self) -> tuple[int, int]:
        """A place among l1_ratios × alphas."""
        means, errors = mean_scores(self.scores_)
        if np.isnan(means).all():
            raise ValueError(f"scoring={self.scoring!r} gave NaN on every fold: no fold's test rows define it.")
        rows, columns = np.nonzero(means == np.nanmax(means))
        best = self.alphas_[columns].argmax()
        row, column = rows[best], columns[best]
        if self.rule == "1se":
            near = np.append(column, np.flatnonzero(means[row] >= means[row, column] - errors[row, column]))
            column = near[self.alphas_[near].argmax()]
        return int(row), int(column)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@np.errstate(divide="ignore")
def _read_grid(alphas: Any, Cs: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """The values of alpha and of C, if any are given."""
    if alphas is not None and Cs is not None:
        raise ValueError("alphas and Cs each set the penalties to try: give only one, not both.")
    if (given := Cs if alphas is None else alphas) is None:
        return None
    if is_count(given):
        return np.logspace(4, -4, int(given)), np.logspace(-4, 4, int(given))
    if Cs is None:
        alphas = read_alphas(alphas, _NAME)
        return alphas, 1 / alphas
    if (values := numbers(Cs)) is None or not (values >= 1e-100).all():
        raise settings.refusal("Cs", _NAME, "a count of at least 1, or a list of numbers above 0", Cs)
    return 1 / values, values


def _read_l1_ratios(l1_ratios: Any) -> np.ndarray:
    values = numbers(l1_ratios)
    if values is None or not ((values >= 0) & (values <= 1)).all():
        raise settings.refusal("l1_ratios", _NAME, "a list of numbers from 0 to 1", l1_ratios)
    return values
