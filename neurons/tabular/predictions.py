"""Predictions as CSV: a header, then one row for each input row."""

from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .explanation import Contributions
from .model import Model, check_count
from .reading import Batch, Source
from .reading.cells import matches, strings
from .values.words import as_text, not_text

LABEL_SEPARATOR = "|"
MAX_EXPLAINED = 1000  # each takes two columns; `other` holds the rest


def write_predictions(
    model: Model,
    source: Source,
    output: BinaryIO,
    key: str | None = None,
    *,
    top: int | None = None,
    explain: int | None = None,
) -> int:
    """Writes each row's label and any probabilities as CSV, as soon as its batch has been read.

    The label is empty for an abstention. A multilabel model's labels are joined by "|".

    Parameters
    ----------
    model : Model
        From `train` or `load`.
    source : Source
        From `model.open`.
    output : binary file
        Where to write.
    key : str, optional
        A column to copy through, in front of the label.
    top : int, optional
        Write this many of the likeliest labels with their probabilities, in place of a column for each class.
    explain : int, optional
        Add the score and this many of its largest contributions, as in `Model.explain`.

    Returns
    -------
    int
        The number of rows.

    Examples
    --------
    >>> import io
    >>> import neurons
    >>> model, output = neurons.train("data/iris.csv").model, io.BytesIO()
    >>> neurons.write_predictions(model, model.open("data/iris.csv"), output)
    150
    >>> output.getvalue().split()[0]
    b'label,p_setosa,p_versicolor,p_virginica'
    """
    keys = [] if key is None else [source.column(key)]
    top = top if top is None else min(check_count(top), len(model.classes))
    explain = explain if explain is None else min(check_count(explain), model.encoding.width, MAX_EXPLAINED)
    header = _header(model, top, explain)
    header = [*(f"input_{name}" if name in header else name for name in keys), *header]
    on_terminal, rows = output.isatty(), 0
    labels = _cells(strings([*model.classes, ""]), on_terminal)
    pending = (",".join(_cells(strings(header), on_terminal).to_pylist()) + "\n").encode()  # a refused file gets none
    for batch, X in model.encoded(source, keys):
        choices, probabilities = model.decide(X)
        columns = [_cells(_as_written(batch, name), on_terminal) for name in keys]
        if model.is_multilabel:
            ends = np.append(0, choices.sum(axis=1).cumsum())
            chosen = pa.ListArray.from_arrays(ends, strings(model.classes).take(choices.nonzero()[1]))
            columns.append(_cells(pc.binary_join(chosen, LABEL_SEPARATOR), on_terminal))
        else:
            columns.append(labels.take(choices % len(labels)))
        if top:
            for positions, values in zip(*(of.T for of in model.rank(X, top)), strict=True):
                columns += [labels.take(positions), _numbers(values)]
        elif probabilities is not None:
            columns += map(_numbers, probabilities.T)
        if explain:
            outputs = labels[len(model.classes) - len(model.outputs) :]
            columns += _explanation(model.contributions(batch, X, explain), explain, outputs, on_terminal)
        lines = pc.binary_join_element_wise(*columns, ",")
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer().to_pybytes()
        output.write(pending + text + b"\n")
        output.flush()
        pending, rows = b"", rows + len(batch)
    output.write(pending)
    return rows


def _header(model: Model, top: int | None, explain: int | None) -> list[str]:
    def numbered(count: int, *names: str) -> list[str]:
        return [f"{name}_{rank + 1}" for rank in range(count) for name in names]

    if top:
        header = ["label", *numbered(top, "label", "p" if model.has_probabilities else "score")]
    else:
        header = ["label", *(f"p_{label}" for label in model.classes if model.has_probabilities)]
    if explain:
        header += ["score_for", "score", "baseline", *numbered(explain, "term", "contribution"), "other"]
    return header


def _explanation(found: Contributions, count: int, outputs: pa.Array, on_terminal: bool) -> list[pa.Array]:
    columns = [outputs.take(found.outputs), _numbers(found.scores), _numbers(found.baselines)]
    for terms, amounts in map(found.of_rank, range(count)):
        distinct = terms.fill_null("").dictionary_encode()
        columns += [_cells(distinct.dictionary, on_terminal).take(distinct.indices), _numbers(amounts)]
    return [*columns, _numbers(found.others)]


def _numbers(values: np.ndarray | pa.Array) -> pa.Array:
    return pa.array(values).cast(pa.string()).fill_null("")


def _as_written(batch: Batch, name: str) -> pa.Array:
    try:
        return as_text(batch.columns[name])
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        raise not_text(batch, name) from None


def _cells(texts: pa.Array, on_terminal: bool) -> pa.Array:
    """Quotes what needs it, and puts an apostrophe before what a spreadsheet would run."""
    texts = texts.fill_null("")
    if on_terminal:
        texts = pc.replace_substring_regex(texts, r"\p{Cc}", "\ufffd")
    harmless = matches(texts, r"\s*([-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?|[-+=@]+)\s*")
    is_formula = matches(texts, r"(?s)\s*[-+=@＝＋－＠].*") & ~harmless
    if np.any(is_formula):
        texts = pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)
    enclosed = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(texts, r'[,;"\t\r\n]'), enclosed, texts)
