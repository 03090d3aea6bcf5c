"""`predict --top` and `--explain`, `inspect` and `export`."""

import io
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

import neurons


@pytest.fixture
def loans(shell):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"income": random.normal(5e4, 1e4, 2000), "age": random.uniform(18, 80, 2000)})
    table["town"] = random.choice(["a", "b", "c"], 2000)
    score = (table.income - 5e4) / 1e4 + ((table.age - 50) / 15) ** 2 - 3 * (table.town == "a") * (table.age > 50)
    table["y"] = np.where(score + random.logistic(size=2000) > 1, "yes", "no")
    table.to_csv("loans.csv", index=False)
    shell.output("train", "loans.csv", "-o", "model")
    return table


def predictions(shell, *words):
    return pd.read_csv(io.StringIO(shell.output("predict", "model", *words)))


@pytest.mark.parametrize("top", [2, 9])
def test_the_likeliest_labels(shell, top):
    shell.output("train", "iris.csv", "-o", "model")
    every, best = predictions(shell, "iris.csv").iloc[:, 1:], predictions(shell, "iris.csv", "--top", top)
    order = np.argsort(-every.to_numpy(), axis=1)[:, :top]
    assert ("p_" + best.filter(like="label_")).to_numpy().tolist() == every.columns.to_numpy()[order].tolist()
    assert_allclose(best.filter(like="p_"), np.take_along_axis(every.to_numpy(), order, axis=1))
    labels, probabilities = neurons.load("model").predict_top("iris.csv", top)
    assert labels.tolist() == best.filter(like="label_").to_numpy().tolist()
    assert_allclose(probabilities, best.filter(like="p_"))


def test_a_model_without_probabilities_ranks_by_score(shell, loans):
    shell.output("train", "loans.csv", "-o", "model", "--model", "perceptron")
    best = predictions(shell, "loans.csv", "--top", 2)
    assert (best.label == best.label_1).all() and (best.score_1 >= best.score_2).all()


@pytest.mark.parametrize("count", [1, 2, 50])
def test_contributions_sum_to_the_log_odds(shell, loans, count):
    rows = predictions(shell, "loans.csv", "--explain", count)
    amounts = rows.filter(like="contribution_").fillna(0)
    assert_allclose(rows.baseline + amounts.sum(axis=1) + rows.other, logit(rows.p_yes), atol=1e-8)
    assert_allclose(rows.score, logit(rows.p_yes), atol=1e-8)
    assert (np.diff(amounts.abs(), axis=1) <= 0).all() and set(rows.score_for) == {"yes"}
    assert count < 50 or not rows.other.any()
    first = neurons.load("model").explain("loans.csv")[0]
    assert next(iter(first.contributions.items())) == (rows.term_1[0], pytest.approx(rows.contribution_1[0]))


def test_a_column_contributes_the_change_that_it_makes(shell, loans):
    model, row = neurons.load("model"), {"income": None, "age": 25, "town": "b"}
    without, whole = model.explain([row, row | {"income": 7e4}])
    before, after = (
        {term: why.contributions[term] for term in why.contributions if "income" in term} for why in (without, whole)
    )
    assert sum(after.values()) - sum(before.values()) == pytest.approx(whole.score - without.score)
    assert {"income", "age", "town"} < set(whole.contributions)


def test_contributions_are_counted_from_the_average_row(shell, loans):
    """Or a value that nearly all rows share would head every explanation."""
    explanations = neurons.load("model").explain(loans)
    assert_allclose(pd.DataFrame([why.contributions for why in explanations]).mean(), 0, atol=1e-9)
    assert explanations[0].baseline == pytest.approx(np.mean([why.score for why in explanations]))


def test_of_many_classes_the_likeliest_is_explained(shell):
    shell.output("train", "iris.csv", "-o", "model")
    rows, model = predictions(shell, "iris.csv", "--explain", 2, "--top", 1), neurons.load("model")
    assert (rows.score_for == rows.label).all()
    scores = model.estimator.decision_function(next(model.encode("iris.csv"))).max(axis=1)
    assert_allclose(rows.baseline + rows.contribution_1 + rows.contribution_2 + rows.other, scores, atol=1e-12)


