"""The parts of the estimators' docstrings that they share, so that `help` on each class tells everything."""

import re

_ENTRIES = """\
C : float, default=None
    1 / `alpha`, as in LIBLINEAR. `np.inf` means no penalty. Give at most one of `C`, `alpha` and `weight_decay`:
    with none of them, C is {C}.
alpha : float, default=None
    The penalty's coefficient beside the summed loss, as in scikit-learn's `LogisticRegression`. Exact fits only.
weight_decay : float, default=None
    The penalty's coefficient beside the mean loss, which is `alpha` / the rows' total weight. It is the `alpha` of
    scikit-learn's SGD classes.
l1_ratio : float, default=0.0
    0 is the L2 penalty, 1 is L1, and between them is the elastic net.
penalty_factor : array of shape (features,), default=None
    Multiplies each feature's penalty. 0 leaves a feature unpenalised.
standardize : bool, default=False
    The penalty applies to the weights that columns with a standard deviation of 1 would have. `coef_` and any bounds
    stay in X's own units, and X is not copied. Exact fits only.
lower_bounds, upper_bounds : float, array of shape (features,) or dict, default=None
    Limits on each feature's weights, with ±np.inf for none. A dict goes by a data frame's columns. Exact fits only.
feature_groups : array of shape (features,), default=None
    Each feature's group. The L1 part of the penalty becomes Σ √(a group's features) · |its weights for all outputs|₂,
    so that they enter the model together. Exact fits only, without bounds.
fit_intercept : bool, default=True
    Whether each output has an intercept, which is never penalised.
class_weight : dict or "balanced", default=None
    Multiplies the weight of each class's rows. "balanced" gives all classes the same total.
solver : "auto", "sgd" or "adam", default="auto"
    "auto" finds the optimum exactly. It means SGD for the perceptron, in `partial_fit`, with `tol=None`, or if any
    parameter from `batch_size` to `early_stopping`, or `n_iter_no_change`, is given.
tol : float or None, default=1e-4
    An exact fit ends within this fraction of the optimal objective. A minibatch fit ends when the loss stops
    improving by this fraction, or with None after `max_iter` epochs.
max_iter : int, default=1000
    The most iterations, or epochs.
batch_size : int, default={batch_size}
    The rows in each step. None means 32.
learning_rate : float or "auto", default={learning_rate}
    None means "auto", which chooses the rate from the data and needs no scaled columns.
schedule : "constant", "invsqrt" or "cosine", default=None
    How the rate decays. None means "constant" for a numeric rate, and otherwise "invsqrt".
momentum : float, default=None
    For SGD, or Adam's β₁. None means 0 for SGD, and 0.9 for Adam.
average : bool or int, default=False
    Makes the model the mean of all steps' weights. A number delays that until so many rows are seen.
init : "zeros" or "random", default="zeros"
    "random" draws the first weights with a deviation of 0.01.
shuffle : bool, default=True
    False takes the rows in order.
early_stopping : bool, default=False
    Stops by the loss on `X_val`, or else on held-out rows, and keeps the best epoch.
validation_fraction : float, default=0.1
    The share of each class that early stopping holds out.
n_iter_no_change : int, default=5
    The epochs without improvement after which a minibatch fit stops.
warm_start : bool, default=False
    `fit` starts from `coef_`. A minibatch fit also keeps its optimiser, schedule and shuffling.
random_state : int or RandomState, default=None
    Seeds the shuffling, the random weights and the held-out rows.
n_jobs : int, default=None
    The most threads. None means the process's cores, within `OMP_NUM_THREADS` and joblib's limits.
verbose : int, default=0
    `fit` shows a progress bar on standard error. `set_callbacks` takes scikit-learn's callbacks."""

_ATTRIBUTES = """\
coef_ : array of shape (outputs, features)
    The weights: float64 from an exact fit, and in X's precision from minibatches.
intercept_ : array of shape (outputs,)
classes_, n_features_in_, feature_names_in_
    As in scikit-learn.
multilabel_ : bool
    Whether each output is a label of its own.
n_iter_ : int
    The iterations or epochs taken.
converged_ : bool
    Whether the fit met `tol`.
dual_gap_ : float
    The objective is proved to be at most this fraction above its optimum. NaN where there is no proof.
has_offset_ : bool
    Whether `fit` had an offset.
history_ : dict of lists
    A value for each iteration or epoch. "loss" is the mean training loss without the penalty. An exact fit adds
    "objective", and validation rows add "validation_loss".
loss_, total_weight_ : float or None
    An exact fit's final mean loss, and the training rows' total weight. `summary` knows the rows by them."""


def with_shared_text[Kind](kind: Kind) -> Kind:
    """Fills in {parameters}, {attributes}, or one parameter's entry by its name."""
    if kind.__doc__:  # which python -OO strips
        entries = {re.split(r"\W", entry)[0]: entry for entry in re.split(r"\n(?=\w)", _ENTRIES)}
        steps = getattr(kind, "_default_steps", {"batch_size": None, "learning_rate": None})
        parameters = _ENTRIES.format(C=getattr(kind, "_default_C", None), **steps)
        kind.__doc__ = kind.__doc__.format(parameters=parameters, attributes=_ATTRIBUTES, **entries)
    return kind
