import fnmatch
import io
import json
import pickle
import signal
import socket

import numpy as np
import pytest
from click.testing import CliRunner
from rich.console import Console

from neurons.bench import cli, datasets, plots, report, suites
from neurons.bench.cli import bench
from neurons.bench.race import Goal
from neurons.bench.results import Entry, Result, Trial


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setenv("PYTHONWARNINGS", "ignore:resource_tracker:UserWarning")
    return lambda *arguments: CliRunner().invoke(bench, [str(argument) for argument in arguments])


def test_a_race_on_the_users_file_from_end_to_end(run, tmp_path, downloads):
    rng = np.random.default_rng(0)
    rows = [f"{rng.normal() + index % 2:.3f},{'ab'[index % 3 > 0]},{'ny'[index % 2]}" for index in range(200)]
    (tmp_path / "mine.csv").write_text("\n".join(["size,kind,sold", *rows]))
    picture = tmp_path / "sheet.png"
    outcome = run("optimum", "--data", tmp_path / "mine.csv", "--peer", "*cholesky", "--json", "--plot", picture)
    assert outcome.exit_code == 0, outcome.stderr
    figures = json.loads(outcome.stdout)
    (result,) = figures["results"]
    assert result["ratio"]["peer"] == "scikit-learn newton-cholesky"
    assert not any(entry["error"] for entry in result["entries"])
    assert "numba" in figures["machine"]["versions"]
    assert "mine.csv: 200 ×" in outcome.stderr
    assert picture.read_bytes().startswith(b"\x89PNG")
    assert not downloads


@pytest.mark.parametrize("name", suites.NAMES)
def test_every_case_builds_a_race_that_can_be_sent_to_a_worker(name, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "QUICK_ROWS", 800)
    suite, data = suites.load(name), datasets.Data(tmp_path, quick=True)
    for pattern in (*getattr(suite, "QUICK", ()), *getattr(suite, "TOUR", ())):
        assert fnmatch.filter(suite.CASES, pattern)
    for build in suite.CASES.values():
        race = build(data)
        entrants = pickle.loads(pickle.dumps(race.entrants))
        assert [entrant.role for entrant in entrants].count("ours") == 1
        assert len({entrant.name for entrant in entrants}) == len(entrants)
        assert not race.goal or {"prover", "witness"} & {entrant.role for entrant in entrants}
        assert str(race.subject.sample())


# The entrant holds a connection to the test for as long as its process lives.
ENDLESS_RACE = """
    from neurons.bench.cli import bench
    from neurons.bench.race import Entrant, Goal, Race, Subject
    from neurons.bench.suites import optimum

    class Endless:
        def __reduce__(self):
            return exec, ("import socket, time; s = socket.socket(socket.AF_UNIX); s.connect('door'); time.sleep(60)",)

    class Input(Subject):
        def __reduce__(self):
            return Subject, (), {"endless": Endless()}

    optimum.CASES = {"endless": lambda data: Race(Input(), [Entrant("neurons", print, "ours")], Goal(0))}
    bench(["optimum"])
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_worker_behind(number, python, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    temporary = tmp_path_factory.mktemp("t")
    with socket.socket(socket.AF_UNIX) as door:
        door.bind("door")
        door.listen()
        door.settimeout(60)
        process = python(ENDLESS_RACE, TMPDIR=temporary)
        with door.accept()[0] as worker:
            assert list(temporary.glob("neurons-bench-*"))
            process.send_signal(number)
            worker.settimeout(30)
            assert worker.recv(1) == b""
    if number == signal.SIGTERM:
        assert process.wait(30) == 128 + number
        assert not list(temporary.iterdir())


def test_the_bare_command_is_a_tour_that_keeps_to_its_time_and_prices_the_rest(run, monkeypatch):
    tour, everything = (run("--list", *more).stdout.splitlines() for more in ([], ["--case", "*"]))
    assert "optimum cancer" in tour
    assert len(tour) < 30 < len(everything)
    monkeypatch.setattr(cli, "TOUR_SECONDS", -1)
    said = " ".join(run("--offline").stdout.split())
    assert f"{len(tour)} cases are left out" in said
    assert all(f"{suite} {minutes}" in said for suite, minutes in suites.MINUTES.items())


def test_it_runs_where_all_imports_are_lazy(python, output):
    program = "from neurons.bench.cli import bench; bench(['optimum', '--quick', '--peer', '*cholesky'])"
    assert "a duality gap" in output(python(program, PYTHON_LAZY_IMPORTS="all"))


def test_lists_the_chosen_cases(run):
    assert run("optimum", "--case", "IMDB*", "--list").stdout.splitlines() == ["optimum imdb", "optimum imdb-l1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["optimum", "--case", "nope"], "No case matches 'nope'"),
        (["--quick", "--plot", "missing/sheet.png"], "There is no folder missing"),
        (["--quick", "--plot", "sheet.doc"], "must end in"),
        (["--quick", "--target", "y"], "--data, which is missing"),
        (["--quick", "--settings", __file__], "is not the output of"),
        (["--quick", "--peer-python", "/bin/ls"], "does not run as Python"),
        (["start-up", "--data", __file__], "can't run on --data"),
    ],
)
def test_a_mistake_is_refused_before_any_race(run, arguments, message):
    outcome = run(*arguments)
    assert outcome.exit_code == 2
    assert message in outcome.stderr


def test_names_and_messages_stay_text(tmp_path):
    name = r"[/bold] $\oops{$"
    trials = [Trial({"threads": 1}, [1.0], score=0.5)]
    entries = [Entry("neurons", "ours", True, trials), Entry(name, "peer", True, trials, error=name)]
    result = Result("optimum", name, name, "objective", Goal(1e-4), 0.5, entries)
    console = Console(file=io.StringIO(), width=200)
    report.print_race(console, result)
    report.print_summary(console, [result])
    assert console.file.getvalue().count(name) == 7
    plots.save_sheet([result], tmp_path / "sheet.png")  # as a formula, the name would raise
    assert (tmp_path / "sheet.png").stat().st_size
