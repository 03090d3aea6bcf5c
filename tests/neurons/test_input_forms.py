"""Every form of X and y gets the answers that plain arrays get."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, special
from sklearn.metrics import accuracy_score

from neurons import LogisticRegression
from neurons._validation import check_features
from neurons._validation import features as validation

TYPES = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64", "bool"]


@pytest.fixture(autouse=True)
def frames_are_tall(monkeypatch):
    monkeypatch.setattr(validation, "_TALL", {"pandas": 50, "polars": 50})


def model_with(coef, intercept, names=None):
    model = LogisticRegression()
    model.coef_, model.intercept_, model.n_features_in_ = coef, intercept, coef.shape[1]
    model.classes_ = np.arange(max(len(coef), 2))
    if names is not None:
        model.feature_names_in_ = np.array(list(names), object)
    return model


def columns_of(X):
    return {f"x{j}": column.copy() for j, column in enumerate(X.T)}


FORMS = {
    "rows": np.asarray,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "fortran, reversed": lambda X: np.asfortranarray(X[::-1, ::-1])[::-1, ::-1],
    "pandas": lambda X: pd.DataFrame(columns_of(X), copy=False),
    "polars": lambda X: pl.DataFrame(columns_of(X)),
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_keeps_its_extreme_values(dtype, form):
    ends = (
        [0, 1] if dtype == "bool" else [-1e30, 0.1] if "float" in dtype else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    )
    X = np.random.default_rng(0).choice(np.array(ends, dtype), (300, 7))
    plain = check_features(LogisticRegression(), FORMS[form](X), reset=True)
    assert plain.dtype == ("float32" if dtype in ("int8", "uint8", "bool", "float32") else "float64")
    assert np.array_equal(plain.toarray() if sparse.issparse(plain) else plain, X.astype(plain.dtype))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("outputs", "dtype"), [(1, "float32"), (1, "int64"), (3, "float64"), (70, "float32")])
def test_random_shapes_get_the_textbook_answers(outputs, dtype, form):
    rng = np.random.default_rng(outputs)
    for rows, features in [(1, 37), (63, 37), (64, 37), (101, 1030), (2017, 37), (4033, 37), (120_001 // outputs, 37)]:
        X = (rng.normal(size=(rows, features)) * 2).round().astype(dtype)
        coef, intercept = rng.normal(size=(outputs, features)) / features**0.5, rng.normal(size=outputs)
        given, scores = FORMS[form](X), X @ coef.T + intercept
        model = model_with(coef, intercept, getattr(given, "columns", None))
        close = {"atol": 3e-5 if dtype == "float32" else 1e-12, "rtol": 0}
        np.testing.assert_allclose(model.decision_function(given).reshape(rows, -1), scores, **close)
        scores = np.c_[np.zeros(rows), scores] if outputs == 1 else scores
        np.testing.assert_allclose(scores[np.arange(rows), model.predict(given)], scores.max(axis=1), **close)
        np.testing.assert_allclose(model.predict_log_proba(given), special.log_softmax(scores, axis=1), **close)
        found = model.predict_proba(given)
        np.testing.assert_allclose(found, special.softmax(scores, axis=1), **close)
        assert np.array_equal(found, model.set_params(n_jobs=1).predict_proba(given))


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_of_mixed_types(library):
    X = np.random.default_rng(0).integers(2, size=(200, len(TYPES)))
    frame = library.DataFrame({dtype: column.astype(dtype) for dtype, column in zip(TYPES, X.T, strict=True)})
    y = X[:, 0] & X[:, -1]
    model, expected = LogisticRegression().fit(frame, y), LogisticRegression().fit(X, y)
    assert list(model.feature_names_in_) == TYPES
    assert np.array_equal(model.coef_, expected.coef_)
    np.testing.assert_allclose(model.predict_proba(frame), expected.predict_proba(X))


@pytest.mark.parametrize("form", FORMS)
def test_a_missing_value_is_placed(form):
    X = np.ones((200, 3))
    X[150, 1] = np.nan
    given = FORMS[form](X)
    with pytest.raises(ValueError, match=r"(?s)NaN.*row 150, column (1|'x1')"):
        model_with(np.zeros((1, 3)), np.zeros(1), getattr(given, "columns", None)).predict(given)


@pytest.mark.parametrize("values", [[1, None], [True, None]])
def test_a_polars_null_is_refused(values):
    with pytest.raises(ValueError, match="NaN"):
        LogisticRegression().fit(pl.DataFrame({"a": values * 50}), np.arange(100) % 2)


@pytest.mark.parametrize("form", FORMS)
def test_float32_input_survives_scores_that_overflow_it(form):
    given = FORMS[form](np.full((100, 2), 3e38, "float32"))
    model = model_with(np.array([[4.0, -3.0]]), np.zeros(1), getattr(given, "columns", None))
    assert np.array_equal(model.predict_proba(given), np.tile([0, 1], (100, 1)))
    model.coef_[0, 1] = 0
    with pytest.raises(ValueError, match="overflow"):
        model.decision_function(given)


def test_a_confident_log_probability_keeps_its_digits():
    model = model_with(np.array([[1.0], [0.0], [0.0]]), np.zeros(3))
    np.testing.assert_allclose(model.predict_log_proba([[50.0]]), [[-2 * np.exp(-50), -50, -50]], rtol=1e-14)
    assert model.predict([[-1.0]]) == 1  # the first of equals


LABELS = {
    "numbers": lambda y: y,
    "sparse numbers": lambda y: 7 * y - 3,
    "floats": lambda y: y.astype(float),
    "list": lambda y: y.tolist(),
    "text": lambda y: y.astype(str),
    "objects": lambda y: y.astype(str).astype(object),
    "pandas text": lambda y: pd.Series(y.astype(str)),
    "pandas categories": lambda y: pd.Series(y.astype(str), dtype=pd.CategoricalDtype(list("93210"))),
    "polars text": lambda y: pl.Series(y.astype(str)),
    "polars categories": lambda y: pl.Series(y.astype(str)).cast(pl.Enum(list("93210"))),
}


@pytest.mark.parametrize("kind", LABELS)
def test_score_is_scikit_learns_accuracy(kind):
    rng, wrap = np.random.default_rng(0), LABELS[kind]
    X, weights = rng.normal(size=(1500, 3)), rng.random(1500)
    y = (X + rng.normal(size=X.shape)).argmax(axis=1)
    model = LogisticRegression().fit(X, wrap(y))
    assert model.score(X, wrap(y)) > 0.6
    for labels in map(wrap, (y, np.maximum(y, 1), y + 1)):  # all classes, fewer, and a stranger
        for given in (None, weights):
            expected = accuracy_score(np.asarray(labels), model.predict(X), sample_weight=given)
            assert model.score(X, labels, given) == pytest.approx(expected, rel=1e-12)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.score(X, wrap(y[1:]))


def test_a_missing_polars_label_is_refused():
    with pytest.raises(ValueError, match="None"):
        LogisticRegression().fit(np.ones((1500, 1)), pl.Series(["a", "b", None] * 500))


def test_a_tall_frame_of_separate_columns_is_not_copied():
    X = np.random.default_rng(0).normal(size=(40_000, 30))
    frame = pd.DataFrame({f"x{j}": column.copy() for j, column in enumerate(X.T)}, copy=False)
    model = LogisticRegression().fit(frame, X[:, 0] > 0)
    model.decision_function(frame)  # compiles
    tracemalloc.start()
    scores = model.decision_function(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
    np.testing.assert_allclose(scores, X @ model.coef_[0] + model.intercept_, atol=1e-9)
