import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from neurons.cli import cli

DATA = Path(__file__).parents[3] / "data"


class Shell:
    def run(self, *words):
        return CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)

    def output(self, *words):
        result = self.run(*words)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, *words):
        return json.loads(self.output(*words, "--json"))

    def error(self, *words):
        result = self.run(*words)
        assert result.exit_code != 0
        return result.stderr


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs commands in a folder that holds iris.csv and iris.toml."""
    monkeypatch.chdir(tmp_path)
    for name in ("iris.csv", "iris.toml"):
        shutil.copy(DATA / name, tmp_path)
    return Shell()
