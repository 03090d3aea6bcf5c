import gc
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from neurons.cli import main

NEURONS = [sys.executable, "-m", "neurons.cli"]


def test_ctrl_c_on_a_terminal(shell):
    screen, terminal = pty.openpty()
    endless = ["train", "iris.csv", "--tol", "none", "--max-iter", "10000000", "-o", "model"]
    with subprocess.Popen(
        NEURONS + endless,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        try:
            shown = b""
            while b"Fitting on 120 rows" not in shown:
                shown += os.read(screen, 4096)
            process.send_signal(signal.SIGINT)
            while b"\x1b[?25h" not in shown:  # the cursor comes back
                shown += os.read(screen, 4096)
            assert process.wait(10) == -signal.SIGINT
        finally:
            process.kill()
            os.close(screen)
    assert b"Traceback" not in shown and not Path("model").exists()


def test_a_signal_leaves_no_half_written_file(tmp_path):
    (tmp_path / "model").write_text("earlier")
    code = """
import signal, sys
from neurons.cli.process import take_over
from neurons._output import write_atomically
take_over()
with write_atomically(sys.argv[1]) as file:
    file.write(b"half")
    signal.raise_signal(signal.SIGTERM)
"""
    ended = subprocess.run([sys.executable, "-c", code, tmp_path / "model"], capture_output=True)
    assert (ended.returncode, ended.stderr) == (-signal.SIGTERM, b"")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_main_leaves_a_callers_process_alone(shell, monkeypatch):
    def state():
        return list(sys.meta_path), gc.get_threshold(), gc.get_freeze_count(), signal.getsignal(signal.SIGINT)

    before = state()
    monkeypatch.setattr(sys, "argv", ["neurons", "inspect", "none"])
    with pytest.raises(SystemExit):
        main()
    assert state() == before


def test_pandas_types_are_read_alike_without_pandas(shell):
    months = pd.period_range("2020", periods=3, freq="M").repeat(50)
    times = months.to_timestamp().tz_localize("UTC") + pd.Timedelta(1, "ns")
    table = pd.read_csv("iris.csv").astype({"species": "category", "sepal_width": "Float32"})
    table.assign(month=months, time=times, wait=times - times[0]).to_parquet("t.parquet")
    shell.output("train", "t.parquet", "--target", "species", "-o", "model")
    words = ["predict", "model", "t.parquet", "--id", "time"]
    assert subprocess.check_output(NEURONS + words, text=True) == shell.output(*words)


def test_with_all_imports_lazy(shell):
    lazily = [sys.executable, "-X", "lazy_imports=all", "-m", "neurons.cli"]
    subprocess.run([*lazily, "train", "iris.csv", "-o", "model", "--plot", "a.png"], check=True, capture_output=True)
    words = ["predict", "model", "iris.csv"]
    assert subprocess.check_output(lazily + words, text=True) == shell.output(*words)


def test_a_table_waits_for_no_library_that_it_does_not_use(shell):
    code = "import sys, neurons; neurons.train('iris.csv'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "neurons.tabular.search" in modules and not {"matplotlib", "scipy.optimize", "scipy.stats"} & set(modules)
