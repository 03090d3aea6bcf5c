"""Fits and predictions on Dask collections, whose rows stay on the workers. Imported only when X is one.

partitions.py  runs a function on every partition, and adds up the results in a tree
batches.py     cuts y, the weights and the offset to match the partitions of X
statistics.py  the one look at the rows that comes before a fit
sums.py        the exact solver's sums over rows, taken on the workers
rows.py        the rows of a fit, as an estimator sees them
prediction.py  the lazy predictions, and `score`
"""

from .batches import check_columns
from .prediction import predict_lazily, score
from .rows import DistributedRows

__all__ = ["DistributedRows", "check_columns", "predict_lazily", "score"]
