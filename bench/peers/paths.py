"""glmnet and adelie. Both take the penalty beside the mean loss, and are kept from leaving a path early."""

import subprocess
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from ..penalty_path import Fits, PenaltyPath
from ..race import Entrant, Knob, Timed

POWERS_OF_TEN = [float(f"1e-{power}") for power in range(1, 16)]

# Reads commands, one a line. Arrays come and go as files of doubles in the working folder, and R keeps the time.
GLMNET = r"""
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1)
take <- function(name) if (file.exists(name)) readBin(name, "double", file.size(name) / 8)
give <- function(name, values) writeBin(as.double(values), name)

load_problem <- function() {
  shape <- take("shape")
  x <- if (file.exists("indptr")) sparseMatrix(i = take("indices"), p = take("indptr"), x = take("X"), dims = shape,
                                               index1 = FALSE) else matrix(take("X"), shape[1])
  y <- factor(take("y"))
  problem <<- Filter(Negate(is.null), list(
    x = x, y = y, family = if (nlevels(y) == 2) "binomial" else "multinomial", lambda = take("lambda"),
    standardize = file.exists("standardize"), offset = take("offset"), foldid = take("folds"), maxit = 1e8,
    lower.limits = take("lower_bounds"), upper.limits = take("upper_bounds"),
    type.multinomial = if (file.exists("feature_groups")) "grouped"))
  0
}

fit <- function(thresh) {
  # By name, or the data would be part of the call that glmnet keeps.
  arguments <- c(sapply(names(problem), as.name), thresh = thresh)
  solver <- if (is.null(problem$foldid)) "glmnet" else "cv.glmnet"
  home <- list2env(problem)
  start <- Sys.time()
  path <- do.call(solver, arguments, envir = home)
  seconds <- as.double(Sys.time() - start, units = "secs")
  if (solver == "cv.glmnet") path <- path$glmnet.fit
  coefs <- if (is.list(path$beta)) do.call(rbind, path$beta) else path$beta
  give("out_data", coefs@x); give("out_indices", coefs@i); give("out_indptr", coefs@p); give("out_intercepts", path$a0)
  seconds
}

commands <- file("stdin", "r")
while (length(command <- readLines(commands, 1))) {
  cat(tryCatch(eval(str2lang(command)), error = function(e) gsub("\n", " ", conditionMessage(e))), "\n")
  flush(stdout())
}
"""


@cache
def _r_session() -> tuple[subprocess.Popen[str], Path]:
    program, folder = Path(mkdtemp(), "serve.R"), Path(mkdtemp())
    program.write_text(GLMNET)
    command = ["Rscript", "--vanilla", str(program)]
    return subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True), folder


def _tell_r(command: str) -> float:
    process, _ = _r_session()
    assert process.stdin and process.stdout
    print(command, file=process.stdin, flush=True)
    reply = process.stdout.readline()
    try:
        return float(reply)
    except ValueError:
        raise RuntimeError(reply.strip() or "R has ended") from None


def glmnet_path(path: PenaltyPath, threads: int, thresh: float) -> Callable[[], Timed]:
    """With folds, `cv.glmnet`. Its only groups are a feature's weights for all classes."""
    _, folder = _r_session()
    for old in folder.iterdir():
        old.unlink()
    arrays = {"shape": path.X.shape, "y": path.y, "lambda": path.alphas / path.rows, **path.options}
    if path.is_sparse:
        X = path.X.tocsc()
        arrays |= {"X": X.data, "indices": X.indices, "indptr": X.indptr}
    else:
        arrays["X"] = path.X.T
    if path.folds is not None:
        arrays["folds"] = path.folds + 1
    for name, values in arrays.items():
        np.asarray(values, float).tofile(folder / name)
    _tell_r("load_problem()")

    def fit() -> Timed:
        seconds = _tell_r(f"fit({thresh!r})")
        data, indices, indptr, intercepts = (
            np.fromfile(folder / f"out_{part}") for part in ("data", "indices", "indptr", "intercepts")
        )
        shape = len(indptr) - 1, path.outputs * path.X.shape[1]
        coefs = sparse.csr_matrix((data, indices.astype(int), indptr.astype(int)), shape)
        return Timed(Fits(coefs, intercepts.reshape(-1, path.outputs)), seconds)

    return fit


def adelie_path(path: PenaltyPath, threads: int, tol: float) -> Callable[[], Fits]:
    """Two classes only. Like glmnet, it gets X by columns and in float64, off the clock. Groups must be runs."""
    import adelie

    X = path.X.astype(float).tocsc() if path.is_sparse else np.asfortranarray(path.X, float)
    starts = None if path.feature_groups is None else np.unique(path.feature_groups, return_index=True)[1]
    settings: dict[str, Any] = {"groups": starts, "offsets": path.offset, "lmda_path": path.alphas / path.rows}
    settings |= {"tol": tol, "max_iters": 10**8, "n_threads": threads, "early_exit": False, "progress_bar": False}

    def fit() -> Fits:
        matrix = (adelie.matrix.sparse if path.is_sparse else adelie.matrix.dense)(X, n_threads=threads)
        if path.standardize:
            scaler = StandardScaler(with_mean=False).fit(X)
            centres, scales = scaler.mean_, scaler.scale_
            matrix = adelie.matrix.standardize(matrix, centres, scales, n_threads=threads)
        state = adelie.grpnet(matrix, adelie.glm.binomial(path.y.astype(float)), **settings)
        coefs, intercepts = state.betas, state.intercepts
        if path.standardize:
            coefs = sparse.csr_matrix(coefs.multiply(1 / scales))
            intercepts = intercepts - coefs @ centres
        return Fits(coefs, intercepts[:, None])

    return fit


def _suits_glmnet(path: PenaltyPath) -> bool:
    groups = path.feature_groups
    return groups is None or (path.outputs > 1 and len(np.unique(groups)) == len(groups))


def _suits_adelie(path: PenaltyPath) -> bool:
    return path.outputs == 1 and path.lower_bounds is None and path.upper_bounds is None


def solvers(path: PenaltyPath) -> Iterator[Entrant]:
    if _suits_glmnet(path):
        name = "glmnet" if path.folds is None else "cv.glmnet"
        yield Entrant(name, glmnet_path, needs="R::glmnet", knob=Knob("thresh", POWERS_OF_TEN), threaded=False)
    if _suits_adelie(path) and path.folds is None:
        yield Entrant("adelie", adelie_path, needs="adelie", knob=Knob("tol", POWERS_OF_TEN))


def _tight(path: PenaltyPath, threads: int, solver: Callable[..., Any], **stop: float) -> Any:
    return solver(path.but(folds=None), threads, **stop)


def witnesses(path: PenaltyPath) -> Iterator[Entrant]:
    if _suits_glmnet(path):
        yield Entrant("glmnet, tight", partial(_tight, solver=glmnet_path, thresh=1e-13), "witness", "R::glmnet")
    if _suits_adelie(path):
        yield Entrant("adelie, tight", partial(_tight, solver=adelie_path, tol=1e-13), "witness", "adelie")
