"""Whatever a user gives as data, read as one stream of batches."""

import codecs
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InputError, listed, quoted, suggestion
from .ahead import map_ahead
from .batch import Batch, Reader, ReadOptions, in_short_runs
from .cells import DATE_ORDERS, EITHER_MARK
from .delimited import rows_end
from .formats import BY_LINES, FORMATS, find_format, open_reader
from .memory import open_in_memory
from .names import match_names, positional_names
from .origin import Origin
from .paths import Paths, expand, is_pipe, partitions
from .pipe import Pipe

type Data = Any  # file names, a pandas or Polars frame, an Arrow table, a dict or a list of dicts


@dataclass(frozen=True)
class Expected:
    """What a model knows of the data that it learnt from, and a few rows may not show."""

    names: Sequence[str] = ()
    target: str | None = None  # the column that may be absent
    decimal_comma: bool = False
    format: str | None = None


class Source:
    """Reads data without training on it. Several files are read as one, with their columns matched by name.

    Parameters
    ----------
    data : file names, data frame, Arrow table, dict or list of dicts
        A name may be a glob, a folder of Parquet files, a pipe, or "-" for standard input.
    options : ReadOptions, optional
        How to read it.
    labels : file names, optional
        The labels of .npy files.
    expected : Expected, optional
        Given by `Model.open`. A pipe is then read once, as its rows arrive, in place of being copied first.

    Attributes
    ----------
    names : list of str
        The columns.
    notes : list of str
        What was skipped, respelt or new in the rows read so far.

    Examples
    --------
    >>> import neurons
    >>> [batch.columns["age"].to_pylist() for batch in neurons.Source([{"age": 31}, {"age": 58}]).batches()]
    [[31, 58]]
    """

    def __init__(
        self, data: Data, options: ReadOptions | None = None, labels: Paths = (), expected: Expected | None = None
    ) -> None:
        self.options = _checked(options or ReadOptions())
        self.expected = expected or Expected()
        self.readers: list[Reader] = []
        self.paths: list[Path] = []
        self.format: str | None = None
        self.remarks: dict[Any, str] = {}  # by subject: the notes of later steps
        self._pieces: dict[Reader, Iterator[Origin]] = {}  # what is still to come of each pipe
        self._is_empty_list = isinstance(data, list | tuple) and not data  # which lacks no column
        if _are_paths(data):
            self._open_files(expand(data), expand(labels), streams=expected is not None)
        elif labels:
            raise InputError("Labels in a file of their own go with a .npy file. Give a table's labels as a column.")
        else:
            self.readers.append(open_in_memory(data, self.options))
        self.decimal_comma = self.expected.decimal_comma or any(reader.decimal == "," for reader in self.readers)
        for reader in self.readers:
            if self.decimal_comma and not self.options.decimal and (reader.decimal is None or reader.is_typed):
                reader.decimal = EITHER_MARK
        first, more = self.readers[0], len(self.readers) - 1
        self.kind, self.names = first.kind, first.names
        self.title = f"{first.origin} and {more:,} more" if more else str(first.origin)

    @property
    def notes(self) -> list[str]:
        return [*(note for reader in self.readers for note in reader.notes.values()), *self.remarks.values()]

    @property
    def is_in_memory(self) -> bool:
        return not self.paths

    def column(self, name: str) -> str:
        """The column that a user means by `name`."""
        return _find(self.readers[0], [name])[0]

    def batches(self, names: Sequence[str] | None = None, *, every_row: bool = False) -> Iterator[Batch]:
        """Yields runs of rows, whose `columns` map each name to an Arrow array.

        With `every_row`, rows of empty cells are kept, so that answers line up with the files.
        """
        names = self.names if names is None else list(dict.fromkeys(names))
        if self._is_empty_list:
            return
        own_names = [_find(reader, names) for reader in self.readers]  # before any work is done
        for reader, own in zip(self.readers, own_names, strict=True):
            for twin, name in reader.repeats.items():
                # A repeat that training met too is matched by its order.
                if name in own and twin not in (self.expected.names or self.names):
                    raise reader.ambiguous(name)
        for first, own in zip(self.readers, own_names, strict=True):
            first.keeps_empty_rows = every_row
            with _naming(first.origin):
                yield from self._batches_of(first, own, names)
                for piece in self._pieces.get(first, ()):
                    yield from self._batches_of(first.continued(piece), own, names)

    def map[Result](self, function: Callable[[Any], Result], batches: Iterable[Any]) -> Iterator[Result]:
        """`map`, on several threads for data in memory. A file's parser has the threads, and a pipe must not wait."""
        return map_ahead(function, batches) if self.is_in_memory else map(function, batches)

    def _batches_of(self, reader: Reader, own_names: Sequence[str], names: Sequence[str]) -> Iterator[Batch]:
        start, runs = 0, reader.read(own_names)
        for columns, matrix in runs if self.is_in_memory else _read_ahead(runs):
            for run in in_short_runs(columns):
                count = len(run[0]) if matrix is None else matrix.shape[0]
                if count:
                    yield Batch(reader, np.arange(start, start + count), dict(zip(names, run, strict=True)), matrix)
                start += count

    def _open_files(self, paths: list[Path], label_paths: list[Path], streams: bool) -> None:
        if not paths:
            raise InputError("No file was given.")
        if label_paths and len(label_paths) != len(paths):
            raise InputError(f"There are {len(paths)} data files, but {len(label_paths)} files of labels.")
        self.paths, names = paths, self.expected.names
        for at, partition in enumerate(partitions(paths, names)):
            with _naming(paths[at]):
                format, origin, pieces = self._origin(paths[at], streams)
                labels = _whole(label_paths[at]) if label_paths else None
                reader = open_reader(format, origin, self.options, names, labels, partition)
            if not reader.has_header and names:
                _name_by_position(reader, names, self.expected.target)
            self.readers.append(reader)
            self._pieces[reader], self.format, names = pieces, self.format or format, names or reader.names
            if reader.kind != self.readers[0].kind:
                raise InputError(f"{paths[at]} and {paths[0]} are different kinds of file.")

    def _origin(self, path: Path, streams: bool) -> tuple[str, Origin, Iterator[Origin]]:
        """The format, the bytes that are there, and the pieces that are still to come."""
        given, usual = self.options.format, self.expected.format
        if not (streams and is_pipe(path)):
            origin = _whole(path)
            return given or find_format(origin, usual), origin, iter(())
        pipe = Pipe(path)
        start = pipe.start()
        is_cut_at_line_feeds = not start.compression and "\n".encode(self.options.encoding) == b"\n"
        if is_cut_at_line_feeds and (format := given or find_format(start, usual)) in BY_LINES:
            pieces = pipe.pieces(rows_end if format == "csv" else lambda held: held.rfind(b"\n") + 1)
            return format, next(pieces, start), pieces
        origin = pipe.whole()
        return given or find_format(origin, usual), origin, iter(())


