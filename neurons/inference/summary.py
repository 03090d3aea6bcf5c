"""Estimates with their covariance, and all that follows from them."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri
lazy import pandas as pd

from ..errors import InputError, listed
from .table import effects_table, summary_table


class ChiSquaredTest(NamedTuple):
    """A test that several effects are all 0.

    Attributes
    ----------
    statistic : float
    df : int
        The degrees of freedom.
    p_value : float

    Examples
    --------
    >>> from neurons import LogisticRegression
    >>> X, y, counts = [[0], [0], [1], [1]], [0, 1, 0, 1], [30, 10, 15, 25]
    >>> test = LogisticRegression(alpha=0).fit(X, y, counts).summary(X, y, counts).likelihood_ratio_test
    >>> round(test.statistic, 2), test.df, round(test.p_value, 4)
    (11.74, 1, 0.0006)
    """

    statistic: float
    df: int
    p_value: float


def _chi_squared(statistic: float, df: int) -> ChiSquaredTest:
    return ChiSquaredTest(float(statistic), df, float(chdtrc(df, statistic)))


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """Estimates with their Wald tests and intervals. Printing them gives a table.

    As in statsmodels, each figure has an entry for each term or, with more than two classes, is terms × classes.

    Attributes
    ----------
    terms : list of str
    classes : array
    estimate, std_error, z, p_value : array
        The p values are two-sided, for the hypothesis that the effect is 0.
    conf_int : array
        Its last axis holds the lower and the upper end.
    covariance : array
        Of the estimates, class by class.
    confidence : float
        The intervals' level.

    Examples
    --------
    >>> from neurons import LogisticRegression
    >>> X, y, counts = [[0], [0], [1], [1]], [0, 1, 0, 1], [30, 10, 15, 25]
    >>> model = LogisticRegression(alpha=0).fit(X, y, counts)
    >>> model.summary(X, y, counts, marginal_effects=True).marginal_effects.estimate.round(3)
    array([0.375])
    """

    terms: list[str]
    classes: np.ndarray
    estimate: np.ndarray
    covariance: np.ndarray
    confidence: float

    @property
    def std_error(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal()).reshape(self.estimate.shape, order="F")

    @property
    def z(self) -> np.ndarray:
        return self.estimate / self.std_error

    @property
    def p_value(self) -> np.ndarray:
        return 2 * ndtr(-np.abs(self.z))

    @property
    def conf_int(self) -> np.ndarray:
        margin = -ndtri((1 - self.confidence) / 2) * self.std_error
        return np.stack([self.estimate - margin, self.estimate + margin], axis=-1)

    def to_frame(self) -> pd.DataFrame:
        """Make a pandas DataFrame of the figures.

        Returns
        -------
        pandas.DataFrame
            Indexed by term or, with more than two classes, by class and term.

        Examples
        --------
        >>> from neurons import LogisticRegression
        >>> X, y, counts = [[0], [0], [1], [1]], [0, 1, 0, 1], [30, 10, 15, 25]
        >>> frame = LogisticRegression(alpha=0).fit(X, y, counts).summary(X, y, counts).to_frame()
        >>> frame.loc["x0", ["estimate", "std_error", "odds_ratio"]].round(3).tolist()
        [1.609, 0.49, 5.0]
        """
        index = pd.Index(self.terms, name="term")
        if self.estimate.ndim == 2:
            index = pd.MultiIndex.from_product(
                [self.classes[-self.estimate.shape[1] :], index], names=["class", "term"]
            )
        return pd.DataFrame({name: values.ravel("F") for name, values in self._figures().items()}, index)

    def _figures(self) -> dict[str, np.ndarray]:
        figures = {name: getattr(self, name) for name in ("estimate", "std_error", "z", "p_value")}
        return figures | {"conf_low": self.conf_int[..., 0], "conf_high": self.conf_int[..., 1]}

    def __repr__(self) -> str:
        return "\n".join(effects_table(self))


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Estimates):
    """The effects on the log odds of each class against the reference, and the fit's tests. Printing it gives a table.

    Attributes
    ----------
    terms : list of str
        The intercept first, if there is one.
    classes : array
        The reference first.
    estimate, std_error, z, p_value, odds_ratio : array
        An entry for each term or, with more than two classes, terms × the classes after the first.
    conf_int : array
        The same, with a last axis for the lower and the upper end. `np.exp` gives the odds ratios' intervals.
    covariance : array
        Of the estimates, class by class.
    observations : float
        The rows' total weight; for a survey, their number.
    log_likelihood, null_log_likelihood : float
        The null model has the intercept alone. Sampling weights are scaled to a mean of 1.
    aic, bic : float
        NaN for a survey, which has no true likelihood.
    likelihood_ratio_test : ChiSquaredTest or None
        Against the null model. None where it is invalid: with clusters, a survey or Firth's estimates.
    joint_tests : dict of ChiSquaredTest
        Wald's test for each of the `term_groups`.
    marginal_effects : Estimates or None
        If asked for, the average effects on the second class's probability or, with more classes, on each one's.
    weights : "frequency", "sampling" or None
        What the weights meant.
    robust, survey, firth : bool
        `robust` holds for all sandwich errors.
    clusters : int or None
        Their number.

    Examples
    --------
    >>> from neurons import LogisticRegression
    >>> X, y, counts = [[0], [0], [1], [1]], ["well", "ill", "well", "ill"], [30, 10, 15, 25]
    >>> table = LogisticRegression(alpha=0).fit(X, y, counts).summary(X, y, counts, reference="well")
    >>> table.odds_ratio.round(2), round(table.aic, 1)
    (array([0.33, 5.  ]), 101.9)
    """

    _: KW_ONLY
    log_likelihood: float
    null_log_likelihood: float
    observations: float
    has_intercept: bool
    weights: Literal["frequency", "sampling"] | None
    robust: bool
    survey: bool
    clusters: int | None
    firth: bool
    term_groups: dict[str, list[str]]
    marginal_effects: Estimates | None

    @property
    @np.errstate(over="ignore")
    def odds_ratio(self) -> np.ndarray:
        return np.exp(self.estimate)

    @property
    def aic(self) -> float:
        return np.nan if self.survey else 2 * self.estimate.size - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return self.aic + (float(np.log(self.observations)) - 2) * self.estimate.size

    @property
    def likelihood_ratio_test(self) -> ChiSquaredTest | None:
        if self.survey or self.clusters or self.firth:
            return None
        statistic = 2 * max(self.log_likelihood - self.null_log_likelihood, 0)
        return _chi_squared(statistic, self.estimate[int(self.has_intercept) :].size)

    @property
    def joint_tests(self) -> dict[str, ChiSquaredTest]:
        return {name: self.wald_test(terms) for name, terms in self.term_groups.items()}

    def wald_test(self, terms: Iterable[str] | None = None) -> ChiSquaredTest:
        """Test that some terms have no effect on any class.

        Parameters
        ----------
        terms : list of str, optional
            By default, all but the intercept.

        Returns
        -------
        ChiSquaredTest
            NaN if there are no more clusters than effects to test.

        Examples
        --------
        >>> from sklearn.datasets import load_breast_cancer
        >>> from neurons import LogisticRegression
        >>> X, y = load_breast_cancer(return_X_y=True)
        >>> test = LogisticRegression(alpha=0).fit(X[:, :3], y).summary(X[:, :3], y).wald_test(["x0", "x2"])
        >>> round(test.statistic), test.df
        (103, 2)
        """
        first = int(self.has_intercept)
        names = set(self.terms[first:] if terms is None else [terms] if isinstance(terms, str) else terms)
        if not names or names.difference(self.terms):
            raise InputError(f"wald_test needs some of the terms {listed(self.terms)}. Got {terms!r} instead.")
        chosen = np.array([term in names for term in self.terms])
        chosen[:first] &= "intercept" not in self.terms[first:]  # a column of that name is meant
        chosen = np.tile(chosen, len(self.classes) - 1)
        z, errors = self.z.ravel("F")[chosen], self.std_error.ravel("F")[chosen]
        if self.clusters and self.clusters <= len(z):
            return _chi_squared(np.nan, len(z))
        correlation = self.covariance[np.ix_(chosen, chosen)] / np.outer(errors, errors)
        return _chi_squared(z @ np.linalg.lstsq(correlation, z, rcond=1e-15)[0], len(z))

    def _figures(self) -> dict[str, np.ndarray]:
        return super()._figures() | {"odds_ratio": self.odds_ratio}

    def __repr__(self) -> str:
        return "\n".join(summary_table(self))
