"""Real processes. Each entrant is a line of Python, as a function of this file could not be imported there."""

import sys

import joblib
import pytest

from neurons.bench.race import Entrant, Subject
from neurons.bench.script import run_python
from neurons.bench.worker import EntrantError, Worker


class Code:
    """Unpickles as the value of an expression."""

    def __init__(self, source):
        self.source = source

    def __reduce__(self):
        return eval, (self.source, {})


@pytest.fixture
def start(tmp_path):
    workers = []

    def start(expression):
        joblib.dump(Subject(), tmp_path / "subject")
        prepare = Code(f"lambda subject, threads, size=0: lambda: {expression}")
        workers.append(Worker(Entrant("peer", prepare), tmp_path / "subject"))
        return workers[-1]

    yield start
    for worker in workers:
        worker.stop()


def test_a_run_over_the_limit_is_stopped_and_the_worker_recovers(start):
    worker = start("__import__('time').sleep(size)")
    assert len(worker.trial({"threads": 1}, 30, repeats=3).runs) >= 3
    assert not worker.trial({"threads": 1, "size": 600}, 0.05).finished
    assert worker.trial({"threads": 1}, 30).finished


@pytest.mark.parametrize(("code", "message"), [("1 / 0", "ZeroDivisionError"), ("__import__('os')._exit(3)", "code 3")])
def test_an_error_or_a_crash_is_reported(start, code, message):
    with pytest.raises(EntrantError, match=message):
        start(code).trial({"threads": 1}, 30)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives peak memory")
def test_peak_memory(start):
    trial = start("len(b'x' * 50_000_000)").trial({"threads": 1}, 30)
    assert trial.peak_bytes is None or 45e6 < trial.peak_bytes < 70e6  # None where /proc is read-only
    assert 50e6 < run_python("b'x' * 50_000_000").peak_bytes < 100e6


def test_a_script_that_fails_gives_its_last_words():
    with pytest.raises(RuntimeError, match="no such column"):
        run_python("raise SystemExit('no such column')")
