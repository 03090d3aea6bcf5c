"""From `n_jobs` to a number of threads."""

import os
from functools import cache

from joblib import cpu_count


@cache
def _quota() -> int:
    return cpu_count()  # it knows of containers' limits, but is slow


def thread_count(n_jobs: int | None) -> int:
    """Never more than the cores: the results are the same, and more threads would only wait for each other."""
    cores = min(_quota(), len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else _quota()
    if n_jobs is None:  # joblib sets this in its workers
        limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        n_jobs = int(limit) if limit.isdecimal() and int(limit) else cores
    return max(1, min(n_jobs, cores) if n_jobs > 0 else cores + 1 + n_jobs)
