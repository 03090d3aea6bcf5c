"""Turns a fitted model into one of scikit-learn's own, with the same predictions."""

from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.base import BaseEstimator, clone
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import LabelBinarizer

from .classifiers import Adaline, Perceptron
from .model import LinearModel


def to_sklearn(model: LinearModel) -> BaseEstimator:
    model._require_fitted()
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
    shared = {"fit_intercept": model.fit_intercept, "class_weight": model.class_weight}
    if isinstance(model, Perceptron):
        return linear_model.Perceptron(**shared)
    if isinstance(model, Adaline):
        return linear_model.SGDClassifier(loss="squared_error", **shared)
    if not hasattr(model, "predict_proba"):
        raise TypeError(f"scikit-learn has no counterpart of {type(model).__name__}.")
    if getattr(model, "alpha", None) is not None:  # its C depends on the number of rows, which the model does not keep
        return linear_model.LogisticRegression(**shared)
    C, l1_ratio = (model.C_, model.l1_ratio_) if hasattr(model, "C_") else (model.C, model.l1_ratio)
    if len(model.coef_) == 2 and not model.multilabel_:  # the rows ±w/2 bear all of w's L1 penalty, but half its L2
        C, l1_ratio = 2 * C / (1 + l1_ratio), 2 * l1_ratio / (1 + l1_ratio)
    return linear_model.LogisticRegression(C=C, l1_ratio=l1_ratio, solver="saga" if l1_ratio else "lbfgs", **shared)


def _filled(blank: Any, model: LinearModel, classes: np.ndarray, coef: np.ndarray, intercept: np.ndarray) -> Any:
    twin = clone(blank)
    twin.classes_, twin.coef_, twin.intercept_ = classes.copy(), np.array(coef, np.float64, order="C"), intercept.copy()
    return _with_columns(twin, model)


def _with_columns(twin: Any, model: LinearModel) -> Any:
    twin.n_features_in_ = model.n_features_in_
    if hasattr(model, "feature_names_in_"):
        twin.feature_names_in_ = model.feature_names_in_.copy()
    return twin
