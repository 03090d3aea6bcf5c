"""Rows with an entry so huge that it alone sets its column's scale, under which the other rows can't move the weight.

If the optimum gets such a row wrong, that weight does belong near zero. If it gets it right, the row has no loss there
and no say. So a fit leaves these rows out, and stands if they then add nothing to the loss.
"""

import numpy as np

from ..columns import Moments
from ..dataset import Dataset

_FAR = 100  # times a column's typical entry
_INFLATED = 30  # mean square over squared typical entry, which is 3.6 for a normal distribution
_RARE = 0.01  # a column with a lower density has too few entries to tell what is typical
_LARGEST_SHARE = 0.02  # of the rows. More than that are a heavy tail, which the fit can't do without


def find_outliers(data: Dataset, columns: np.ndarray, moments: Moments) -> list[np.ndarray]:
    """For each of these columns that outliers dominate, the examples that hold them."""
    typical = moments.typical
    dominated = (moments.reach > _FAR * typical) & (moments.square > _INFLATED * moments.density * typical**2)
    dominated &= moments.density > _RARE
    if not dominated.any():
        return []
    groups, room = [], _LARGEST_SHARE * data.count
    entries = data.X[:, columns[dominated]].tocsc() if data.sparse else None
    for place, (column, limit) in enumerate(zip(columns[dominated], _FAR * typical[dominated], strict=True)):
        values = data.X[:, column] if entries is None else entries[:, [place]].toarray().ravel()
        groups.append(np.flatnonzero(np.abs(values if data.rows is None else values[data.rows]) > limit))
        room -= len(groups[-1])
        if room < 0:
            return []
    return [group for group in groups if len(group)]


def without(data: Dataset, groups: list[np.ndarray]) -> Dataset:
    """The other examples, weighted so that the mean loss keeps its balance with the penalty."""
    if not groups:
        return data
    kept = np.delete(np.arange(data.count), np.concatenate(groups))
    return data.subset(kept, np.full(len(kept), len(kept) / data.count))
