"""Runs one entrant in a process of its own, which can be stopped at any moment."""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from .race import Entrant, Setting
from .timing import EntrantError, Measured, serve

UNTIMED = 60.0  # further seconds for imports, warming up and reading the answer
GUEST = Path(__file__).with_name("guest.py")


class Worker:
    """The parent's end. The process starts on the first trial, and again after it has been stopped.

    `folder` holds the pickled subject. `python` is another interpreter to run the entrant under.
    """

    def __init__(self, entrant: Entrant, folder: Path, python: Path | None = None) -> None:
        self._entrant, self._arguments = entrant, (folder, python)
        self._process: Any = None

    def measure(self, setting: Setting, limit: float, repeats: int = 1) -> Measured | None:
        """Time the entrant at one setting. Stop it, and return None, if a run lasts over `limit` seconds."""
        try:
            if self._process is None:
                self._start()
            self._pipe.send((setting, repeats))
            self._receive(limit + UNTIMED)  # warmed up
            if not self._pipe.poll(limit):
                self.stop()
                return None
            self._receive(0)  # the first run is over
            return self._receive(limit + UNTIMED)
        except (EOFError, ConnectionError):
            self._process.join(1)
            raise EntrantError(f"its process ended with code {self._process.exitcode}") from None

    def stop(self) -> None:
        if self._process is None:
            return
        with suppress(AttributeError, OSError):  # Windows has no process groups
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join()
        self._pipe.close()
        self._process = None

    def _start(self) -> None:
        context: Any = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
        context.set_forkserver_preload([__name__, "sklearn.linear_model"])  # saves a second for each process
        self._pipe, theirs = context.Pipe()
        process = context.Process(target=_host, args=(theirs, *self._arguments))
        process.start()
        self._process = process
        theirs.close()
        self._pipe.send(self._entrant)

    def _receive(self, limit: float) -> Any:
        if not self._pipe.poll(limit):
            raise EntrantError(f"no answer in {limit:g} s")
        message = self._pipe.recv()
        if isinstance(message, EntrantError):
            raise message
        return message


def _host(pipe: Connection, folder: Path, python: Path | None) -> None:
    _isolate(folder)
    if python is None:
        serve(pipe, folder)
    else:
        # -E: PYTHONPATH and the like are meant for our interpreter. -P: our modules must not shadow the peers'.
        command = [python, "-E", "-P", GUEST, str(pipe.fileno()), folder]
        sys.exit(subprocess.call(list(map(str, command)), pass_fds=[pipe.fileno()]))


def _isolate(folder: Path) -> None:
    """Keep the entrant's chatter off the terminal, and put its own children where `stop` reaches them."""
    if hasattr(os, "setsid"):
        os.setsid()
        threading.Thread(target=_end_with_parent, daemon=True).start()
    # The parent clears this folder, even after killing us.
    tempfile.tempdir = os.environ["TMPDIR"] = os.environ["JOBLIB_TEMP_FOLDER"] = str(folder)
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def _end_with_parent() -> None:
    """A parent that is killed outright can't call `stop`."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.killpg(os.getpid(), signal.SIGKILL)
