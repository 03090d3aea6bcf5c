"""A neuron whose loss is a likelihood, so that it has probabilities and standard errors."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._validation import check_features, explain_not_finite, read_offset
from ..errors import InputError
from ..fastcore import NotFiniteError
from . import settings
from .linear_model import ProbabilisticModel
from .neuron import Neuron
from .per_feature import bounds, penalty_factor
lazy from ..inference import Fit, Request, Summary, summarise


class LikelihoodNeuron(ProbabilisticModel, Neuron):
    def summary(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        robust: bool = False,
        clusters: Any = None,
        survey: bool = False,
        firth: bool = False,
        reference: Any = None,
        term_groups: Mapping[str, Sequence[str]] | None = None,
        marginal_effects: bool = False,
        confidence: float = 0.95,
        feature_names: Any = None,
    ) -> Summary:
        """Compute standard errors, tests and confidence intervals for an unpenalised fit.

        It polishes a copy of the weights to full precision, and leaves the model as it was.

        Parameters
        ----------
        X, y, sample_weight, offset
            As given to `fit`, in any order of rows. A weight counts its row's repeats, unless `survey` is set.
        robust : bool, default=False
            Sandwich (HC0) errors, which hold even if the model's form is wrong.
        clusters : array of shape (rows,), optional
            Each row's cluster, such as its clinic. The errors then allow for any correlation within a cluster.
        survey : bool, default=False
            The weights are sampling weights, whose scale moves nothing. Any `clusters` are the sampling units.
        firth : bool, default=False
            Firth's bias-reduced estimates in place of the model's. They are finite even if classes are separable.
        reference : label, optional
            The class that the others are compared with. By default, the first category of a categorical y, and
            otherwise the first of `classes_`.
        term_groups : dict of lists of str, optional
            Columns to test jointly, such as the levels of a category, under a name for each group.
        marginal_effects : bool, default=False
            Adds the average effects on the probabilities: for a 0/1 column, of the change from 0 to 1, or from its
            group's reference level; for any other, of a small change, per unit.
        confidence : float, default=0.95
            The level of the intervals.
        feature_names : list of str, optional
            By default a data frame's columns, or else x0, x1, …

        Returns
        -------
        neurons.inference.Summary

        Raises
        ------
        ValueError
            Where the figures would be invalid: for a penalty, bounds, `class_weight`, other rows than the fit had,
            collinear columns or separable classes.

        Examples
        --------
        >>> from neurons import LogisticRegression
        >>> X, y, counts = [[0], [0], [1], [1]], [0, 1, 0, 1], [30, 10, 15, 25]
        >>> table = LogisticRegression(alpha=0).fit(X, y, counts).summary(X, y, counts)
        >>> table.odds_ratio.round(2), table.p_value.round(3)
        (array([0.33, 5.  ]), array([0.003, 0.001]))
        """
        self._require_ready(offset)
        self._require_plain_likelihood()
        X = check_features(self, X, reset=False)
        targets = self._read_known_targets(y, sample_weight, X.shape[0])
        if reference is None:
            reference = _first_category(y, self.classes_.tolist())
        names = self._feature_names(feature_names)
        request = Request(names, robust, clusters, survey, firth, reference, term_groups, marginal_effects, confidence)
        record = getattr(self, "loss_", None), getattr(self, "total_weight_", None)  # older model files lack them
        fit = Fit(*self._parameters(), self.fit_intercept, *record)
        offsets = read_offset(offset, X.shape[0], len(fit.coef), False)
        try:
            return summarise(fit, X, targets, offsets, request, self._threads())
        except NotFiniteError:
            explain_not_finite(self, X)
            raise InputError("X holds values too large to square: scale them down.") from None

    def _require_plain_likelihood(self) -> None:
        settings.check_parameters(self)
        factor = penalty_factor(self)
        if settings.alpha(self, 1) and (factor is None or factor.any()):
            name = next((name for name in settings.STRENGTHS if getattr(self, name) is not None), "C")
            raise InputError(
                f"There are no valid standard errors for a penalised fit ({name}={getattr(self, name) or 1.0}): the "
                f"penalty biases the estimates towards 0. Fit with {'C=np.inf' if name == 'C' else f'{name}=0'}."
            )
        if any(bound is not None for bound in bounds(self)):
            raise InputError(
                "There are no valid standard errors for a fit with lower_bounds or upper_bounds: an estimate that a "
                "bound can hold back is not normally distributed. Fit without them."
            )
        if self.class_weight is not None:
            raise InputError(
                "There are no valid standard errors for a fit with class_weight, which counts rows that were never "
                "observed. Fit without it. If rows do stand for repeats, give their counts as sample_weight."
            )
        if self.multilabel_:
            raise InputError("A multilabel model is a separate model for each label: fit and summarise one at a time.")


def _first_category(y: Any, classes: list[Any]) -> Any:
    """Of a pandas categorical or a Polars enum, among those that occur."""
    dtype: Any = getattr(y, "dtype", None)
    if type(dtype).__name__ not in ("CategoricalDtype", "Enum"):
        return None
    return next((level for level in dtype.categories if level in classes), None)
