"""From X, y, the weights and `n_jobs`, as users give them, to what the core takes."""

from .features import check_features, explain_not_finite, is_dask
from .limits import MAX_CLASSES, MAX_WEIGHTS, require_within_limits
from .n_jobs import thread_count
from .offsets import read_offset
from .targets import (
    Targets,
    class_factors,
    class_totals,
    find_classes,
    read_targets,
    require_two_classes,
    weigh_classes,
)

__all__ = [
    "MAX_CLASSES",
    "MAX_WEIGHTS",
    "Targets",
    "check_features",
    "class_factors",
    "class_totals",
    "explain_not_finite",
    "find_classes",
    "is_dask",
    "read_offset",
    "read_targets",
    "require_two_classes",
    "require_within_limits",
    "thread_count",
    "weigh_classes",
]
