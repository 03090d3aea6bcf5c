"""Row weights, splits by dates or groups, and cutoffs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import metrics

import neurons
from neurons import Choices, InputError
from neurons.tabular.sampling import Sampling


def customers(rows=1500, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"x": random.normal(size=rows).round(1), "plan": random.choice(["a", "b", "c"], rows)})
    table["y"] = np.where(random.random(rows) < expit(2 * table.x - 2 + (table.plan == "a")), "yes", "no")
    return table


def figures(evaluation):
    names = ("total_weight", "accuracy", "baseline", "log_loss", "roc_auc", "average_precision")
    return [getattr(evaluation, name) or 0 for name in names]


@pytest.mark.parametrize("kind", ["two", "three", "multilabel"])
def test_a_weight_counts_as_repeats(kind):
    table = customers(400).assign(n=np.arange(400) % 4)
    table.loc[::9, "x"] = np.nan
    if kind == "three":
        table.loc[::7, "y"] = "maybe"
    elif kind == "multilabel":
        table["y"] = [[label, "big"] if at % 3 else [label] for at, label in enumerate(table.y)]
    repeated = table.loc[table.index.repeat(table.n)].drop(columns="n")
    estimator = neurons.LogisticRegression(C=1, tol=1e-12)
    ours = neurons.train(table, estimator, Choices(weight="n"), test_size=0, linear=True)
    theirs = neurons.train(repeated, estimator, test_size=0, linear=True)
    assert (ours.model.columns, ours.rows) == (["x", "plan"], 300)
    assert_allclose(ours.model.predict_proba(repeated), theirs.model.predict_proba(repeated), atol=1e-5)
    assert_allclose(figures(ours.train), figures(theirs.train), atol=1e-5)
    weighted, plain = neurons.evaluate(ours.model, table, weight="n"), neurons.evaluate(ours.model, repeated)
    assert_allclose(figures(weighted), figures(plain))
    assert_allclose(weighted.calibration, plain.calibration)
    assert weighted.per_class() == plain.per_class()
    classifier = neurons.TableClassifier(estimator, linear=True)
    if kind != "multilabel":
        classifier.fit(table[["x", "plan"]], table.y, table.n)
        assert_allclose(classifier.predict_proba(table), ours.model.predict_proba(table), atol=1e-5)


@pytest.mark.parametrize("scale", [1e-4, 1e5])
def test_the_search_makes_up_for_the_weights_scale(scale):
    table = customers().assign(n=np.arange(1500) % 4 + 1)
    plain, scaled = (
        neurons.train(rows, choices=Choices(weight="n")) for rows in (table, table.assign(n=table.n * scale))
    )
    assert_allclose(scaled.model.predict_proba(table), plain.model.predict_proba(table), atol=0.01)


def test_the_default_search_keeps_groups_whole():
    customer = np.arange(1200) // 6
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"customer": customer, "x": random.normal(size=200)[customer], "z": random.normal(size=200)[customer]}
    )
    table["y"] = random.integers(2, size=200)[customer]
    assert neurons.train(table, choices=Choices(split_by="customer")).test.log_loss < 0.72


def test_a_test_file_is_weighted_if_it_has_the_column():
    table, test = customers().assign(n=2), customers(100, 1)
    assert neurons.train(table, choices=Choices(weight="n"), test=test.assign(n=3)).test.total_weight == 300
    evaluation = neurons.train(table, choices=Choices(weight="n"), test=test).test
    assert evaluation.total_weight == 100
    assert "counts once" in evaluation.notes[0]


@pytest.mark.parametrize(("cell", "message"), [(-1, "is -1"), (None, "is missing"), ("heavy", "cannot be read")])
def test_a_bad_weight_is_refused_with_its_row(cell, message):
    table = customers(30).assign(n=[1] * 6 + [cell] + [1] * 23)
    with pytest.raises(InputError, match=f"row 7: .*'n'.*{message}"):
        neurons.train(table, choices=Choices(weight="n"))


@pytest.mark.parametrize("form", ["typed", "day first", "year"])
def test_the_latest_dates_are_held_out(form):
    table, steps = customers(1000), np.random.default_rng(0).permutation(1000) // 20
    days = pd.Timestamp("2023-12-01") + pd.to_timedelta(steps, "D")
    table["when"] = {"typed": days, "day first": days.strftime("%d/%m/%Y"), "year": 1970 + steps}[form]
    training = neurons.train(table, choices=Choices(split_by="when"))
    assert "when" in training.model.columns
    assert_allclose(figures(training.test), figures(neurons.evaluate(training.judged, table[steps >= 40])))


def test_whole_groups_are_held_out_of_the_test_and_the_search():
    """Each customer has one label and a category of their own, so a random split can learn them by heart."""
    customer = np.arange(1200) // 6
    table = pd.DataFrame({"customer": customer, "device": [f"d{at}" for at in customer]})
    table["y"] = np.random.default_rng(0).integers(2, size=200)[customer]
    search = neurons.LogisticRegressionCV()
    flattered = neurons.train(table, search, Choices(drop=["customer"]))
    honest = neurons.train(table, search, Choices(split_by="customer"))
    assert flattered.test.accuracy > 0.95 > 0.65 > honest.test.accuracy
    assert honest.model.estimator.C_ < flattered.model.estimator.C_ / 10
    assert (honest.test.rows, honest.dropped) == (240, {"customer": "--split-by"})


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("are_times", [False, True])
def test_no_key_is_on_both_sides(seed, are_times):
    random = np.random.default_rng(seed)
    keys, y = random.integers(40, size=500).astype(float), random.choice(3, 500, p=[0.8, 0.15, 0.05])
    keys[:10], y[:3] = np.nan, range(3)
    sampling = Sampling(keys=keys, are_times=are_times)
    held, folds = sampling.hold_out(y, 0.2, seed), sampling.folds(y, 5, seed)
    assert (len(folds), 85 < held.sum() < 115) == (5, True)
    for training, test in [(~held, held), *folds]:
        assert not np.isin(keys[test], keys[training]).any()
        assert not np.isnan(keys[test]).any()
        assert not are_times or np.nanmax(keys[training]) < keys[test].min()
    assert are_times or sorted(np.concatenate([test for _, test in folds])) == list(range(10, 500))


def test_random_folds_share_the_classes_fairly_and_keep_each_in_training():
    y = np.repeat([0, 1, 2], [80, 20, 1])
    folds = Sampling().folds(y, 5, 0)
    assert np.abs([np.bincount(y[test], minlength=3) - [16, 4, 0] for _, test in folds]).max() <= 1
    assert all(set(y[training]) == {0, 1, 2} for training, _ in folds)


def test_a_class_that_comes_late_keeps_its_first_row():
    table = customers(100).assign(week=np.arange(100))
    table.loc[95:, "y"] = "new"
    training = neurons.train(table, choices=Choices(split_by="week"))
    assert (training.train.support[0], training.test.support[0]) == (1, 4)
    with pytest.raises(InputError, match="too few different values"):
        neurons.train(table.assign(week=1), choices=Choices(split_by="week"))


def test_a_cutoff_is_kept_and_average_precision_is_scikit_learns(tmp_path):
    table = customers()
    neurons.save(neurons.train(table, cutoff=0.2).model, tmp_path / "model")
    model = neurons.load(tmp_path / "model")
    p, evaluation = model.predict_proba(table)[:, 1], neurons.evaluate(model, table)
    assert model.predict(table).tolist() == np.where(p >= 0.2, "yes", "no").tolist()
    assert evaluation.accuracy == np.mean((p >= 0.2) == (table.y == "yes"))
    assert_allclose(evaluation.average_precision, metrics.average_precision_score(table.y == "yes", p))


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_a_chosen_cutoff_meets_its_goal_on_new_rows(positive):
    table, later = customers(6000), customers(20_000, 1)
    truth, choices = later.y == positive, Choices(positive=positive)

    def answers(goal):
        model = neurons.train(table, neurons.LogisticRegression(C=1), choices, cutoff=goal).model
        return model.predict(later) == positive, model.predict_proba(later)[:, 1]

    assert metrics.recall_score(truth, answers("recall=0.9")[0]) == pytest.approx(0.9, abs=0.02)
    assert metrics.precision_score(truth, answers("precision=0.85")[0]) == pytest.approx(0.85, abs=0.04)
    chosen, p = answers("f1")
    assert metrics.f1_score(truth, chosen) > max(metrics.f1_score(truth, p >= at / 20) for at in range(20)) - 0.01


def test_the_test_rows_have_no_say_in_the_cutoff():
    table = customers(500)
    held = Sampling().hold_out((table.y == "yes").to_numpy(np.int16), 0.2, 0)
    changed = table.assign(x=np.where(held, -table.x, table.x))
    assert neurons.train(table, cutoff="f1").model.cutoff == neurons.train(changed, cutoff="f1").model.cutoff


@pytest.mark.parametrize("cutoff", [0, 1, 50, "nan", "recall", "recall=90", "f2", "=0.5"])
def test_a_bad_cutoff_is_refused(cutoff):
    with pytest.raises(InputError, match="The cutoff must be"):
        neurons.train(customers(50), cutoff=cutoff)


def test_a_cutoff_needs_two_classes_and_probabilities():
    with pytest.raises(InputError, match="there are 3"):
        neurons.train(customers(50), choices=Choices(target="plan"), cutoff=0.3)
    with pytest.raises(InputError, match="needs probabilities"):
        neurons.train(customers(50), neurons.Perceptron(), cutoff="f1")
