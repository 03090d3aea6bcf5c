"""Where bytes come from: a file, or a buffer that holds what a pipe gave."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...fastcore import whole_lines

MAX_LINE_BYTES = 64 << 20
_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh[1-9](1AY&SY|\x17rE8P)": "bz2", rb"\x28\xb5\x2f\xfd": "zstd"}


@dataclass(frozen=True)
class Origin:
    """It can be read any number of times. `str` gives its name for messages."""

    name: str
    path: Path | None = None
    content: pa.Buffer | None = None
    lines_before: int = 0  # for a later piece of a pipe

    def __str__(self) -> str:
        return self.name

    def line(self, number: int) -> str:
        """Names a line, counted from 1."""
        return f"{self}, line {self.lines_before + number}"

    @property
    def compression(self) -> str | None:
        with self.open_raw() as stream:
            start = stream.read(10)
        return next((name for magic, name in _COMPRESSIONS.items() if re.match(magic, start)), None)

    def open_raw(self) -> pa.NativeFile:
        return pa.BufferReader(self.content) if self.path is None else pa.OSFile(bytes(self.path))

    def open_bytes(self) -> pa.NativeFile:
        return pa.input_stream(self.open_raw(), self.compression)

    def open_text(self, encoding: str, newline: str | None = None) -> io.TextIOWrapper:
        return io.TextIOWrapper(self.open_bytes(), "utf-8-sig" if encoding == "utf-8" else encoding, newline=newline)

    def runs_of_lines(self, encoding: str, run_bytes: int) -> Iterator[np.ndarray]:
        """Whole lines as UTF-8. Each run ends in a line break."""
        with pa.transcoding_input_stream(self.open_bytes(), encoding, "utf-8") as stream:
            rest = np.frombuffer(stream.read(3).removeprefix(codecs.BOM_UTF8), np.uint8)
            while len(rest) < MAX_LINE_BYTES:
                text = np.empty(len(rest) + run_bytes + 1, np.uint8)
                text[: len(rest)] = rest
                size = len(rest) + stream.readinto(text[len(rest) : -1])
                if size < len(text) - 1:  # Arrow's streams fall short only at their end
                    text[size] = ord("\n")
                    if size:
                        yield text[: size + (text[size - 1] != ord("\n"))]
                    return
                if end := whole_lines(text[:size]):
                    yield text[:end]
                rest = text[end:size]
        raise InputError(f"{self}: a line is longer than the limit of {MAX_LINE_BYTES >> 20} MB.")
