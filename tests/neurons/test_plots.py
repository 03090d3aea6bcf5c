from pathlib import Path

import numpy as np

import neurons
from neurons import plots

IRIS = Path(__file__).parents[2] / "data" / "iris.csv"


def test_the_sheet_has_the_plots_that_apply():
    two_columns = neurons.Choices(drop=["sepal_length", "sepal_width"])
    training = neurons.train(IRIS, neurons.Perceptron(), two_columns, track_test_loss=True)
    loss, confusion, weights, regions = plots.plot_sheet(training).axes
    np.testing.assert_array_equal(loss.lines[1].get_ydata(), training.judged.estimator.history_["validation_loss"])
    assert [int(text.get_text()) for text in confusion.texts] == training.test.confusion[:, :3].ravel().tolist()
    assert {label.get_text() for label in weights.get_yticklabels()} == {"petal_length", "petal_width"}
    assert sum(len(dots.get_offsets()) for dots in regions.collections) == 120
