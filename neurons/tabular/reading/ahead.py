"""Work on runs of rows that releases the GIL, spread over the cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import pyarrow as pa

MAX_THREADS = 4  # which outrun whatever takes their results

Result = TypeVar("Result")


def map_ahead(function: Callable[[Any], Result], items: Iterable[Any]) -> Iterator[Result]:
    """`map` on several threads, with only a few items in memory."""
    threads = min(pa.cpu_count(), MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from map(Future.result, pending)
