"""Solvers of the penalised objective. Each takes `max_iter` or `tol`, and is kept from stopping on the other."""

import ctypes
import logging
import os
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from inspect import signature
from typing import Any

import numpy as np
from scipy import sparse

from ..problem import Problem, Weights
from ..race import ITERATIONS, TOLERANCE, Entrant, Knob

NO_STOP: dict[str, Any] = {"tol": 1e-12, "max_iter": 100_000}
MOST_HESSIAN_ROWS = 2_000  # beyond this, forming and factoring the Hessian loses to conjugate gradients

DIRECT = Knob("max_iter", [1])  # nothing to tune, but the result must still reach the goal

Fit = Callable[[], Weights]


def sklearn_solvers(problem: Problem) -> list[str]:
    """Those that minimise this problem's objective, the likeliest winner first."""
    binary = problem.outputs == 1 or problem.y.ndim == 2
    parameters = problem.X.shape[1] * (1 if binary else problem.outputs)
    small = parameters <= MOST_HESSIAN_ROWS
    applies = {
        "newton-cholesky": small and not problem.l1_ratio,
        "newton-cg": not problem.l1_ratio,
        "newton-cd-gram": small and problem.l1_ratio,
        "newton-cd": problem.l1_ratio or problem.rows < parameters,
        "lbfgs": not problem.l1_ratio,
        "saga": True,
    }
    return [solver for solver, fits in applies.items() if fits]


def sklearn_model(problem: Problem, library: str = "sklearn", **settings: Any) -> Any:
    kind = import_module(f"{library}.linear_model").LogisticRegression
    # The peers' own interpreter may hold an older scikit-learn, and intelex has its own signature.
    strength = {"alpha": 1 / problem.C} if "alpha" in signature(kind).parameters else {"C": problem.C}
    return kind(l1_ratio=problem.l1_ratio, fit_intercept=problem.fit_intercept, random_state=0, **strength, **settings)


def sklearn_fit(problem: Problem, threads: int, solver: str, **stop: Any) -> Fit:
    model = sklearn_model(problem, solver=solver, **NO_STOP | stop)
    if problem.y.ndim == 1:
        return problem.fitting(model)
    from sklearn.multiclass import OneVsRestClassifier

    def fit() -> Weights:
        fits = OneVsRestClassifier(model, n_jobs=threads).fit(problem.X, problem.y).estimators_
        return Weights(np.vstack([one.coef_ for one in fits]), np.hstack([one.intercept_ for one in fits]))

    return fit


def sklearn_default(problem: Problem, threads: int) -> Fit:
    if problem.loss == "squared":
        return ridge_fit(problem, threads, "auto", tol=1e-4, max_iter=None)
    if problem.loss == "squared_hinge":
        return svc_fit(problem, threads, "auto", tol=1e-4, max_iter=1_000)
    return problem.fitting(sklearn_model(problem))


def svc_fit(problem: Problem, threads: int, dual: bool | str, **stop: Any) -> Fit:
    """It penalises its intercept, so the problem must have none."""
    from sklearn.svm import LinearSVC

    return problem.fitting(LinearSVC(C=problem.C, dual=dual, fit_intercept=False, random_state=0, **NO_STOP | stop))


def ridge_fit(problem: Problem, threads: int, solver: str, **stop: Any) -> Fit:
    from sklearn.linear_model import RidgeClassifier

    model = RidgeClassifier(1 / problem.C, fit_intercept=problem.fit_intercept, solver=solver, **NO_STOP | stop)
    return problem.fitting(model)


def intelex_fit(problem: Problem, threads: int, solver: str, **stop: Any) -> Fit:
    return problem.fitting(sklearn_model(problem, "sklearnex", solver=solver, n_jobs=threads, **NO_STOP | stop))


def liblinear_fit(problem: Problem, threads: int, solver: int, tol: float) -> Fit:
    """Only its primal solvers can leave an intercept unpenalised."""
    from liblinear.liblinearutil import train

    c_library = ctypes.CDLL(None if os.name == "posix" else "ucrtbase")
    options = f"-q -s {solver} -c {problem.C} -e {tol}{' -B 1 -R' * problem.fit_intercept}"
    features = problem.X.shape[1]

    def fit() -> Weights:
        c_library.srand(1)  # it shuffles with C's `rand`, and every repeat must do the same work
        model = train(problem.y, sparse.csr_matrix(problem.X), options)
        W = np.ctypeslib.as_array(model.w, (features + problem.fit_intercept, problem.outputs))
        # It numbers the classes as it meets them.
        W = W[:, np.argsort(model.get_labels())] if problem.outputs > 1 else W * (1 if model.label[0] == 1 else -1)
        return Weights(W[:features].T, W[features] if problem.fit_intercept else 0.0)

    return fit


def snap_fit(problem: Problem, threads: int, dual: bool, **stop: Any) -> Fit:
    from snapml import LogisticRegression

    penalty = "l1" if problem.l1_ratio else "l2"
    model = LogisticRegression(regularizer=1 / problem.C, penalty=penalty, dual=dual, n_jobs=threads, **NO_STOP | stop)
    return lambda: Weights(model.fit(problem.X, problem.y).coef_)


