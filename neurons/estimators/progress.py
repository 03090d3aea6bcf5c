"""The progress bar of a verbose fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(verbose: int, unit: str, quantity: str, total: int | None) -> Iterator[Callable[[int, float], None]]:
    """Gives a function to call with the steps done and the value reached. It draws on standard error."""
    if not verbose:
        yield lambda done, value: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = (f"{unit} {{task.completed}}", BarColumn(), f"{quantity} {{task.fields[value]:.6g}}", TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task(unit, total=total, value=float("nan"))
        yield lambda done, value: bar.update(task, completed=done, value=value)
        bar.update(task, total=bar.tasks[0].completed)
