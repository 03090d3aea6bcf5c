"""The query: raw columns → canonical values → scores → probabilities → the label, each a SELECT from the one before."""

import textwrap
from collections.abc import Sequence

from ...errors import InputError, listed, quoted
from ..encoding.parts import Categories
from ..model import Model, require_model
from ..predictions import LABEL_SEPARATOR
from ..reading.cells import strings
from ..values.spellings import code
from .dialects import DIALECTS, Dialect, case, identifier, nested, real
from .terms import terms_of

MAX_WEIGHTS = 1_000_000
MAX_COLUMNS = 990  # or classes. SQLite allows 2,000 in a SELECT, and each class needs two


def to_sql(model: Model, dialect: str = "sqlite", table: str = "data", key: str | None = None) -> str:
    """Writes one SELECT that gives each raw row of a table the model's label and probabilities.

    Parameters
    ----------
    model : Model
        Of named columns, none of which is free text.
    dialect : {"sqlite", "duckdb"}, default "sqlite"
        The database that is to run it.
    table : str, default "data"
        The table or view to read. A dot follows the name of its schema.
    key : str, optional
        A column to copy through, in front of the label.

    Returns
    -------
    str
        Its columns are those of `write_predictions`. Its header says what types it takes.

    Examples
    --------
    >>> import sqlite3
    >>> import neurons
    >>> model = neurons.train([{"plan": "basic", "left": "yes"}, {"plan": "gold", "left": "no"}], test_size=0).model
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE data AS SELECT 'gold' AS plan")
    >>> database.execute(neurons.to_sql(model)).fetchone()[0]
    'no'
    >>> database.close()
    """
    if dialect not in DIALECTS:
        raise InputError(f"The dialect must be one of {listed(DIALECTS)}, not {quoted(str(dialect))}.")
    require_model(model)
    _require_exportable(model)
    sql = DIALECTS[dialect](model.missing)
    values = {column.name: f"x{at}" for at, column in enumerate(model.encoding.schema, 1)}
    layers = [*_values(model, sql, values), _scores(model, sql, values), *_answers(model, sql)]
    if key is not None:
        is_taken = key.lower() in [name.lower() for name in _result_names(model)]
        copied = [f"{_cell(key)} AS id", *["id"] * (len(layers) - 2), f"id AS {identifier('input_' * is_taken + key)}"]
        layers = [[first, *layer] for first, layer in zip(copied, layers, strict=True)]
    query = ".".join(map(identifier, table.split("."))) + " AS input"
    for depth, layer in enumerate(layers):
        source = f"(\n{query}{sql.fence})" if depth else query
        query = "SELECT\n  " + ",\n  ".join(layer) + f"\nFROM {source}"
    return _header(model, sql) + query + ";\n"


def _require_exportable(model: Model) -> None:
    encoding = model.encoding
    if texts := [column.name for column in encoding.schema if column.role == "text"]:
        raise InputError(
            f"This model reads free text, in {listed(texts)}, and SQL cannot normalise a text and cut it into words "
            "as the model does. Use predict, or train a model with --drop for that column."
        )
    if encoding.kind != "table":
        raise InputError("This model was trained on a matrix, so it has no named columns for a query to read.")
    if max(len(encoding.schema), len(model.classes)) > MAX_COLUMNS or model.estimator.coef_.size > MAX_WEIGHTS:
        raise InputError(
            f"A query can hold {MAX_COLUMNS} columns or classes and {MAX_WEIGHTS:,} weights. This model has "
            f"{len(encoding.schema):,}, {len(model.classes):,} and {model.estimator.coef_.size:,}."
        )
    names = [name.encode().lower() for name in encoding.columns]  # only ASCII letters are folded
    if twins := [name for name, low in zip(encoding.columns, names, strict=True) if names.count(low) > 1]:
        raise InputError(f"SQL ignores capitals in names, so it cannot tell the columns {listed(twins)} apart.")


def _header(model: Model, sql: Dialect) -> str:
    """It holds none of the user's text, which could end a comment."""
    text = (
        f"A {type(model.estimator).__name__} from neurons, for {sql.title}. It takes typed columns: numbers as numbers "
        f"(percentages as text, such as '45%'), {sql.types}. NULL is missing, and a cell that cannot be read stops the "
        "query. Categories must have the spellings seen in training: any other counts as new, and adds nothing."
    )
    return textwrap.fill(text, 116, initial_indent="-- ", subsequent_indent="-- ") + "\n"


