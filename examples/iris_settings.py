"""What the learning rate, the initial weights and the penalty do to softmax regression on Iris."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from neurons import SoftmaxRegression

X, y = load_iris(return_X_y=True)
X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)
textbook = {"solver": "sgd", "C": np.inf, "batch_size": 15, "max_iter": 300, "tol": None, "random_state": 0}
epochs = np.arange(1, textbook["max_iter"] + 1)

figure = Figure(figsize=(13, 4.2), layout="constrained")
rates, starts, penalties = figure.subplots(1, 3)

for rate in (0.001, 0.01, 0.1, 0.5):
    model = SoftmaxRegression(learning_rate=rate, **textbook).fit(X, y)
    rates.semilogy(epochs, model.history_["loss"], label=f"rate {rate}", linewidth=1, zorder=3 - rate)
rates.set(title="A low rate crawls, a high one jumps", xlabel="epoch", ylabel="training loss")

for spread in (0, 1, 3):
    model = SoftmaxRegression(learning_rate=0.05, warm_start=True, **textbook)
    model.coef_, model.intercept_ = np.random.default_rng(0).normal(0, spread, (3, 4)), np.zeros(3)
    starts.loglog(epochs, model.fit(X, y).history_["loss"], label=f"random, size {spread}" if spread else "zeros")
starts.set(title="The loss is convex, so the start wears off", xlabel="epoch", ylabel="training loss")

Cs = np.logspace(-2, 5, 29)
models = [SoftmaxRegression(C=C).fit(X, y) for C in Cs]
training_losses = [log_loss(y, model.predict_proba(X)) for model in models]
test_losses = [log_loss(y_test, model.predict_proba(X_test)) for model in models]
penalties.semilogx(Cs, training_losses, label="training rows")
penalties.semilogx(Cs, test_losses, label="test rows")
penalties.set(title="Too little penalty overfits", xlabel="C (larger is a weaker penalty)", ylabel="loss")

for axes in figure.axes:
    axes.legend()
figure.savefig("iris_settings.png")
print("Wrote iris_settings.png")
