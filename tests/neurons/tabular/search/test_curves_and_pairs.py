"""The default model of a table, judged against the probabilities that made the labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, rel_entr, softmax
from scipy.stats import multivariate_normal
from sklearn import linear_model

import neurons
from neurons import Choices, plots
from neurons.tabular.encoding.curves import Curve, quantile_knots
from neurons.tabular.encoding.encoding import columns_of
from neurons.tabular.encoding.pairs import Bins, Pair
from neurons.tabular.search import sample, tuning
from neurons.tabular.search.path import choose_alpha
from neurons.tabular.search.residuals import Residuals

SHAPES = {
    "line": lambda t: t.u - t.v,
    "bowl": lambda t: t.u**2 - 1,
    "wave": lambda t: 2 * np.sin(3 * t.u),
    "heavy tail": lambda t: np.tanh(np.log(t["tail"]) - 1) * 2,
    "spike at zero": lambda t: np.where(t.spike == 0, 1.0, np.log1p(t.spike) - 3),
    "two numbers": lambda t: 2 * np.sign(t.u * t.v),
    "number and category": lambda t: np.where(t.c == "a", 1.5, -1.5) * np.tanh(t.u),
}


def table(score, rows=4000, seed=0):
    """With each row's true probability."""
    random = np.random.default_rng(seed)
    t = pd.DataFrame(random.normal(size=(rows, 2)), columns=["u", "v"])
    t["tail"], t["c"] = 1 + random.pareto(0.5, rows), random.choice(list("abc"), rows)
    t["spike"] = random.exponential(20, rows) * (random.random(rows) < 0.3)
    p = expit(np.asarray(score(t)))
    return t.assign(y=(random.random(rows) < p).astype(int)), p


def excess_loss(model, score):
    rows, p = table(score, 10_000, 1)
    return rel_entr(np.c_[1 - p, p], model.predict_proba(rows).clip(1e-15)).sum(axis=1).mean()


def terms(model, kind=Curve | Pair):
    return [set(columns_of(part)) for part in model.encoding.parts if isinstance(part, kind)]


def test_curves_that_separate_the_classes_are_kept():
    def band(t):
        return np.where((t.u > -0.3) & (t.u < 0.8), 40, -40)

    assert excess_loss(neurons.train(table(band, 1500)[0], test_size=0).model, band) < 0.012


def test_a_number_keeps_its_bin_in_single_precision():
    rows = table(SHAPES["two numbers"])[0]
    rows = rows.assign(u=rows.u + 0.3, v=rows.v + 0.7).round(1)
    single = rows.astype({"u": np.float32, "v": np.float32})
    for training, serving in (rows, single), (single, rows):
        model = neurons.train(training, test_size=0).model
        assert terms(model, Pair)
        expected, found = (model.predict_proba(t) for t in (training, serving))
        assert_allclose(found, expected, atol=1e-5)


def mixed(t):
    return SHAPES["bowl"](t) + SHAPES["number and category"](t) + np.sign(t.v) * (t.spike > 0) * 2


@pytest.fixture(scope="module")
def rows():
    rows = table(mixed, 3000)[0]
    return rows.assign(u=rows.u.mask(rows.index % 17 == 0), c=rows.c.mask(rows.index % 19 == 0))


@pytest.fixture(scope="module")
def training(rows):
    return neurons.train(rows)


@pytest.mark.parametrize("shape", SHAPES)
def test_it_comes_near_the_true_probabilities(shape):
    rows, score = table(SHAPES[shape])[0], SHAPES[shape]
    model = neurons.train(rows, test_size=0).model
    assert excess_loss(model, score) < (0.05 if shape == "two numbers" else 0.015)  # its bins meet at a sample's median
    assert shape == "line" or excess_loss(neurons.train(rows, linear=True, test_size=0).model, score) > 0.05
    assert terms(model, Pair) == {"two numbers": [{"u", "v"}], "number and category": [{"u", "c"}]}.get(shape, [])


def test_several_classes_and_several_labels():
    rows, random = table(SHAPES["line"])[0], np.random.default_rng(1)
    scores = np.c_[rows.u**2 - 1, np.sign(rows.u * rows.v), np.zeros(len(rows))] * 1.5
    classes = rows.assign(y=(scores + random.gumbel(size=scores.shape)).argmax(axis=1))
    found = neurons.train(classes).model.predict_proba(rows)
    assert rel_entr(softmax(scores, axis=1), found).sum(axis=1).mean() < 0.025
    labels = rows.assign(
        y=[np.array(list("pqr"))[row].tolist() for row in scores + random.logistic(size=scores.shape) > 0]
    )
    assert np.abs(neurons.train(labels).model.predict_proba(rows) - expit(scores)).mean() < 0.04


