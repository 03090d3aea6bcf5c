"""The hardware and the software that a run was measured on."""

import ctypes
import platform
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import joblib

from . import installed


def cores() -> int:
    return joblib.cpu_count()


def describe(peer_python: Path | None = None) -> dict[str, Any]:
    flags = (_field("cpuinfo", "flags") or _field("cpuinfo", "Features") or "").split()
    return {
        "cpu": _field("cpuinfo", "model name") or platform.processor() or platform.machine(),
        "vectors": next((name for name in ("avx512f", "avx2", "sve", "asimd") if name in flags), None),
        "cores": cores(),
        "memory_bytes": _bytes("meminfo", "MemTotal"),
        "system": f"{platform.system()} {platform.machine()}",
        "versions": installed.versions(),
        "peer_versions": peer_python and installed.versions(peer_python),
    }


def watch_memory() -> Callable[[], int | None]:
    """Return a function that gives this process's peak memory above its present use. Only Linux can tell."""
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)  # memory that a warm-up freed would be reused unseen
    try:
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    except OSError:
        return lambda: None
    before = _bytes("self/status", "VmRSS") or 0
    return lambda: max(0, (_bytes("self/status", "VmHWM") or 0) - before)


def _field(file: str, name: str) -> str | None:
    with suppress(OSError):
        if match := re.search(rf"^{name}\s*:\s*(.*)", Path("/proc", file).read_text(), re.MULTILINE):
            return match[1]
    return None


def _bytes(file: str, name: str) -> int | None:
    kibibytes = _field(file, name)
    return 1024 * int(kibibytes.split()[0]) if kibibytes else None
