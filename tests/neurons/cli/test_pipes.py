import gzip
import os
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from neurons.cli import cli
from neurons.tabular.reading import pipe

FORMS = {
    "csv": lambda frame: frame.to_csv(index=False).encode(),
    "quoted": lambda frame: frame.assign(a='two\n"lines"').iloc[:, [5, 0, 1, 2, 3, 4]].to_csv(index=False).encode(),
    "gzip": lambda frame: gzip.compress(frame.to_csv(index=False).encode()),
    "jsonl": lambda frame: frame.to_json(orient="records", lines=True).encode(),
    "parquet": lambda frame: frame.to_parquet(),
}


def piped(content, *words):
    return CliRunner().invoke(cli, words, input=content, catch_exceptions=False)


@pytest.fixture
def small_pieces(monkeypatch):
    def receive(self, _):
        self._held += (chunk := self._stream.read(333))
        self._has_ended = not chunk

    monkeypatch.setattr(pipe.Pipe, "_receive", receive)


@pytest.mark.parametrize("form", FORMS)
def test_standard_input_is_read_as_the_file_is(shell, small_pieces, form):
    Path("data").write_bytes(content := FORMS[form](pd.read_csv("iris.csv")))
    assert piped(content, "train", "-", "--json", "-o", "m").stdout == shell.output(
        "train", "data", "--json", "-o", "m"
    )
    assert piped(content, "predict", "m", "-").stdout == shell.output("predict", "m", "data")


def test_a_fault_in_a_later_piece_gets_its_line(shell, small_pieces):
    shell.output("train", "iris.csv", "-o", "m")
    text = Path("iris.csv").read_text() + "1,2,x,4,setosa\n"
    assert "standard input, line 152: column 'petal_length'" in piped(text, "predict", "m", "-").stderr
    assert "empty" in piped("", "predict", "m", "-").stderr


def test_a_named_pipe(shell):
    os.mkfifo("pipe")
    writer = threading.Thread(target=Path("pipe").write_bytes, args=[Path("iris.csv").read_bytes()], daemon=True)
    writer.start()
    assert shell.json("train", "pipe") == shell.json("train", "iris.csv")


def test_rows_are_answered_as_they_arrive(shell):
    shell.output("train", "iris.csv", "-o", "m")
    header, *rows = Path("iris.csv").read_text().splitlines(keepends=True)
    expected = shell.output("predict", "m", "iris.csv").splitlines(keepends=True)
    words = [sys.executable, "-m", "neurons.cli", "predict", "m", "-"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
        (watchdog := threading.Timer(120, process.kill)).start()
        try:
            process.stdin.write(header + rows[0])
            assert [process.stdout.readline(), process.stdout.readline()] == expected[:2]
            for at in (70, 140):
                process.stdin.write(rows[at])
                assert process.stdout.readline() == expected[at + 1]
        finally:
            watchdog.cancel()
    assert process.returncode == 0