def _are_paths(data: Data) -> bool:
    names = data if isinstance(data, list | tuple) and data else [data]
    return isinstance(names[0], str | os.PathLike)


def _whole(path: Path) -> Origin:
    return Pipe(path).whole() if is_pipe(path) else Origin(str(path), path)


def _read_ahead(items: Iterator[Any]) -> Iterator[Any]:
    """Parses the next run of rows while the caller works on this one. The parsers release the GIL."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item


def _checked(options: ReadOptions) -> ReadOptions:
    separator = "\t" if options.separator in ("tab", "\\t") else options.separator
    if separator is not None and not (len(separator) == 1 and separator.isascii() and separator not in '"\r\n\0'):
        raise InputError(f"The separator must be one ASCII character or 'tab', not {quoted(separator)}.")
    for name, choices in (("format", FORMATS), ("date_order", DATE_ORDERS), ("decimal", (".", ","))):
        if getattr(options, name) not in (None, *choices):
            raise InputError(f"{name} must be one of {listed(choices)}, not {getattr(options, name)!r}.")
    try:
        "".encode(options.encoding)
    except LookupError:
        raise InputError(f"{quoted(options.encoding)} is not a known encoding.") from None
    missing = [options.missing] if isinstance(options.missing, str) else options.missing
    return replace(options, separator=separator, encoding=codecs.lookup(options.encoding).name, missing=missing)


def _name_by_position(reader: Reader, expected: Sequence[str], target: str | None) -> None:
    """Without a header, columns can be matched only to those of another such file, by their order."""
    if list(expected) != positional_names(len(expected)):
        return
    features = [name for name in expected if name != target]
    if len(reader.names) == len(features):
        reader.names = features
    elif len(reader.names) != len(expected):
        raise InputError(
            f"{reader.origin} has no header and {len(reader.names)} columns, where {len(expected)} are expected."
        )


def _find(reader: Reader, names: Sequence[str]) -> list[str]:
    found = match_names(names, reader.names)
    if absent := [name for name in names if name not in found]:
        if reader.kind == "array" and not reader.names:
            raise InputError(
                f"{reader.origin} holds no labels and no named columns. Give its labels with --labels FILE."
            )
        whose = "Its" if reader.has_header else "It has no header, so its"
        hint = suggestion(absent[0], set(reader.names) - set(found.values()))
        hint = hint or f" {whose} columns are {listed(reader.names, 20) or 'none'}."
        raise InputError(f"{reader.origin} has no column {listed(absent)}.{hint}")
    return [found[name] for name in names]


@contextmanager
def _naming(origin: object) -> Iterator[None]:
    """Arrow's errors, as for a cut-off file, don't say which file they are about."""
    try:
        yield
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"{origin} cannot be read: {getattr(error, 'strerror', None) or error}") from None
