"""Why a classifier has one output per class, and why it trains on cross-entropy rather than on its mistakes."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from neurons import LogisticRegression, SoftmaxRegression

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X / 16, y, test_size=0.3, stratify=y, random_state=0)
spellings = np.arange(10)[:, None] >> np.arange(4) & 1  # each digit's four bits

ten = SoftmaxRegression().fit(X, y)
four = LogisticRegression().fit(X, spellings[y])
ten_error = np.mean(ten.predict(X_test) != y_test)
# Six of the sixteen spellings are no digit. To be fair to the bits, take the likeliest of the ten that are.
four_error = np.mean((four.decision_function(X_test) @ spellings.T).argmax(axis=1) != y_test)

figure = Figure(figsize=(11, 7.5), layout="constrained")
top, middle, bottom = figure.subfigures(3, 1, height_ratios=[1, 1.25, 2.2])
top.suptitle(f"Ten softmax outputs, {ten_error:.1%} test error: the weights of each match one shape")
middle.suptitle(f"Four sigmoid outputs, {four_error:.1%} test error: each must match digits that look nothing alike")
bits = [f"bit {bit}: {', '.join(map(str, np.flatnonzero(spellings[:, bit])))}" for bit in range(4)]
for row, model, titles in ((top, ten, map(str, range(10))), (middle, four, bits)):
    for axes, weights, title in zip(row.subplots(1, len(model.coef_)), model.coef_, titles, strict=True):
        axes.imshow(weights.reshape(8, 8), cmap="RdBu_r", vmin=-abs(weights).max(), vmax=abs(weights).max())
        axes.set(title=title, xticks=[], yticks=[])

# Move one parameter, the intercept of the digit 8, and watch both measures on the training rows.
shifts, trained = np.linspace(-1, 1, 161), ten.intercept_
entropies, mistakes = [], []
for shift in shifts:
    ten.intercept_ = trained + shift * (ten.classes_ == 8)
    entropies.append(log_loss(y, ten.predict_proba(X)))
    mistakes.append(np.count_nonzero(ten.predict(X) != y))
smooth, stepwise = bottom.subplots(1, 2)
smooth.plot(shifts, entropies)
stepwise.step(shifts, mistakes, where="mid")
moved = "change in the intercept of the digit 8"
smooth.set(title="Cross-entropy has a slope to follow", xlabel=moved, ylabel="cross-entropy")
stepwise.set(title="The error count is flat between its jumps", xlabel=moved, ylabel="training mistakes")
figure.savefig("one_output_per_class.png")
print("Wrote one_output_per_class.png")