def cyanure_fit(problem: Problem, threads: int, **stop: Any) -> Fit:
    from cyanure.estimators import Classifier

    logging.disable(logging.INFO)
    l1, l2 = problem.weight_decay * problem.l1_ratio, problem.weight_decay * (1 - problem.l1_ratio)
    penalty = {0.0: "l2", 1.0: "l1"}.get(problem.l1_ratio, "elasticnet")
    settings = {"lambda_1": l1 or l2, "lambda_2": l2 if l1 else 0, "n_threads": threads, "verbose": False}

    def fit() -> Weights:
        model = Classifier("logistic", penalty, problem.fit_intercept, **settings, **NO_STOP | stop)
        model.fit(problem.X, problem.y)
        return Weights(model.coef_.T, model.intercept_ if problem.fit_intercept else 0.0)

    return fit


def glum_fit(problem: Problem, threads: int, max_iter: int) -> Fit:
    from glum import GeneralizedLinearRegressor

    settings = {"alpha": problem.weight_decay, "l1_ratio": problem.l1_ratio, "fit_intercept": problem.fit_intercept}
    solver = "irls-cd" if problem.l1_ratio else "irls-ls"
    model = GeneralizedLinearRegressor(
        family="binomial", solver=solver, gradient_tol=1e-12, max_iter=max_iter, **settings
    )
    return problem.fitting(model)


def skglm_fit(problem: Problem, threads: int, tol: float) -> Fit:
    from skglm import SparseLogisticRegression

    model = SparseLogisticRegression(
        problem.weight_decay, problem.l1_ratio, tol, 1_000, fit_intercept=problem.fit_intercept
    )
    return problem.fitting(model)


def solvers(problem: Problem) -> Iterator[Entrant]:
    """Every peer that minimises this problem's objective. Likely winners come first, as they cut the rest short."""
    small = problem.X.shape[1] <= MOST_HESSIAN_ROWS
    if problem.loss == "squared":
        if not problem.is_sparse:
            yield Entrant("scikit-learn ridge cholesky", partial(ridge_fit, solver="cholesky"), knob=DIRECT)
        for solver in ("sparse_cg", "lsqr"):
            yield Entrant(f"scikit-learn ridge {solver}", partial(ridge_fit, solver=solver), knob=TOLERANCE)
        return

    def sklearn(solver: str) -> Entrant:
        fit = partial(sklearn_fit, solver=solver)
        return Entrant(f"scikit-learn {solver}", fit, knob=ITERATIONS, threaded=solver != "saga" or problem.y.ndim == 2)

    def liblinear(form: str, solver: int) -> Entrant:
        fit = partial(liblinear_fit, solver=solver)
        return Entrant(f"LIBLINEAR {form}", fit, needs="liblinear", knob=TOLERANCE, threaded=False)

    if problem.loss == "squared_hinge":
        for form, number in {"primal": 2, "dual": 1}.items():
            yield liblinear(form, number)
            yield Entrant(f"scikit-learn {form}", partial(svc_fit, dual=form == "dual"), knob=TOLERANCE, threaded=False)
        return

    binary, built_in = problem.outputs == 1, sklearn_solvers(problem)
    if problem.y.ndim == 2:
        yield from map(sklearn, sorted(built_in, key=lambda solver: solver != "newton-cg"))
        return
    if binary and problem.l1_ratio in (0, 1):
        for form, number in ({"primal": 6} if problem.l1_ratio else {"dual": 7, "primal": 0}).items():
            if not problem.fit_intercept:  # Snap ML would penalise it
                yield Entrant(f"Snap ML {form}", partial(snap_fit, dual=form == "dual"), "peer", "snapml", ITERATIONS)
            if not problem.fit_intercept or (form == "primal" and problem.is_sparse):
                yield liblinear(form, number)
    yield from (sklearn(solver) for solver in built_in if solver.startswith("newton"))
    yield Entrant("Cyanure", cyanure_fit, needs="cyanure", knob=ITERATIONS)
    if not problem.l1_ratio:
        for solver in ("newton-cg", "lbfgs"):
            yield Entrant(f"intelex {solver}", partial(intelex_fit, solver=solver), needs="sklearnex", knob=ITERATIONS)
    if binary and small:
        yield Entrant("glum", glum_fit, needs="glum", knob=ITERATIONS)
    if binary and problem.l1_ratio:
        yield Entrant("skglm", skglm_fit, needs="skglm", knob=TOLERANCE, threaded=False)
    yield from (sklearn(solver) for solver in built_in if not solver.startswith("newton"))


def witness(problem: Problem) -> Entrant:
    """A tight fit that owes nothing to our code."""
    if problem.loss == "squared":
        fit = partial(ridge_fit, solver="auto", tol=1e-8)
    elif problem.loss == "squared_hinge":
        fit = partial(svc_fit, dual=False, tol=1e-8)
    else:
        fit = partial(sklearn_fit, solver=sklearn_solvers(problem)[0], tol=1e-8, max_iter=10_000)
    return Entrant("scikit-learn, tight", fit, "witness")


def witnesses(problem: Problem) -> Iterator[Entrant]:
    """On a sparse lasso with a weak penalty, scikit-learn needs minutes where LIBLINEAR needs a second."""
    if problem.loss == "log" and problem.is_sparse and problem.outputs == problem.l1_ratio == 1:
        yield Entrant("LIBLINEAR, tight", partial(liblinear_fit, solver=6, tol=1e-7), "witness", "liblinear")
    yield witness(problem)
