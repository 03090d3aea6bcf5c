import os
import subprocess
import sys
import textwrap

import pytest


def pytest_addoption(parser):
    parser.addoption("--seeds", metavar="START:STOP", help="The cases of fastcore/test_sweep.py. The whole is 0:480.")


@pytest.fixture
def python(tmp_path):
    """Starts a program in a new interpreter, outside the checkout."""
    started = []

    def start(program, **environment):
        process = subprocess.Popen(
            [sys.executable, "-c", textwrap.dedent(program)],
            cwd=tmp_path,
            env={**os.environ, **{name: str(value) for name, value in environment.items()}},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()


@pytest.fixture
def output():
    """What a started program prints. It must end well."""

    def read(process):
        text = process.communicate(timeout=600)[0]
        assert process.returncode == 0, text
        return text

    return read
