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


def test_an_exact_fit_shows_its_objective():
    estimator = neurons.train(IRIS).judged.estimator
    np.testing.assert_array_equal(plots.plot_loss(estimator).lines[0].get_ydata(), estimator.history_["objective"])


def test_a_search_shows_its_path_by_column_name_and_its_scores():
    training = neurons.train(IRIS, neurons.LogisticRegressionCV(Cs=3, cv=2), refit=False)
    path, curve, *_ = plots.plot_sheet(training).axes
    assert path.get_legend().get_texts()[0].get_text().startswith("petal_")
    np.testing.assert_allclose(curve.lines[0].get_ydata(), training.judged.estimator.scores_.mean(axis=0)[0])
