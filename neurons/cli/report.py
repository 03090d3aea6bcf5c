"""Reports, as facts for JSON and as text. Users' text is never read as markup."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import click
import numpy as np
from rich.cells import cell_len

from ..errors import counted, listed, printable
from ..tabular.encoding.curves import Curve
from ..tabular.encoding.encoding import columns_of
from ..tabular.encoding.pairs import Pair
from ..tabular.encoding.parts import Categories
from ..tabular.evaluation import Evaluation
from ..tabular.model import Model
from ..tabular.search import Tuning
from ..tabular.training import Training
from ..tabular.weights import CurveWeights

SHOWN_WEIGHTS = 12
SHOWN_CLASSES = 30
SHOWN_KNOTS = 9
CLASSES_ACROSS = 12
LISTED_FACTORS = 20


def model_facts(model: Model, top: int = SHOWN_WEIGHTS, original_units: bool = False) -> dict[str, Any]:
    estimator, weights = model.estimator, model.weights(top, original_units=original_units)
    return {
        "model": type(estimator).__name__,
        "settings": {name: _plain(value) for name, value in _settings(estimator).items()},
        "target": model.target,
        "columns": model.columns,
        "schema": [asdict(column) for column in model.encoding.schema],
        "multilabel": model.is_multilabel,
        "features": model.encoding.width,
        "pairs": _pairs(model),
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
        facts["summary"] = _summary_facts(summary) | {"references": _references(training.model)}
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


def show_training(training: Training, output: str | None, plot: str | None) -> None:
    model, train, test = training.model, training.train, training.test
    _say(f"{type(model.estimator).__name__} on {counted(training.rows, 'row')}")
    _show_columns(model)
    if training.dropped:
        _say("Left out: " + _joined(f"{name} ({reason})" for name, reason in training.dropped.items()))
        if "nearly unique text" in training.dropped.values():
            _say("Use --text COLUMN to learn from a column's words, or --keep COLUMN to use it as it is.")
    _show_unlabelled(training.unlabelled)
    _say(*training.notes)
    _show_scores({"training": train} | ({"held out": test} if test else {}))
    if test:
        for subject, parts in (("held-out", [test]), ("all", [train, test])):
            errors, total = sum(part.errors for part in parts), sum(part.total_weight for part in parts)
            _say(f"Error on {subject} rows: {errors / total:.1%} ({_amount(errors)} of {_amount(total)})")
    else:
        _say("No rows were held out, so these figures flatter the model.")
    _show_classes(test or train, "held-out rows" if test else "training rows")
    if training.summary is None:
        _show_weights(model, SHOWN_WEIGHTS)
    else:
        _say("", *str(training.summary).split("\n"))
        _say(*(f"Reference level: {column} = {level}" for column, level in _references(model).items()))
    _say("")
    if hasattr(model.estimator, "C_"):
        _say(f"Cross-validation chose C = {model.estimator.C_:.4g}, or alpha = {model.estimator.alpha_:.4g}.")
    if (alpha := training.tuning.alpha) is not None:
        _say(f"Validation in {training.tuning.rows:,} training rows chose C = {1 / alpha:.4g}, or alpha = {alpha:.4g}.")
    if training.refitted:
        _say(f"Refitted on all {training.rows:,} rows. The weights are the refit's; the scores are from before it.")
    _say(f"Fitting time: {training.fit_seconds:.3f} s")
    _say("No model was saved: pass --output MODEL." if output is None else f"Saved the model to {output}")
    if plot is not None:
        _say(f"Saved the plots to {plot}")


def show_evaluation(evaluation: Evaluation) -> None:
    _show_scores({"result": evaluation})
    _show_classes(evaluation, "all rows")


def show_model(model: Model, top: int) -> None:
    _say(type(model.estimator).__name__)
    _say(
        "Settings: "
        + ", ".join(
            f"{name}={value}"
            for name, value in _settings(model.estimator).items()
            if isinstance(value, str | int | float | dict)
        )
    )
    _show_columns(model)
    if model.threshold is not None:
        _say(f"Abstains unless a probability exceeds {model.threshold:g}")
    _show_cutoff(model.cutoff, model.classes)
    _show_weights(model, top, original_units=True)


def _show_cutoff(cutoff: float | None, classes: list[str]) -> None:
    if cutoff is not None:
        _say(f"Cutoff: answers {classes[1]} where its probability is at least {cutoff:.4g}.")


def _show_columns(model: Model) -> None:
    kind = "labels, any number to a row" if model.is_multilabel else "classes"
    _say(f"Target: {model.target}, with {len(model.classes):,} {kind}: {_joined(model.classes)}")
    described = {
        column.name: f"{column.name} ({column.role})" for column in model.encoding.schema if column.role != "number"
    }
    _say(
        f"Using {counted(len(model.columns), 'column')} as {counted(model.encoding.width, 'feature')}: "
        + _joined(described.get(name, name) for name in model.columns)
    )
    if curved := [part.column for part in model.encoding.parts if isinstance(part, Curve)]:
        _say(f"Curves: {_joined(curved)}")
    if pairs := _pairs(model):
        _say(f"Pairs: {_joined(map(' × '.join, pairs))}")


def _pairs(model: Model) -> list[list[str]]:
    return [columns_of(part) for part in model.encoding.parts if isinstance(part, Pair)]


def _show_unlabelled(rows: int) -> None:
    if rows:
        _say(f"Left out {counted(rows, 'row')} with no label. If a word such as NA is a label, pass --missing ''.")


def _show_scores(parts: dict[str, Evaluation]) -> None:
    first = next(iter(parts.values()))
    figures = [
        ("rows", "rows", ","), ("accuracy", "accuracy", ".1%"), ("majority-class baseline", "baseline", ".1%"),
        ("log loss", "log_loss", ".4f"), ("ROC AUC", "roc_auc", ".4f"),
        (f"average precision ({first.classes[-1]})", "average_precision", ".4f"),
    ]  # fmt: skip
    if any(hasattr(part, "f1") for part in parts.values()):
        figures[1:3] = [("all labels right", "accuracy", ".1%"), ("commonest-set baseline", "baseline", ".1%")]
        figures += [("F1 (micro)", "f1", ".1%"), ("precision at 1", "precision_at_1", ".1%")]
    if any(part.threshold is not None for part in parts.values()):
        figures.append(("abstentions (count as errors)", "abstentions", ",.0f"))
    if any(part.is_weighted for part in parts.values()):
        figures.insert(1, ("total weight (all below go by weight)", "total_weight", ",.10g"))
    rows = [[title, *(_figure(getattr(part, name), form) for part in parts.values())] for title, name, form in figures]
    _table(["", *parts], [row for row in rows if set(row[1:]) != {"-"}])
    _say("")
    _show_cutoff(first.cutoff, first.classes)
    if first.cutoff is not None and first.support[1] > 2 * first.support[0]:
        _say(f"That is the commoner class. To look for {first.classes[0]}, name it with --positive in training.")
    for part in parts.values():
        _say(*part.notes)
        _show_unlabelled(part.unlabelled)
        if part.unknown:
            _say(f"Unknown labels in {counted(part.unknown_rows, 'row')} count as errors: {listed(part.unknown)}.")


def _show_classes(evaluation: Evaluation, subject: str) -> None:
    classes = list(evaluation.per_class().items())
    if len(classes) > SHOWN_CLASSES:
        classes = sorted(classes, key=lambda item: item[1]["recall"] if item[1]["rows"] else 2)[:SHOWN_CLASSES]
        subject += f" ({SHOWN_CLASSES} lowest recalls; --json has all)"
    rows = [
        [label, _figure(of["precision"], ".1%"), _figure(of["recall"], ".1%"), _amount(of["rows"])]
        for label, of in classes
    ]
    _table([f"Classes, {subject}", "precision", "recall", "weight" if evaluation.is_weighted else "rows"], rows)
    if evaluation.confusion is not None and len(evaluation.classes) <= SHOWN_CLASSES:
        labels = evaluation.classes
        across = labels if len(labels) <= CLASSES_ACROSS else [f"#{at + 1}" for at in range(len(labels))]
        down = (
            labels if across is labels else [f"{number} {label}" for number, label in zip(across, labels, strict=True)]
        )
        across = across + ["(abstained)"] * bool(evaluation.abstentions)
        counts = evaluation.confusion[:, : len(across)].tolist()
        _table(
            ["Confusion: true \\ predicted", *across],
            [[label, *map(_amount, row)] for label, row in zip(down, counts, strict=True)],
        )


def _show_weights(model: Model, count: int, original_units: bool = False) -> None:
    found, outputs = model.weights(count, original_units=original_units), model.outputs
    curved = {part.column for part in model.encoding.parts if isinstance(part, Curve)}
    strongest = [(name + " (beside its curve)" * (name in curved), of) for name, of in found.features.items()]
    units = " (in original units)" if original_units else " (numbers standardised)" * model.encoding.is_standardised
    title = ("Weights" if count > len(strongest) or count >= model.encoding.width else "Strongest weights") + units
    if len(outputs) <= CLASSES_ACROSS:
        rows = [*strongest, ("(intercept)", found.intercept)]
        _table([title, *outputs], [[name, *(f"{weight:+#.4g}" for weight in weights)] for name, weights in rows])
    else:
        peaks = [(name, weights, np.abs(weights).argmax()) for name, weights in strongest]
        _table([title, "class", "weight"], [[name, outputs[at], f"{weights[at]:+#.4g}"] for name, weights, at in peaks])
    if original_units:
        _show_curves(model, found.curves)


def _show_curves(model: Model, curves: dict[str, CurveWeights]) -> None:
    roles = {column.name: column.role for column in model.encoding.schema}
    for name, (knots, _, effects) in curves.items():
        at = np.unique(np.linspace(0, len(knots) - 1, SHOWN_KNOTS).round().astype(int))
        values = [f"{knot:,.6g}" for knot in knots[at]]
        if roles[name] == "date":
            values = np.floor(knots[at]).astype(int).astype("M8[D]").astype(str).tolist()
        strongest = np.sort(np.argsort(-np.ptp(effects, axis=1))[:CLASSES_ACROSS])
        rows = [[model.outputs[k], *(f"{effect:+.3f}" for effect in effects[k, at])] for k in strongest]
        _table([f"Whole effect of {name} at", *values], rows)


def _settings(estimator: Any) -> dict[str, Any]:
    settings = estimator.get_params()
    if np.size(settings.get("penalty_factor")) > LISTED_FACTORS:  # a search gives each feature one
        del settings["penalty_factor"]
    return settings | ({"C": estimator.C_} if hasattr(estimator, "C_") else {})


def _references(model: Model) -> dict[str, str]:
    return {part.column: part.reference for part in model.encoding.parts if isinstance(part, Categories)}


def _plain(value: Any) -> Any:
    """What JSON can hold."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in (value.tolist() if isinstance(value, np.ndarray) else value)]
    is_json = value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_json else str(value)


def _amount(count: float) -> str:
    return f"{count:,.0f}" if count >= 1000 else f"{count:.4g}"


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _joined(texts: Iterable[str], limit: int = 40) -> str:
    texts = list(texts)
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit:,} more" if len(texts) > limit else "")


def _say(*lines: str) -> None:
    for line in lines:
        click.echo(printable(line))


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Never cuts a name or a figure to fit the terminal."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    click.echo()
    for at, row in enumerate(cells):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        line = "   ".join([row[0] + gaps[0], *(gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))])
        click.secho(line, bold=at == 0)
