"""train, predict, evaluate, inspect and export."""

import json
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import fields
from typing import Any

import click
from click.core import ParameterSource

import neurons

from .._output import check_outputs, write_atomically
from ..errors import InputError, printable, quoted
from . import options
from .config import read_config


@click.command()
@options.files
@click.option("--model", type=click.Choice(list(options.MODELS)), default="logistic", show_default=True)
@click.option("--output", "-o", metavar="MODEL", help="Save the model here.")
@click.option("--plot", metavar="PNG", help="Draw a sheet of plots.")
@click.option("--config", metavar="FILE.toml", is_eager=True, callback=read_config, help="Flags as keys; flags win.")
@options.as_json
@options.columns
@options.labels
@click.option("--test-size", type=float, help="The share, or number, of rows to hold out.  [default: 0.2]")
@click.option("--test", metavar="FILE", multiple=True, help="Judge on this file, and hold nothing out.")
@click.option("--test-labels", metavar="FILE", multiple=True, help="The labels of a .npy test file.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), metavar="INTEGER", default=0, help="[default: 0]")
@options.switch("refit", "Fit the saved model on all rows.  [default: yes]")
@options.threshold
@click.option(
    "--cutoff",
    metavar="P|GOAL",
    help="Answer the second of two classes from this probability on, or choose it for f1, recall=R or precision=R.",
)
@options.summary
@options.reading
@options.settings
def train(
    files: tuple[str, ...],
    model: str,
    output: str | None,
    plot: str | None,
    config: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Train a model on files, and report how good it is.

    They may be CSV, TSV, Parquet, JSON Lines, Excel, ARFF, fastText, svmlight or .npy; - is standard input.

    \b
    Example:
      neurons train titanic.csv --target Survived --output titanic.model --plot titanic.png
    """
    from ..tabular.reading.paths import expand
    from . import facts, report

    inputs = [path for group in (files, flags["labels"], flags["test"], flags["test_labels"]) for path in expand(group)]
    check_outputs([output, plot], [*inputs, config])
    if plot is not None:
        from .. import plots

        plots.picture_format(plot)
    _keep_one(flags, "test", "test_size")
    _keep_one(flags, "C", "alpha", "weight_decay")
    flags["reference"] = _references(flags["reference"])
    reading, choices = _take(neurons.ReadOptions, flags), _take(neurons.Choices, flags)
    plan = _given(flags, "labels", "scale", "test_size", "test", "test_labels", "seed", "refit", "threshold", "cutoff")
    plan |= {"linear": flags.pop("linear"), "summary": _summary_options(flags)}
    if plan["summary"] and (plan.get("scale") or plan.get("test_size")):
        raise InputError("--summary uses all rows in their original units, so it takes no --scale or --test-size.")
    plan["refit"] = plan.get("refit", True) and output is not None
    estimator = _estimator(model, _given(flags, *flags), bool(plan["summary"]))
    with _status(shown=not estimator.verbose) as progress:
        training = neurons.train(
            files, estimator, choices, reading, **plan, track_test_loss=plot is not None, progress=progress
        )
    if output is not None:
        neurons.save(training.model, output)
    if plot is not None:
        plots.save_figure(plots.plot_sheet(training), plot)
    if as_json:
        _print_json(facts.training_facts(training) | {"output": output})
    else:
        report.show_training(training, output, plot)


@click.command()
@options.model_file
@options.files
@click.option("--output", "-o", metavar="CSV", help="Write here instead of to standard output.")
@options.key
@click.option("--top", type=click.IntRange(1), metavar="K", help="Give the K likeliest labels, not every class.")
@click.option("--explain", type=click.IntRange(1), metavar="K", help="Add each score's K largest contributions.")
@options.threshold
@options.cutoff
@options.reading
def predict(
    model_file: str, files: tuple[str, ...], output: str | None, key: str | None, threshold: float | None, **flags: Any
) -> None:
    """Write each row's label and class probabilities as CSV. Rows from a pipe (-) are answered as they arrive.

    \b
    Example:
      neurons predict titanic.model passengers.csv --id PassengerId --output predictions.csv
    """
    model = _load(model_file).with_threshold(threshold).with_cutoff(flags["cutoff"])
    source = model.open(files, _take(neurons.ReadOptions, flags))
    check_outputs([output], [model_file, *source.paths])
    destination = nullcontext(sys.stdout.buffer) if output is None else write_atomically(output)
    to_file = output is not None or (sys.stdout.seekable() and not sys.stdout.isatty())
    with _status(shown=to_file) as progress, destination as stream:
        progress("Predicting")
        neurons.write_predictions(model, source, stream, key, top=flags["top"], explain=flags["explain"])
        stream.flush()
    for note in source.notes:
        click.echo(printable(note), err=True)


@click.command()
@options.model_file
@options.files
@options.as_json
@options.labels
@options.weight
@options.threshold
@options.cutoff
@options.reading
def evaluate(
    model_file: str,
    files: tuple[str, ...],
    as_json: bool,
    labels: tuple[str, ...],
    threshold: float | None,
    **flags: Any,
) -> None:
    """Report how good a model is on labelled files.

    \b
    Example:
      neurons evaluate titanic.model later.csv
    """
    from . import report

    model = _load(model_file).with_threshold(threshold).with_cutoff(flags["cutoff"])
    with _status() as progress:
        progress("Evaluating")
        evaluation = neurons.evaluate(model, files, _take(neurons.ReadOptions, flags), labels, weight=flags["weight"])
    if as_json:
        _print_json({"target": model.target, "classes": model.classes} | evaluation.to_dict())
    else:
        report.show_evaluation(evaluation)


@click.command()
@options.model_file
@options.as_json
@click.option("--top", type=click.IntRange(0), default=20, show_default=True, help="How many weights to show.")
def inspect(model_file: str, as_json: bool, top: int) -> None:
    """Show a model's settings, columns, classes and strongest weights, in the columns' own units.

    \b
    Example:
      neurons inspect titanic.model
    """
    from . import facts, report

    model = _load(model_file)
    if as_json:
        _print_json(facts.model_facts(model, top, original_units=True))
    else:
        report.show_model(model, top)


@click.command()
@options.model_file
@click.option("--to", type=click.Choice(["sql"]), required=True, expose_value=False, help="The language.")
@click.option("--dialect", type=click.Choice(["sqlite", "duckdb"]), default="sqlite", show_default=True)
@click.option("--table", metavar="NAME", default="data", show_default=True, help="The table or view to score.")
@options.key
@click.option("--output", "-o", metavar="FILE", help="Write here instead of to standard output.")
def export(model_file: str, dialect: str, table: str, key: str | None, output: str | None) -> None:
    """Write a table model as one SELECT that scores raw rows.

    \b
    Example:
      neurons export titanic.model --to sql --dialect duckdb --table passengers --id PassengerId
    """
    check_outputs([output], [model_file])
    query = neurons.to_sql(_load(model_file), dialect, table, key)
    with nullcontext(sys.stdout.buffer) if output is None else write_atomically(output) as stream:
        stream.write(query.encode())
        stream.flush()


def _given(flags: dict[str, Any], *names: str) -> dict[str, Any]:
    """Takes these flags out, and returns those that were given."""
    return {name: value for name in names if (value := flags.pop(name)) not in (None, ())}


def _take(record: Any, flags: dict[str, Any]) -> Any:
    return record(**_given(flags, *(field.name for field in fields(record))))


def _references(pairs: tuple[str, ...]) -> dict[str, str]:
    """The first = ends the column's name, since a value such as <=50K may hold another."""
    if odd := [pair for pair in pairs if "=" not in pair]:
        raise InputError(f"--reference takes COLUMN=VALUE, such as smoker=no, not {quoted(odd[0])}.")
    return dict(pair.split("=", 1) for pair in pairs)


def _summary_options(flags: dict[str, Any]) -> Any:
    is_wanted, chosen = flags.pop("summary"), _take(neurons.SummaryOptions, flags)
    if not is_wanted and (given := [_flag(name) for name, value in vars(chosen).items() if value]):
        raise InputError(f"{given[0]} needs --summary.")
    return is_wanted and chosen


def _keep_one(flags: dict[str, Any], *rivals: str) -> None:
    """Of settings that contradict each other, a flag wins over the configuration."""
    given = [name for name in rivals if flags[name] not in (None, ())]
    source_of = click.get_current_context().get_parameter_source
    winners = [name for name in given if source_of(name) is ParameterSource.COMMANDLINE] or given
    if len(winners) > 1:
        raise InputError(f"Give {' or '.join(map(_flag, winners[:2]))}, not both.")
    flags.update({name: None for name in given if name not in winners})


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _estimator(model: str, settings: dict[str, Any], summary: bool) -> Any:
    from ..estimators.settings import check_parameters

    if settings.get("tol") == "none":
        settings["tol"] = None
    settings["verbose"] = int(settings.get("verbose", False) and sys.stderr.isatty())
    if summary:
        no_penalty = {"C": math.inf, "alpha": 0, "weight_decay": 0}
        if model not in ("logistic", "softmax") or any(settings.pop(k, v) != v for k, v in no_penalty.items()):
            raise InputError("--summary needs --model logistic or softmax, with no penalty.")
        settings["C"] = math.inf
    if searched := next((name for name in ("C", "alpha") if settings.get(name) == "auto"), None):
        del settings[searched]
        if "l1_ratio" in settings:
            settings["l1_ratios"] = (settings.pop("l1_ratio"),)
        estimator = neurons.LogisticRegressionCV()
        unusable = [_flag(name) for name in settings if name not in estimator.get_params()]
        if unusable or model != "logistic":
            raise InputError(
                f"--{searched} auto tunes exact logistic regression, so it takes no "
                f"{', '.join(unusable) or '--model ' + model}."
            )
    else:
        estimator = getattr(neurons, options.MODELS[model])()
    check_parameters(estimator.set_params(**settings))  # before a long file is read
    return estimator


def _load(path: str) -> Any:
    model = neurons.load(path)
    return model if isinstance(model, neurons.Model) else neurons.Model.around(model)


def _print_json(facts: dict[str, Any]) -> None:
    click.echo(json.dumps(facts, allow_nan=False))


@contextmanager
def _status(shown: bool = True) -> Iterator[Callable[[str], None]]:
    """Progress goes to standard error, and only on a terminal."""
    if shown and sys.stderr.isatty():
        from rich.console import Console

        with Console(stderr=True).status("Starting") as status:
            yield status.update
    else:
        yield lambda _: None
