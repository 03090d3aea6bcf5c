"""Keeps BLAS from starting threads of its own while ours call it.

The limit of MKL, and of OpenBLAS on OpenMP, holds for the calling thread. Any other holds for the process.
"""

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

from . import register_at_fork
from .threadpool import limit_workers

_lock = threading.Lock()
_users = 0
_earlier: list[int] = []


def _start_child() -> None:
    """The fits that held the limit were left behind in the parent."""
    global _users
    if _users:
        _users = 0
        _set_process_limits(_earlier)
    _lock.release()


register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_start_child)


@cache
def _libraries() -> tuple[list[Any], list[Any]]:
    """Those whose limit is the process's, and those whose limit is a thread's."""
    import_module("scipy.linalg")  # only loaded libraries are found
    shared, local = [], []
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        on_openmp = library.internal_api == "openblas" and library.threading_layer == "openmp"
        if library.internal_api == "mkl" or (on_openmp and sys.platform != "win32"):
            set_limit = getattr(library.dynlib, "omp_set_num_threads" if on_openmp else "MKL_Set_Num_Threads_Local")
            limit_workers(ctypes.cast(set_limit, ctypes.c_void_p).value or 0)
            local.append(library)
        else:
            shared.append(library)
    return shared, local


def _set_process_limits(limits: list[int]) -> None:
    # threadpoolctl ignores every thread but the first to set OpenBLAS's limit, unless that one's claim is cleared.
    OpenBLASController.clear_controlling_thread(force=True)
    for library, limit in zip(_libraries()[0], limits, strict=True):
        library.set_num_threads(limit)
    OpenBLASController.clear_controlling_thread()


def _limit_this_thread(library: Any) -> int:
    """Returns what restores the limit. For MKL that may be 0, which follows the process's."""
    earlier, answer = library.get_num_threads(), library.set_num_threads(1)
    return answer if library.internal_api == "mkl" else earlier


@contextmanager
def serial_blas() -> Iterator[None]:
    """The process's limits are counted: the last fit to leave restores them."""
    global _users
    with _lock:
        shared, local = _libraries()
        if not _users:
            _earlier[:] = [library.get_num_threads() for library in shared]
            _set_process_limits([1] * len(shared))
        _users += 1
    own = [_limit_this_thread(library) for library in local]
    try:
        yield
    finally:
        for library, limit in reversed(list(zip(local, own, strict=True))):  # two may share one OpenMP
            library.set_num_threads(limit)
        with _lock:
            _users -= 1
            if not _users:
                _set_process_limits(_earlier)
