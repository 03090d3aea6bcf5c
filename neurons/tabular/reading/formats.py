"""Telling a file's format from its content and name, and opening its reader."""

import codecs
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...errors import InputError
from .batch import Reader, ReadOptions
from .delimited import DelimitedReader
from .names import loose
from .npy import ArrayReader
from .origin import Origin

# Each brings a library that the other formats need not wait for.
lazy from .fasttext import FastTextReader
lazy from .jsonl import JsonLinesReader
lazy from .parquet import ParquetReader
lazy from .svmlight import SvmlightReader
lazy from .weka import ArffReader
lazy from .workbook import open_workbook

BY_LINES = ("csv", "jsonl", "fasttext", "svmlight")  # these can be read from a pipe as their rows arrive
FORMATS = (*BY_LINES, "parquet", "xlsx", "arff", "npy")

_STARTS = {
    rb"\x93NUMPY": "npy",
    rb"PAR1[^\0]*\0": "parquet",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "xlsx",
    rb'\s*\{\s*"': "jsonl",
    rb"(?i)(%.*\n|\s)*+@relation\s": "arff",
}
_FOREIGN = {
    rb"\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar *\x00": "an archive. Unpack it",
    rb'\s*\[\s*\{\s*"': "JSON in one piece. Save it as JSON Lines, with an object on each line",
    rb"(?i)\s*<(!doctype|html|\?xml)": "a web page or XML. Save the table itself as CSV",
}
_SUFFIXES = {
    ".csv": "csv",
    ".tsv": "csv",
    ".svm": "svmlight",
    ".svmlight": "svmlight",
    ".libsvm": "svmlight",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".arff": "arff",
}
_SVMLIGHT_LINE = re.compile(rb"(?m)^[ \t]*([^\s:;\"]+[ \t]+)?((qid|\d+):[^\s:,;]*[ \t]*)+(#.*)?\r?$")
_FASTTEXT_LINE = re.compile(rb"(?m)(^|[ \t])__label__\S")


def find_format(origin: Origin, usual: str | None = None) -> str:
    """`usual` is the format that the model learnt from: fastText's lines without their labels show no format."""
    with origin.open_bytes() as stream:
        start = stream.read(1 << 16).removeprefix(codecs.BOM_UTF8)
    for pattern, format in _STARTS.items():
        if re.match(pattern, start):
            return format
    for pattern, problem in _FOREIGN.items():
        if re.match(pattern, start):
            raise InputError(f"{origin} is {problem}.")
    first_line = re.match(rb"\s*([^\r\n]*)", start)[1]  # type: ignore[index]
    if _FASTTEXT_LINE.search(first_line):
        return "fasttext"
    for suffix in Path(origin.name).suffixes[-2:]:
        if suffix.lower() in _SUFFIXES:
            return _SUFFIXES[suffix.lower()]
    if usual == "fasttext":
        cells = re.split('[,;|\t"]', first_line.decode(errors="replace"))
        return "csv" if "text" in map(loose, cells) else "fasttext"
    return "svmlight" if _SVMLIGHT_LINE.search(start.replace(b"\r", b"\n")) else "csv"


def open_reader(
    format: str,
    origin: Origin,
    options: ReadOptions,
    expected: Sequence[str],
    labels: Origin | None,
    partition: Mapping[str, str | None],
) -> Reader:
    if labels is not None and format != "npy":
        raise InputError(f"--labels goes with a .npy file. {origin} holds its own labels.")
    match format:
        case "npy":
            return ArrayReader(origin, options, labels)
        case "parquet":
            return ParquetReader(origin, options, partition)
        case "svmlight":
            return SvmlightReader(origin, options)
        case "jsonl":
            return JsonLinesReader(origin, options)
        case "fasttext":
            return FastTextReader(origin, options)
        case "arff":
            return ArffReader(origin, options)
        case "xlsx":
            return open_workbook(origin, options, expected)
    return DelimitedReader(origin, options, expected)
