"""scikit-learn's callbacks."""

import numpy as np
import pytest
import sklearn
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

from neurons import LogisticRegression, LogisticRegressionCV

X, y = load_iris(return_X_y=True)
pytestmark = pytest.mark.filterwarnings("error")
SGD = {"solver": "sgd", "random_state": 0, "max_iter": 300, "tol": None}
EACH_SOLVER = pytest.mark.parametrize(
    "settings", [{}, {"l1_ratio": 0.5}, SGD, SGD | {"average": True, "tol": 1e-2}], ids=str
)


class Watcher(FitCallback):
    def __init__(self, patience=None):
        self.patience, self.losses, self.tasks, self.torn_down = patience, [], [], False

    def on_fit_task_end(self, estimator, context, *, X=None, y=None, fitted_estimator=None):
        self.tasks.append(context.task_name)
        if context.parent is not None and fitted_estimator is not None:
            self.losses.append(log_loss(y, fitted_estimator.predict_proba(X)))
        return len(self.losses) == self.patience

    def teardown(self, estimator, context):
        self.torn_down = True


@EACH_SOLVER
def test_a_callback_sees_each_step_s_model_and_changes_nothing(settings):
    watcher = Watcher()
    model = LogisticRegression(**settings).set_callbacks(watcher).fit(X, y, X_val=X, y_val=y)
    np.testing.assert_allclose(watcher.losses, model.history_["validation_loss"])
    np.testing.assert_array_equal(model.coef_, LogisticRegression(**settings).fit(X, y, X_val=X, y_val=y).coef_)


@EACH_SOLVER
def test_a_callback_stops_the_fit(settings):
    watcher = Watcher(patience=3)
    model = LogisticRegression(**settings).set_callbacks(watcher).fit(X, y, X_val=X, y_val=y)
    assert (model.n_iter_, model.converged_) == (3, False)
    assert log_loss(y, model.predict_proba(X)) == pytest.approx(watcher.losses[-1])
    whole = LogisticRegression(**settings).fit(X, y)
    np.testing.assert_allclose(model.history_["loss"], whole.history_["loss"][:3])


def test_a_failed_fit_tears_down_and_leaves_nothing():
    model = LogisticRegression().set_callbacks(watcher := Watcher())
    before = set(vars(model))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan, y)
    assert watcher.torn_down and set(vars(model)) == before


def test_a_stream_and_a_search_report():
    LogisticRegression().set_callbacks(watcher := Watcher()).partial_fit(X, y, [0, 1, 2]).partial_fit(X, y)
    assert watcher.tasks == ["partial_fit"] * 2
    LogisticRegressionCV(alphas=2, cv=3).set_callbacks(watcher := Watcher()).fit(X, y)
    assert len(watcher.tasks) == 2 * 3 + 2  # with the empty last step, and the whole


def test_validation_rows_are_routed_to_a_monitor():
    with sklearn.config_context(enable_metadata_routing=True):
        monitor = ScoringMonitor(scoring_val="neg_log_loss")
        model = LogisticRegression().set_callbacks(monitor).fit(X[::2], y[::2], X_val=X[1::2], y_val=y[1::2])
    scores = [row["neg_log_loss"] for row in monitor.get_logs().val_scores]
    np.testing.assert_allclose(np.sort(scores)[-1], -min(model.history_["validation_loss"]))


def test_a_progress_bar_passes_through_a_grid_search(capsys):
    search = GridSearchCV(LogisticRegression(), {"alpha": [1, 2]}, cv=2)
    search.set_callbacks(ProgressBar(max_propagation_depth=None)).fit(X, y)
    assert "LogisticRegression" in capsys.readouterr().out
