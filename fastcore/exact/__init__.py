"""Exact solvers: they return the objective's minimiser, to within a stated fraction of its value.

solve.py        chooses among the methods, from the problem's shape and from how they fare
newton.py       quasi-Newton on sums over rows: every smooth loss, every penalty, any storage
dual.py         dual coordinate ascent, for wide data with an L2 penalty
row_space.py    for L2 on dense, wide data: runs `newton` on as many columns as there are rows
working_set.py  for L1 on wide data: runs `newton` on the few columns that matter
"""

from .problem import Problem, Solution, Stop
from .solve import solve, solve_sums
from .sums import Evaluation, Frame, LocalSums, Request, Sums

__all__ = ["Evaluation", "Frame", "LocalSums", "Problem", "Request", "Solution", "Stop", "Sums", "solve", "solve_sums"]
