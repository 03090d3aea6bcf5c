"""Categories that training never met. A few are natural, but a column of little else has been renamed or misplaced."""

from collections import Counter, defaultdict

import numpy as np

from ...errors import InputError, counted, listed, quoted
from ..reading import Batch, Source
from ..values import Words
from ..values.spellings import NEW, respelt_note
from .encoding import Encoding
from .parts import Categories

ENOUGH_ROWS = 100
_ENOUGH_CELLS = 20  # that are filled
_EXAMPLES = 5


class Novelty:
    """Watches one source. It leaves notes there on the values that were new or spelt another way."""

    def __init__(self, encoding: Encoding, source: Source) -> None:
        self._source = source
        self._parts = [part for part in encoding.parts if isinstance(part, Categories)]
        self._new: Counter[str] = Counter()  # by column
        self._in_file: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(2))  # new and filled cells

    def watch(self, batch: Batch) -> None:
        """Takes canonical values."""
        for part in self._parts:
            self._watch_column(part, batch.columns[part.column], batch)

    def _watch_column(self, part: Categories, words: Words, batch: Batch) -> None:
        name, counts, remarks = part.column, words.counts(), self._source.remarks
        if ("respelt", name) not in remarks and (spellings := part.vocabulary.respelt(words.values, counts)):
            remarks["respelt", name] = respelt_note(f"column {quoted(name)}", spellings)
        new = counts * (part.vocabulary.positions(words.values) == NEW)
        in_file = self._in_file[name, str(batch.reader.origin)]
        in_file += new.sum(), counts.sum()
        if not new.any():
            return
        commonest = np.argsort(-new, kind="stable")[: min(np.count_nonzero(new), _EXAMPLES)]
        examples = listed(words.values.take(commonest).to_pylist())
        # The file so far must agree, or the last rows of one that is sorted by this column would be refused.
        share = min(new.sum() / counts.sum(), in_file[0] / in_file[1])
        is_enough = len(batch) >= ENOUGH_ROWS and counts.sum() >= _ENOUGH_CELLS
        if is_enough and share > (1 + part.seen_once) / 2 and not self._source.options.allow_new:
            raise InputError(
                f"{batch.reader.origin}: {share:.0%} of the values in column {quoted(name)} are new to the model, such "
                f"as {examples}. It knows {listed(part.vocabulary.levels)}. Pass --allow-new to ignore them and go on."
            )
        self._new[name] += int(new.sum())
        remarks["new", name] = (
            f"In column {quoted(name)}, ignored {counted(self._new[name], 'new value')}, such as {examples}."
        )