def test_a_text_is_explained_by_its_words(shell):
    random = np.random.default_rng(0)
    fillers = [" ".join(random.choice(["the", "room", "was", "our", "stay", "food"], 5)) for _ in range(200)]
    table = pd.DataFrame({"review": [f"{text} {['awful', 'lovely'][at % 2]}" for at, text in enumerate(fillers)]})
    table.assign(y=["bad", "good"] * 100).to_csv("reviews.csv", index=False)
    shell.output("train", "reviews.csv", "--text", "review", "-o", "model")
    rows = predictions(shell, "reviews.csv", "--explain", 1)
    assert rows.term_1.tolist() == ["review has awful", "review has lovely"] * 100
    assert_allclose(rows.baseline + rows.contribution_1 + rows.other, rows.score, atol=1e-5)
    assert neurons.load("model").explain({"review": ""})[0].contributions == {}


def test_inspected_weights_score_raw_rows(shell, loans):
    shell.output("train", "loans.csv", "-o", "model", "--linear")
    facts = shell.json("inspect", "model", "--top", 1000)
    score = facts["intercept"][0] + sum(facts["weights"][name][0] * loans[name] for name in ("income", "age"))
    score += loans.town.map(lambda town: facts["weights"][f"town = {town}"][0])
    assert_allclose(score, logit(predictions(shell, "loans.csv").p_yes), atol=1e-8)


def test_inspected_curves_score_raw_rows(shell, loans):
    shell.output("train", "loans.csv", "-o", "model", "--drop", "town,income")
    facts, score = shell.json("inspect", "model"), logit(predictions(shell, "loans.csv").p_yes)
    curve, (slope,) = facts["curves"]["age"], facts["weights"].pop("age")
    assert not facts["weights"]
    assert_allclose(
        facts["intercept"][0] + slope * loans.age + np.interp(loans.age, curve["knots"], *curve["heights"]),
        score,
        atol=1e-8,
    )
    inside = loans.age.between(curve["knots"][0], curve["knots"][-1])
    assert_allclose((score - np.interp(loans.age, curve["knots"], *curve["effects"]))[inside], score.mean(), atol=1e-8)
    assert "Whole effect of age" in shell.output("inspect", "model")


def test_inspect_undoes_the_scaling_of_svmlight(shell):
    Path("a.svm").write_text("1 1:200 2:1\n0 1:-100 2:3\n1 1:50\n0 2:2\n")
    shell.output("train", "a.svm", "--scale", "--test-size", 0, "-o", "model")
    facts = shell.json("inspect", "model")
    score = facts["intercept"][0] + 200 * facts["weights"]["1"][0] + facts["weights"]["2"][0]
    assert score == pytest.approx(logit(predictions(shell, "a.svm").p_1[0]))


def test_the_flags_of_a_cutoff_and_of_export(shell, loans):
    shell.output("train", "loans.csv", "-o", "model", "--cutoff", "recall=0.95", "--positive", "no")
    cutoff, rows = shell.json("inspect", "model")["cutoff"], predictions(shell, "loans.csv")
    assert ((rows.p_no >= cutoff) == (rows.label == "no")).all()
    assert ((rows.p_no >= 0.9) == (predictions(shell, "loans.csv", "--cutoff", 0.9).label == "no")).all()
    assert "Only training" in shell.error("evaluate", "model", "loans.csv", "--cutoff", "f1")
    with closing(sqlite3.connect(":memory:")) as database:
        loans.to_sql("my loans", database, index_label="number")
        query = shell.output("export", "model", "--to", "sql", "--table", "main.my loans", "--id", "number")
        pd.testing.assert_frame_equal(pd.read_sql(query, database, "number"), rows.rename_axis("number"))
