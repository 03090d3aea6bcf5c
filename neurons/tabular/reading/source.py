"""One or many files, read as one stream of batches."""

import codecs
import glob
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InputError, listed, quoted, suggestion
from .batch import Batch, DataFile, ReadOptions, open_bytes
from .cells import EITHER_MARK
from .delimited import DelimitedFile
from .names import match_names, positional_names
from .npy import MAGIC as NPY_MAGIC
from .npy import ArrayFile

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".svm": "svmlight", ".svmlight": "svmlight", ".libsvm": "svmlight"}
_NO_PIPES = "cannot be read twice. Save the data to a file first; it may be compressed."
_FOREIGN = {  # by how the file starts
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a workbook or a zip archive. Save the table as CSV, or unpack it",
    rb"\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar *\x00": "an archive. Unpack it",
    rb'\s*(\[\s*)?\{\s*"': "JSON. Save the table as CSV or Parquet",
    rb"(?i)\s*<(!doctype|html|\?xml)": "a web page or XML. Save the table itself as CSV",
    rb"(?i)(%.*\n|\s)*@relation\s": "ARFF. Save the table as CSV",
}
_SVMLIGHT_LINE = re.compile(rb"(?m)^(\xef\xbb\xbf)?[ \t]*([^\s:;\"]+[ \t]+)?((qid|\d+):[^\s:,;]*[ \t]*)+(#.*)?\r?$")


class Source:
    """Files and globs of one kind, whose columns are matched by name.

    `expected` are the columns of the file that a model learnt from, and `target` is the one that may be absent.
    `decimal_comma` says that it had one, which a file of a few rows may not show.
    """

    def __init__(
        self,
        paths: Paths,
        options: ReadOptions | None = None,
        labels: Paths = (),
        expected: Sequence[str] = (),
        target: str | None = None,
        decimal_comma: bool = False,
    ) -> None:
        options = _checked(options or ReadOptions())
        data_paths, label_paths = expand(paths), expand(labels)
        if not data_paths:
            raise InputError("No file was given.")
        if label_paths and len(label_paths) != len(data_paths):
            raise InputError(f"There are {len(data_paths)} data files, but {len(label_paths)} files of labels.")
        self.files: list[DataFile] = []
        for at, path in enumerate(data_paths):
            with _naming(path):
                file = _open(path, options, label_paths[at] if label_paths else None, expected)
            if not file.has_header and expected:
                _name_by_position(file, expected, target)
            self.files.append(file)
            expected = expected or file.names
            if file.kind != self.files[0].kind:
                raise InputError(f"{path} and {data_paths[0]} are different kinds of file.")
        self._expected = expected
        self.decimal_comma = decimal_comma or any(file.decimal == "," for file in self.files)
        for file in self.files:
            if file.decimal is None and self.decimal_comma:
                file.decimal = EITHER_MARK
        self.kind, self.names = self.files[0].kind, self.files[0].names
        self.title = str(data_paths[0]) + (f" and {len(data_paths) - 1:,} more" if len(data_paths) > 1 else "")

    @property
    def notes(self) -> list[str]:
        return [note for file in self.files for note in file.notes]

    def column(self, name: str) -> str:
        """The column that a user means by `name`."""
        return _find(self.files[0], [name])[0]

    def batches(self, names: Sequence[str] | None = None, *, every_row: bool = False) -> Iterator[Batch]:
        """With `every_row`, rows of empty cells are kept, so that answers line up with the files."""
        names = self.names if names is None else list(dict.fromkeys(names))
        own_names = [_find(file, names) for file in self.files]  # before any work is done
        for file, own in zip(self.files, own_names, strict=True):
            for twin, name in file.repeats.items():
                if name in own and twin not in self._expected:  # a repeat that training met too is matched by its order
                    raise file.ambiguous(name)
        for file, own in zip(self.files, own_names, strict=True):
            start, file.keeps_empty_rows = 0, every_row
            with _naming(file.path):
                for columns, matrix in _read_ahead(file.read(own)):
                    count = len(columns[0]) if matrix is None else matrix.shape[0]
                    if count:
                        yield Batch(
                            file, np.arange(start, start + count), dict(zip(names, columns, strict=True)), matrix
                        )
                    start += count


