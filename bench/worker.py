"""Times one entrant in a process of its own, which can be stopped at any moment."""

import math
import multiprocessing
import os
import signal
import tempfile
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from time import perf_counter
from typing import Any

import joblib
from threadpoolctl import threadpool_limits

from . import machine
from .race import Entrant, Setting, Subject
from .results import Trial
from .script import Finished

UNTIMED = 60.0  # further seconds for imports, warming up and scoring
SHORTEST_RUN = 0.01  # quicker calls are looped, to stay clear of the clock's noise
LEAST_PER_REPEAT = 0.04  # quicker calls get more runs, or one slow moment could drop a winner
REPEAT_BUDGET = 1.5  # no further repeat starts after this many seconds


class EntrantError(Exception):
    """The entrant raised an exception or died."""


class Worker:
    """The parent's end. The process starts on the first trial, and again after it has been stopped."""

    def __init__(self, entrant: Entrant, subject_file: Path) -> None:
        self._arguments = entrant, subject_file
        self._process: Any = None

    def trial(self, setting: Setting, limit: float, repeats: int = 1) -> Trial:
        """Time the entrant at one setting, and stop it if a run lasts over `limit` seconds."""
        if self._process is None:
            self._start()
        try:
            self._pipe.send((setting, repeats))
            self._receive(limit + UNTIMED)  # warmed up
            if not self._pipe.poll(limit):
                self.stop()
                return Trial(setting, [limit], finished=False)
            self._receive(0)  # the first run is over
            return self._receive(limit + UNTIMED)
        except EOFError, ConnectionError:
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
        process = context.Process(target=_serve, args=(theirs, *self._arguments))
        process.start()
        self._process = process
        theirs.close()

    def _receive(self, limit: float) -> Any:
        if not self._pipe.poll(limit):
            raise EntrantError(f"no answer in {limit:g} s")
        message = self._pipe.recv()
        if isinstance(message, EntrantError):
            raise message
        return message


def _serve(pipe: Connection, entrant: Entrant, subject_file: Path) -> None:
    _isolate(subject_file.parent)
    try:
        subject: Subject = joblib.load(subject_file)
        setting, repeats = pipe.recv()
        # Which kernels we compile depends on the problem's size, so a sample would not warm them all.
        if entrant.role == "ours":
            entrant.prepare(subject, **setting)()
        elif entrant.role != "witness":
            with suppress(Exception):  # a peer may refuse a sample, for its constant columns say, yet take the whole
                entrant.prepare(subject.sample(), **setting)()
        while True:
            call = entrant.prepare(subject, **setting)
            with threadpool_limits(setting["threads"] if entrant.role == "peer" else None):
                runs, output, peak_bytes = _time(call, repeats, pipe)
            score = subject.score(output)
            del call, output
            pipe.send(Trial(setting, runs, score if score is not None and math.isfinite(score) else None, peak_bytes))
            setting, repeats = pipe.recv()
    except Exception as error:
        with suppress(OSError):
            pipe.send(EntrantError(f"{type(error).__name__}: {error}"))


def _isolate(folder: Path) -> None:
    """Keep the entrant's chatter off the terminal, and put its own children where `stop` reaches them."""
    if hasattr(os, "setsid"):
        os.setsid()
        threading.Thread(target=_end_with_parent, daemon=True).start()
    warnings.simplefilter("ignore")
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


def _time(call: Callable[[], Any], repeats: int, pipe: Connection) -> tuple[list[float], Any, int | None]:
    def run(loops: int) -> tuple[float, Any]:
        start = perf_counter()
        for _ in range(loops):
            output = call()
        seconds = (perf_counter() - start) / loops
        return (output.seconds if isinstance(output, Finished) else seconds), output

    growth = machine.watch_memory()
    pipe.send(None)
    start = perf_counter()
    seconds, output = run(1)
    loops = math.ceil(SHORTEST_RUN / (perf_counter() - start))
    peak_bytes = output.peak_bytes if isinstance(output, Finished) else growth()
    pipe.send(None)

    runs = [seconds] if loops == 1 else [run(loops)[0]]
    while perf_counter() - start < (REPEAT_BUDGET if len(runs) < repeats else repeats * LEAST_PER_REPEAT):
        runs.append(run(loops)[0])
    return runs, output, peak_bytes
