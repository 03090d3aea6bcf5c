"""The `neurons bench` command. It imports the scientific libraries only once it runs."""

import math
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import TYPE_CHECKING, Any

import click

from . import suites

if TYPE_CHECKING:
    from rich.console import Console

    from .datasets import Data
    from .referee import Rules
    from .results import Result

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)
PICTURES = ("", ".png", ".svg", ".pdf")
TOUR_SECONDS = 360  # no case of the tour starts later than this: with every peer, one can take minutes
TOUR_LIMIT = 10.0  # seconds for one run of a peer
COSTS = "Whole suites, in rough minutes on two cores: " + ", ".join(f"{n} {m}" for n, m in suites.MINUTES.items()) + "."

Plan = list[tuple[str, str, suites.Case]]


@click.command(short_help="Race neurons against other libraries.", epilog=COSTS)
@click.argument("names", metavar="[SUITE]...", nargs=-1, type=click.Choice(suites.NAMES))
@click.option("--case", "cases", multiple=True, metavar="PATTERN", help="Run only these cases, such as 'imdb*'.")
@click.option("--peer", "peers", multiple=True, metavar="PATTERN", help="Race only these peers, such as 'scikit*'.")
@click.option("--no-peers", is_flag=True, help="Time neurons alone.")
@click.option("--peer-python", type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path),
              help="Run the peers that this Python lacks under another one.")  # fmt: skip
@click.option("--list", "list_only", is_flag=True, help="List the cases and run nothing.")
@click.option("--quick", is_flag=True, help="A few small cases, with no network and no optional peer.")
@click.option("--data", "own_file", type=FILE, help="Race on your own file.")
@click.option("--target", metavar="COLUMN", help="The label column of --data.  [default: the last]")
@click.option("--data-dir", "folders", type=FOLDER, multiple=True, help="Take data sets from here; never download.")
@click.option("--offline", is_flag=True, help="Never download.")
@click.option("--settings", type=FILE, multiple=True, help="Reuse the peers' settings in an earlier --json output.")
@click.option("--limit", type=click.FloatRange(0, 1e6, min_open=True), metavar="SECONDS",
              help="Stop any run of a peer after this long.  [default: 60; tour: 10]")  # fmt: skip
@click.option("--patience", type=click.FloatRange(1), default=1.5, show_default=True,
              help="Drop a peer at this multiple of the fastest peer's time.")  # fmt: skip
