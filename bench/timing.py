"""The entrant's end of a worker: warm up, time the call, and send back what it answered."""

import math
import pickle
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from . import machine, transport
from .race import Entrant, Subject, Timed

SHORTEST_RUN = 0.01  # quicker calls are looped, to stay clear of the clock's noise
LEAST_PER_REPEAT = 0.04  # quicker calls get more runs, or one slow moment could drop a winner
REPEAT_BUDGET = 1.5  # no further repeat starts after this many seconds


class EntrantError(Exception):
    """The entrant raised an exception, died, or gave a wrong answer."""


class Measured(NamedTuple):
    runs: list[float]  # seconds
    answers: list[bytes]  # pickled: each distinct one of ours, or another entrant's first
    peak_bytes: int | None


def serve(pipe: Connection, folder: Path) -> None:
    """Gets the entrant, and then one setting after another. For each it reports thrice: warm, one run over, done."""
    warnings.simplefilter("ignore")
    try:
        entrant: Entrant = pipe.recv()
        subject: Subject = pickle.loads((folder / "subject").read_bytes())
        setting, repeats = pipe.recv()
        # Which kernels we compile depends on the problem's size, so a sample would not warm them all.
        if entrant.is_ours:
            entrant.prepare(subject, **setting)()
        elif entrant.role in ("peer", "reference"):
            with suppress(Exception):  # a peer may refuse a sample, for its constant columns say, yet take the whole
                entrant.prepare(subject.sample(), **setting)()
        while True:
            call = entrant.prepare(subject, **setting)
            with threadpool_limits(setting["threads"] if entrant.role == "peer" else None):
                pipe.send(_measure(entrant, call, repeats, pipe))
            del call
            setting, repeats = pipe.recv()
    except Exception as error:
        with suppress(OSError):
            pipe.send(EntrantError(f"{type(error).__name__}: {error}"))


def _measure(entrant: Entrant, call: Callable[[], Any], repeats: int, pipe: Connection) -> Measured:
    answers: list[bytes] = []

    def run(loops: int) -> Timed:
        start = perf_counter()
        for _ in range(loops):
            output = call()
        seconds = (perf_counter() - start) / loops
        return output if isinstance(output, Timed) else Timed(output, seconds)

    def keep(timed: Timed) -> float:
        if entrant.is_ours or not answers:
            answer = transport.dumps(entrant.read(timed.answer) if entrant.read else timed.answer)
            if answer not in answers:
                answers.append(answer)
        return timed.seconds

    growth = machine.watch_memory()
    pipe.send(None)
    start = perf_counter()
    first = run(1)
    spent = perf_counter() - start
    loops = math.ceil(SHORTEST_RUN / spent)
    peak_bytes = first.peak_bytes or growth()
    pipe.send(None)

    runs = [keep(first)]
    del first
    while (
        spent < (REPEAT_BUDGET if len(runs) < repeats else (repeats - 1) * LEAST_PER_REPEAT) or loops > len(runs) == 1
    ):
        start = perf_counter()
        timed = run(loops)
        spent += perf_counter() - start
        runs.append(keep(timed))
        del timed
    return Measured(runs[loops > 1 :], answers, peak_bytes)
