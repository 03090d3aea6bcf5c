"""From an offset, as users give it, to what the core adds to the scores."""

from typing import Any

import numpy as np


def read_offset(offset: Any, rows: int, outputs: int, multilabel: bool) -> np.ndarray | None:
    """Rows × outputs, from one number, or from what has the shape of `decision_function`'s result."""
    if offset is None:
        return None
    try:
        values = np.asarray(offset)
        values = values.astype(np.float64, casting="unsafe" if values.dtype == object else "same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(f"offset must hold numbers: {error}.") from None
    two_classes = outputs <= 2 and not multilabel
    if values.ndim == 0:
        values = np.full(rows if two_classes else (rows, outputs), values)
    if two_classes and values.shape in ((rows,), (rows, 1)):  # it favours the second class
        values = values.reshape(rows, 1) if outputs == 1 else np.column_stack([np.zeros(rows), values])
    if values.shape != (rows, outputs):
        each = "row" if two_classes else "row and label" if multilabel else "row and class"
        shape = (rows,) if two_classes else (rows, outputs)
        raise ValueError(f"offset needs a number for each {each}, in shape {shape}, but it has shape {values.shape}.")
    if not (finite := np.isfinite(values)).all():
        row, output = np.argwhere(~finite)[0]
        raise ValueError(f"offset must be finite, but row {row} has {values[row, output]}.")
    return np.ascontiguousarray(values)