@click.option("--repeats", type=click.IntRange(1), help="Timed runs, if they are short.  [default: 5; quick: 2]")
@click.option("--json", "as_json", is_flag=True, help="Print the raw figures; the tables go to standard error.")
@click.option("--plot", type=OUTPUT, help="Draw the ratios, and objective against time, in this picture.")
def bench(names: tuple[str, ...], as_json: bool, plot: Path | None, **options: Any) -> None:
    """Race neurons against the libraries that are installed.

    With no suite and no --case, it runs a tour of chosen cases, which ends within ten minutes.

    \b
    Examples:
      neurons bench --quick
      neurons bench optimum --case 'covtype*' --plot optimum.png
      neurons bench epochs optimum --data mine.csv --json > mine.json
    """
    # Where set, these keep OpenBLAS, and so the peers, from the kernels that suit the CPU.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    # The tracker frees the semaphores of a peer that was stopped, and need not say so.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker:UserWarning")
    from rich.console import Console
    from rich.text import Text

    from . import machine, report
    from .datasets import Data
    from .results import to_json

    _check(plot, options)
    own = options["own_file"] is not None
    tour = not (names or options["cases"] or options["quick"] or own)
    selection = "TOUR" if tour else "QUICK" if options["quick"] and not own else None
    plan = _plan(names or suites.NAMES, options["cases"], selection, own)
    if options["list_only"]:
        click.echo("\n".join(f"{suite} {case}" for suite, case, _ in plan))
        return

    console = Console(stderr=as_json)
    if not console.is_terminal:
        console.width = 120
    rules, hardware = _rules(options, tour), machine.describe(options["peer_python"])
    results: list[Result] = []
    report.print_machine(console, hardware)
    try:
        with _unwinding_on_signals(), TemporaryDirectory(prefix="neurons-bench-") as scratch:
            data = Data(
                Path(scratch),
                options["folders"],
                download=not (options["offline"] or options["quick"] or options["folders"]),
                quick=options["quick"],
                own_file=options["own_file"],
                own_target=options["target"],
                notify=lambda message: console.print(Text(message, "yellow")),
            )
            for result in _run(plan, data, rules, console, TOUR_SECONDS if tour else math.inf):
                results.append(result)
                report.print_race(console, result)
    finally:  # what was measured outlives Ctrl-C
        if results:
            report.print_summary(console, results)
        if tour:
            console.print(Text(f"\nThis was a tour. Name a suite to run all of it. {COSTS}"))
        if results and as_json:
            click.echo(to_json(hardware, results))
    if not results:
        raise click.ClickException("None of the chosen cases applies to this kind of file.")
    if plot:
        from .plots import save_sheet

        save_sheet(results, plot)
    if rules.peers and all(
        entry.role in ("ours", "prover", "witness") for result in results for entry in result.entries
    ):
        raise click.UsageError(f"No peer in these cases matches {', '.join(rules.peers)}.")
    if failures := [result.title for result in results if result.failed]:
        raise click.ClickException(f"neurons failed or gave a wrong answer in: {', '.join(failures)}")


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Makes SIGTERM and SIGHUP stop the workers and remove the temporary folders, as Ctrl-C does."""
    numbers = [signal.Signals[name] for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) is signal.SIG_DFL]  # not under nohup

    def handle_all(handler: Any) -> None:
        for number in numbers:
            signal.signal(number, handler)

    def unwind(number: int, _: Any) -> None:
        handle_all(signal.SIG_IGN)  # a second signal would cut the cleaning short
        raise SystemExit(128 + number)

    handle_all(unwind)
    try:
        yield
    finally:
        handle_all(signal.SIG_DFL)


def _check(plot: Path | None, options: dict[str, Any]) -> None:
    """Refuse now what would otherwise fail after the races."""
    if plot and not plot.parent.is_dir():
        raise click.BadParameter(f"There is no folder {plot.parent}.", param_hint="--plot")
    if plot and plot.suffix.lower() not in PICTURES:
        raise click.BadParameter(f"{plot.name} must end in one of {' '.join(PICTURES[1:])}", param_hint="--plot")
    if (
        plot
        and plot.exists()
        and any(file and plot.samefile(file) for file in (options["own_file"], *options["settings"]))
    ):
        raise click.BadParameter(f"{plot} is also an input.", param_hint="--plot")
    if options["target"] and not options["own_file"]:
        raise click.UsageError("--target names a column of --data, which is missing.")
    if options["peers"] and options["no_peers"]:
        raise click.UsageError("Give --peer or --no-peers, not both.")
    if options["peer_python"]:
        from .installed import check_interpreter

        if os.name != "posix":
            raise click.UsageError("--peer-python does not work on Windows.")
        options["peer_python"] = options["peer_python"].absolute()  # not resolved: the link marks its environment
        try:
            check_interpreter(options["peer_python"])
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint="--peer-python") from error


def _plan(names: Sequence[str], patterns: Sequence[str], selection: str | None, own: bool) -> Plan:
    from .referee import matches

    plan: Plan = []
    for name in dict.fromkeys(names):
        suite = suites.load(name)
        wanted = patterns or (getattr(suite, selection, ()) if selection else ["*"])
        cases = getattr(suite, "OWN_CASES", {}) if own else suite.CASES
        plan += [(name, case, build) for case, build in cases.items() if matches(case, wanted)]
    for pattern in patterns:
        if not any(matches(case, [pattern]) for _, case, _ in plan):
            raise click.BadParameter(f"No case matches {pattern!r}; --list shows them.", param_hint="--case")
    if not plan:
        raise click.UsageError(f"{', '.join(names)} can't run on --data.")
    return plan


def _rules(options: dict[str, Any], tour: bool) -> "Rules":
    from .referee import Rules
    from .results import read_results

    try:
        earlier = [result for file in options["settings"] for result in read_results(file)]
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--settings") from error
    return Rules(
        limit=options["limit"] or (TOUR_LIMIT if tour else Rules.limit),
        patience=options["patience"],
        repeats=options["repeats"] or (2 if options["quick"] else 5),
        peers=() if options["no_peers"] else options["peers"] or None,
        extras=not options["quick"] or bool(options["peers"]),
        earlier=earlier,
        peer_python=options["peer_python"],
    )


def _run(plan: Plan, data: "Data", rules: "Rules", console: "Console", seconds: float) -> Iterator["Result"]:
    from rich.text import Text

    from .referee import Referee

    deadline = monotonic() + seconds
    for place, (suite, case, build) in enumerate(plan):
        if monotonic() > deadline:
            console.print(Text(f"Out of time: {len(plan) - place} cases are left out.", "yellow"))
            return
        # A slow spinner: drawing it takes time from the entrant.
        with console.status(Text(f"{suite} {case}"), refresh_per_second=1) as status:
            try:
                race = build(data)
                result = race and Referee(suite, case, race, rules).run(lambda news: status.update(Text(news)))
            except (OSError, ValueError) as error:
                raise click.ClickException(f"{suite} {case}: {error}") from error
        if result:
            yield result
