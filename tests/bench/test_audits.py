"""Each kind of audit passes the product's answer, and refuses one that is slightly wrong."""

import json
import pickle

import numpy as np
import pytest

import neurons
from neurons.bench import datasets, suites, transport
from neurons.bench.problem import Weights
from neurons.bench.race import Timed

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def nudged(answer):
    if isinstance(answer, Weights):
        return answer._replace(coef=answer.coef * 1.03)
    if isinstance(answer, str):
        report = json.loads(answer)
        return json.dumps(report | {"intercept": [value + 0.1 * k for k, value in enumerate(report["intercept"])]})
    if hasattr(answer, "coef_"):
        return Weights(-answer.coef_, -answer.intercept_)
    if np.ndim(answer) == 0:
        return answer - 0.01
    return np.roll(answer, 1) if answer.dtype.kind in "iUO" else answer * 1.001


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "QUICK_ROWS", 800)
    return lambda suite, case: suites.load(suite).CASES[case](datasets.Data(tmp_path, quick=True))


def answer_of(race):
    (entrant,) = (entrant for entrant in race.entrants if entrant.role == "ours")
    output = entrant.prepare(race.subject, 1)()
    output = output.answer if isinstance(output, Timed) else output
    return pickle.loads(transport.dumps(entrant.read(output) if entrant.read else output))


def passes(race, answer):
    return all(audit.deviation(answer) <= audit.tolerance for audit in race.audits)


@pytest.mark.parametrize(
    "title",
    [
        "epochs covtype7-256",
        "epochs imdb-32",
        "epochs covtype7-perceptron",
        "prediction binary-proba-1",
        "prediction binary-partial-fit-32",
        "corners small-predict-strings",
        "corners small-score",
        "corners small-decision_function",
        "corners small-predict_log_proba",
        "corners tall-sgd-adam",
        "files svmlight",
        "start-up train-iris",
        "tasks summary-covtype7",
    ],
)
def test_the_right_answer_passes_and_a_wrong_one_does_not(build, title):
    race = build(*title.split())
    answer = answer_of(race)
    assert passes(race, answer)
    assert not passes(race, nudged(answer))


def test_a_wrong_rule_is_caught_though_it_is_repeatable(build, monkeypatch):
    fit = neurons.Perceptron.fit
    monkeypatch.setattr(neurons.Perceptron, "fit", lambda self, X, y: fit(self, X[1:], y[1:]))
    race = build("epochs", "covtype7-perceptron")
    assert not passes(race, answer_of(race))
