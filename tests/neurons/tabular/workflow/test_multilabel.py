import io

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import neurons

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 3))
Y = (X + RANDOM.normal(size=X.shape) / 2 > 0.3).astype(int)
NAMES = np.array(["a", "b", "c"])
FRAME = pd.DataFrame(X, columns=["u", "v", "w"]).assign(tags=[NAMES[row > 0].tolist() for row in Y])


@pytest.fixture(scope="module")
def model():
    return neurons.train(FRAME, neurons.LogisticRegression(C=1), linear=True).model


def test_it_is_a_logistic_regression_for_each_label(model, tmp_path):
    from sklearn.linear_model import LogisticRegression

    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    expected = [LogisticRegression(tol=1e-10).fit(scaled, column).predict_proba(scaled)[:, 1] for column in Y.T]
    neurons.save(model, tmp_path / "model")
    np.testing.assert_allclose(neurons.load(tmp_path / "model").predict_proba(FRAME).T, expected, atol=5e-3)


def test_figures_are_scikit_learns(model):
    evaluation, probabilities = neurons.evaluate(model, FRAME), model.predict_proba(FRAME)
    assert evaluation.accuracy == metrics.accuracy_score(Y, probabilities > 0.5)
    assert evaluation.f1 == pytest.approx(metrics.f1_score(Y, probabilities > 0.5, average="micro"))
    assert evaluation.log_loss == pytest.approx(metrics.log_loss(Y.ravel(), probabilities.ravel()))
    assert evaluation.precision_at_1 == Y[np.arange(300), probabilities.argmax(axis=1)].mean()
    assert evaluation.baseline == np.unique(Y, axis=0, return_counts=True)[1].max() / 300


def test_predictions_are_lists(model):
    records, output = [{"u": 3, "v": -3, "w": 3}, {"u": -3, "v": -3, "w": -3}], io.BytesIO()
    assert model.predict(records).tolist() == [["a", "c"], []]
    neurons.write_predictions(model, model.open(records), output)
    assert [line.split(b",")[0] for line in output.getvalue().split()] == [b"label", b"a|c", b""]


def test_a_row_with_an_unknown_label_is_one_error(model):
    rows = [{"u": 3, "v": -3, "w": -3, "tags": tags} for tags in (["a"], "a", ["a", "y", "z"], None)]
    evaluation = neurons.evaluate(model, rows)
    assert (evaluation.rows, evaluation.errors, evaluation.unlabelled) == (3, 1, 1)


def test_what_cannot_be_multilabel_says_so():
    with pytest.raises(neurons.InputError, match="Perceptron cannot learn"):
        neurons.train(FRAME, neurons.Perceptron())
    with pytest.raises(neurons.InputError, match="cannot abstain"):
        neurons.train(FRAME, threshold=0.8)
    single = neurons.train(FRAME.assign(tags=[[NAMES[row.argmax()]] for row in X])).model
    with pytest.raises(neurons.InputError, match=r"row \d+ has several labels"):
        neurons.evaluate(single, FRAME)


def test_as_an_estimator():
    classifier = neurons.TableClassifier().fit(FRAME[["u", "v", "w"]], Y)
    assert classifier.predict(FRAME).shape == Y.shape and classifier.score(FRAME, Y) > 0.5
