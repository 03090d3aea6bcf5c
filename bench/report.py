"""The tables on the terminal. Every cell is `Text`, so that no name or message is read as markup."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .results import Entry, Result, Trial


def duration(seconds: float) -> str:
    unit, size = next((pair for pair in (("s", 1.0), ("ms", 1e-3)) if seconds >= 0.9995 * pair[1]), ("µs", 1e-6))
    return f"{seconds / size:.3g} {unit}" if seconds < 999 else f"{seconds:.0f} s"


def verdict(result: Result) -> str:
    if result.failed:
        return "FAILED"
    if not (ratio := result.ratio):
        return "no peer"
    return f"{ratio} {'win' if ratio.value >= 1 else 'undecided' if ratio.is_bound else 'LOSS'}"


def print_machine(console: Console, machine: dict[str, Any]) -> None:
    memory = machine["memory_bytes"] and f"{machine['memory_bytes'] / 2**30:.0f} GiB"
    hardware = machine["cpu"], machine["vectors"], f"{machine['cores']} cores", memory, machine["system"]
    console.print(Text(", ".join(filter(None, hardware)), "bold"))
    console.print(Text(", ".join(f"{name} {version}" for name, version in machine["versions"].items()), "dim"))
    if peers := machine["peer_versions"]:
        console.print(Text("Peers: " + ", ".join(f"{name} {version}" for name, version in peers.items()), "dim"))


def print_race(console: Console, result: Result) -> None:
    console.print(Text.assemble("\n", (f"{result.suite} {result.case}", "bold"), f"  {result.subject}"))
    table = _table("Entrant", "Time", "Spread", "/ ours", "Memory", result.measure.capitalize(), "Setting")
    skipped, errors = defaultdict(list), []
    for entry in result.entries:
        if entry.skipped:
            skipped[entry.skipped].append(entry.name)
        elif entry.role not in ("prover", "witness"):
            table.add_row(*map(Text, _row(result, entry)), style="bold" if entry.role == "ours" else None)
        if entry.error:
            errors.append(f"{entry.name} failed: {entry.error}")
    if table.rows:
        console.print(table)
    for line in _checks(result):
        console.print(Text(line, "dim"))
    for reason, names in skipped.items():
        console.print(Text(f"Skipped, {reason}: {', '.join(names)}", "dim"))
    for error in errors:
        console.print(Text(error, "red"))


def _checks(result: Result) -> Iterator[str]:
    if result.goal and result.best_score is not None:
        best = " at every value" if isinstance(result.best_score, list) else f", {result.best_score:.8g}"
        evidence = f". Against {result.evidence.source}: {result.doubt:.1e}" if result.evidence else ""
        yield f"Goal: within {result.goal.tolerance:.2g} of the best{best}{evidence}"
    for against, deviation in result.deviations.items():
        yield f"Checked: {deviation:.2g} from {against}"


def print_summary(console: Console, results: list[Result]) -> None:
    table = _table("Case", "Ours", "Fastest peer", "Ratio")
    for suite, group in dict.fromkeys((result.suite, result.group) for result in results):
        members = [result for result in results if (result.suite, result.group) == (suite, group)]
        for result in members:
            ours = result.ours and result.fastest(result.ours)
            cells = result.title, duration(ours.seconds) if ours else "", result.ratio.peer if result.ratio else ""
            table.add_row(*map(Text, (*cells, verdict(result))))
        if len(ratios := [result.ratio for result in members if result.ratio]) > 1:
            mean = "over " * any(r.is_bound for r in ratios) + f"{geometric_mean(r.value for r in ratios):.3g}x"
            table.add_row(f"{suite}, geometric mean of {len(ratios)} {group}".strip(), "", "", mean, style="bold")
    console.print()
    console.print(table)


def _table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        is_text = heading in ("Entrant", "Setting", "Case", "Fastest peer")
        table.add_column(heading, justify="left" if is_text else "right", overflow="fold")
    return table


def _row(result: Result, entry: Entry) -> list[str]:
    ours = result.ours and result.fastest(result.ours)

    def times(seconds: float) -> str:
        return f"{seconds / ours.seconds:.3g}" if ours else ""

    if trial := result.fastest(entry):
        runs = [
            run for other in entry.trials if other.setting == trial.setting and other.finished for run in other.runs
        ]
        spread = f"{max(runs) / min(runs) - 1:.0%}" if len(runs) > 1 else "1 run"
        memory = "" if trial.peak_bytes is None else f"{trial.peak_bytes / 1e6:,.0f} MB"
        figures = [duration(trial.seconds), spread, times(trial.seconds), memory]
        return [entry.name, *figures, _score(result, trial), _setting(entry, trial)]
    if not entry.trials:
        return [entry.name, "failed"]
    bound, closest = result.lower_bound(entry), min(entry.trials, key=result.excess)
    note = "short of the goal" if closest.finished else "stopped"
    return [
        entry.name,
        f"> {duration(bound)}",
        "",
        (ours and f"> {times(bound)}") or "",
        "",
        _score(result, closest),
        note,
    ]


def _score(result: Result, trial: Trial) -> str:
    if trial.score is None:
        return ""
    return f"+{result.excess(trial):.1e}" if result.goal else f"{trial.score:.5g}"


def _setting(entry: Entry, trial: Trial) -> str:
    return " ".join(f"{name}={value:g}" for name, value in trial.setting.items()) if entry.role == "peer" else ""
