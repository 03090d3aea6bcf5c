"""Sparse kernels can't centre their entries, so a column such as a timestamp is shifted in a copy of X's values."""

import copy

import numpy as np

from .problem import Problem, Solution
from .sums import LocalSums, Method

_FAR = 1e6  # spreads between a mean and 0, beyond which float64 sums lose the column


def solve_shifted(method: Method, sums: LocalSums, problem: Problem, start: Solution | None) -> Solution:
    """For CSR with an intercept. Only a column that every row holds can be that far off."""
    data, moments = sums.data, sums.moments
    far = (moments.mean**2 > _FAR**2 * moments.variance) & (moments.variance > 0)
    if not far.any():
        return method(sums, problem, start)
    X, stored = copy.copy(data.X), slice(data.X.nnz)
    shift = moments.mean * (far & (np.bincount(X.indices[stored], minlength=len(far)) == X.shape[0]))
    X.data = X.data[stored] - shift[X.indices[stored]]
    if observe := problem.observe:
        problem = problem._replace(observe=lambda coef, intercept: observe(coef, intercept - coef @ shift))
    start = start and Solution(start.coef, start.intercept + start.coef @ shift)
    solution = method(sums.over(X), problem, start)
    solution.intercept, solution.hint = solution.intercept - solution.coef @ shift, None
    return solution
