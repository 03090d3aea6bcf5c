"""The rules of a race, on a worker whose entrants report their times instead of taking them."""

import math
from pathlib import Path

import pytest

from neurons.bench import machine, referee, report
from neurons.bench.race import ITERATIONS, Entrant, Race, Subject
from neurons.bench.referee import Referee, Rules
from neurons.bench.results import Trial, read_results, to_json
from neurons.bench.worker import EntrantError


class Toy(Subject):
    def __str__(self):
        return "toy"


class ScriptedWorker:
    def __init__(self, entrant, subject_file):
        self.prepare = entrant.prepare

    def trial(self, setting, limit, repeats=1):
        seconds, score = self.prepare(**setting)
        return Trial(setting, [seconds], score) if seconds <= limit else Trial(setting, [limit], finished=False)

    def stop(self):
        pass


@pytest.fixture(autouse=True)
def scripted(monkeypatch):
    monkeypatch.setattr(referee, "Worker", ScriptedWorker)
    monkeypatch.setattr(machine, "cores", lambda: 2)


def ours(seconds=1.0, score=1.0):
    return Entrant("neurons", lambda threads: (seconds, score), "ours")


def solver(name, needed, pace, best_threads=2):
    def run(threads, max_iter):
        return max_iter * pace * (1 if threads == best_threads else 1.2), 1.0 if max_iter >= needed else 2.0

    return Entrant(name, run, knob=ITERATIONS)


def race(*entrants, **rules):
    return Referee("suite", "case", Race(Toy(), entrants, 1e-4), Rules(**rules)).run()


@pytest.mark.parametrize("needed", [1, 2, 7, 13, 100, 1234])
def test_hindsight_finds_the_least_work_and_the_better_thread_count(needed):
    result = race(ours(), solver("peer", needed, 0.01, best_threads=1))
    setting = result.fastest(result.entries[1]).setting
    assert needed <= setting["max_iter"] <= needed * 1.07
    assert setting["threads"] == 1


def test_a_slow_peer_is_dropped_early_and_a_faster_one_is_not():
    result = race(ours(), solver("first", 10, 1), solver("slow", 1_000, 1), solver("fast", 19, 0.5))
    slow = result.entries[2]
    assert result.seconds(slow) == math.inf
    assert sum(trial.seconds for trial in slow.trials) < 3 * 10
    assert result.ratio == (9.5, "fast", False)


def test_when_no_peer_finishes_the_ratio_is_a_true_bound():
    result = race(ours(), solver("peer", 12, 1), limit=9)
    assert result.ratio.is_bound
    assert 4 <= result.ratio.value <= 12
    assert report.verdict(result).startswith("over ")


def test_a_loss_is_called_a_loss():
    assert report.verdict(race(ours(seconds=4), solver("peer", 1, 1))) == "0.25x LOSS"


def test_we_fail_when_a_peer_finds_a_lower_objective():
    result = race(ours(score=1.01), solver("peer", 1, 1))
    assert result.failed
    assert result.ratio is None


def test_broken_and_missing_peers_are_named_and_the_race_goes_on():
    def broken(threads):
        raise EntrantError("on fire")

    result = race(ours(), Entrant("a", broken), Entrant("b", broken, needs="no_such_module"), solver("c", 3, 1))
    assert (result.entries[1].error, result.entries[2].skipped) == ("on fire", "not installed")
    assert result.ratio.peer == "c"


def test_peers_are_chosen_by_pattern():
    result = race(ours(), solver("Snap ML", 1, 1), solver("glum", 1, 1), peers=["snap*"])
    assert [entry.name for entry in result.entries] == ["neurons", "Snap ML"]


def test_earlier_settings_spare_the_search_but_are_checked(tmp_path):
    file = Path(tmp_path, "earlier.json")
    file.write_text(to_json({}, [race(ours(), solver("fast", 10, 1), solver("slow", 100, 1))]))
    again = race(ours(), solver("fast", 10, 1), solver("slow", 100, 1), earlier=read_results(file))
    assert [trial.setting["max_iter"] for trial in again.entries[1].trials] == [10]
    assert again.entries[2].skipped == referee.SLOWER_BEFORE
    assert race(ours(), solver("fast", 14, 1), earlier=read_results(file)).ratio.value == 14
