"""What the training rows show of one column, gathered while they are first read."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..reading import Batch
from ..reading.cells import flags, matches
from ..values import Words, times
from ..values.numbers import has_percent_sign, parse_numbers, plain_numbers
from ..values.words import is_text, plain, read_words
from .tally import MAX_DISTINCT, Tally

NEARLY_ALL = 0.9
ENOUGH_ROWS = 10  # in fewer, values are distinct or consecutive by chance
FEW_CODES = 50
PADDED = "0[0-9]+"
_THING = (
    "row|record|case|sample|subject|patient|participant|respondent|student|employee|member|passenger|user|customer"
    "|client|account|item|product|order|invoice|transaction|session|phone|code"
)
ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|ids|uid|uuid|idx|rowid|rownames?|serial)($|[\W_\d])|(^|[\W_])key$)|[a-z](Id|ID)$"
    r"|(?i:^(unnamed\b.*|index|no\.?|nr\.?|#|row)$)"
    rf"|(?i:({_THING})[\W_]?(id|number|num|no|nr)\.?$)|번호$"
)
# These may also name a measurement, and so count only if the file is in their order.
_COUNTER_NAME = re.compile(
    rf"(?i:^({_THING}|obs|observation|n)$|([^aeiou]id|number|num)$|[\W_](no|nr)\.?$)|[a-z]N[or]$"
)


class Profile:
    """A batch of cells is kept as numbers where that loses nothing of what they say, and else as words."""

    def __init__(self, name: str, is_wordy: bool = False) -> None:
        self.name, self._is_wordy = name, is_wordy
        self.words = Tally()
        self.number_count = 0
        self.integers = self.zeros_and_ones = True
        self.stored_as: set[str] = set()  # "category", "text" beside typed numbers, "date", "time" or "duration"
        self.few_numbers = np.zeros(0)  # of a column stored as text: its distinct numbers, until they are many
        self._unit_steps = np.zeros(2, np.int64)  # up and down
        self._rises = 0
        self._last = np.nan
        self._sample: list[np.ndarray] = []

    @property
    def is_mixed(self) -> bool:
        """Its words showed only far down, so its earlier cells are needed again as they were spelt."""
        return bool(self.number_count and self.words.total)

    def add(self, batch: Batch, is_beside_numbers: bool) -> np.ndarray | Words:
        cells = batch.columns[self.name]
        is_dictionary = pa.types.is_dictionary(cells.type)
        if not self._is_wordy and (role := times.role_of(cells.type.value_type if is_dictionary else cells.type)):
            self.stored_as |= {role} if cells.null_count < len(cells) else set()
            return times.typed_values(plain(cells))
        if is_dictionary or (is_beside_numbers and is_text(cells.type)):
            self.stored_as.add("category" if is_dictionary else "text")
        is_wordy = self._is_wordy or is_dictionary or self.words.total
        column = read_words(batch, self.name) if is_wordy else _numbers_or_words(batch, self.name)
        if isinstance(column, Words):
            self.words.add(column)
        else:
            self._add_numbers(column[~np.isnan(column)])
        return column

    def _add_numbers(self, values: np.ndarray) -> None:
        self.integers = self.integers and bool((values == np.rint(values)).all())
        self.zeros_and_ones = self.zeros_and_ones and self.integers and 0 <= values.min() <= values.max() <= 1
        if self.integers:
            steps, self._last = np.diff(values, prepend=self._last), values[-1]
            self._unit_steps += np.count_nonzero(steps == 1), np.count_nonzero(steps == -1)
            self._rises += int(np.count_nonzero(steps > 0))
            if self.number_count < MAX_DISTINCT and ID_NAME.search(self.name):
                self._sample.append(values)
            if "text" in self.stored_as and len(self.few_numbers) <= FEW_CODES:
                self.few_numbers = np.union1d(self.few_numbers, values)
        self.number_count += len(values)

    def identifier(self) -> str | None:
        """Why the column names rows instead of describing them, if it does."""
        if self.words.total:
            self.words.result()
            enough = self.words.total >= ENOUGH_ROWS or ID_NAME.search(self.name)
            return "nearly unique text" if enough and self.words.distinct_share >= NEARLY_ALL else None
        if not self.integers:
            return None
        in_order = self._rises if _COUNTER_NAME.search(self.name) else 0
        steps = self.number_count - 1
        if self.number_count >= ENOUGH_ROWS and max(*self._unit_steps, in_order) >= NEARLY_ALL * steps:
            return "running row number"
        sample = np.concatenate([[], *self._sample])
        return "identifier" if len(np.unique(sample)) >= NEARLY_ALL * len(sample) > 0 else None


def _numbers_or_words(batch: Batch, name: str) -> np.ndarray | Words:
    """Numbers, if the column has some and nothing else, and none has a per cent sign or a leading zero."""
    cells, reader = plain(batch.columns[name]), batch.reader
    values = plain_numbers(cells, reader.decimal, reader.missing)
    if values is not None and not np.isnan(values).all() and not (is_text(cells.type) and _has_padding(cells)):
        return values
    words = read_words(batch, name)
    for texts in (words.values[:32], words.values):  # most columns of words show it at once
        numbers = parse_numbers(texts, reader.decimal, reader.missing)
        if np.isinf(numbers).any() or has_percent_sign(texts).true_count or _has_padding(texts):
            return words
    return words if np.isnan(numbers).all() else words.spread(numbers, np.nan)


def _has_padding(texts: pa.Array) -> bool:
    # Text sorts between these two only if a digit follows its first zero. That spares most cells the pattern.
    suspects = flags(pc.and_(pc.greater_equal(texts, "00"), pc.less(texts, "0:")))
    return bool(suspects.any() and matches(texts.filter(suspects), PADDED).any())
