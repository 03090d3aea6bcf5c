"""Each example makes one picture, and its numbers bear out the picture's titles."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

EXAMPLES = Path(__file__).parents[1] / "examples"

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(name):
        monkeypatch.chdir(tmp_path)
        variables = runpy.run_path(str(EXAMPLES / f"{name}.py"))
        (picture,) = tmp_path.iterdir()
        assert imread(picture).std() > 0
        return variables

    return run


def test_three_losses(run):
    mistakes = run("three_losses")["mistakes"]
    assert mistakes["Perceptron"] == mistakes["Logistic regression"] == 0 < mistakes["Adaline"]


def test_iris_settings(run):
    results = run("iris_settings")
    assert results["training_losses"][-1] == min(results["training_losses"])
    assert 2 * min(results["test_losses"]) < min(results["test_losses"][0], results["test_losses"][-1])


def test_one_output_per_class(run):
    results = run("one_output_per_class")
    assert 3 * results["ten_error"] < results["four_error"]
    assert (np.diff(results["entropies"], 2) > 0).all()
    assert np.mean(np.diff(results["mistakes"]) == 0) > 0.8