def _cell(name: str) -> str:
    return f"input.{identifier(name)}"  # without the table's name, SQLite takes a column that it lacks for a text


def _values(model: Model, sql: Dialect, names: dict[str, str]) -> list[list[str]]:
    """Two layers, since a search names a category's word many times."""
    categories = {part.column: part for part in model.encoding.parts if isinstance(part, Categories)}
    if (count := sum(len(part.levels) for part in categories.values())) > sql.most_categories:
        raise InputError(f"A query in this dialect can hold {sql.most_categories:,} categories, not {count:,}.")
    cells, values = [], []
    for column in model.encoding.schema:
        cell, name = _cell(column.name), names[column.name]
        if part := categories.get(column.name):
            cells.append(f"{sql.word(cell)} AS {name}_word")
            position = sql.position(f"{name}_word", _spellings(part), len(part.levels) if part.flagged else -1)
            values.append(f"{position} AS {name}")
        else:
            cells.append(f"{sql.value(cell, column)} AS {name}")
            values.append(name)
    return [cells, values]


def _spellings(part: Categories) -> dict[str, int]:
    """Those that training met, and what typing a column makes of them: 7 of 007, true or 1 of yes."""
    words = list(dict.fromkeys([*part.levels, *part.spellings, *map(code, part.levels), "true", "false", "1", "0"]))
    positions = part.vocabulary.positions(strings(words)).tolist()
    return {word: at for word, at in zip(words, positions, strict=True) if 0 <= at < len(part.levels)}


def _scores(model: Model, sql: Dialect, values: dict[str, str]) -> list[str]:
    scores = []
    for at, (weights, intercept) in enumerate(zip(model.estimator.coef_, model.estimator.intercept_, strict=True), 1):
        terms = [term for part, span in model.encoding.spans() for term in terms_of(part, weights[span], values, sql)]
        scores.append(nested("({})", [real(intercept), *terms], "\n    + ") + f" AS s{at}")
    return scores


def _result_names(model: Model) -> list[str]:
    return ["label", *(f"p_{label}" for label in model.classes if model.has_probabilities)]


def _answers(model: Model, sql: Dialect) -> list[list[str]]:
    """The layers from the scores on."""

    def largest(items: Sequence[str]) -> str:
        return nested(sql.greatest + "({})", items, ", ")

    scores = [f"s{at + 1}" for at in range(len(model.estimator.coef_))]
    labels = [sql.text(label) for label in model.classes]
    if model.is_multilabel:
        layers = []
        chosen = [
            f"CASE WHEN {s} > 0 THEN '{LABEL_SEPARATOR}' || {label} ELSE '' END"
            for s, label in zip(scores, labels, strict=True)
        ]
        label = f"substr({nested('({})', chosen, ' || ')}, 2)"
        probabilities = [f"1 / (1 + exp(-{largest([score, '-700e0'])}))" for score in scores]
    else:
        every = ["0e0"] * (len(scores) == 1) + scores  # of two classes, the first scores 0
        odds = [f"e{at + 1}" for at in range(len(every))]
        best = case("top", zip(every, labels, strict=True), "NULL")
        layers = [
            [*scores, f"{largest(every)} AS top"],
            [f"{best} AS best", *(f"exp({score} - top) AS {name}" for score, name in zip(every, odds, strict=True))],
            ["best", *odds, f"{nested('({})', odds, ' + ')} AS total"],
        ]
        label, probabilities = "best", [f"{name} / total" for name in odds]
        if model.cutoff is not None:
            label = case(f"e2 / total >= {real(model.cutoff)}", [("TRUE", labels[1]), ("FALSE", labels[0])], "NULL")
        if model.threshold is not None:
            label = case("", [(f"1 / total > {real(model.threshold)}", label)], "NULL")
    results = zip([label, *probabilities], _result_names(model), strict=False)
    return [*layers, [f"{result} AS {identifier(name)}" for result, name in results]]
