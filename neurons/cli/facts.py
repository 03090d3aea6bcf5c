"""What `--json` prints."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from ..tabular.encoding.encoding import columns_of
from ..tabular.encoding.pairs import Pair
from ..tabular.encoding.parts import Categories
from ..tabular.model import Model
from ..tabular.search import Tuning
from ..tabular.training import Training

SHOWN_WEIGHTS = 12
LISTED_FACTORS = 20


def model_facts(model: Model, top: int = SHOWN_WEIGHTS, original_units: bool = False) -> dict[str, Any]:
    estimator, weights = model.estimator, model.weights(top, original_units=original_units)
    return {
        "model": type(estimator).__name__,
        "settings": {name: _plain(value) for name, value in settings_of(estimator).items()},
        "target": model.target,
        "columns": model.columns,
        "schema": [asdict(column) for column in model.encoding.schema],
        "multilabel": model.is_multilabel,
        "features": model.encoding.width,
        "pairs": pairs_of(model),
        "classes": model.classes,
        "threshold": model.threshold,
        "cutoff": model.cutoff,
        "intercept": weights.intercept.tolist(),
        "weights": _plain(weights.features),
        "curves": {name: _plain(curve._asdict()) for name, curve in weights.curves.items()},
    }


def training_facts(training: Training) -> dict[str, Any]:
    facts = {
        "rows": training.rows,
        "unlabelled": training.unlabelled,
        "incomplete": training.incomplete,
        **model_facts(training.model),
        "dropped": list(training.dropped),
        "notes": training.notes,
        "train": training.train.to_dict(),
        "test": training.test and training.test.to_dict(),
        "refit": training.refitted,
        "search": _search_facts(training.tuning),
    }
    if (summary := training.summary) is not None:
        facts["summary"] = _summary_facts(summary) | {"references": references_of(training.model)}
    return facts


def _search_facts(tuning: Tuning) -> dict[str, Any] | None:
    tried = [{"alpha": alpha, "loss": loss} for alpha, loss in tuning.losses.items()]
    return _plain({"rows": tuning.rows, "alpha": tuning.alpha, "tried": tried}) if tuning.rows else None


def _summary_facts(summary: Any) -> dict[str, Any]:
    def table(estimates: Any, *more: str) -> dict[str, Any]:
        names = ("terms", "classes", "estimate", "std_error", "z", "p_value", "conf_int", *more)
        return {name: getattr(estimates, name) for name in names}

    test, effects = summary.likelihood_ratio_test, summary.marginal_effects
    facts = table(summary, "odds_ratio", "observations", "weights", "robust", "clusters", "firth", "log_likelihood")
    return _plain(
        facts
        | {
            "aic": None if summary.survey else summary.aic,
            "bic": None if summary.survey else summary.bic,
            "likelihood_ratio_test": test and test._asdict(),
            "joint_tests": {name: test._asdict() for name, test in summary.joint_tests.items()},
            "marginal_effects": effects and table(effects),
        }
    )


def pairs_of(model: Model) -> list[list[str]]:
    return [columns_of(part) for part in model.encoding.parts if isinstance(part, Pair)]


def settings_of(estimator: Any) -> dict[str, Any]:
    settings = estimator.get_params()
    if np.size(settings.get("penalty_factor")) > LISTED_FACTORS:  # a search gives each feature one
        del settings["penalty_factor"]
    return settings | ({"C": estimator.C_} if hasattr(estimator, "C_") else {})


def references_of(model: Model) -> dict[str, str]:
    return {part.column: part.reference for part in model.encoding.parts if isinstance(part, Categories)}


def _plain(value: Any) -> Any:
    """What JSON can hold."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in (value.tolist() if isinstance(value, np.ndarray) else value)]
    is_json = value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_json else str(value)
