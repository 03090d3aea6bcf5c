"""Fits and predictions on Dask collections, whose rows stay on the workers. Imported only when X is one.

spread.py      runs a function on every partition, and adds up the results in a tree
direct.py      a quicker way to the partitions of a small cluster
batches.py     cuts y and the weights to match the partitions of X
survey.py      the one look at the rows that comes before a fit
start.py       a start for the solver, from a sample of each partition's rows
sums.py        the exact solver's sums over rows, taken on the workers
fitting.py     `fit`
prediction.py  the lazy predictions, and `score`
"""

from .fitting import fit
from .prediction import predict_lazily, score

__all__ = ["fit", "predict_lazily", "score"]
