import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score, log_loss, make_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from neurons import LogisticRegression, LogisticRegressionCV, logistic_path
from neurons.estimators import path_weights

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

CS = [0.003, 0.1, 3.0, 100.0]


def problem(classes=3, rows=150):
    return make_classification(rows, 10, n_informative=4, n_classes=classes, flip_y=0.1, random_state=0)


def theirs(Cs=CS, **settings):
    defaults = {"l1_ratios": (0,), "scoring": "neg_log_loss", "solver": "newton-cholesky", "tol": 1e-10}
    return linear_model.LogisticRegressionCV(alphas=1 / np.array(Cs), **defaults | settings)


@parametrize_with_checks([LogisticRegressionCV()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.0}])
def test_matches_scikit_learn(layout, classes, class_weight):
    X, y = problem(classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = LogisticRegressionCV(Cs=CS, class_weight=class_weight).fit(layout(X), y, weights)
    expected = theirs(class_weight=class_weight).fit(X, y, weights)
    assert type(model.C_) is float and type(model.l1_ratio_) is float
    assert model.alpha_ == expected.alpha_
    np.testing.assert_allclose(model.scores_, expected.scores_, rtol=1e-5)
    np.testing.assert_allclose(model.predict_proba(layout(X)), expected.predict_proba(X), atol=1e-6)


def test_elastic_net_grid_matches_scikit_learn():
    X, y = problem(2)
    grid = {"Cs": [1.0, 0.1], "l1_ratios": [0.2, 1.0], "cv": 3}
    model = LogisticRegressionCV(**grid).fit(X, y)
    expected = theirs(**grid, solver="saga", tol=1e-8, max_iter=10_000, random_state=0).fit(X, y)
    assert (model.alpha_, model.l1_ratio_) == (expected.alpha_, expected.l1_ratio_)
    np.testing.assert_allclose(model.scores_, expected.scores_, rtol=1e-4)


@pytest.mark.parametrize(
    "scoring", [None, "roc_auc_ovr", "f1_macro", lambda model, X, y: -log_loss(y, model.predict_proba(X))]
)
def test_scores_are_those_of_a_grid_search(scoring):
    X, y = problem()
    X, y = pd.DataFrame(X).add_prefix("x"), np.array(["a", "b", "c"])[y]
    model = LogisticRegressionCV(Cs=CS, cv=3, scoring=scoring).fit(X, y)
    search = GridSearchCV(LogisticRegression(), {"C": CS}, cv=3, scoring=scoring).fit(X, y)
    np.testing.assert_allclose(model.scores_.mean(axis=0)[0], search.cv_results_["mean_test_score"], rtol=1e-6)
    assert search.best_params_ == {"C": model.C_}
    assert (model.best_estimator_.predict(X) == search.predict(X)).all()


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("target", ["two", "three", "labels"])
@pytest.mark.parametrize("scoring", ["neg_log_loss", "accuracy"])
def test_fits_scored_together_score_as_they_do_alone(scoring, target, layout, monkeypatch):
    X, y = make_classification(90, 200, n_informative=4, n_classes=2 + (target != "two"), random_state=0)
    X, y, weights = layout(X), np.eye(3, dtype=int)[y] if target == "labels" else y, np.linspace(1, 2, 90)

    def alone(model, X, y, sample_weight):
        if scoring == "accuracy":
            return model.score(X, y, sample_weight)
        p = model.predict_proba(X)
        pairs = zip(y.T, p.T, strict=True) if target == "labels" else [(y, p)]
        return -sum(log_loss(*pair, sample_weight=sample_weight) for pair in pairs)

    # Stretches with no feature, with few and with many.
    monkeypatch.setattr("neurons.fastcore.exact.path._STRETCH_WEIGHTS", 6)
    grid = {"alphas": [1e4, 1e3, 20, 15, 10, 9, 1, 0.1], "l1_ratios": [0.5], "cv": 2}
    together, expected = (LogisticRegressionCV(**grid, scoring=how).fit(X, y, weights) for how in (scoring, alone))
    np.testing.assert_allclose(together.scores_, expected.scores_, rtol=1e-9)


def test_groups_and_penalty_factor_reach_the_folds():
    X, y = problem(2)
    groups, shared = np.arange(len(y)) // 10, {"penalty_factor": np.arange(10.0), "fit_intercept": False}
    model = LogisticRegressionCV(Cs=CS, cv=GroupKFold(3), **shared).fit(X, y, groups=groups)
    search = GridSearchCV(LogisticRegression(**shared), {"C": CS}, cv=GroupKFold(3), scoring="neg_log_loss")
    search.fit(X, y, groups=groups)
    np.testing.assert_allclose(model.scores_.mean(axis=0)[0], search.cv_results_["mean_test_score"], rtol=1e-6)
    np.testing.assert_allclose(model.coef_, search.best_estimator_.coef_, atol=1e-6)


def test_multilabel_scores_add_up_the_labels():
    X, y = problem()
    Y = np.column_stack([y == 0, y == 1, y > 0])
    model = LogisticRegressionCV(Cs=CS).fit(X, Y)
    np.testing.assert_allclose(
        model.scores_, sum(theirs(cv=KFold(5)).fit(X, label).scores_ for label in Y.T), rtol=1e-5
    )
    assert model.predict(X).shape == Y.shape


@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score"])
def test_a_class_of_one_row_does_not_sway_the_choice(scoring):
    X, y = problem(2)
    folds = list(StratifiedKFold(3).split(X, y))
    common = LogisticRegressionCV(Cs=np.multiply(CS, 2), cv=folds, scoring=scoring).fit(X, y)  # one output, not two
    y[0] = 2
    model = LogisticRegressionCV(Cs=CS, cv=folds, scoring=scoring).fit(X, y)
    assert 2 * model.C_ == common.C_
    assert (model.scores_ > -1).all()
    np.testing.assert_allclose(model.coef_, LogisticRegression(C=model.C_).fit(X, y).coef_, atol=1e-6)


def test_a_fold_that_lacks_a_class_scores_as_the_other_classes_alone():
    X, y = problem()
    rows = np.arange(len(y))
    training, test = rows[(rows < 100) & (y < 2)], rows[100:]
    model = LogisticRegressionCV(Cs=[1.0], cv=[(training, test)]).fit(X, y)
    pair = linear_model.LogisticRegression(alpha=0.5, tol=1e-10).fit(
        X[training], y[training]
    )  # one sigmoid for two outputs
    test = test[y[test] < 2]
    assert model.scores_.item() == pytest.approx(-log_loss(y[test], pair.predict_proba(X[test])), rel=1e-5)


def test_a_fold_with_one_class_is_left_out():
    X, y = problem(2)
    good, bad = (np.arange(100), np.arange(100, 150)), (y == 0, y == 1)
    model = LogisticRegressionCV(Cs=CS, cv=[bad, good]).fit(X, y)
    assert np.isnan(model.scores_[0]).all()
    assert model.C_ == LogisticRegressionCV(Cs=CS, cv=[good]).fit(X, y).C_
    with pytest.raises(ValueError, match="No fold of cv has 2 classes"):
        LogisticRegressionCV(cv=[bad]).fit(X, y)


def test_the_smallest_C_wins_a_tie():
    assert LogisticRegressionCV(Cs=[5, 0.5, 50], scoring=lambda *_: 1.0).fit(*problem()).C_ == 0.5


@pytest.mark.parametrize("classes", [2, 3])
def test_the_path_is_that_on_all_rows(classes):
    X, y = problem(classes)
    model = LogisticRegressionCV(l1_ratios=[1, 0.5], tol=1e-10).fit(X, y)
    for l1_ratio, weights in zip(model.l1_ratios_, model.coef_path_, strict=True):
        path = logistic_path(X, y, model.alphas_, l1_ratio, tol=1e-10)
        expected = np.array([path.coef(at) for at in range(len(path))])
        np.testing.assert_allclose(X @ weights.mT, X @ expected.mT, atol=1e-3)  # some columns are redundant
    place = model.l1_ratios_.tolist().index(model.l1_ratio_), model.alphas_.tolist().index(model.alpha_)
    np.testing.assert_array_equal(model.coef_path_[place], model.coef_)


def test_a_wide_path_keeps_the_strongest_features(monkeypatch):
    X, y = problem(2)
    whole = LogisticRegressionCV(Cs=CS).fit(X, y)
    monkeypatch.setattr(path_weights, "_ENTRIES", 4 * len(CS))
    model = LogisticRegressionCV(Cs=CS).fit(X, y)
    assert model.path_features_.tolist() == sorted(np.abs(whole.coef_[0]).argsort()[-4:])
    np.testing.assert_allclose(model.coef_, whole.coef_, atol=1e-6)
    kept = np.isfinite(model.coef_path_)
    assert kept.mean() > 0.7
    np.testing.assert_allclose(model.coef_path_[kept], whole.coef_path_[..., model.path_features_][kept], atol=1e-6)


def test_one_standard_error_gives_a_stronger_penalty():
    X, y = problem(2)
    model = LogisticRegressionCV(l1_ratios=[1], rule="1se").fit(X, y)
    means, errors = model.scores_[:, 0].mean(axis=0), model.scores_[:, 0].std(axis=0, ddof=1) / 5**0.5
    best = means.argmax()
    assert model.alpha_ == model.alphas_[means >= means[best] - errors[best]].max() > model.alphas_[best]
    assert model.best_estimator_.C == model.C_


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("unit", [1e-5, 1e6])
def test_the_default_grid_follows_the_units(l1_ratio, unit):
    X, y = problem()
    plain, scaled = (LogisticRegressionCV(l1_ratios=[l1_ratio]).fit(Z, y) for Z in (X, X * unit))
    assert scaled.alpha_ == pytest.approx(plain.alpha_ * unit ** (2 - l1_ratio))
    assert scaled.alphas_[0] > scaled.alpha_ > scaled.alphas_[-1]


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("scoring", ["neg_log_loss", "accuracy"])
def test_the_default_grid_grows_past_a_large_column_of_noise(l1_ratio, scoring):
    X, y = problem(2)
    Z = np.column_stack([X, np.random.default_rng(0).normal(0, 1e6, len(y))])
    plain, noisy = (LogisticRegressionCV(l1_ratios=[l1_ratio], scoring=scoring).fit(rows, y) for rows in (X, Z))
    assert noisy.scores_.mean(axis=0).max() > plain.scores_.mean(axis=0).max() - 0.05
    given = LogisticRegressionCV(alphas=noisy.alphas_, l1_ratios=[l1_ratio], scoring=scoring).fit(Z, y)
    np.testing.assert_allclose(noisy.scores_, given.scores_, atol=0.04 if scoring == "accuracy" else 2e-3)


def test_the_default_grid_grows_towards_stronger_penalties():
    X, y = np.random.default_rng(0).normal(size=(100, 3)), np.arange(100) % 2
    model = LogisticRegressionCV(scoring=lambda model, X, y: -abs(np.log10(np.abs(model.coef_).max()) + 7)).fit(X, y)
    assert model.alphas_[0] > model.alpha_ > 1e6 and (np.diff(model.alphas_) < 0).all()


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("X", [np.zeros((20, 2)), np.arange(20.0)[:, None] // 10], ids=["blank", "separable"])
def test_the_default_grid_ends(X, l1_ratio):
    model = LogisticRegressionCV(l1_ratios=[l1_ratio]).fit(X, np.arange(20) // 10)
    assert model.alphas_[0] / model.alphas_[-1] < 1e12 and model.score(X, np.arange(20) // 10) == 0.5 + X.any() / 2


@pytest.mark.parametrize("scoring", ["neg_log_loss", "accuracy"])
def test_no_fold_of_X_is_copied(scoring):
    X = np.random.default_rng(0).normal(size=(10_000, 150))
    model = LogisticRegressionCV(Cs=[0.001], cv=2, scoring=scoring)
    model.fit(X, X[:, 0] > X[:, 1])  # loads the kernels
    tracemalloc.start()
    model.fit(X, X[:, 0] > X[:, 1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.45 * X.nbytes


def test_unfinished_fits_warn():
    with pytest.warns(ConvergenceWarning) as caught:
        LogisticRegressionCV(Cs=[100.0], max_iter=1).fit(*problem())
    assert "With alpha in [0.01]" in str(caught[0].message)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"Cs": 0}, "'Cs'"),
        ({"Cs": 1.5}, "'Cs'"),
        ({"Cs": [1, -1]}, "'Cs'"),
        ({"l1_ratios": []}, "'l1_ratios'"),
        ({"l1_ratios": [np.nan]}, "'l1_ratios'"),
        ({"rule": "min"}, "'best' or '1se'"),
        ({"tol": None}, "'tol'"),
        ({"scoring": "acuracy"}, "acuracy"),
        ({"scoring": ["accuracy"]}, "'scoring' parameter"),
        ({"scoring": lambda *_: np.nan}, "NaN on every fold"),
        ({"cv": [([0, 1, 150], [2])]}, "Fold 0 of cv"),
    ],
)
def test_bad_settings_are_named_and_leave_no_fit(settings, message):
    model = LogisticRegressionCV(**settings)
    with pytest.raises(ValueError, match=message):
        model.fit(*problem())
    assert vars(model).keys() == model.get_params().keys()


def test_bad_input_is_named():
    X, y = problem()
    with pytest.raises(ValueError, match="groups needs a splitter"):
        LogisticRegressionCV().fit(X, y, groups=y)
    X[7, 2] = np.nan
    with pytest.raises(ValueError, match="row 7, column 2"):
        LogisticRegressionCV().fit(X, y)


def wide_problem(layout, classes):
    rng = np.random.default_rng(0)
    X = sparse.random_array((2500, 600), density=0.1, format="csr", rng=rng)
    y = (X @ rng.normal(size=(600, classes)) / 2 + rng.gumbel(size=(2500, classes))).argmax(axis=1)
    return X if layout == "sparse" else X.toarray(), y


@pytest.mark.parametrize(("layout", "classes", "l1_ratio"), [("dense", 4, 0), ("sparse", 3, 0), ("sparse", 2, 1)])
def test_loose_folds_give_the_exact_choice_and_nearly_its_scores(layout, classes, l1_ratio):
    X, y = wide_problem(layout, classes)
    Cs = np.geomspace(0.01, 30, 8)
    model = LogisticRegressionCV(Cs=Cs, l1_ratios=[l1_ratio], cv=3).fit(X, y)
    exact = GridSearchCV(LogisticRegression(l1_ratio=l1_ratio, tol=1e-6), {"C": Cs}, cv=3, scoring="neg_log_loss")
    scores, expected = model.scores_.mean(axis=0)[0], exact.fit(X, y).cv_results_["mean_test_score"]
    assert exact.best_params_ == {"C": model.C_}
    np.testing.assert_allclose(scores, expected, rtol=0.01)
    assert model.history_["objective"][-1] == pytest.approx(exact.best_estimator_.history_["objective"][-1], rel=1e-4)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_folds_on_threads_give_the_same_bits(monkeypatch, l1_ratio):
    monkeypatch.setattr(path_weights, "_ENTRIES", 1000)
    X, y = wide_problem("sparse", 2)
    one, two = (LogisticRegressionCV(Cs=CS, l1_ratios=[l1_ratio], n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    for name in ("scores_", "coef_path_", "coef_"):
        np.testing.assert_array_equal(getattr(one, name), getattr(two, name))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_path_may_pass_from_dense_to_narrowed_fits():
    rng = np.random.default_rng(0)
    X, y = np.kron(rng.poisson(0.5, (425, 150)), np.eye(3)[0]), rng.integers(2, size=425)
    dense, narrowed = (LogisticRegressionCV(Cs=[1, np.inf]).fit(Z, y) for Z in (X, sparse.csr_array(X)))
    np.testing.assert_allclose(narrowed.scores_[..., 0], dense.scores_[..., 0], rtol=0.01)
    assert narrowed.C_ == dense.C_ == 1


def test_an_error_in_one_thread_ends_the_other_folds():
    calls = []

    def scoring(model, X, y):
        calls.append(1)
        if len(calls) == 22:
            raise ZeroDivisionError
        return 0.0

    with pytest.raises(ZeroDivisionError):
        LogisticRegressionCV(Cs=np.geomspace(0.01, 1, 20), scoring=scoring, n_jobs=2).fit(*wide_problem("sparse", 2))
    assert len(calls) == 22


@pytest.mark.parametrize(
    ("scoring", "classes"),
    [
        *((name, 2) for name in ("f1", "recall", "average_precision", "neg_brier_score", "roc_auc", "roc_auc_ovo")),
        *((f"roc_auc_{kind}", 3) for kind in ("ovo", "ovr", "ovo_weighted", "ovr_weighted")),
        ("average_precision", 3),
    ],
)
def test_named_scorers_score_text_labels_as_numbers(scoring, classes):
    X, y = problem(classes)
    y[:40] = 0  # so that weighted means differ
    model = LogisticRegressionCV(Cs=CS[1:], cv=3, scoring=scoring).fit(X, np.array(["a", "b", "c"])[y])
    search = GridSearchCV(LogisticRegression(), {"C": CS[1:]}, cv=3, scoring=scoring).fit(X, y)
    np.testing.assert_allclose(model.scores_.mean(axis=0)[0], search.cv_results_["mean_test_score"], rtol=1e-6)


@pytest.mark.filterwarnings("ignore:The least populated class", "ignore:y_pred contains classes")
@pytest.mark.parametrize("rare", [1, 2])
@pytest.mark.parametrize("weights", [None, np.linspace(1, 2, 150)], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "scoring", ["roc_auc_ovo", "roc_auc_ovr", "average_precision", "neg_brier_score", "f1_macro", "top_k_accuracy"]
)
def test_a_rare_class_leaves_every_fold_a_score(scoring, weights, rare):
    X, y = problem()
    y[:rare] = 3
    assert np.isfinite(LogisticRegressionCV(Cs=[1.0], scoring=scoring).fit(X, y, weights).scores_).all()


def test_a_class_that_test_rows_lack_is_left_out_of_a_mean():
    X, y = problem()
    folds = [(np.arange(100), 100 + np.flatnonzero(y[100:] < 2))]
    model, test = LogisticRegression(C=0.1).fit(X[:100], y[:100]), folds[0][1]
    auc = np.mean([roc_auc_score(y[test] == k, model.predict_proba(X[test])[:, k]) for k in (0, 1)])
    f1 = f1_score(y[test], model.predict(X[test]), average="macro")
    for scoring, expected in [("roc_auc_ovo", auc), ("roc_auc_ovr", auc), ("f1_macro", f1)]:
        search = LogisticRegressionCV(Cs=[0.1], cv=folds, scoring=scoring).fit(X, y)
        assert search.scores_.item() == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_a_score_that_no_fold_defines_is_refused():
    with pytest.raises(ValueError, match=r"'roc_auc'.*no fold's test rows define it"):
        LogisticRegressionCV(scoring="roc_auc").fit(problem()[0], np.arange(150) == 0)


def test_metadata_is_routed_to_the_splitter_and_the_scorer():
    X, y = problem(2)
    sites, costs = np.arange(150) % 9, np.linspace(1, 2, 150)
    folds = list(GroupKFold(3).split(X, y, sites))
    expected = LogisticRegressionCV(Cs=CS, cv=folds).fit(scale(X), y, costs)
    with sklearn.config_context(enable_metadata_routing=True):
        search = LogisticRegressionCV(Cs=CS, cv=GroupKFold(3)).set_fit_request(sample_weight=True)
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        make_pipeline(scaler, search).fit(X, y, groups=sites, sample_weight=costs).score(X, y)
        np.testing.assert_allclose(search.scores_, expected.scores_)

        scorer = make_scorer(lambda y, predicted, cost: cost.sum()).set_score_request(cost=True)
        search = LogisticRegressionCV(Cs=[1], cv=GroupKFold(3).set_split_request(groups="site"), scoring=scorer)
        search.fit(X, y, site=sites, cost=costs)
        np.testing.assert_allclose(search.scores_.ravel(), [costs[test].sum() for _, test in folds])
    with pytest.raises(TypeError, match=r"site.*enable_metadata_routing"):
        search.fit(X, y, site=sites)
