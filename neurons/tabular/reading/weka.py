"""ARFF, the format of Weka and OpenML. Its nominal attributes are categories, even where they are numbers."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Any

import arff
import pyarrow as pa

from ...errors import InputError
from .batch import Reader, ReadOptions
from .memory import rows_at_once
from .names import unique_names
from .origin import Origin

# The library knows no dates, which can come as text, and would cut the fractions off an integer attribute.
_RETYPED = re.compile(r"""(?i)^(\s*@attribute\s+(?:'.*?'|".*?"|\S+)\s+)(?:(date)\b.*|integer\b.*)""")


class ArffReader(Reader):
    is_typed = True

    def __init__(self, origin: Origin, options: ReadOptions) -> None:
        super().__init__(origin, options)
        with self._decoded() as content:
            self._types = [kind for _, kind in content["attributes"]]
            self.names = unique_names([name for name, _ in content["attributes"]])

    def read(self, names: Sequence[str]) -> Iterator[tuple[list[pa.Array], None]]:
        positions = {name: at for at, name in enumerate(self.names)}
        with self._decoded() as content:
            for rows in batched(content["data"], rows_at_once(4 * len(self.names)), strict=False):
                cells = list(zip(*rows, strict=True))
                yield [_column(cells[positions[name]], self._types[positions[name]]) for name in names], None

    @contextmanager
    def _decoded(self) -> Iterator[dict[str, Any]]:
        number = 0

        def lines() -> Iterator[str]:
            nonlocal number
            for line in text:
                number += 1
                yield _RETYPED.sub(lambda found: found[1] + ("string" if found[2] else "numeric"), line).strip()

        try:
            with self.origin.open_text(self.options.encoding) as text:
                yield arff.load(lines(), return_type=arff.DENSE_GEN)
        except UnicodeError:
            raise self.undecodable() from None
        except (arff.ArffException, ValueError, IndexError) as error:
            problem = re.sub(r",? (at|in) line (-?\d+|%d)", "", getattr(error, "message", None) or str(error))
            raise InputError(f"{self.origin.line(number)} is not valid ARFF: {problem}") from None


def _column(cells: Sequence[Any], kind: str | list[str]) -> pa.Array:
    if isinstance(kind, list):
        return pa.array(cells, pa.string()).dictionary_encode()
    return pa.array(cells, pa.string() if kind == "STRING" else pa.float64())
