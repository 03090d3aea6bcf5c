import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import rc_context
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError

from neurons import LogisticRegressionCV


def problem(classes):
    return make_classification(150, 10, n_informative=4, n_classes=classes, flip_y=0.2, random_state=0)


def test_the_lines_are_the_chosen_path_and_the_mean_scores():
    model = LogisticRegressionCV(Cs=[np.inf, 1.0, 0.1], l1_ratios=[0, 1], cv=3).fit(*problem(2))
    weights, scores = model.plot_path().axes
    strongest = np.abs(model.coef_).argmax()
    assert weights.get_legend().get_texts()[0].get_text() == f"x{strongest}"
    np.testing.assert_array_equal(
        weights.lines[0].get_ydata(), model.coef_path_[int(model.l1_ratio_), ::-1, 0, strongest]
    )
    np.testing.assert_allclose([line.get_ydata() for line in scores.lines[:2]], model.scores_.mean(axis=0)[:, ::-1])
    assert [label.get_text() for label in scores.get_xticklabels()] == ["0.1", "1", "∞"]


def test_names_stay_text():
    X, y = problem(3)
    frame = pd.DataFrame(X, columns=[f"_$\\oops{j}$" for j in range(10)])
    model = LogisticRegressionCV(Cs=2, cv=2).fit(frame, y)
    picture = io.StringIO()
    with rc_context({"svg.fonttype": "none"}):
        model.plot_path().savefig(picture, format="svg")
    output, feature = np.unravel_index(np.abs(model.coef_).argmax(), model.coef_.shape)
    assert f">{frame.columns[feature]} → {output}<" in picture.getvalue()


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        LogisticRegressionCV().plot_path()
