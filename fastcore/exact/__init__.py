"""Exact solvers: they return the objective's minimiser, to within a stated fraction of its value.

solve.py        chooses among the methods, from the problem's shape and from how they fare
newton.py       quasi-Newton on sums over rows: every smooth loss, every penalty, any storage
dual.py         dual coordinate ascent, for L2 on wide, sparse data
row_space.py    for L2 on wide, dense data: runs `newton` on as many columns as there are rows
working_set.py  for L1 on wide data: runs `newton` on the few columns that matter
coarse.py       for tall data: starts `newton` from a fit to a sample
path.py         for a series of penalties: starts each fit from a forecast
information.py  the covariance of an unpenalised fit
"""
