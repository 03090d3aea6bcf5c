import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from statsmodels.discrete.discrete_model import Logit, MNLogit

from neurons import LogisticRegression, SoftmaxRegression

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

layouts = pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])


def problem(classes=2, rows=400):
    random = np.random.default_rng(1)
    X = random.normal(size=(rows, 4))
    shares = softmax(X @ random.normal(0, 0.6, (4, classes)), axis=1)
    return X * [1, 100, 0.01, 3] + [0, 2000, 0, -5], random.multinomial(1, shares).argmax(axis=1)


def summary_of(X, y, sample_weight=None, kind=LogisticRegression, **options):
    return kind(C=np.inf).fit(X, y, sample_weight).summary(X, y, sample_weight, **options)


def assert_matches_statsmodels(summary, X, y, intercept=True):
    design = np.column_stack([np.ones(len(X)), X]) if intercept else X
    kind = Logit if y.max() == 1 else MNLogit
    expected = kind(y, design).fit(disp=False, cov_type="HC0" if summary.robust else "nonrobust")
    interval = expected.conf_int(1 - summary.confidence)
    np.testing.assert_allclose(summary.estimate, expected.params, rtol=1e-7)
    np.testing.assert_allclose(summary.std_error, expected.bse, rtol=1e-7)
    np.testing.assert_allclose(summary.z, expected.tvalues, rtol=1e-7)
    np.testing.assert_allclose(summary.p_value, expected.pvalues, rtol=1e-6, atol=1e-30)
    np.testing.assert_allclose(summary.conf_int, interval if kind is Logit else interval.swapaxes(0, 1), rtol=1e-6)
    np.testing.assert_allclose(summary.covariance, expected.cov_params(), rtol=1e-5)
    assert summary.log_likelihood == pytest.approx(expected.llf, rel=1e-10)
    assert summary.observations == pytest.approx(len(y))


@layouts
@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(
    ("kind", "classes"), [(LogisticRegression, 2), (SoftmaxRegression, 2), (LogisticRegression, 3)]
)
def test_matches_statsmodels(layout, robust, kind, classes):
    X, y = problem(classes)
    assert_matches_statsmodels(summary_of(layout(X), y, kind=kind, robust=robust, confidence=0.9), X, y)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_rough_fit_is_polished_and_left_as_it_was(classes):
    X, y = problem(classes, rows=20_000)
    model = LogisticRegression(C=np.inf, max_iter=1).fit(X, y)
    before = model.coef_.copy()
    assert_matches_statsmodels(model.summary(X, y), X, y)
    assert (model.coef_ == before).all()


def test_float32_is_summed_in_float64():
    X, y = problem()
    X = X.astype(np.float32)
    assert_matches_statsmodels(summary_of(X, y), X.astype(float), y)


def test_without_an_intercept():
    X, y = problem(3)
    summary = LogisticRegression(alpha=0, fit_intercept=False).fit(X, y).summary(X, y, robust=True)
    assert summary.terms == ["x0", "x1", "x2", "x3"]
    assert_matches_statsmodels(summary, X, y, intercept=False)


@pytest.mark.parametrize("robust", [False, True])
def test_weights_and_counts_are_repeats(robust):
    X, y = problem(3)
    repeats = np.random.default_rng(0).integers(0, 4, len(y))
    assert_matches_statsmodels(summary_of(X, y, repeats, robust=robust), X.repeat(repeats, axis=0), y.repeat(repeats))
    counts = np.random.default_rng(0).integers(0, 3, (len(y), 3))
    rows, labels = (at.repeat(counts[counts > 0]) for at in counts.nonzero())
    assert_matches_statsmodels(summary_of(X, counts, kind=SoftmaxRegression, robust=robust), X[rows], labels)


def test_a_column_far_from_zero_keeps_its_digits():
    X, y = problem()
    moved = summary_of(X + np.array([0, 1e9, 0, 0]), y)
    np.testing.assert_allclose(moved.z[1:], summary_of(X, y).z[1:], rtol=1e-6)


def test_certain_rows_are_not_mistaken_for_separation():
    X, y = problem()
    expected = summary_of(X, y)
    outlier = X[0] + [1e5 * np.sign(expected.estimate[1]), 0, 0, 0]
    np.testing.assert_allclose(summary_of(np.vstack([X, outlier]), np.append(y, 1)).z, expected.z, rtol=1e-6)


def test_classes_that_barely_overlap_are_accepted():
    X = np.random.default_rng(0).normal(size=(400, 4))
    y = (X[:, 0] + 0.05 * np.random.default_rng(1).logistic(size=400) > 0).astype(int)
    assert_matches_statsmodels(summary_of(X, y), X, y)


