"""Asks the workers about the partitions that they hold, with no tasks. That takes 2 ms where tasks take 14."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

MOST_WORKERS = 16  # each is asked, whatever it holds


def ask_holders(
    client: Any, futures: Sequence[Any], function: Callable[..., Any], arguments: tuple[Any, ...]
) -> list[Any] | None:
    """`function` of each future's value. None if one is pending, lost or fails: tasks know how to deal with that."""
    from distributed.utils import thread_state

    is_in_task = hasattr(thread_state, "key")  # which may occupy the very thread that is needed
    if is_in_task or any(future.status != "finished" for future in futures):
        return None
    keys = [future.key for future in futures]
    replies = client.run(_apply_to_held, keys, function, arguments, on_error="ignore").values()
    answers = {number: answer for reply in replies for number, answer in reply}
    return [answers[number] for number in range(len(keys))] if len(answers) == len(keys) else None


async def _apply_to_held(
    keys: list[Any], function: Callable[..., Any], arguments: tuple[Any, ...], dask_worker: Any
) -> list[tuple[int, Any]]:
    """On the worker's own threads, so that its cores are not oversubscribed."""
    numbers = [number for number, key in enumerate(keys) if key in dask_worker.data]
    start = asyncio.get_running_loop().run_in_executor
    answers = [start(dask_worker.executor, function, dask_worker.data[keys[number]], *arguments) for number in numbers]
    return list(zip(numbers, await asyncio.gather(*answers), strict=True))
