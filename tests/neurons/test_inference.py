import math
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import log_softmax, softmax
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from statsmodels.discrete.discrete_model import Logit, MNLogit
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.tools import add_constant

import neurons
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
    assert_allclose(summary.estimate, expected.params, rtol=1e-7)
    assert_allclose(summary.std_error, expected.bse, rtol=1e-7)
    assert_allclose(summary.z, expected.tvalues, rtol=1e-7)
    assert_allclose(summary.p_value, expected.pvalues, rtol=1e-6, atol=1e-30)
    assert_allclose(summary.conf_int, interval if kind is Logit else interval.swapaxes(0, 1), rtol=1e-6)
    assert_allclose(summary.covariance, expected.cov_params(), rtol=1e-5)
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
    assert_allclose(moved.z[1:], summary_of(X, y).z[1:], rtol=1e-6)


def test_certain_rows_are_not_mistaken_for_separation():
    X, y = problem()
    expected = summary_of(X, y)
    outlier = X[0] + [1e5 * np.sign(expected.estimate[1]), 0, 0, 0]
    assert_allclose(summary_of(np.vstack([X, outlier]), np.append(y, 1)).z, expected.z, rtol=1e-6)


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


@pytest.mark.parametrize("seed", range(60))
def test_separation_is_refused_where_a_linear_program_finds_it(seed):
    random = np.random.default_rng(seed)
    rows, classes = random.choice([25, 60]), 2 + seed % 2
    X = np.c_[random.normal(size=(rows, 3)), np.arange(rows) < random.integers(1, 12)]
    y = (2 * X[:, :classes] + random.gumbel(size=(rows, classes))).argmax(axis=1)
    rivals = np.eye(classes)[y][:, None] - np.eye(classes)
    margins = np.einsum("irk,it->irkt", rivals, add_constant(X)).reshape(rows * classes, -1)
    separable = linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1)).fun < -1e-6
    X = X * 10.0 ** random.integers(-3, 3, 4) + random.choice([0, 1e4], 4)
    with pytest.raises(ValueError, match="grow without limit") if separable else nullcontext():
        assert np.isfinite(summary_of(X, y).z).all()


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
        ({}, {"clusters": [1, 2]}, "each of the 400 rows"),
        ({}, {"clusters": np.ones(400)}, "at least 2 clusters"),
        ({}, {"clusters": [0, 1, np.nan, 2] * 100}, "no label for row 2"),
        ({}, {"clusters": ["a", "b", "c", None] * 100}, "no label for row 3"),
        ({}, {"clusters": pd.array(["a", None] * 200, "string")}, "no label for row 1"),
        ({}, {"firth": True, "survey": True}, "only classical errors"),
        ({}, {"reference": "1"}, r"'1' is not among the classes \[0, 1\]"),
        ({}, {"term_groups": {"a": ["x0", "x11"]}}, "'x11', which X lacks"),
        ({}, {"term_groups": {"a": "x0"}}, "needs a list"),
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


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "change",
    [
        lambda X, y, weights: (X, y, None),
        lambda X, y, weights: (X, y, 2 * weights),
        lambda X, y, weights: (X, y, weights[::-1]),
        lambda X, y, weights: (X[1:], y[1:], weights[1:]),
        lambda X, y, weights: (X, np.append(1 - y[0], y[1:]), weights),
        lambda X, y, weights: (X * np.float32(1.1), y, weights),
    ],
)
def test_other_rows_or_weights_than_the_fit_had_are_refused(change, dtype, tmp_path):
    X, y = problem(rows=5000)
    X, weights = X.astype(dtype), np.linspace(1, 3, len(y))
    neurons.save(model := LogisticRegression(C=np.inf).fit(X, y, weights), tmp_path / "model")
    for known in (model, neurons.load(tmp_path / "model")):
        assert_allclose(known.summary(X[::-1], y[::-1], weights[::-1]).z, model.summary(X, y, weights).z, rtol=1e-6)
        with pytest.raises(ValueError, match="not the rows and weights that the model was fitted on"):
            known.summary(*change(X, y, weights))


