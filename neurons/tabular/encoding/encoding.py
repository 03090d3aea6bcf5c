"""An encoding: parts side by side, which together turn a batch into rows of X."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...errors import InputError
from ..reading import Batch
from ..reading.names import positional_names
from ..values import Column, canonical
from .blocks import dense_matrix, sparse_matrix, suits_sparse
from .curves import Curve
from .cycles import Cycles
from .pairs import Bins, Pair
from .parts import Categories, Indexed, LinearPart, Numbers, Part, Text
from .text import Ngrams, new_ngrams
from .training_set import TrainingSet

NUMERIC_ROLES = ("number", "boolean", "date", "time", "duration")
WORDY_PARTS = (Text, Ngrams)
_PARTS: dict[str, dict[type, tuple[str, ...]]] = {  # by kind of file, with the roles that each takes
    "table": {
        Numbers: NUMERIC_ROLES,
        Cycles: ("date", "time"),
        Categories: ("category",),
        Text: ("text",),
        Ngrams: ("text",),
        Curve: NUMERIC_ROLES,
        Pair: (*NUMERIC_ROLES, "category"),
    },
    "array": {Numbers: ()},
    "svmlight": {Indexed: ()},
}


@dataclass(eq=False)
class Encoding:
    kind: str  # of file
    parts: list[Part]
    is_sparse: bool
    schema: list[Column] = field(default_factory=list)  # of a table: the columns that the parts read

    def __post_init__(self) -> None:
        self.rows = self.entries = 0  # of the X that it was learnt from; a model file does not keep them

    def extended(self, terms: Sequence[Curve | Pair]) -> Encoding:
        """With these after its parts. A pair takes this encoding's categories, which may be more than it has met."""
        terms = [Pair(list(map(self._own_axis, term.axes))) if isinstance(term, Pair) else term for term in terms]
        encoding = replace(self, parts=[*self.parts, *terms])
        encoding.lay_out(self.rows, self.entries + self.rows * sum(term.slots for term in terms))
        return encoding

    def _own_axis(self, axis: Bins) -> Bins:
        for part in self.parts:
            if isinstance(part, Categories) and part.column == axis.column:
                return Bins(axis.column, levels=part.levels, spellings=part.spellings)
        return Bins(axis.column, axis.edges)

    def lay_out(self, rows: int, entries: int) -> None:
        self.rows, self.entries, self.is_sparse = rows, entries, suits_sparse(rows, self.width, entries)
        self.is_sparse |= any(isinstance(part, Ngrams) for part in self.parts)  # a few texts can look dense

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    @property
    def columns(self) -> list[str]:
        """The named columns that it reads."""
        return [column.name for column in self.schema]

    @property
    def is_standardised(self) -> bool:
        return any(isinstance(part, Numbers) and part.standardise for part in self.parts)

    def feature_names(self) -> list[str]:
        return [name for part in self.parts for name in part.names()]

    def names_of(self, features: np.ndarray) -> list[str]:
        """Those of a few features. To name every n-gram of a text can take seconds."""
        names = np.empty(len(features), object)
        for part, span in self.spans():
            own = features[is_own := (span.start <= features) & (features < span.stop)] - span.start
            names[is_own] = part.names_of(own) if isinstance(part, Ngrams) else np.array(part.names(), object)[own]
        return names.tolist()

    def spans(self) -> list[tuple[Part, slice]]:
        """Each part, with its columns of X."""
        ends = np.cumsum([part.width for part in self.parts]).tolist()
        return [(part, slice(end - part.width, end)) for part, end in zip(self.parts, ends, strict=True)]

    def column_features(self) -> np.ndarray:
        """The positions of the features that belong to columns, as opposed to words and svmlight's indices."""
        spans = [span for part, span in self.spans() if not isinstance(part, (Indexed, *WORDY_PARTS))]
        return np.concatenate([np.arange(span.start, span.stop) for span in [slice(0, 0), *spans]])

    def terms(self) -> tuple[list[str], np.ndarray]:
        """The terms of the score, which are mostly columns, and each feature's position among them."""
        terms: dict[str, int] = {}
        runs = []
        for part in self.parts:
            if isinstance(part, Numbers):
                owners = part.columns + [part.columns[at] for at in part.flagged]
            elif isinstance(part, Pair):
                owners = [" × ".join(columns_of(part))]
            elif isinstance(part, Ngrams):
                owners = [" + ".join(part.columns)]
            else:
                owners = part.names() if type(part) is Indexed else columns_of(part)
            numbers = [terms.setdefault(name, len(terms)) for name in owners]
            runs.append(np.broadcast_to(np.array(numbers, np.intp), part.width))
        return list(terms), np.concatenate(runs)

    def canonical(self, batch: Batch) -> Batch:
        """With canonical values in those of its columns that the encoding reads."""
        values = {column.name: canonical(batch, column) for column in self.schema if column.name in batch.columns}
        return replace(batch, columns=batch.columns | values)

    def is_sound(self) -> bool:
        """Whether each part reads columns of the roles that it takes."""
        roles = {column.name: column.role for column in self.schema}
        axes = [axis for part in self.parts if isinstance(part, Pair) for axis in part.axes]
        return (
            all(axis.levels == self._own_axis(axis).levels for axis in axes)
            and all(
                part.is_sound()
                and type(part) in _PARTS[self.kind]
                and (
                    self.kind != "table" or all(roles[name] in _PARTS["table"][type(part)] for name in columns_of(part))
                )
                for part in self.parts
            )
            and all(column.is_sound() for column in self.schema)
        )

    def transform(self, batch: Batch, dtype: DTypeLike = np.float64) -> Any:
        batch = self.canonical(batch)
        return (sparse_matrix if self.is_sparse else dense_matrix)(
            [part.transform(batch) for part in self.parts], dtype
        )


def columns_of(part: Part) -> list[str]:
    if isinstance(part, Pair):
        return [axis.column for axis in part.axes]
    return part.columns if isinstance(part, Numbers | Ngrams) else [vars(part)["column"]]


def learn_encoding(
    data: TrainingSet, batches: Iterable[Batch], scale: bool | None, references: bool = False
) -> Encoding:
    """Learns from `batches`, the training rows of `data`. With `references`, category columns leave out a level."""
    kind, roles = data.source.kind, data.roles
    parts: list[LinearPart]
    if kind == "svmlight":
        parts = [Indexed(rescale=bool(scale))]
    else:
        numbers = roles.having(*NUMERIC_ROLES)
        if kind == "array":
            numbers = positional_names(next(iter(data.batches)).matrix.shape[1])
        parts = [Numbers(numbers, scale is not False)] if numbers else []
        parts += [Cycles(name, has_reference=references) for name in roles.having("date")]
        parts += [Cycles(name, units_per_day=86_400.0) for name in roles.having("time")]
        as_given = data.choices.categorical
        parts += [Categories(name, references, as_given=name in as_given) for name in roles.having("category")]
        parts += new_ngrams(roles.having("text"), data.batches, len(data.classes.labels))
        for part in parts:
            if isinstance(part, Categories):
                part.prefer(data.choices.reference.get(part.column), roles.orders.get(part.column, ()))
    encoding, rows = Encoding(kind, [], False, roles.columns), 0
    for batch in map(encoding.canonical, filter(len, batches)):
        rows += len(batch)
        for part in parts:
            part.learn(batch)
    for part in parts:
        part.finish()
    encoding.parts = [part for part in parts if part.width or not isinstance(part, Cycles)]
    if not encoding.width:
        raise InputError(f"The training rows of {data.source.title} have no features.")
    encoding.lay_out(rows, sum(part.entries for part in parts))
    return encoding
