"""Tells of a fit's steps: to scikit-learn's callbacks, and to the bar of a verbose fit.

The bar is our own, since scikit-learn's shows no loss and writes to standard output, where results go.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from sklearn import get_config
from sklearn.callback._callback_support import callback_management_context
from sklearn.utils.metadata_routing import process_routing
lazy from rich.console import Console
lazy from rich.progress import BarColumn, TimeElapsedColumn
lazy from rich.progress import Progress as Bar


class Progress:
    """`show` takes the steps done and the value reached. `tasks` is None unless there are callbacks."""

    def __init__(self) -> None:
        self.show: Callable[[int, float], None] = lambda done, value: None
        self.tasks: Tasks | None = None


_UNWATCHED = Progress()


@contextmanager
def reporting(
    estimator: Any, step: str, quantity: str, steps: int | None, X: Any, y: Any, **metadata: Any
) -> Iterator[Progress]:
    """Surrounds a fit that takes at most `steps`, such as epochs, each of which reaches some `quantity`."""
    if not (estimator.verbose or has_callbacks(estimator)):
        yield _UNWATCHED
        return
    progress = Progress()
    with ExitStack() as stack:
        if estimator.verbose:
            progress.show = stack.enter_context(_bar(step, quantity, steps))
        if has_callbacks(estimator):
            progress.tasks = stack.enter_context(callback_tasks(estimator, "fit", step, steps, X, y, metadata))
        yield progress


def has_callbacks(estimator: Any) -> bool:
    return "_skl_callbacks" in vars(estimator)


@contextmanager
def _bar(step: str, quantity: str, steps: int | None) -> Iterator[Callable[[int, float], None]]:
    columns = (f"{step} {{task.completed}}", BarColumn(), f"{quantity} {{task.fields[value]:.6g}}", TimeElapsedColumn())
    with Bar(*columns, console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task(step, total=steps, value=float("nan"))
        yield lambda done, value: bar.update(task, completed=done, value=value)
        bar.update(task, total=bar.tasks[0].completed)


@contextmanager
def callback_tasks(
    estimator: Any, method: str, step: str, steps: int | None, X: Any, y: Any, metadata: dict[str, Any]
) -> Iterator[Tasks]:
    given = {name: value for name, value in metadata.items() if value is not None}
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(estimator, method, **given).callback
    else:
        routed = estimator._get_manual_callback_params(given.get("sample_weight"))
    with callback_management_context(estimator):
        # A step's task begins before it is known whether there is another step, so the last one is empty.
        root = estimator._init_callback_context(method, max_subtasks=steps and steps + 1)
        tasks = Tasks(estimator, root, step, {"X": X, "y": y}, routed)
        yield tasks
        tasks.close()


class Tasks:
    """A fit as callbacks see it: one task, with a subtask for each step."""

    def __init__(self, estimator: Any, root: Any, step: str, rows: dict[str, Any], routed: Any) -> None:
        self._estimator, self._root, self._step, self._rows, self._routed = estimator, root, step, rows, routed
        self._begun = 0
        self._begin(root, None)
        self._current = self._next(None)

    def end_step(self, fitted: dict[str, Any] | None = None) -> bool:
        """Returns whether a callback asks to stop. `fitted` holds the attributes of the model so far."""
        stop = self._current is not None and self._end(self._current, fitted)
        self._current = None if stop else self._next(fitted)
        return stop

    def close(self) -> None:
        if self._current is not None:
            self._current.call_on_fit_task_end(estimator=self._estimator)
        self._end(self._root, {})

    def _next(self, fitted: dict[str, Any] | None) -> Any:
        if self._begun == self._root.max_subtasks:
            return None
        self._begun += 1
        return self._begin(self._root.subcontext(self._step), fitted)

    def _begin(self, task: Any, fitted: dict[str, Any] | None) -> Any:
        return task.call_on_fit_task_begin(**self._arguments("on_fit_task_begin", fitted))

    def _end(self, task: Any, fitted: dict[str, Any] | None) -> bool:
        return task.call_on_fit_task_end(**self._arguments("on_fit_task_end", fitted))

    def _arguments(self, hook: str, fitted: dict[str, Any] | None) -> dict[str, Any]:
        given = {"metadata": self._routed.get(hook), "reconstruction_attributes": fitted}
        return {"estimator": self._estimator, **self._rows, **given}
