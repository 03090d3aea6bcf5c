"""Predictions as CSV: a header, then one row for each input row."""

from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .model import Model
from .reading import Batch, Source
from .reading.cells import matches, strings
from .values.words import as_text, not_text

LABEL_SEPARATOR = "|"


def write_predictions(model: Model, source: Source, output: BinaryIO, key: str | None = None) -> int:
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
    header = ["label", *(f"p_{label}" for label in model.classes if model.has_probabilities)]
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
        if probabilities is not None:
            columns += [pa.array(column).cast(pa.string()) for column in probabilities.T]
        lines = pc.binary_join_element_wise(*columns, ",")
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer().to_pybytes()
        output.write(pending + text + b"\n")
        output.flush()
        pending, rows = b"", rows + len(batch)
    output.write(pending)
    return rows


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
