"""offset=, in predictions, scores and summaries. test_penalty_shapes.py checks the fits' optima."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import log_softmax, softmax
from sklearn.metrics import log_loss, make_scorer
from sklearn.model_selection import KFold, cross_val_score
from statsmodels.discrete.discrete_model import Logit
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.tools import add_constant

from neurons import LogisticRegression, LogisticRegressionCV, Model, SoftmaxRegression

pytestmark = pytest.mark.filterwarnings("error")

_random = np.random.default_rng(0)
X, OFFSETS = _random.normal(size=(300, 3)), _random.normal(size=(300, 3))
Y = (X @ _random.normal(size=(3, 3)) + OFFSETS + _random.gumbel(size=(300, 3))).argmax(axis=1)
y, OFFSET = (Y == 1).astype(int), OFFSETS[:, 1]


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.float32, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(
    ("kind", "labels", "offset"),
    [(LogisticRegression, y, OFFSET), (SoftmaxRegression, y, OFFSET), (LogisticRegression, Y, OFFSETS)],
)
def test_every_prediction_adds_it(kind, labels, offset, layout):
    model, rows = kind().fit(X, labels, offset=offset), layout(X)
    scores = model.decision_function(X, offset=0) + offset
    assert_allclose(model.decision_function(rows, offset=offset), scores, atol=1e-5)
    scores = scores if scores.ndim == 2 else np.column_stack([0 * scores, scores])
    assert_allclose(model.predict_proba(rows, offset=offset), softmax(scores, axis=1), atol=1e-5)
    assert_allclose(model.predict_log_proba(rows, offset=offset), log_softmax(scores, axis=1), atol=1e-5)
    assert_array_equal(model.predict(rows, offset=offset), scores.argmax(axis=1))
    assert model.score(rows, labels, offset=offset) == np.mean(scores.argmax(axis=1) == labels)
    assert model.loss_ == pytest.approx(log_loss(labels, softmax(scores, axis=1)))


def test_many_rows_get_their_own_offsets():
    model, rows = LogisticRegression().fit(X, Y), np.tile(X, (200, 1))
    offsets = np.arange(180_000.0).reshape(-1, 3)
    assert_allclose(model.decision_function(rows, offset=offsets), model.decision_function(rows) + offsets)


def test_a_model_that_had_one_needs_one():
    model = LogisticRegression(alpha=0).fit(X, y, offset=OFFSET)
    for rows in (X, da.from_array(X)):
        for method in (model.predict, model.predict_proba, model.predict_log_proba, model.decision_function):
            with pytest.raises(ValueError, match="fitted with an offset"):
                method(rows)
        for method in (model.score, model.summary):
            with pytest.raises(ValueError, match="fitted with an offset"):
                method(rows, y)
    with pytest.raises(ValueError, match="fitted with an offset"):
        Model.around(model)
    with pytest.raises(ValueError, match="take no offset"):
        model.to_sklearn()
    with pytest.raises(ValueError, match="offset needs an exact fit"):
        model.set_params(alpha=None).partial_fit(X, y)
    assert model.fit(X, y).score(X, y) > 0.5


@pytest.mark.parametrize(
    ("labels", "offset", "message"),
    [
        (y, OFFSET[1:], r"for each row, in shape \(300,\), but it has shape \(299,\)"),
        (y, OFFSETS[:, :2], "for each row,"),
        (Y, OFFSET, r"for each row and class, in shape \(300, 3\)"),
        (np.eye(3)[Y][:, :2], OFFSET, "for each row and label"),
        (y, np.where(np.arange(300) == 7, -np.inf, 0), "row 7 has -inf"),
        (y, [None] * 300, "row 0 has nan"),
        (y, "exposure", "must hold numbers"),
    ],
)
def test_a_bad_offset_is_named(labels, offset, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit(X, labels, offset=offset)
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit(X, labels).score(X, labels, offset=offset)


def test_fits_that_would_ignore_it_refuse_it():
    with pytest.raises(ValueError, match="offset needs an exact fit, but solver='sgd'"):
        LogisticRegression(solver="sgd").fit(X, y, offset=OFFSET)
    with pytest.raises(ValueError, match="a fit with an offset"):
        LogisticRegression().fit(X, y, offset=OFFSET, X_val=X, y_val=y)


@pytest.mark.parametrize("kind", [LogisticRegression, SoftmaxRegression])
@pytest.mark.parametrize("reference", [0, 1])
def test_a_summary_is_that_of_statsmodels(kind, reference):
    model, sign = kind(alpha=0).fit(X, y, offset=OFFSET), 1 - 2 * reference
    table = model.summary(X, y, offset=OFFSET, reference=reference, robust=True, marginal_effects=True)
    expected = GLM(y, add_constant(X), Binomial(), offset=OFFSET).fit(cov_type="HC0", tol=1e-13)
    assert_allclose(sign * table.estimate, expected.params, rtol=1e-7)
    assert_allclose(table.std_error, expected.bse, rtol=1e-6)
    assert table.log_likelihood == pytest.approx(expected.llf)
    assert table.null_log_likelihood == pytest.approx(Logit(y, np.ones(300), offset=OFFSET).fit(disp=False).llf)
    slope = np.mean(expected.mu * (1 - expected.mu))
    assert_allclose(sign * table.marginal_effects.estimate, slope * expected.params[1:], rtol=1e-6)
    with pytest.raises(ValueError, match="not the rows and weights"):
        model.summary(X, y, offset=0)


def test_an_offset_of_the_columns_shifts_a_multinomial_summary():
    shift = np.array([[0, 1, -2], [0.5, 0, 0], [0, 0, 1]])
    plain = LogisticRegression(alpha=0).fit(X, Y).summary(X, Y, reference=2)
    table = LogisticRegression(alpha=0).fit(X, Y, offset=X @ shift).summary(X, Y, offset=X @ shift, reference=2)
    assert_allclose(table.estimate[1:] + shift[:, :2] - shift[:, 2:], plain.estimate[1:], atol=1e-7)
    assert_allclose(table.std_error, plain.std_error, rtol=1e-6)


@pytest.mark.parametrize(
    "scoring", ["neg_log_loss", "neg_brier_score", make_scorer(log_loss, response_method="predict_proba")], ids=str
)
def test_folds_are_fitted_and_scored_with_it(scoring):
    search = LogisticRegressionCV(alphas=[3], cv=KFold(3), scoring=scoring, tol=1e-10).fit(X, y, offset=OFFSET)
    for score, (seen, unseen) in zip(search.scores_.ravel(), KFold(3).split(X), strict=True):
        model = LogisticRegression(alpha=3).fit(X[seen], y[seen], offset=OFFSET[seen])
        p = model.predict_proba(X[unseen], offset=OFFSET[unseen])[:, 1]
        expected = np.mean((p - y[unseen]) ** 2) if scoring == "neg_brier_score" else log_loss(y[unseen], p)
        assert abs(score) == pytest.approx(expected, rel=1e-5)


def test_metadata_routing_carries_it():
    with sklearn.config_context(enable_metadata_routing=True):
        model = LogisticRegression().set_fit_request(offset=True).set_score_request(offset=True)
        assert cross_val_score(model, X, y, params={"offset": 100 * (2 * y - 1)}).min() == 1


def test_dask_pairs_it_with_its_rows():
    model = LogisticRegression().fit(X, Y, offset=OFFSETS)
    rows, expected = da.from_array(X, ((0, 120, 0, 180), 3)), model.predict_proba(X, offset=OFFSETS)
    for offset in (OFFSETS, da.from_array(OFFSETS, (70, 2))):
        assert_allclose(model.predict_proba(rows, offset=offset).compute(), expected)
        assert model.score(rows, Y, offset=offset) == model.score(X, Y, offset=OFFSETS)
    with pytest.raises(ValueError, match="X and offset have inconsistent"):
        model.predict(rows, offset=OFFSETS[1:])


def test_a_shuffled_frame_keeps_its_offsets():
    frame, columns = pd.DataFrame(X, columns=list("abc")).assign(known=OFFSET, y=y, key=Y), list("abc")
    expected = LogisticRegression().fit(frame[columns], y, offset=OFFSET)
    table = dd.from_pandas(frame, npartitions=5).shuffle("key")
    model = LogisticRegression(tol=1e-10).fit(table[columns], table.y, offset=table.known)
    scores = table.assign(score=model.decision_function(table[columns], offset=table.known)).compute().sort_index()
    assert_allclose(scores.score, expected.decision_function(frame[columns], offset=OFFSET), atol=1e-4)
