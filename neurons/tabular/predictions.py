"""Predictions as CSV: a header, then one row for each input row."""

from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .model import Model
from .reading import Source
from .reading.cells import matches, strings


def write_predictions(model: Model, source: Source, output: BinaryIO, key: str | None = None) -> int:
    """Writes the label, empty for an abstention, and any probabilities, after the column `key`. Returns the rows."""
    keys = [] if key is None else [source.column(key)]
    header = ["label", *(f"p_{label}" for label in model.classes if model.has_probabilities)]
    header = [*(f"input_{name}" if name in header else name for name in keys), *header]
    on_terminal, rows = output.isatty(), 0
    labels = _cells(strings([*model.classes, ""]), on_terminal)
    pending = (",".join(_cells(strings(header), on_terminal).to_pylist()) + "\n").encode()  # a refused file gets none
    for batch in model.batches(source, keys):
        choices, probabilities = model.decide(model.encoding.transform(batch))
        columns = [_cells(pc.cast(batch.columns[name], pa.string()), on_terminal) for name in keys]
        columns.append(labels.take(choices % len(labels)))
        if probabilities is not None:
            columns += [pa.array(column).cast(pa.string()) for column in probabilities.T]
        lines = pc.binary_join_element_wise(*columns, ",")
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer().to_pybytes()
        output.write(pending + text + b"\n")
        pending, rows = b"", rows + len(batch)
    output.write(pending)
    return rows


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