def test_the_model_is_the_optimum_of_its_stated_problem(rows, training):
    estimator, X = training.model.estimator, next(training.model.encode(rows))
    scale = estimator.penalty_factor**-0.5
    X = (X if isinstance(X, np.ndarray) else X.toarray()) * scale
    theirs = linear_model.LogisticRegression(alpha=estimator.alpha, solver="newton-cholesky", tol=1e-10).fit(X, rows.y)
    assert_allclose(training.model.predict_proba(rows), theirs.predict_proba(X), atol=5e-3)


def test_records_frames_and_saved_models_agree_to_the_bit(rows, training, tmp_path):
    assert len(terms(training.model, Pair)) == 2 and {"u"} in terms(training.model)
    knots = next(part.knots for part in training.model.encoding.parts if isinstance(part, Curve))
    odd = rows[: len(knots) + 2].assign(u=[-1e9, *knots, 1e9], c=lambda t: t.c.replace({"a": "A", "b": "new"}))
    later = pd.concat([rows[:200], odd])
    neurons.save(training.model, tmp_path / "model")
    loaded = neurons.load(tmp_path / "model")
    expected = training.model.predict_proba(later)
    assert_array_equal(loaded.predict_proba(later), expected)
    assert_array_equal([loaded.predict_proba(record)[0] for record in later.to_dict("records")], expected)


def test_the_search_is_the_same_however_the_rows_are_cut(rows, tmp_path):
    ordered = rows.sort_values("c")
    for at in range(3):
        ordered[1000 * at : 1000 * (at + 1)].to_parquet(tmp_path / f"{at}.parquet", index=False)
    whole, parts = (neurons.train(data).model for data in (ordered, str(tmp_path / "*.parquet")))
    assert_array_equal(whole.estimator.coef_, parts.estimator.coef_)


def test_the_refit_gives_a_pair_the_categories_that_were_held_out(rows):
    rows = rows.assign(day=pd.date_range("2020-01-01", periods=len(rows)))
    rows.loc[2900:, "c"] = "aa"
    training = neurons.train(rows, choices=Choices(target="y", split_by="day"))
    judged, refit = (
        [axis.levels for part in model.encoding.parts for axis in getattr(part, "axes", ()) if axis.levels]
        for model in (training.judged, training.model)
    )
    assert (judged, refit) == ([["a", "b", "c"]], [["a", "aa", "b", "c"]])
    assert training.model.encoding.is_sound()


def test_held_out_rows_have_no_say(rows, training):
    held = neurons.tabular.split.hold_out(rows.y.to_numpy(), 2, 0.2, 0)
    changed = neurons.train(rows.assign(v=rows.v.mask(held, 5 * rows.y)))
    assert_array_equal(changed.judged.estimator.coef_, training.judged.estimator.coef_)


def test_repeat_customers_do_not_make_curves_rough():
    random = np.random.default_rng(0)
    people = pd.DataFrame(random.normal(size=(3300, 2)), columns=["income", "age"]).assign(
        y=random.integers(2, size=3300)
    )
    visits = people.assign(who=people.index.map("p{}".format)).loc[np.arange(300).repeat(30)]
    visits = visits.assign(hour=random.random(len(visits)))
    people = people.assign(hour=0.5)
    model = neurons.train(visits, choices=Choices("y", split_by="who"), test_size=0).model
    assert neurons.evaluate(model, people[300:]).log_loss < 0.73  # a coin's is 0.69
    assert neurons.evaluate(neurons.train(visits, choices=Choices("y", drop=["who"])).model, people[300:]).log_loss > 1


def test_copied_rows_change_nothing_but_rows_alike_by_chance_all_count(rows):
    once, often = (neurons.train(pd.concat([rows] * times), test_size=0) for times in (1, 4))
    assert_allclose(often.model.predict_proba(rows), once.model.predict_proba(rows), atol=5e-3)
    assert neurons.train(rows[["u", "v", "c", "y"]].round(), test_size=0).tuning.rows == len(rows)


def test_the_unit_of_the_weights_does_not_matter(rows):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(rows))
    small, large = (neurons.TableClassifier().fit(rows.drop(columns="y"), rows.y, weights * k) for k in (1 / 64, 1024))
    assert_allclose(small.predict_proba(rows), large.predict_proba(rows), atol=2e-3)


def test_the_penalty_follows_the_noise():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(600, 40)))
    noisy, clean = (
        neurons.train(X.assign(y=y), linear=True).model.estimator.alpha for y in (random.random(600) < 0.5, X[0] > 0)
    )
    assert noisy > 50 and clean < 0.5


