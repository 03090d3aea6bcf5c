"""The command line: a thin skin on `neurons.tabular`. Commands import their libraries only when they run."""

import sys
import warnings
from typing import Any

import click

from ..errors import printable
from . import process
from .commands import evaluate, export, inspect, predict, train


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, "bench"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name == "bench":
            from neurons.bench.cli import bench

            return bench
        return super().get_command(ctx, cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        """Turns mistakes and warnings into short messages."""
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {printable(str(message))}", err=True)
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # click ends quietly
            except OSError as error:
                message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
            except MemoryError:
                message = "There is not enough memory for a model of this size."
            except (ValueError, ArithmeticError) as error:
                message = str(error)
        raise click.ClickException(printable(message))


@click.group(
    cls=_Commands,
    commands=[train, predict, evaluate, inspect, export],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="fastneurons")
def cli() -> None:
    """Fast, trustworthy linear classifiers.

    \b
    Example:
      neurons train flowers.csv --target species --output flowers.model
      neurons predict flowers.model new.csv
    """


def main() -> None:
    """The entry point. From Python, call `cli(words, standalone_mode=False)`."""
    if sys.argv[1:2] and sys.argv[1] in cli.commands and process.is_own():
        process.take_over()
    cli()
