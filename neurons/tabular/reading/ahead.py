"""Work on runs of rows that releases the GIL, spread over the cores."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any

import pyarrow as pa

MAX_THREADS = 4  # which outrun whatever takes their results


def map_ahead[Result](function: Callable[[Any], Result], items: Iterable[Any]) -> Iterator[Result]:
    """`map` on several threads, with only a few items in memory. A lone item is not worth a thread."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2:
        yield from map(function, first)
        return
    items, first = chain(iter(first), items), []
    threads = min(pa.cpu_count(), MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, items, buffersize=threads)
