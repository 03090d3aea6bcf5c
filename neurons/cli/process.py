"""What the command line may do to a process that is its own: trim the start-up, and end at once on a signal."""

import atexit
import gc
import os
import signal
import sys
from typing import Any

from .._output import discard_drafts

_SHOW_CURSOR = b"\x1b[?25h"


def is_own() -> bool:
    """Whether Python was started with these arguments, and not by a program or notebook that made them up."""
    words = sys.argv[1:]
    return sys.orig_argv[-len(words) :] == words


def take_over() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _end)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # scikit-learn and Arrow import pandas if they find it. No command or file format has a use for it.
    sys.meta_path.insert(0, _WithoutPandas())
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # which gives memory back between passes
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)  # spares a last sweep over every imported object


def _end(number: int, _: Any) -> None:
    """An exception would wait for threads, and imports and the compiler can swallow it or turn it into another.

    Dying of the signal also tells a shell to leave its loop.
    """
    try:
        discard_drafts()
        if os.isatty(2):
            os.write(2, _SHOW_CURSOR + b"\n")  # the progress display hides it
    finally:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        os._exit(128 + number)  # a container's first process outlives its own signal


class _WithoutPandas:
    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("No module named 'pandas'", name=name)
