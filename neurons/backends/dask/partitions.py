"""One value for each partition, wherever Dask's current scheduler keeps it: on a cluster or in this process."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any
from uuid import uuid4

import dask.array as da
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.sizeof import sizeof
from dask.task_spec import DataNode, Task, TaskRef
from scipy import sparse
lazy import dask.dataframe as dd

from ..._validation import thread_count

_FAN_IN = 8
_INLINE_BYTES = 1 << 20  # up to here, a copy in every task is quicker than a hop between workers


class Partitions:
    """Each item is a value, a future, or a task that has yet to run. Tasks may refer to the chunks of `sources`."""

    def __init__(
        self, items: list[Any], sources: Sequence[Any], n_jobs: int | None, shared: dict[Any, Any] | None = None
    ) -> None:
        self._items, self._sources, self._n_jobs, self._shared = items, sources, n_jobs, shared or {}

    def __len__(self) -> int:
        return len(self._items)

    def map(self, function: Callable[..., Any], *arguments: Any) -> Partitions:
        """Lazily, `function(item, *arguments)`."""
        shared = dict(self._shared)
        if len(self) * sizeof(arguments) > _INLINE_BYTES:
            nodes = [DataNode(_new_name("argument"), argument) for argument in arguments]
            shared |= {node.key: node for node in nodes}
            arguments = tuple(TaskRef(node.key) for node in nodes)
        items = [Task(None, function, item, *arguments) for item in self._items]
        return Partitions(items, self._sources, self._n_jobs, shared)

    def persist(self) -> Partitions:
        """Keeps the values where they are computed. A cluster remembers how, and remakes those that a worker loses."""
        name, tasks = self._tasks("partition")
        return Partitions(list(self._run(name, tasks, list(tasks), sync=False)), (), self._n_jobs)

    def gather(self) -> list[Any]:
        name, tasks = self._tasks("gather")
        return list(self._run(name, tasks, list(tasks)))

    def total(self, add: Callable[[Any, Any], Any]) -> Any:
        """Adds the values in a tree whose shape depends only on their number, so rounding never varies."""
        name, tasks = self._tasks("sum")
        keys = list(tasks)
        while len(keys) > _FAN_IN:
            level = _new_name("add")
            groups = [keys[first : first + _FAN_IN] for first in range(0, len(keys), _FAN_IN)]
            keys = [(level, number) for number in range(len(groups))]
            for key, group in zip(keys, groups, strict=True):
                tasks[key] = Task(key, _add_all, add, *map(TaskRef, group))
        return reduce(add, self._run(name, tasks, keys))

    def to_array(self, heights: Sequence[float], like: np.ndarray) -> da.Array:
        """The values as the chunks of a lazy array, whose rows are as those of `like`."""
        name, tasks = self._tasks("predict", *(0,) * (like.ndim - 1))
        chunks = (tuple(heights), *((side,) for side in like.shape[1:]))
        return da.Array(self._graph(name, tasks), name, chunks, meta=like)

    def to_frame(self, like: Any, divisions: tuple[Any, ...]) -> Any:
        """The values as the partitions of a lazy Series or DataFrame."""
        name, tasks = self._tasks("predict")
        graph = self._graph(name, tasks)
        return dd.from_delayed([Delayed(key, graph, layer=name) for key in tasks], like, divisions, verify_meta=False)

    @property
    def threads_each(self) -> int:
        """The threads that a task may use: more than one only where partitions are too few to occupy the cores."""
        workers = self._worker_threads
        spare = max(1, min([sum(workers) // len(self), *workers]))
        return spare if self._n_jobs is None else min(spare, thread_count(self._n_jobs))

    @cached_property
    def _client(self) -> Any:
        owner = getattr(get_scheduler(), "__self__", None)  # a cluster's scheduler is its client's `get`
        return owner if hasattr(owner, "nthreads") else None

    @cached_property
    def _worker_threads(self) -> list[int]:
        return list(self._client.nthreads().values()) if self._client else [self._local_threads()]

    def _local_threads(self) -> int:
        return thread_count(self._n_jobs or dask.config.get("num_workers", None))

    def _tasks(self, label: str, *index: int) -> tuple[str, dict[Any, Any]]:
        name = _new_name(label)
        keys = [(name, number, *index) for number in range(len(self))]
        return name, {key: Task(key, _same, item) for key, item in zip(keys, self._items, strict=True)}

    def _graph(self, name: str, tasks: dict[Any, Any]) -> HighLevelGraph:
        return HighLevelGraph.from_collections(name, self._shared | tasks, dependencies=self._sources)

    def _run(self, name: str, tasks: dict[Any, Any], keys: list[Any], sync: bool = True) -> Any:
        """Each kind of scheduler ignores the other's keyword."""
        get = get_scheduler() or dask.threaded.get
        # Dask advises scattering large arguments, but what is scattered is lost with its worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": 1 << 62}):
            return get(self._graph(name, tasks), keys, sync=sync, num_workers=self._local_threads())


def aligned(value: Any) -> Any:
    """Arrays that come over the wire or back from disk may lie at odd addresses, which the core refuses."""
    if isinstance(value, np.ndarray):
        return value if value.flags.aligned else value.copy()
    if isinstance(value, dict):
        return {name: aligned(part) for name, part in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(aligned, value))
    if sparse.issparse(value):
        vars(value).update(aligned(vars(value)))
    return value


def _new_name(label: str) -> str:
    return f"neurons_{label}-{uuid4().hex}"


def _same(value: Any) -> Any:
    return value


def _add_all(add: Callable[[Any, Any], Any], *values: Any) -> Any:
    return reduce(add, values)
