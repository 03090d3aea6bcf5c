"""Perceptron, Adaline and logistic regression on one binary problem: one neuron, three losses, three boundaries."""

import numpy as np
from matplotlib.figure import Figure

from neurons import Adaline, LogisticRegression, Perceptron

# Two classes that a line separates. The far cluster is easy, and only Adaline is drawn towards it.
random = np.random.default_rng(0)
X = np.repeat([[-1.5, 0], [1.5, 0], [9, -4]], [60, 40, 20], axis=0) + random.normal(0, [0.5, 1.0], (120, 2))
y = np.repeat([0, 1], 60)

margin = np.linspace(-2, 3, 501)
neurons = {
    "Perceptron": (Perceptron(shuffle=False), np.maximum(0, -margin)),
    "Adaline": (Adaline(), (margin - 1) ** 2 / 2),
    "Logistic regression": (LogisticRegression(), np.logaddexp(0, -margin)),
}

figure = Figure(figsize=(11, 4.5), layout="constrained")
losses, plane = figure.subplots(1, 2)
plane.scatter(*X[y == 0].T, s=16, color="0.3")
plane.scatter(*X[y == 1].T, s=16, facecolor="none", edgecolor="0.3")
heights = np.array([X[:, 1].min() - 0.5, X[:, 1].max() + 0.5])
mistakes = {}
for name, (model, loss) in neurons.items():
    mistakes[name] = np.count_nonzero(model.fit(X, y).predict(X) != y)
    (across, up), (bias,) = model.coef_[0], model.intercept_
    losses.plot(margin, loss, label=name)
    plane.plot(-(up * heights + bias) / across, heights, label=f"{name}: {mistakes[name]} wrong")

losses.set(title="Adaline also punishes being too right", xlabel="score × target (right if above 0)", ylabel="loss")
losses.set_ylim(-0.1, 3)
plane.set(title="Distant points therefore tilt its boundary", xlabel="x₁", ylabel="x₂", ylim=heights)
losses.legend()
plane.legend()
figure.savefig("three_losses.png")
print("Wrote three_losses.png")
