"""Logistic regression that chooses its own penalty."""

import copy
import warnings
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._validation import check_features, explain_not_finite
from ..fastcore import NotFiniteError, Problem
from . import settings
from .classifiers import LogisticRegression
from .convergence import overflow
from .folds import LOG_LOSS, FoldScorer, mean_scores, split_folds
from .model import ProbabilisticModel
from .path_means import Place
from .progress import progress_bar
from .search import Search
from .targets import read_targets, require_two_classes, weigh_classes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHARED = ("penalty_factor", "fit_intercept", "class_weight", "tol", "max_iter", "n_jobs")


class LogisticRegressionCV(ProbabilisticModel):
    """`LogisticRegression` with the `C` and `l1_ratio` that score best in cross-validation, refitted on all rows.

    Parameters
    ----------
    Cs : the values of C to try, or how many to space logarithmically from 1e-4 to 1e4.
    l1_ratios : the values of `l1_ratio` to try with each.
    cv : the number of stratified folds (5 if None), a scikit-learn splitter, or pairs of training and test rows.
    scoring : a scikit-learn scorer or its name; None means accuracy. It is weighted by `sample_weight`.
    penalty_factor, fit_intercept, class_weight, tol, max_iter, n_jobs, verbose : as in `LogisticRegression`.
        The folds' fits only rank the penalties, so on wide data they stop short of `tol`: see the guide.

    Attributes
    ----------
    C_, l1_ratio_ : the choice. Among equal scores, the smallest C wins.
    best_estimator_ : the `LogisticRegression` fitted on all rows, whose weights this model shares.
    Cs_, l1_ratios_ : the values tried.
    scores_, n_iter_ : folds × l1_ratios × Cs. A fold that can't be trained or scored has NaN scores, and is left out.
    coef_path_ : l1_ratios × Cs × outputs × `path_features_`: the weights, averaged over the folds.
    path_features_ : the numbers of all columns or, where their path would exceed 32 MB, of those with large weights.
    """

    def __init__(
        self,
        *,
        alphas: Any = None,
        Cs: Any = None,
        l1_ratios: Any = (0.0,),
        cv: Any = None,
        scoring: Any = LOG_LOSS,
        penalty_factor: Any = None,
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
        self.penalty_factor = penalty_factor
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Chooses the penalty and trains the model. `groups` goes to the splitter."""
        settings.check_parameters(self)
        if self.tol is None:
            raise ValueError("The 'tol' parameter of LogisticRegressionCV must be a number: its fits are exact.")
        draft = copy.copy(self)  # so that a failure leaves the estimator as it was
        draft._fit(X, y, sample_weight, groups)
        self.__dict__ = draft.__dict__
        return self

    def plot_path(self, feature_names: Any = None) -> Figure:
        """The coefficient path of the chosen `l1_ratio_`, above the validation curves."""
        from ..plots import plot_path

        names = self._feature_names(feature_names)
        if not hasattr(self, "coef_path_"):
            raise ValueError("A model file does not keep the path: plot it before saving, or fit again.")
        return plot_path(self, names)

    def _fit(self, given_X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        self.alphas_, self.Cs_ = _read_grid(self.alphas, self.Cs)
        self.l1_ratios_ = _read_l1_ratios(self.l1_ratios)
        X = check_features(self, given_X, reset=True)
        final = LogisticRegression(**{name: getattr(self, name) for name in _SHARED})
        targets = read_targets(y, sample_weight, X.shape[0], final._matrix_targets)
        weighted = weigh_classes(targets, self.class_weight)
        require_two_classes(weighted)
        loss, data = final._describe(X, weighted)
        scorer = FoldScorer(self.scoring, given_X, final._describe(X, targets)[1], targets, loss)
        folds = split_folds(self.cv, given_X, weighted, groups)
        problem = Problem(loss, 0, 0, self.fit_intercept, self.tol, self.max_iter, settings.penalty_factor(self))
        search = Search(data, problem, self.Cs_, self.l1_ratios_, folds, scorer)
        try:
            with progress_bar(self.verbose, "fit", "score", search.scores.size) as progress:
                search.run(self._threads(), progress)
        except NotFiniteError:
            explain_not_finite(self, X)
            raise overflow() from None
        self.scores_, self.n_iter_ = search.scores, search.iterations
        self.coef_path_, self.path_features_ = search.means.result()
        self._warn_of(search.unfinished)

        place = self._choice()
        self.l1_ratio_, self.C_ = float(self.l1_ratios_[place[0]]), float(self.Cs_[place[1]])
        self.alpha_ = float(self.alphas_[place[1]])
        final.coef_, final.intercept_ = search.means.model_at(place)
        strength = {"C": self.C_} if self.alphas is None else {"alpha": self.alpha_}
        final.set_params(**strength, l1_ratio=self.l1_ratio_, warm_start=True)
        final.fit(X, targets.values if targets.multilabel else targets.classes[targets.values], targets.weights)
        final.set_params(warm_start=False)
        if hasattr(self, "feature_names_in_"):
            final.feature_names_in_ = self.feature_names_in_
        self.best_estimator_ = final
        for name in ("coef_", "intercept_", "classes_", "multilabel_", "converged_", "history_", "total_weight_"):
            setattr(self, name, getattr(final, name))

    def _warn_of(self, unfinished: set[float]) -> None:
        if unfinished:
            message = (
                f"With C in {sorted(unfinished)}, some folds' fits did not converge, so their scores may be off. "
                f"Raise max_iter={self.max_iter} or tol={self.tol}, or leave those values out."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _choice(self) -> Place:
        means = mean_scores(self.scores_)
        if np.isnan(means).all():
            raise ValueError(f"scoring={self.scoring!r} gave NaN on every fold, so there is no best C.")
        rows, columns = np.nonzero(means == np.nanmax(means))
        best = self.Cs_[columns].argmin()
        return int(rows[best]), int(columns[best])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@np.errstate(divide="ignore")
def _read_grid(alphas: Any, Cs: Any) -> tuple[np.ndarray, np.ndarray]:
    """The values of alpha, and of C."""
    if alphas is not None and Cs is not None:
        raise ValueError("alphas and Cs each set the penalties to try: give only one, not both.")
    given = next((value for value in (alphas, Cs) if value is not None), 10)
    if isinstance(given, Integral) and not isinstance(given, bool) and int(given) >= 1:
        return np.logspace(4, -4, int(given)), np.logspace(-4, 4, int(given))
    values = _numbers(given)
    if alphas is None:
        if values is None or not (values > 0).all():
            raise _refusal("Cs", "a count of at least 1, or a list of numbers above 0", Cs)
        return 1 / values, values
    if values is None or not ((values >= 0) & (values < np.inf)).all():
        raise _refusal("alphas", "a count of at least 1, or a list of finite numbers of at least 0", alphas)
    return values, 1 / values


def _read_l1_ratios(l1_ratios: Any) -> np.ndarray:
    values = _numbers(l1_ratios)
    if values is None or not ((values >= 0) & (values <= 1)).all():
        raise _refusal("l1_ratios", "a list of numbers from 0 to 1", l1_ratios)
    return values


def _numbers(values: Any) -> np.ndarray | None:
    try:
        array = np.asarray(values)
    except ValueError:  # ragged
        return None
    return array.astype(float) if array.ndim == 1 and array.size and array.dtype.kind in "iuf" else None


def _refusal(name: str, rule: str, value: Any) -> ValueError:
    return ValueError(f"The {name!r} parameter of LogisticRegressionCV must be {rule}. Got {value!r} instead.")