def _read_ahead(items: Iterator[Any]) -> Iterator[Any]:
    """Parses the next run of rows while the caller works on this one. The parsers release the GIL."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item


def expand(paths: Paths) -> list[Path]:
    """A name that exists is taken as it is, and any other as a glob."""
    found: list[Path] = []
    for pattern in map(str, [paths] if isinstance(paths, str | os.PathLike) else paths):
        matches = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))
        if not matches:
            raise InputError(f"Standard input {_NO_PIPES}" if pattern == "-" else f"{pattern}: no such file.")
        found += map(Path, matches)
    seen = set()
    for path in found:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name its files, as in '{path / '*.csv'}'.")
        if not path.is_file():
            raise InputError(f"{path} is a pipe or a device, which {_NO_PIPES}")
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice.")  # its rows would be both trained on and held out
        seen.add(path.resolve())
    return found


def _checked(options: ReadOptions) -> ReadOptions:
    separator = "\t" if options.separator in ("tab", "\\t") else options.separator
    if separator is not None and not (len(separator) == 1 and separator.isascii() and separator not in '"\r\n\0'):
        raise InputError(f"The separator must be one ASCII character or 'tab', not {quoted(separator)}.")
    try:
        "".encode(options.encoding)
    except LookupError:
        raise InputError(f"{quoted(options.encoding)} is not a known encoding.") from None
    return replace(options, separator=separator, encoding=codecs.lookup(options.encoding).name)


def _open(path: Path, options: ReadOptions, labels: Path | None, expected: Sequence[str]) -> DataFile:
    format = options.format or _format(path)
    if format == "npy":
        return ArrayFile(path, options, labels)
    if labels is not None:
        raise InputError(f"--labels goes with a .npy file. {path} holds its own labels.")
    if format == "parquet":
        from .parquet import ParquetFile

        return ParquetFile(path, options)
    if format == "svmlight":
        from .svmlight import SvmlightFile

        return SvmlightFile(path, options)
    return DelimitedFile(path, options, expected)


def _format(path: Path) -> str:
    with open_bytes(path) as stream:
        start = stream.read(1 << 16)
    if start.startswith(NPY_MAGIC):
        return "npy"
    if start.startswith(b"PAR1") and b"\0" in start:
        return "parquet"
    for pattern, problem in _FOREIGN.items():
        if re.match(pattern, start.removeprefix(codecs.BOM_UTF8)):
            raise InputError(f"{path} is {problem}.")
    for suffix in path.suffixes[-2:]:
        if suffix.lower() in _SUFFIXES:
            return _SUFFIXES[suffix.lower()]
    return "svmlight" if _SVMLIGHT_LINE.search(start.replace(b"\r", b"\n")) else "csv"


def _name_by_position(file: DataFile, expected: Sequence[str], target: str | None) -> None:
    """Without a header, columns can be matched only to those of another such file, by their order."""
    if list(expected) != positional_names(len(expected)):
        return
    features = [name for name in expected if name != target]
    if len(file.names) == len(features):
        file.names = features
    elif len(file.names) != len(expected):
        raise InputError(
            f"{file.path} has no header and {len(file.names)} columns, where {len(expected)} are expected."
        )


def _find(file: DataFile, names: Sequence[str]) -> list[str]:
    found = match_names(names, file.names)
    if absent := [name for name in names if name not in found]:
        if file.kind == "array" and not file.names:
            raise InputError(f"{file.path} holds no labels and no named columns. Give its labels with --labels FILE.")
        hint = suggestion(absent[0], set(file.names) - set(found.values()))
        hint = (
            hint or f" {'Its' if file.has_header else 'It has no header, so its'} columns are {listed(file.names, 20)}."
        )
        raise InputError(f"{file.path} has no column {listed(absent)}.{hint}")
    return [found[name] for name in names]


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Arrow's errors, as for a cut-off file, don't say which file they are about."""
    try:
        yield
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None
