import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import neurons

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"x": RANDOM.normal(50, 9, 200), "c": RANDOM.choice(list("abc"), 200)})
y = ((X.x - 50) / 5 + (X.c == "a") + RANDOM.logistic(size=200) > 0).astype(int)


def test_it_cross_validates_as_scikit_learns_pipeline_does():
    columns = make_column_transformer((StandardScaler(), ["x"]), (OneHotEncoder(), ["c"]))
    theirs = cross_val_predict(make_pipeline(columns, LogisticRegression(tol=1e-10)), X, y, method="predict_proba")
    ours = neurons.TableClassifier(neurons.LogisticRegression(C=1, tol=1e-12), linear=True)
    for table in (X, X.rename_axis("row"), pl.from_pandas(X), X.to_dict("records"), X.to_numpy()):
        np.testing.assert_allclose(cross_val_predict(ours, table, y, method="predict_proba"), theirs, atol=1e-5)
    assert cross_val_score(ours, X, y, scoring="roc_auc").mean() > 0.8
    search = GridSearchCV(ours, {"estimator__C": [1e-6, 1]}, scoring="neg_log_loss").fit(X, y)
    assert search.best_params_ == {"estimator__C": 1}


@pytest.mark.parametrize("labels", [[10, 2], ["NA", "na"], [True, False], [2.0, 10.0]])
@pytest.mark.parametrize("form", [np.asarray, list, pd.Series, lambda v: pd.Series(v, dtype="category"), pl.Series])
def test_labels_keep_their_type_and_scikit_learns_order(labels, form):
    given = np.array(labels)[y]
    classifier = neurons.TableClassifier(neurons.LogisticRegression(class_weight={labels[0]: 1e4})).fit(X, form(given))
    assert classifier.classes_.tolist() == sorted(labels)
    assert np.mean(classifier.predict(X) == labels[0]) > 0.9


def test_mistakes():
    with pytest.raises(NotFittedError):
        neurons.TableClassifier().predict(X)
    for labels, message in [(y[1:], "199"), (X.x, "continuous"), (y * 0, "classes"), (y.mask(y > 0), "no label")]:
        with pytest.raises(ValueError, match=message):
            neurons.TableClassifier().fit(X, labels)
    assert not hasattr(neurons.TableClassifier(neurons.Perceptron()), "predict_proba")