@pytest.mark.parametrize(
    ("estimator", "flags", "is_curved", "is_chosen"),
    [
        (None, {"linear": True}, False, True),
        (None, {"scale": False}, False, True),
        (None, {"summary": True}, False, False),
        (neurons.LogisticRegression(C=1), {}, True, False),
        (neurons.LogisticRegression(C=1), {"linear": True}, False, False),
        (neurons.LogisticRegression(C=np.inf), {}, False, False),
        (neurons.LogisticRegression(solver="adam", tol=None, max_iter=20), {}, True, False),
        (neurons.LogisticRegression(class_weight={"1": 1.2}, l1_ratio=0.5), {}, True, True),
        (neurons.LogisticRegression(lower_bounds=0), {}, False, True),
        (neurons.LogisticRegression(penalty_factor=[1] * 7), {}, False, False),
        (neurons.LogisticRegressionCV(Cs=3, cv=2), {}, True, False),
        (neurons.SoftmaxRegression(), {}, True, True),
        (neurons.Adaline(), {}, True, True),
        (neurons.LinearSVC(), {}, True, True),
        (neurons.Perceptron(), {}, False, False),
    ],
)
def test_what_the_user_settles_is_not_searched(estimator, flags, is_curved, is_chosen):
    training = neurons.train(table(SHAPES["bowl"], 1500)[0], estimator, **flags)
    assert (bool(terms(training.model)), training.tuning.alpha is not None) == (is_curved, is_chosen)
    assert not is_curved or training.test.accuracy > 0.65


def test_another_loss_with_text_beside_the_numbers(rows):
    rows = rows.assign(note=[f"seen on day {at % 50}" for at in range(len(rows))])
    assert neurons.train(rows, neurons.LinearSVC(), Choices("y", text=["note"])).test.accuracy > 0.7


def test_a_strong_penalty_shrinks_the_curves_too(rows):
    assert np.ptp(neurons.train(rows, neurons.LogisticRegression(C=1e-9)).model.predict_proba(rows)[:, 1]) < 1e-3


def test_too_many_numbers_get_no_curves(rows, monkeypatch):
    monkeypatch.setattr(tuning, "MAX_CURVED_COLUMNS", 3)
    assert not terms(neurons.train(rows).model)


def test_a_sample_keeps_the_rare_class(monkeypatch):
    monkeypatch.setattr(sample, "MAX_ROWS", 1000)
    rare = lambda t: 4 * (np.abs(t.u) < 0.3) - 7  # noqa: E731
    training = neurons.train(table(rare, 20_000)[0], test_size=0)
    assert training.tuning.rows == pytest.approx(1000, abs=100)
    assert excess_loss(training.model, rare) < 0.005


@pytest.mark.parametrize("seed", range(20))
def test_a_curve_is_the_line_through_its_heights(seed):
    random = np.random.default_rng(seed)
    values = (random.standard_cauchy(300) * (random.random(300) < random.random() + 0.1)).round(seed % 3)
    curve = Curve("x", *quantile_knots(values, 16), seed % 7)
    coef, x = random.normal(size=curve.width), np.r_[values, -1e30, 1e30, np.nan]
    indices, features, _ = curve.transform(neurons.tabular.reading.Batch(None, np.arange(len(x)), {"x": x}))
    expected = np.nan_to_num(np.interp(x, curve.knots, curve.heights(coef)))
    assert curve.is_sound() and len(curve.names()) == curve.width
    assert_allclose((features * coef[indices]).sum(axis=1), expected, atol=1e-12)


def test_evidence_is_the_ratio_of_two_gaussian_densities():
    random = np.random.default_rng(0)
    x, y, penalty = random.normal(size=9), random.normal(size=9), 3.0
    with_weight = multivariate_normal(cov=np.eye(9) + np.outer(x, x) / penalty).logpdf(y)
    expected = with_weight - multivariate_normal(cov=np.eye(9)).logpdf(y)
    assert Residuals(np.zeros((0, 2)), 1).evidence(x @ y, x @ x, penalty) == pytest.approx(expected)


@pytest.mark.parametrize("best", [1e-3, 0.7, 1, 50])
def test_the_walk_finds_a_parabolas_minimum(best):
    assert choose_alpha(lambda alpha: np.log(alpha / best) ** 2, 1)[0] == pytest.approx(best)


def test_the_sheet_draws_each_curve_and_bent_regions():
    rows = table(SHAPES["bowl"])[0][["u", "v", "y"]]
    training = neurons.train(rows)
    axes = plots.plot_sheet(training).axes
    knots, effects = next(ax for ax in axes if ax.get_xlabel() == "u").lines[1].get_data()
    assert_allclose(effects[np.abs(knots) < 2], knots[np.abs(knots) < 2] ** 2 - 0.9, atol=0.6)
    across = next(ax for ax in axes if ax.get_title() == "Decision regions").images[0].get_array()[200]
    assert across[[0, 200, -1]].tolist() == [1, 0, 1]


def test_a_pair_names_a_date_s_bins_by_their_dates():
    names = Bins("joined", np.array([19_723.0, 19_754.0]), is_date=True).names()
    assert names == ["joined < 2024-01-01", "2024-01-01 ≤ joined < 2024-02-01", "joined ≥ 2024-02-01"]
