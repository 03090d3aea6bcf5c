"""Reports for a terminal. Users' text is never read as markup."""

from collections.abc import Iterable, Sequence

import click
import numpy as np
from rich.cells import cell_len

from ..errors import counted, listed, printable
from ..tabular.encoding.curves import Curve
from ..tabular.evaluation import Evaluation
from ..tabular.model import Model
from ..tabular.training import Training
from ..tabular.weights import CurveWeights
from .facts import SHOWN_WEIGHTS, pairs_of, references_of, settings_of

SHOWN_CLASSES = 30
SHOWN_KNOTS = 9
CLASSES_ACROSS = 12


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
        _say(*(f"Reference level: {column} = {level}" for column, level in references_of(model).items()))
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
            for name, value in settings_of(model.estimator).items()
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
    if pairs := pairs_of(model):
        _say(f"Pairs: {_joined(map(' × '.join, pairs))}")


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