def test_a_model_with_no_record_of_its_loss_must_be_the_optimum():
    X, y = problem()
    model = LogisticRegression(C=np.inf).fit(X, y)
    del model.loss_, model.total_weight_  # as in a model file of format version 1
    assert_matches_statsmodels(model.summary(X, y), X, y)
    rough = LogisticRegression(C=np.inf, solver="sgd", max_iter=1, learning_rate=1e-9).fit(X, y)
    for call in (lambda: model.summary(X[:200], y[:200]), lambda: rough.summary(X, y)):
        with pytest.raises(ValueError, match="not the best fit to these rows"):
            call()


@layouts
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("degree", [2, 3])
def test_a_polynomial_in_calendar_years(layout, classes, degree):
    random = np.random.default_rng(0)
    years = random.integers(1990, 2021, 5000).astype(float)
    t, powers = years - 2005, np.arange(degree + 1)
    y = (np.c_[0 * t, (t / 10) ** 3 - t / 10, t**2 / 100][:, :classes] + random.gumbel(size=(5000, classes))).argmax(1)
    expected = MNLogit(y, t[:, None] ** powers).fit(disp=False)
    shift = np.array([[math.comb(j, i) * (-2005.0) ** (j - i) for j in powers] for i in powers])
    summary = summary_of(layout(years[:, None] ** powers[1:]), y)
    assert_allclose(summary.estimate.reshape(degree + 1, -1), shift @ expected.params, rtol=1e-6)
    each_class = np.kron(np.eye(classes - 1), shift)
    assert_allclose(summary.covariance, each_class @ expected.cov_params() @ each_class.T, rtol=1e-5)
    assert summary.log_likelihood == pytest.approx(expected.llf)


@layouts
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("count", [30, 9000])
def test_clustered_errors(layout, classes, count):
    X, y = problem(classes, 20_000)  # clusters that span blocks of rows
    clinics = np.random.default_rng(0).integers(count, size=len(y))
    fit = (Logit if classes == 2 else MNLogit)(y, add_constant(X)).fit
    expected = fit(disp=False, cov_type="cluster", cov_kwds={"groups": clinics})
    summary = summary_of(layout(X), y, clusters=pd.Series(clinics).astype(str))
    assert_allclose(summary.std_error, expected.bse, rtol=1e-6)
    assert summary.clusters == len(set(clinics)) and summary.likelihood_ratio_test is None
    assert f"in {summary.clusters:,} clusters, cluster-robust" in str(summary)


def test_frequency_weights_are_repeats_within_a_cluster():
    X, y = problem()
    repeats, clinics = np.arange(400) % 3, np.arange(400) % 30  # some clinics have no weight
    repeated = summary_of(X.repeat(repeats, axis=0), y.repeat(repeats), clusters=clinics.repeat(repeats))
    assert_allclose(summary_of(X, y, repeats, clusters=clinics).covariance, repeated.covariance, rtol=1e-6)


def test_too_few_clusters_for_a_joint_test():
    summary = summary_of(*problem(), clusters=np.arange(400) % 4)
    assert np.isnan(summary.wald_test().p_value) and "too few clusters" in str(summary)


@pytest.mark.parametrize("units", [None, np.arange(400) % 25], ids=["rows", "clusters"])
@pytest.mark.parametrize("scale", [1e-4, 1, 1e6])
def test_survey_errors_are_the_linearised_ones_whatever_the_scale(scale, units):
    X, y = problem()
    weights, design = np.random.default_rng(0).uniform(1, 9, len(y)), add_constant(X)
    fit = GLM(y, design, Binomial(), freq_weights=weights).fit(tol=1e-12)
    scores = pd.DataFrame(fit.model.score_obs(fit.params)).groupby(np.arange(400) if units is None else units).sum()
    expected = fit.cov_params() @ (len(scores) * scores.cov().to_numpy()) @ fit.cov_params()
    summary = summary_of(X, y, scale * weights, survey=True, clusters=units)
    assert_allclose(summary.covariance, expected, rtol=1e-5)
    assert str(summary) == str(summary_of(X, y, weights, survey=True, clusters=units))
    assert summary.observations == 400 and np.isnan([summary.aic, summary.bic]).all()


