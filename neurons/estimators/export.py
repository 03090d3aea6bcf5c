"""Turns a fitted model into one of scikit-learn's own, with the same predictions."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
lazy from sklearn import linear_model, svm
lazy from sklearn.multiclass import OneVsRestClassifier
lazy from sklearn.preprocessing import LabelBinarizer

from ..fastcore import ADALINE, SQUARED_HINGE
from . import settings

_TIGHT = {"tol": 1e-8, "max_iter": 10_000}
_FREE_INTERCEPT = 1e3  # LIBLINEAR penalises the intercept over this


def to_sklearn(model: Any) -> BaseEstimator:
    model._require_fitted()
    if model.has_offset_:
        raise ValueError("scikit-learn's classifiers take no offset, so none would give this model's predictions.")
    coef, intercept = model._parameters()
    blank = _counterpart(model)
    if not model.multilabel_:
        if len(coef) == 2:  # scikit-learn gives two classes one output
            coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
        return _filled(blank, model, model.classes_, coef, intercept)
    labels = OneVsRestClassifier(blank)
    labels.estimators_ = [_filled(blank, model, np.arange(2), coef[[k]], intercept[[k]]) for k in range(len(coef))]
    labels.label_binarizer_ = LabelBinarizer(sparse_output=True).fit(np.eye(2, len(coef), dtype=int))
    labels.classes_ = labels.label_binarizer_.classes_
    return _with_columns(labels, model)


def _counterpart(model: Any) -> Any:
    """Unfitted, with our objective as far as scikit-learn can state it, and a tolerance that reaches its optimum."""
    shared = {"fit_intercept": model.fit_intercept, "class_weight": model.class_weight}
    rows = getattr(model, "total_weight_", None) or 1.0  # which a stream does not have
    if hasattr(model, "C_"):
        alpha, l1_ratio = 1 / model.C_, model.l1_ratio_
    else:
        alpha, l1_ratio = settings.alpha(model, rows), model.l1_ratio
    if hasattr(model, "predict_proba"):
        if len(model.coef_) == 2 and not model.multilabel_:  # rows of ±w/2 bear all of w's L1 penalty, but half its L2
            alpha, l1_ratio = alpha * (1 + l1_ratio) / 2, 2 * l1_ratio / (1 + l1_ratio)
        return linear_model.LogisticRegression(alpha=alpha, l1_ratio=l1_ratio, **_TIGHT, **shared)
    penalty = {"penalty": "elasticnet", "alpha": alpha / rows, "l1_ratio": l1_ratio} if alpha else {"penalty": None}
    if model._loss_and_outputs(2)[0].mistake_driven:
        steps = {name: getattr(model, name) for name in ("max_iter", "tol", "shuffle", "random_state")}
        rate = 1.0 if model.learning_rate in (None, "auto") else model.learning_rate
        return linear_model.Perceptron(eta0=rate, **steps, **penalty, **shared)
    if model._loss_and_outputs(2)[0] is SQUARED_HINGE:
        if not alpha or 0 < l1_ratio < 1:
            return linear_model.SGDClassifier(loss="squared_hinge", **penalty, **shared)
        norm = "l1" if l1_ratio else "l2"
        return svm.LinearSVC(norm, C=1 / alpha, dual=False, intercept_scaling=_FREE_INTERCEPT, **_TIGHT, **shared)
    if model._loss_and_outputs(2)[0] is not ADALINE:
        raise TypeError(f"scikit-learn has no counterpart of {type(model).__name__}.")
    if alpha and l1_ratio:
        return linear_model.SGDClassifier(loss="squared_error", **penalty, **shared)
    return linear_model.RidgeClassifier(alpha=alpha, **_TIGHT, **shared)


def _filled(blank: Any, model: Any, classes: np.ndarray, coef: np.ndarray, intercept: np.ndarray) -> Any:
    twin = clone(blank)
    if isinstance(twin, linear_model.RidgeClassifier):  # it predicts through a private encoder, which only a fit makes
        twin.set_params(class_weight=None).fit(np.arange(len(classes))[:, None], classes)
        twin.set_params(class_weight=blank.class_weight)
    twin.classes_, twin.coef_, twin.intercept_ = classes.copy(), np.array(coef, np.float64, order="C"), intercept.copy()
    return _with_columns(twin, model)


def _with_columns(twin: Any, model: Any) -> Any:
    twin.n_features_in_ = model.n_features_in_
    if hasattr(model, "feature_names_in_"):
        twin.feature_names_in_ = model.feature_names_in_.copy()
    return twin
