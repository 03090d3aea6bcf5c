"""An encoding: parts side by side, which together turn a batch into rows of X."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from ...errors import InputError
from ..reading import Batch
from ..reading.names import positional_names
from .parts import Categories, Indexed, Numbers, Part, Text
from .training_set import TrainingSet

DENSE_CELLS_PER_ENTRY = 4  # with more cells for each non-zero, X is sparse
FEW_FEATURES = 32


@dataclass(eq=False)
class Encoding:
    kind: str  # of file
    parts: list[Part]
    is_sparse: bool

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    @property
    def columns(self) -> list[str]:
        """The named columns that it reads."""
        if self.kind != "table":
            return []
        groups = (part.columns if isinstance(part, Numbers) else [vars(part)["column"]] for part in self.parts)
        return [name for group in groups for name in group]

    @property
    def is_standardised(self) -> bool:
        return any(isinstance(part, Numbers) and part.standardise for part in self.parts)

    def feature_names(self) -> list[str]:
        return [name for part in self.parts for name in part.names()]

    def transform(self, batch: Batch, dtype: DTypeLike = np.float64) -> Any:
        blocks: list[Any] = [part.transform(batch) for part in self.parts]
        if self.is_sparse:
            blocks = [
                (block if sparse.issparse(block) else _as_csr(block)).astype(dtype, copy=False) for block in blocks
            ]
            return blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr")
        X, start = np.zeros((len(batch), self.width), dtype), 0
        for block in blocks:
            if sparse.issparse(block):
                row_starts = np.arange(start, start + X.size, self.width)
                X.ravel()[row_starts.repeat(np.diff(block.indptr)) + block.indices] = block.data
            else:
                X[:, start : start + block.shape[1]] = block
            start += block.shape[1]
        return X


def _as_csr(block: np.ndarray) -> sparse.csr_array:
    """Several times faster than SciPy's conversion, for a block that is mostly full."""
    rows, width = block.shape
    indices, indptr = np.tile(np.arange(width, dtype=np.int32), rows), np.arange(rows + 1, dtype=np.int32) * width
    matrix = sparse.csr_array((block.flatten(), indices, indptr), shape=block.shape)
    matrix.eliminate_zeros()
    return matrix


def learn_encoding(
    data: TrainingSet, batches: Iterable[Batch], scale: bool | None, references: bool = False
) -> Encoding:
    """Learns from `batches`, the training rows of `data`. With `references`, category columns leave out a level."""
    kind, roles = data.source.kind, data.roles
    parts: list[Part]
    if kind == "svmlight":
        parts = [Indexed(rescale=bool(scale))]
    else:
        numbers = positional_names(next(iter(data.batches)).matrix.shape[1]) if kind == "array" else roles.numbers
        parts = [Numbers(numbers, scale is not False)] if numbers else []
        parts += [Categories(name, references) for name in roles.categories]
        parts += [Text(column=name) for name in roles.texts]
    rows = 0
    for batch in filter(len, batches):
        rows += len(batch)
        for part in parts:
            part.learn(batch)
    for part in parts:
        part.finish()
    width, entries = sum(part.width for part in parts), sum(part.entries for part in parts)
    if not width:
        raise InputError(f"The training rows of {data.source.title} have no features.")
    return Encoding(kind, parts, width > FEW_FEATURES and rows * width > DENSE_CELLS_PER_ENTRY * entries)