def test_the_table_says_what_its_weights_meant():
    X, y = problem()
    assert "Unweighted" in str(summary_of(X, y))
    assert "Frequency weights" in str(summary_of(X, y, np.full(400, 2)))
    assert "Sampling weights" in str(summary_of(X, y, np.full(400, 2), survey=True))


@pytest.mark.parametrize("classes", [2, 3])
def test_the_reference_class_is_the_user_s(classes):
    X, y = problem(classes)
    names = np.array(["b", "c", "a"] if classes == 3 else ["b", "a"])  # sorted otherwise than numbered
    labels, levels = names[y], ["unused", *names]
    order = [0, *1 + names[1:].argsort()]
    for summary in (
        summary_of(X, labels, reference="b"),
        summary_of(X, pd.Series(pd.Categorical(labels, levels))),
        summary_of(X, pl.Series(labels, dtype=pl.Enum(levels))),
    ):
        assert summary.classes.tolist() == names[order].tolist()
        assert_matches_statsmodels(summary, X, np.argsort(order)[y])
    counts = summary_of(X, np.eye(classes)[(y + 1) % classes], kind=SoftmaxRegression, reference=1)
    assert_allclose(counts.log_likelihood, summary.log_likelihood)


@pytest.mark.parametrize("classes", [2, 3])
def test_criteria_and_tests_match_statsmodels(classes):
    X, y = problem(classes)
    expected = MNLogit(y, add_constant(X)).fit(disp=False)
    summary = summary_of(X, y, term_groups={"pair": ["x0", "x2"]})
    assert_allclose([summary.aic, summary.bic], [expected.aic, expected.bic])
    assert_allclose(summary.likelihood_ratio_test, [expected.llr, expected.df_model, expected.llr_pvalue], rtol=1e-4)
    wald = expected.wald_test(np.kron(np.eye(classes - 1), np.eye(5)[[1, 3]]), scalar=True)
    assert_allclose(summary.joint_tests["pair"], [wald.statistic, wald.df_denom, wald.pvalue], rtol=1e-6)
    assert f"pair: chi-squared {wald.statistic:.2f} on {2 * classes - 2} df" in str(summary)
    with pytest.raises(ValueError, match="some of the terms"):
        summary.wald_test(["x9"])


def test_with_no_intercept_the_null_model_has_even_odds():
    X, y = problem()
    summary = LogisticRegression(alpha=0, fit_intercept=False).fit(X, y).summary(X, y)
    assert summary.null_log_likelihood == pytest.approx(-400 * np.log(2)) and summary.likelihood_ratio_test.df == 4


def test_the_frame_holds_every_figure():
    X, y = problem(3)
    summary = summary_of(X, y + 5, marginal_effects=True)
    figures = [summary.estimate, summary.std_error, summary.z, summary.p_value, *summary.conf_int.transpose(2, 0, 1)]
    assert summary.to_frame().loc[7, "x1"].tolist() == [part[2, 1] for part in (*figures, summary.odds_ratio)]
    assert summary.marginal_effects.to_frame().estimate[5, "x3"] == summary.marginal_effects.estimate[3, 0]
    assert summary_of(X, y == 1).to_frame().index.tolist() == summary.terms