def test_the_table_names_terms_and_classes():
    X, y = problem(3)
    frame = pd.DataFrame(X, columns=["age", "[bold]pay", "a\x1b[2Jb", "size"])
    summary = summary_of(frame, np.array(["no", "maybe", "yes"])[y])
    text = str(summary)
    assert summary.terms == ["intercept", *frame.columns]
    assert "Log odds of 'yes' against 'maybe'" in text and "[bold]pay" in text and "\x1b" not in text
    figures = [float(cell) for cell in text.splitlines()[-1].split()[1:]]
    at = (-1, -1)
    expected = [summary.estimate[at], summary.std_error[at], summary.z[at], summary.p_value[at], *summary.conf_int[at]]
    assert figures == pytest.approx([*expected, np.exp(summary.estimate[at])], rel=0.01)
    assert summary_of(X, y, feature_names=list("abcd")).terms == ["intercept", *"abcd"]


@layouts
@pytest.mark.parametrize("rows", [400, 20_000])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("members", [1, 30])
def test_a_category_with_one_outcome_is_refused(layout, rows, classes, members):
    X, y = problem(classes, rows)
    X[:, 2] = 0
    X[np.flatnonzero(y == 1)[-members:], 2] = 1
    with pytest.raises(ValueError, match=r"separable.* by 'x2', so"):
        summary_of(layout(X), y)


@pytest.mark.parametrize("lacking", [0, 2])
def test_a_category_that_lacks_one_class_is_refused(lacking):
    X, y = problem(3)
    X[:, 2] = (y != lacking) & (np.arange(len(y)) < 50)
    with pytest.raises(ValueError, match=rf"class {lacking} is separable.* by 'x2', so"):
        summary_of(X, y)


def test_separation_by_a_combination_with_ties_is_refused():
    X, y = problem()
    X[:, [0, 2]] = np.random.default_rng(0).integers(0, 4, (len(y), 2))
    y = np.where(X[:, 0] == X[:, 2], y, X[:, 0] > X[:, 2])
    with pytest.raises(ValueError, match=r"separable.* by ('x0', 'x2'|'x2', 'x0'), so"):
        summary_of(X, y)


def test_complete_separation_is_refused():
    X, y = problem()
    X[:, 2] = y
    with pytest.raises(ValueError, match=r"the classes are separable.* by 'x2', so"):
        summary_of(X, y)
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match="class 0 is separable"):
        summary_of(X, y)


@layouts
@pytest.mark.parametrize(
    ("column", "message"),
    [
        (lambda X: X[:, 0] - X[:, 1] / 3, "'x3' is collinear with 'x0', 'x1', so"),
        (lambda X: 1 - X[:, 2], "'x3' is collinear with 'x2' and the intercept"),
        (lambda X: 0.1, "'x3' is constant"),
        (lambda X: 0, "'x3' is always 0"),
    ],
)
def test_collinear_columns_are_named(layout, column, message):
    X, y = problem(3)
    X[:, 3] = column(X)
    with pytest.raises(ValueError, match=message):
        summary_of(layout(X), y)


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"C": 1.0}, {}, r"penalised fit \(C=1.0\)"),
        ({"C": None, "alpha": 0.1}, {}, r"penalised fit \(alpha=0.1\)"),
        ({"class_weight": "balanced"}, {}, "class_weight"),
        ({}, {"confidence": 95}, "confidence must"),
        ({}, {"robust": "HC3"}, "robust must"),
        ({}, {"feature_names": ["a"]}, "each of the 4 features"),
        ({}, {"sample_weight": problem()[1]}, r"no rows.*\[0\]"),
    ],
)
def test_invalid_requests_are_refused(settings, options, message):
    X, y = problem()
    with pytest.raises(ValueError, match=message):
        LogisticRegression(**{"C": np.inf} | settings).fit(X, y).summary(X, y, **options)


def test_unusable_models_and_rows_are_refused():
    X, y = problem(3)
    with pytest.raises(NotFittedError):
        LogisticRegression(C=np.inf).summary(X, y)
    with pytest.raises(ValueError, match="multilabel"):
        summary_of(X, np.eye(3)[y])
    model = LogisticRegression(C=np.inf).fit(X, y)
    with pytest.raises(ValueError, match="5 terms in 3 rows"):
        model.summary(X[:3], [0, 1, 2])
    X[5, 1] = np.nan
    with pytest.raises(ValueError, match="row 5, column 1"):
        model.summary(X, y)
