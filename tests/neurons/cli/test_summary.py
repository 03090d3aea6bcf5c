"""`train --summary`, against statsmodels."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

import neurons

FORMULA = "y ~ age + C(town, Treatment('b'))"
ORDER = [0, 3, 1, 2]  # patsy puts categories first


@pytest.fixture
def people(shell):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"age": random.normal(40, 9, 600), "town": ["a", "b", "b", "c"] * 150})
    table["y"] = (random.random(600) < expit((table.age - 40) / 9 + (table.town == "c"))).astype(int)
    return table


def summary_of(shell, table, *words):
    table.to_csv("people.csv", index=False)
    return shell.json("train", "people.csv", "--target", "y", "--summary", *words)["summary"]


def assert_same(summary, theirs):
    assert_allclose(summary["estimate"], theirs.params.iloc[ORDER], rtol=1e-6)
    assert_allclose(summary["std_error"], theirs.bse.iloc[ORDER], rtol=1e-5)


def test_incomplete_rows_are_left_out_and_counted(shell, people):
    people.loc[:49, "age"] = np.nan
    people.loc[40:59, "town"] = None
    summary, theirs = summary_of(shell, people), smf.logit(FORMULA, people).fit(disp=0)
    assert_same(summary, theirs)
    assert_allclose([summary["aic"], summary["bic"]], [theirs.aic, theirs.bic])
    assert_allclose(summary["likelihood_ratio_test"]["statistic"], theirs.llr, rtol=1e-6)
    joint = theirs.wald_test_terms(scalar=True).table.iloc[1]
    assert list(summary["joint_tests"]) == ["town"]
    assert_allclose(list(summary["joint_tests"]["town"].values()), [joint.statistic, 2, joint.pvalue], rtol=1e-5)
    report = shell.output("train", "people.csv", "--summary")
    assert "Left out 60 of 600 rows for missing values: 'age' in 50, 'town' in 20." in report


def test_clusters_are_no_feature(shell, people):
    people["clinic"] = np.arange(600) % 37
    theirs = smf.logit(FORMULA, people).fit(disp=0, cov_type="cluster", cov_kwds={"groups": people.clinic})
    assert_same(summary_of(shell, people, "--clusters", "clinic"), theirs)


def test_robust_errors_and_marginal_effects(shell, people):
    summary = summary_of(shell, people, "--robust", "--marginal-effects")
    theirs = smf.logit(FORMULA, people).fit(disp=0, cov_type="HC0")
    assert_same(summary, theirs)
    assert_allclose(summary["marginal_effects"]["std_error"][0], theirs.get_margeff().margeff_se[2], rtol=1e-5)
    assert summary["marginal_effects"]["classes"] == ["1"]


def test_weights_count_repeats_and_one_that_is_missing_leaves_its_row_out(shell, people):
    people["n"] = np.arange(600) % 5.0
    people.loc[6, "n"] = np.nan
    repeated = people.loc[people.index.repeat(people.n.fillna(0))]
    summary = summary_of(shell, people, "--weight", "n", "--reference", "town=b")
    assert_same(summary, smf.logit(FORMULA, repeated).fit(disp=0))
    assert summary["weights"] == "frequency"


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("scale", [1e-3, 1e4])
def test_survey_weights_have_no_scale(shell, people, scale):
    weights = np.random.default_rng(1).uniform(1, 9, 600)
    summary = summary_of(shell, people.assign(w=weights * scale), "--weight", "w", "--survey")
    theirs = smf.glm(FORMULA, people, family=sm.families.Binomial(), var_weights=weights).fit(cov_type="HC0")
    assert_allclose(summary["estimate"], theirs.params.iloc[ORDER], rtol=1e-6)
    assert_allclose(summary["std_error"], theirs.bse.iloc[ORDER] * (600 / 599) ** 0.5, rtol=1e-5)


def test_references_of_a_column_and_of_the_outcome(shell, people):
    people["town"] = people.town.map({"a": 1, "b": 2, "c": 3})  # a reference makes it a category
    summary = summary_of(shell, people, "--reference", "town=3", "--reference", "y=1")
    assert_same(summary, smf.logit("I(1 - y) ~ age + C(town, Treatment(3))", people).fit(disp=0))
    assert (summary["references"], summary["classes"]) == ({"town": "3"}, ["1", "0"])


def test_many_classes_labelled_by_numbers(shell, people):
    people["y"] = np.where(np.arange(600) % 5, 2 + 8 * people.y, 7)
    summary, theirs = summary_of(shell, people), smf.mnlogit(FORMULA, people).fit(disp=0)
    assert summary["classes"] == ["2", "7", "10"]
    assert_same(summary, theirs)


@pytest.mark.parametrize("form", ["pandas", "parquet", "polars"])
def test_a_categorical_starts_with_its_reference(people, form):
    people["town"] = pd.Categorical(people.town, ["unused", "c", "b", "a"])
    people["y"] = pd.Categorical(np.where(people.y, "ill", "well"), ["well", "ill"], ordered=True)
    data = people
    if form == "parquet":
        people.to_parquet(data := "people.parquet")
    elif form == "polars":
        import polars as pl

        kinds = {name: pl.Enum(people[name].cat.categories.tolist()) for name in ("town", "y")}
        data = pl.from_arrow(pa.table(people.astype(dict.fromkeys(kinds, str)))).cast(kinds)
    summary = neurons.train(data, summary=True).summary
    assert (summary.terms[2:], summary.classes.tolist()) == (["town = a", "town = b"], ["well", "ill"])


def test_dates_of_working_days_only(shell, people):
    summary = summary_of(shell, people.assign(seen=pd.bdate_range("2020-01-01", periods=600)))
    assert summary["joint_tests"]["seen"]["df"] == 5  # the trend, and the year's waves


def test_a_refusal_says_what_became_of_the_rows(shell, people):
    people.assign(age=people.age[:30], town=[f"t{at % 40}" for at in range(600)]).to_csv("people.csv", index=False)
    assert "Left out 570 of 600 rows" in shell.error("train", "people.csv", "--summary")


@pytest.mark.parametrize("classes", [2, 3])
def test_firth_adds_half_a_row_to_each_cell_and_is_the_saved_model(shell, classes):
    counts = np.array([[7, 3, 4], [0, 5, 2]])[:, :classes]
    cells = [{"x": x, "y": y} for (x, y), count in np.ndenumerate(counts) for _ in range(count)]
    pd.DataFrame(cells).to_csv("people.csv", index=False)
    assert "--firth" in shell.error("train", "people.csv", "--summary")
    summary = summary_of(shell, pd.DataFrame(cells), "--firth", "-o", "model")
    shares = (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True)
    assert_allclose(np.ravel(summary["estimate"][0]), np.log(shares[0, 1:] / shares[0, 0]), rtol=1e-6)
    assert_allclose(neurons.load("model").predict_proba([{"x": 0}, {"x": 1}]), shares, rtol=1e-6)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--firth", "--firth needs --summary"),
        ("--clusters town", "needs --summary"),
        ("--reference town=a", "pass --summary"),
        ("--summary --survey", "needs --weight"),
        ("--summary --reference town", "COLUMN=VALUE"),
        ("--summary --reference town=z", "'z' is not among the categories of column 'town'"),
        ("--summary --reference y=3", "'3' is not among the classes"),
        ("--summary --reference town=a --drop town", "left out"),
        ("--summary --split-by town", "give --clusters"),
    ],
)
def test_mistakes(shell, people, words, message):
    people.to_csv("people.csv", index=False)
    assert message in shell.error("train", "people.csv", *words.split())
