"""What people type on their first try."""

import warnings

import pandas as pd
import pytest

import neurons

ROWS = pd.DataFrame({"x": [1.0, 2, 3, 4, 5, 6], "y": [0, 1, 0, 1, 0, 1]})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: neurons.train(ROWS, "y"), "Choices"),
        (lambda: neurons.train(ROWS[["x"]], ROWS.y), "TableClassifier"),
        (lambda: neurons.train(ROWS, choices={"target": "y"}), "neurons.Choices"),
        (lambda: neurons.train(ROWS, choices=neurons.Choices(reference="y=1")), "a dict"),
        (lambda: neurons.train(ROWS, neurons.Perceptron(), summary=True), "not Perceptron"),
        (lambda: neurons.evaluate(neurons.train(ROWS), ROWS), "Give its model"),
        (lambda: neurons.to_sql(neurons.LogisticRegression().fit(ROWS[["x"]], ROWS.y)), "Model.around"),
    ],
)
def test_the_message_shows_the_way(call, message):
    with pytest.raises((TypeError, neurons.InputError), match=message):
        call()


def test_a_summary_takes_the_default_penalty_off():
    assert neurons.train(ROWS, neurons.LogisticRegression(), summary=True).summary.terms == ["intercept", "x"]


def test_an_estimator_of_a_frame_predicts_without_a_warning():
    estimator = neurons.LogisticRegression().fit(ROWS[["x"]], ROWS.y)
    with warnings.catch_warnings(action="error"):
        assert neurons.Model.around(estimator).predict(ROWS).tolist() == list(map(str, estimator.predict(ROWS[["x"]])))
