"""The recipe's right results, and the faults of its tutorial versions."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import load_iris

import neurons
from neurons.tabular.split import hold_out

RECIPE = ("train", "iris.csv", "--config", "iris.toml")
X, y = load_iris(return_X_y=True)
HELD = hold_out(y.astype(np.int16), 3, 30, seed=0)


def test_results(shell):
    report = shell.json(*RECIPE, "-o", "model", "--plot", "loss.png")
    assert (report["train"]["rows"], report["test"]["rows"], report["refit"]) == (120, 30, False)
    assert report["train"]["errors"] + report["test"]["errors"] in (4, 5)
    assert report["intercept"] == pytest.approx([0.38, 0.6, -0.98], abs=0.05)
    assert Path("loss.png").read_bytes().startswith(b"\x89PNG")


def test_the_bias_reaches_the_scores(shell):
    shell.output(*RECIPE, "--max-iter", 2000, "-o", "model")
    fitted = neurons.load("model").estimator
    printed = np.loadtxt(
        shell.output("predict", "model", "iris.csv").splitlines()[1:], delimiter=",", usecols=(1, 2, 3)
    )
    np.testing.assert_allclose(printed, softmax(X @ fitted.coef_.T + fitted.intercept_, axis=1), atol=1e-12)


def test_steps_follow_the_gradient_on_the_training_rows_alone(shell):
    shell.output(*RECIPE, "--max-iter", 20, "--batch-size", 120, "-o", "model")
    weights, bias = np.zeros((3, 4)), np.zeros(3)
    for _ in range(20):
        gradient = (softmax(X[~HELD] @ weights.T + bias, axis=1) - np.eye(3)[y[~HELD]]) / 120
        weights, bias = weights - 0.001 * gradient.T @ X[~HELD], bias - 0.001 * gradient.sum(axis=0)
    fitted = neurons.load("model").estimator
    np.testing.assert_allclose(fitted.coef_, weights, atol=1e-12)
    np.testing.assert_allclose(fitted.intercept_, bias, atol=1e-12)


def test_another_process_saves_the_same_bytes(shell):
    shell.output(*RECIPE, "--max-iter", 50, "-o", "here")
    command = [sys.executable, "-m", "neurons.cli", *RECIPE, "--max-iter", "50", "-o", "there"]
    done = subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "7"}, capture_output=True, check=True)
    assert Path("here").read_bytes() == Path("there").read_bytes()
    assert done.stderr == b""


def test_softmax_does_not_overflow(shell):
    shell.output(*RECIPE, "--max-iter", 2000, "-o", "model")
    Path("huge.csv").write_text("sepal_length,sepal_width,petal_length,petal_width,species\n0,0,9000,9000,setosa\n")
    assert shell.output("predict", "model", "huge.csv").splitlines()[1] == "virginica,0,0,1"
    assert 1000 < shell.json("evaluate", "model", "huge.csv")["log_loss"] < np.inf


def test_an_abstention_is_one_whole_error(shell):
    test = shell.json(*RECIPE, "--max-iter", 1)["test"]
    assert (test["abstentions"], test["errors"], test["accuracy"]) == (30, 30, 0)
