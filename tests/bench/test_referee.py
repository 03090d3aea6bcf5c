"""The rules of a race, on a worker whose entrants report their times instead of taking them."""

import math
import pickle
from pathlib import Path

import pytest

from neurons.bench import machine, referee, report
from neurons.bench.race import ITERATIONS, Audit, Entrant, Goal, Race, Subject
from neurons.bench.referee import Referee, Rules
from neurons.bench.results import read_results, to_json
from neurons.bench.timing import EntrantError, Measured

GOAL = Goal(1e-4, slack=1e-5)


class Toy(Subject):
    """An answer is its own score."""

    def __init__(self, bound=None):
        self.bound = bound

    def score(self, answer):
        return answer

    def lower_bound(self, answer):
        return self.bound

    def __str__(self):
        return "toy"


class ScriptedWorker:
    def __init__(self, entrant, folder, python):
        self.prepare = entrant.prepare

    def measure(self, setting, limit, repeats=1):
        seconds, *answers = self.prepare(**setting)
        return Measured([seconds], list(map(pickle.dumps, answers)), None) if seconds <= limit else None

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


def tight(role, score=1.0):
    return Entrant(role, lambda threads: (1.0, score), role)


def race(*entrants, **rules):
    return Referee("suite", "case", Race(Toy(), [*entrants, tight("witness")], GOAL), Rules(**rules)).run()


def judged(*entrants, bound=None, goal=GOAL, audits=()):
    return Referee("suite", "case", Race(Toy(bound), entrants, goal, audits), Rules()).run()


def assert_no_time(result, reason):
    assert result.failed
    assert result.ratio is None
    assert reason in result.ours.error
    assert not result.ours.trials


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


def test_we_get_no_time_when_a_peer_finds_a_lower_objective():
    assert_no_time(race(ours(score=1.01), solver("peer", 1, 1)), "wrong answer")


def test_a_race_cannot_be_declared_without_a_check():
    with pytest.raises(TypeError, match="check our answer"):
        Race(Toy(), [ours()])


def test_our_own_tight_fit_counts_only_as_far_as_a_bound_proves_it():
    assert_no_time(judged(ours()), "unchecked")
    assert_no_time(judged(tight("prover"), ours()), "unchecked")
    assert_no_time(judged(tight("prover"), ours(), bound=0.999), "unchecked")
    proved = judged(tight("prover"), tight("witness"), ours(), bound=1 - 1e-6)
    assert not proved.failed
    assert [entry.name for entry in proved.entries] == ["prover", "neurons"]


def test_a_witness_confirms_an_optimum_only_by_reaching_it():
    assert not judged(tight("prover"), tight("witness"), ours(), bound=0.5).failed
    assert_no_time(judged(tight("witness", 1.5), ours()), "unchecked")
    assert not judged(tight("witness", 1.5), ours(), goal=Goal(0.01)).failed


@pytest.mark.parametrize("bad", [1.01, math.nan, math.inf])
def test_one_wrong_run_among_several_is_enough(bad):
    unsteady = Entrant("neurons", lambda threads: (1.0, 1.0, bad, 1.0), "ours")
    assert_no_time(judged(tight("witness"), unsteady), "wrong answer")
    audit = Audit("one", lambda answer: abs(answer - 1), 1e-9)
    assert_no_time(judged(unsteady, goal=None, audits=[audit]), "wrong answer")
    assert judged(ours(), goal=None, audits=[audit]).deviations == {"one": 0}


def test_an_audit_that_breaks_passes_nothing():
    assert_no_time(judged(ours(), goal=None, audits=[Audit("x", lambda answer: 1 / 0, 1)]), "ZeroDivisionError")


def test_a_variant_of_ours_is_checked_too():
    assert judged(tight("witness"), ours(), tight("variant", 1.01)).failed


def test_a_path_is_judged_at_every_value_that_it_gives():
    witness = tight("witness", [1.0, 2.0, 3.0])
    assert_no_time(judged(witness, ours(score=[0.99999999, 2.001, 3.0])), "5.0e-04")
    assert_no_time(judged(witness, ours(score=[1.0, math.nan, 3.0])), "wrong answer")
    assert_no_time(judged(witness, ours(score=[None, None, None])), "wrong answer")
    assert not judged(witness, ours(score=[None, 2.0001, None])).failed


def test_broken_and_missing_peers_are_named_and_the_race_goes_on():
    def broken(threads):
        raise EntrantError("on fire")

    result = race(ours(), Entrant("a", broken), Entrant("b", broken, needs="no_such_module"), solver("c", 3, 1))
    assert (result.entries[1].error, result.entries[2].skipped) == ("on fire", "not installed")
    assert result.ratio.peer == "c"


def test_peers_are_chosen_by_pattern():
    result = race(ours(), solver("Snap ML", 1, 1), solver("glum", 1, 1), peers=["snap*"])
    assert [entry.name for entry in result.entries] == ["neurons", "Snap ML", "witness"]


def test_earlier_settings_spare_the_search_but_are_checked(tmp_path):
    file = Path(tmp_path, "earlier.json")
    file.write_text(to_json({}, [race(ours(), solver("fast", 10, 1), solver("slow", 100, 1))]))
    again = race(ours(), solver("fast", 10, 1), solver("slow", 100, 1), earlier=read_results(file))
    assert [trial.setting["max_iter"] for trial in again.entries[1].trials] == [10]
    assert again.confirmed
    assert "witness" not in [entry.name for entry in again.entries]
    assert again.entries[2].skipped == referee.SLOWER_BEFORE
    assert race(ours(), solver("fast", 14, 1), earlier=read_results(file)).ratio.value == 14
