"""`partial_fit` with defaults, on rows that are shaped like text."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import normalize

from neurons import LogisticRegression


def documents(classes, rows=6000, words=5000, length=30):
    """Words follow Zipf's law, and the commonest say nothing of the class."""
    random = np.random.default_rng(0)
    rates = np.exp(random.normal(size=(classes, words)) * (np.arange(words) > 50)) / np.arange(1, words + 1)
    y = random.integers(classes, size=rows)
    drawn = np.empty((rows, length), int)
    for label, rate in enumerate(rates):
        drawn[y == label] = random.choice(words, (np.sum(y == label), length), p=rate / rate.sum())
    counts = sparse.csr_matrix((np.ones(drawn.size), (np.arange(rows).repeat(length), drawn.ravel())), (rows, words))
    return normalize(counts), y


@pytest.mark.parametrize(("classes", "piece"), [(2, 500), (10, 100), (10, 4000)])
def test_one_pass_is_as_good_as_sgd_classifier(classes, piece):
    X, y = documents(classes)

    def accuracy(model):
        for start in range(0, 4000, piece):
            model.partial_fit(X[start : start + piece], y[start : start + piece], classes=np.arange(classes))
        return model.score(X[4000:], y[4000:])

    theirs = max(accuracy(SGDClassifier(loss, random_state=0)) for loss in ("hinge", "log_loss"))
    assert accuracy(LogisticRegression(random_state=0)) >= theirs
    assert accuracy(LogisticRegression(solver="sgd", random_state=0)) < theirs
