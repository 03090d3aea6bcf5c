"""Exact solvers: they return the objective's minimiser, with a lower bound that proves how near it is.

problem.py      the question and the answer
stopping.pyx    the one stopping rule
solve.py        the way in. A `solver` or `local_solver` chooses a method, by the problem's shape and by how it fares
prox_newton.py  every smooth loss, penalty and storage, through `sums` over rows. Its parts are `objective`, `hessian`,
                `policy`, `lbfgs`, `proximal`, `certificate`, `separation` and `subsample`
working_set.pyx in memory, on copies of a few columns: for L1 on wide data, for paths, and for small problems
sdca.py         dual coordinate ascent, for L2 on wide, sparse data
reductions.py   smaller or tamer problems that have the same answer
path.py         a series of penalties, with `interpolation` between some of them. It gives a `stretch` at a time
"""
