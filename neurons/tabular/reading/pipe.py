"""Standard input and named pipes, which can be read only once."""

import mmap
import select
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...errors import InputError
from .batch import BATCH_BYTES
from .origin import MAX_LINE_BYTES, Origin
from .paths import STDIN

if sys.platform == "win32":
    import _winapi
    import msvcrt

_FIRST_PAUSE = 0.05  # seconds of silence that end the first piece, from which the layout is judged
_PAUSE = 0.001
_LONGEST_WAIT = 0.25


class Pipe:
    """Either copied `whole` to a temporary file, or handed on in `pieces` as its rows arrive."""

    def __init__(self, path: Path) -> None:
        self.name = "standard input" if path == STDIN else str(path)
        self._stream: Any = sys.stdin.buffer if path == STDIN else path.open("rb")
        self._is_own, self._has_ended = path != STDIN, False
        self._held = bytearray()

    def start(self) -> Origin:
        """What has arrived so far, up to the end of a line. It stays to be read."""
        while not self._has_ended and b"\n" not in self._held and len(self._held) < BATCH_BYTES:
            self._receive(_FIRST_PAUSE)
        return Origin(self.name, content=pa.py_buffer(bytes(self._held[: self._held.rfind(b"\n") + 1 or None])))

    def whole(self) -> Origin:
        with tempfile.TemporaryFile() as copy:
            while True:
                copy.write(self._held)
                self._held.clear()
                if self._has_ended:
                    break
                self._receive(_PAUSE)
            copy.flush()
            content = mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ) if copy.tell() else b""
        return Origin(self.name, content=pa.py_buffer(content))

    def pieces(self, rows_end: Callable[[bytearray], int]) -> Iterator[Origin]:
        """`rows_end` gives the length of the whole rows at the start of some bytes."""
        lines = 0
        while self._held or not self._has_ended:
            if end := len(self._held) if self._has_ended else rows_end(self._held):
                piece = bytes(self._held[:end])
                del self._held[:end]
                yield Origin(self.name, content=pa.py_buffer(piece), lines_before=lines)
                lines += piece.count(b"\n")
            elif len(self._held) > MAX_LINE_BYTES:
                raise InputError(f"{self.name}, line {lines + 1}: the row does not end within the limit of 64 MB.")
            if not self._has_ended:
                self._receive(_PAUSE)

    def _receive(self, pause: float) -> None:
        """Waits for bytes, and takes more for as long as they keep coming."""
        enough, deadline = len(self._held) + BATCH_BYTES, None
        while chunk := self._stream.read1(1 << 16):
            self._held += chunk
            deadline = deadline or time.monotonic() + _LONGEST_WAIT
            if len(self._held) >= enough or time.monotonic() > deadline or not self._is_ready(pause):
                return
        self._has_ended = True
        if self._is_own:
            self._stream.close()

    def _is_ready(self, seconds: float) -> bool:
        try:
            if sys.platform == "win32":  # where `select` takes only sockets
                handle, deadline = msvcrt.get_osfhandle(self._stream.fileno()), time.monotonic() + seconds
                while not (ready := _winapi.PeekNamedPipe(handle)[0]) and time.monotonic() < deadline:
                    time.sleep(_PAUSE / 10)
                return bool(ready)
            return bool(select.select([self._stream], [], [], seconds)[0])
        except OSError:  # a stream in memory; on Windows also a file, or a pipe that has ended
            return True
