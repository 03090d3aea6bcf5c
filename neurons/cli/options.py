"""Groups of flags. A flag's name is also its key in a configuration file."""

from collections.abc import Callable
from typing import Any

import click

MODELS = {
    "logistic": "LogisticRegression",
    "softmax": "SoftmaxRegression",
    "svm": "LinearSVC",
    "adaline": "Adaline",
    "perceptron": "Perceptron",
}
FORMATS = ("csv", "jsonl", "fasttext", "svmlight", "parquet", "xlsx", "arff", "npy")


class NumberOr(click.ParamType):
    def __init__(self, word: str) -> None:
        self.word, self.name = word, f"number|{word}"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return self.word if str(value).lower() == self.word else click.FLOAT.convert(value, param, ctx)


class ClassWeight(click.ParamType):
    name = "balanced|LABEL=WEIGHT,..."

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "balanced":
            return value
        if isinstance(value, str) and not all("=" in pair for pair in value.split(",")):
            self.fail(f"{value!r} is neither 'balanced' nor pairs such as yes=5,no=1.", param, ctx)
        pairs = value.items() if isinstance(value, dict) else (pair.rpartition("=")[::2] for pair in value.split(","))
        return {label: click.FLOAT(weight, param, ctx) for label, weight in pairs}


def _group(*options: Callable[..., Any]) -> Callable[..., Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def switch(name: str, help: str) -> Callable[..., Any]:
    return click.option(f"--{name}/--no-{name}", default=None, help=help)


def _columns(name: str, help: str) -> Callable[..., Any]:
    return click.option(name, metavar="COLUMN", multiple=True, help=f"{help} Repeatable.")


files = click.argument("files", metavar="FILE...", nargs=-1, required=True)
model_file = click.argument("model_file", metavar="MODEL")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")
labels = click.option("--labels", metavar="FILE", multiple=True, help="The labels of a .npy file's rows.")
threshold = click.option("--threshold", type=float, help="Abstain unless a class's probability exceeds this.")

key = click.option("--id", "key", metavar="COLUMN", help="Copy this column through.")
weight = click.option("--weight", metavar="COLUMN", help="How many times each row counts.")
cutoff = click.option("--cutoff", metavar="P", help="Answer the second of two classes from this probability on.")

reading = _group(
    click.option("--format", type=click.Choice(FORMATS), help="[default: from the file]"),
    click.option("--encoding", default="utf-8", show_default=True, help="Such as cp1252, cp949 or utf-16."),
    click.option("--separator", metavar="CHARACTER", help="Between cells; 'tab' for a tab.  [default: from the file]"),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.  [default: from the file]"),
    switch("header", "Whether the first row names the columns.  [default: from the file]"),
    click.option("--missing", metavar="WORD", multiple=True, help="Means 'no value', in place of NA, ? and the like."),
    click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="For dates such as 01/02/2024."),
    click.option("--sheet", metavar="NAME", help="Of a workbook.  [default: the first]"),
    click.option("--allow-new", is_flag=True, help="Go on where most of a column's categories are new to the model."),
)

columns = _group(
    click.option("--target", metavar="COLUMN", help="The labels.  [default: the last column]"),
    _columns("--drop", "Leave it out."),
    _columns("--keep", "Use it even if it looks like an identifier."),
    _columns("--categorical", "Take its values as categories, just as they are spelt."),
    _columns("--text", "Free text: use its words and their pieces."),
    weight,
    click.option("--split-by", metavar="COLUMN", help="Hold out its latest dates, or whole groups of it."),
    click.option("--positive", metavar="LABEL", help="Of two classes, the one to look for.  [default: the second]"),
    switch("scale", "Standardise numbers.  [default: yes, except in svmlight files]"),
    click.option("--linear", is_flag=True, help="Give a table no curves or pairs."),
)

summary = _group(
    click.option("--summary", is_flag=True, help="Standard errors and p values, from complete rows and no penalty."),
    click.option(
        "--reference", metavar="COLUMN=VALUE", multiple=True, help="What a column's other values are compared with."
    ),
    click.option("--clusters", metavar="COLUMN", help="Errors that allow for correlation within its groups."),
    click.option("--survey", is_flag=True, help="--weight holds sampling weights, and not counts."),
    click.option("--robust", is_flag=True, help="Sandwich (HC0) errors."),
    click.option("--firth", is_flag=True, help="Firth's estimates, which exist even if classes are separable."),
    click.option("--marginal-effects", is_flag=True, help="Add the average effects on the probabilities."),
)

settings = _group(
    click.option(
        "--C",
        "-C",
        "C",
        type=NumberOr("auto"),
        help="Inverse penalty; inf for none, auto to cross-validate.  [default: chosen for tables, else 1]",
    ),
    click.option("--alpha", type=NumberOr("auto"), help="1 / C, for exact fits; auto to cross-validate."),
    click.option("--weight-decay", type=float, help="The penalty per row, in place of C."),
    click.option("--l1-ratio", type=float, help="0 for an L2 penalty, 1 for L1, or a mix."),
    switch("fit-intercept", "Learn an intercept.  [default: yes]"),
    click.option("--class-weight", type=ClassWeight(), metavar="WEIGHTS", help="'balanced', or such as yes=5,no=1."),
    click.option(
        "--solver",
        type=click.Choice(["auto", "sgd", "adam"]),
        help="auto is exact, unless a minibatch setting is given.",
    ),
    click.option("--tol", type=NumberOr("none"), help="When to stop; none runs every epoch."),
    click.option("--max-iter", type=int, help="The most iterations or epochs."),
    click.option("--batch-size", type=int, help="Rows in a minibatch."),
    click.option("--learning-rate", type=NumberOr("auto"), help="The size of a minibatch step."),
    click.option("--schedule", type=click.Choice(["constant", "invsqrt", "cosine"]), help="How the rate falls."),
    click.option("--momentum", type=float, help="For SGD, such as 0.9."),
    switch("average", "Average the weights over the steps."),
    click.option("--init", type=click.Choice(["zeros", "random"]), help="The first weights."),
    switch("shuffle", "Shuffle the rows in each epoch.  [default: yes]"),
    switch("early-stopping", "Stop when the loss on a part of the training rows stops falling."),
    click.option("--validation-fraction", type=float, help="The size of that part."),
    click.option("--n-iter-no-change", type=int, help="Epochs without progress before stopping."),
    click.option("--random-state", type=int, help="The estimator's own seed.  [default: --seed]"),
    click.option("--n-jobs", type=int, help="Threads for the fit.  [default: all cores]"),
    switch("verbose", "Show the fit's progress bar on a terminal."),
)