@layouts
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("shift", [0, 1e7])
def test_marginal_effects_match_statsmodels(layout, classes, shift):
    X, y = problem(classes)
    dummy = classes == 2  # statsmodels' discrete change serves only two classes
    if dummy:
        X[:, 2] = X[:, 2] > 0
    repeats = np.arange(400) % 3
    fit = (Logit if classes == 2 else MNLogit)(y.repeat(repeats), add_constant(X.repeat(repeats, axis=0))).fit(disp=0)
    expected = fit.get_margeff(dummy=dummy)
    effects = summary_of(layout(X + shift * np.eye(4)[1]), y, repeats, marginal_effects=True).marginal_effects
    assert_allclose(effects.estimate, expected.margeff, rtol=1e-6)
    assert_allclose(effects.std_error, expected.margeff_se, rtol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_level_s_effect_is_the_change_from_the_reference_level(classes):
    """With a category alone, that is a difference of two sample proportions."""
    y, levels = problem(classes)[1], np.arange(400) % 3
    summary = summary_of(np.eye(3)[levels][:, 1:], y, term_groups={"level": ["x0", "x1"]}, marginal_effects=True)
    shares = pd.crosstab(levels, y, normalize="index").to_numpy()[:, -1]
    variances = shares * (1 - shares) / np.bincount(levels)
    effects = summary.marginal_effects
    assert_allclose(effects.estimate.reshape(2, -1)[:, -1], shares[1:] - shares[0], atol=1e-9)
    assert_allclose(effects.std_error.reshape(2, -1)[:, -1], np.sqrt(variances[1:] + variances[0]), rtol=1e-6)


@layouts
@pytest.mark.parametrize("counts", [[[9, 0], [0, 7]], [[9, 3], [0, 7]], [[4, 0, 2], [0, 7, 1]]], ids=str)
def test_firth_adds_a_half_to_each_cell_of_a_table(layout, counts):
    counts = np.array(counts)
    rows, y = counts.nonzero()
    X, weights = layout(rows[:, None].astype(float)), counts[rows, y]
    odds = np.log((counts[:, 1:] + 0.5) / (counts[:, :1] + 0.5))
    summary = summary_of(X, y, weights, firth=True)
    assert_allclose(summary.estimate.reshape(2, -1), [odds[0], odds[1] - odds[0]], rtol=1e-6)
    assert "Firth's estimates" in str(summary)
    with pytest.raises(ValueError, match=r"separable.*firth=True"):
        summary_of(X, y, weights)


@pytest.mark.parametrize(("classes", "rows"), [(2, 12), (2, 60), (2, 3000), (3, 60)])
@pytest.mark.parametrize("noise", [0, 1])
def test_firth_maximises_the_penalised_likelihood(classes, rows, noise):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 3))
    y = (X[:, :classes] + noise * random.gumbel(size=(rows, classes))).argmax(axis=1)
    design, summary = add_constant(X), summary_of(X, y, firth=True)

    def log_probabilities(parameters):  # statsmodels' overflow here
        return log_softmax(np.c_[np.zeros(rows), design @ parameters.reshape(-1, 4).T], axis=1)

    def information(parameters):
        p = np.exp(log_probabilities(parameters))[:, 1:, None]
        blocks = np.einsum("ikl,is,it->kslt", p * (np.eye(classes - 1) - p.swapaxes(1, 2)), design, design)
        return blocks.reshape(parameters.size, -1)

    def penalised(parameters):
        log_likelihood = log_probabilities(parameters)[np.arange(rows), y].sum()
        return log_likelihood + np.linalg.slogdet(information(parameters))[1] / 2

    estimate = summary.estimate.ravel("F")
    assert_allclose(summary.covariance, np.linalg.inv(information(estimate)), rtol=1e-6)
    for direction in np.linalg.cholesky(summary.covariance).T * 1e-4:  # steps of 1e-4 standard errors
        above, below = (penalised(estimate + sign * direction) - penalised(estimate) for sign in (1, -1))
        assert max(above, below) < 0 and abs(above - below) < 1e-9
