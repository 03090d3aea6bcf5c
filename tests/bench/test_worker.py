"""Real processes. Each entrant is a line of Python, as a function of this file could not be imported there."""

import os
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from neurons.bench import suites, transport
from neurons.bench.peers import exact
from neurons.bench.problem import Problem
from neurons.bench.race import Entrant, Subject
from neurons.bench.script import run_python
from neurons.bench.timing import EntrantError
from neurons.bench.worker import GUEST, Worker

# Set this to an older Python that has scikit-learn, to try the real thing.
PEER_PYTHON = Path(os.environ.get("NEURONS_PEER_PYTHON", sys.executable))


class Code:
    """Unpickles as the value of an expression."""

    def __init__(self, source):
        self.source = source

    def __reduce__(self):
        return eval, (self.source, {})


@pytest.fixture
def start(tmp_path):
    workers = []

    def start(expression, role="peer", python=None):
        (tmp_path / "subject").write_bytes(transport.dumps(Subject()))
        prepare = Code(f"lambda subject, threads, size=0: lambda: {expression}")
        workers.append(Worker(Entrant("peer", prepare, role), tmp_path, python))
        return workers[-1]

    yield start
    for worker in workers:
        worker.stop()


def test_a_run_over_the_limit_is_stopped_and_the_worker_recovers(start):
    worker = start("__import__('time').sleep(size)")
    assert len(worker.measure({"threads": 1}, 30, repeats=3).runs) >= 3
    assert not worker.measure({"threads": 1, "size": 600}, 0.05)
    assert worker.measure({"threads": 1}, 30)


@pytest.mark.parametrize(("code", "message"), [("1 / 0", "ZeroDivisionError"), ("__import__('os')._exit(3)", "code 3")])
def test_an_error_or_a_crash_is_reported(start, code, message):
    with pytest.raises(EntrantError, match=message):
        start(code).measure({"threads": 1}, 30)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives peak memory")
def test_peak_memory(start):
    trial = start("len(b'x' * 50_000_000)").measure({"threads": 1}, 30)
    assert trial.peak_bytes is None or 45e6 < trial.peak_bytes < 70e6  # None where /proc is read-only
    assert 50e6 < run_python("b'x' * 50_000_000").peak_bytes < 100e6


def test_a_script_that_fails_gives_its_last_words():
    with pytest.raises(RuntimeError, match="no such column"):
        run_python("raise SystemExit('no such column')")


def test_every_distinct_answer_of_ours_comes_back(start):
    measured = start("__import__('time').perf_counter_ns()", "ours").measure({"threads": 1}, 30, repeats=3)
    assert len(measured.answers) > len(measured.runs) >= 3
    assert list(map(pickle.loads, start("7", "ours").measure({"threads": 1}, 30, repeats=3).answers)) == [7]


def test_a_peer_runs_under_another_interpreter(tmp_path):
    X = sparse.random(60, 5, density=0.5, format="csr", random_state=0)
    problem = Problem(X, np.arange(60) % 2)
    (tmp_path / "subject").write_bytes(transport.dumps(problem))
    worker = Worker(exact.witness(problem), tmp_path, PEER_PYTHON)
    try:
        (weights,) = map(pickle.loads, worker.measure({"threads": 1}, 60).answers)
    finally:
        worker.stop()
    assert problem.objective(weights) == pytest.approx(problem.dual_objective(weights), rel=1e-8)


def test_a_guest_has_no_neurons_and_its_crash_is_reported(start):
    with pytest.raises(EntrantError, match="has no attribute 'Perceptron'"):
        start("__import__('neurons').Perceptron", python=PEER_PYTHON).measure({"threads": 1}, 30)
    with pytest.raises(EntrantError, match="code 3"):
        start("__import__('os')._exit(3)", python=PEER_PYTHON).measure({"threads": 1}, 30)


def test_every_suite_imports_with_only_scikit_learn():
    program = f"""
import runpy, sys
runpy.run_path({str(GUEST)!r})["adopt_package"]()
sys.modules |= dict.fromkeys(["click", "rich", "numba", "pyarrow", "matplotlib", "neurons.fastcore"])
from neurons.bench import suites, timing
print(len([suites.load(name) for name in suites.NAMES]))
"""
    ran = subprocess.run([PEER_PYTHON, "-E", "-P", "-c", program], capture_output=True, text=True)
    assert ran.stdout.strip() == str(len(suites.NAMES)), ran.stderr


def test_what_is_sent_names_no_module_of_numpy_or_scipy():
    X = np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3))
    sent = transport.dumps([X, sparse.csr_matrix(X), np.array(["a", "b"], object), np.float64(2), np.int32(3)])
    words = [argument for _, argument, _ in pickletools.genops(sent) if isinstance(argument, str)]
    assert not [word for word in words if word.startswith(("numpy", "scipy"))]
    dense, matrix, labels, *numbers = pickle.loads(sent)
    np.testing.assert_array_equal(dense, X, strict=True)
    np.testing.assert_array_equal(matrix.toarray(), X, strict=True)
    assert (dense.flags.f_contiguous, labels.tolist(), numbers) == (True, ["a", "b"], [2, 3])
