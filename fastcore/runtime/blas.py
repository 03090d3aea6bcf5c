"""Keeps BLAS from starting threads of its own while ours call it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

from . import register_at_fork

_lock = threading.Lock()
_users = 0
_earlier: list[int] = []


def _start_child() -> None:
    """The fits that held the limit were left behind in the parent."""
    global _users
    if _users:
        _users = 0
        _set_limits(_earlier)
    _lock.release()


register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_start_child)


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_limits(limits: list[int]) -> None:
    # threadpoolctl ignores every thread but the first to set OpenBLAS's limit, unless that one's claim is cleared.
    OpenBLASController.clear_controlling_thread(force=True)
    for library, limit in zip(_libraries(), limits, strict=True):
        library.set_num_threads(limit)
    OpenBLASController.clear_controlling_thread()


@contextmanager
def serial_blas() -> Iterator[None]:
    """BLAS's limit is process-wide, so it is counted: the last fit to leave restores it."""
    global _users
    with _lock:
        if not _users:
            _earlier[:] = [library.get_num_threads() for library in _libraries()]
            _set_limits([1] * len(_earlier))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _set_limits(_earlier)
