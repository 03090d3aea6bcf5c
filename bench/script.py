"""Runs Python code as a whole new process, for the races in which start-up and memory count."""

import os
import re
import subprocess
import sys
from pathlib import Path
from time import perf_counter

from .race import Timed

# The process reports its own peak: the one from `getrusage` would include its parent's memory.
_REPORT_PEAK = """
import atexit, os, sys
if os.path.exists("/proc/self/status"):
    atexit.register(lambda: sys.stderr.write("\\n" + "".join(l for l in open("/proc/self/status") if "VmHWM" in l)))
"""
_PEAK = re.compile(r"^VmHWM:\s*(\d+) kB", re.MULTILINE)


def run_python(code: str, *arguments: str | Path, **environment: str) -> Timed:
    """The answer is what the code prints."""
    start = perf_counter()
    process = subprocess.run(
        [sys.executable, "-P", "-c", _REPORT_PEAK + code, *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        errors="replace",
    )
    seconds = perf_counter() - start
    if process.returncode:
        complaint = _PEAK.sub("", process.stderr).strip().splitlines()
        raise RuntimeError(complaint[-1] if complaint else f"exit code {process.returncode}")
    peak = _PEAK.search(process.stderr)
    return Timed(process.stdout, seconds, 1024 * int(peak[1]) if peak else None)


def run_neurons(*arguments: str | Path) -> Timed:
    return run_python("from neurons.cli import main; main()", *arguments)
