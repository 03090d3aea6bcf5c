"""Plots. Each draws on the axes given, or on new ones, and returns them. None needs a display.

They read their subjects' public attributes, and so import neither the estimators nor `tabular`.
"""

from .canvas import picture_format, save_figure
from .curves import plot_curve
from .fit import plot_loss, plot_regions, plot_weights
from .scores import plot_calibration, plot_confusion
from .search import plot_coefficient_path, plot_path, plot_penalty_path, plot_validation_curve
from .sheet import plot_sheet

__all__ = [
    "picture_format",
    "plot_calibration",
    "plot_coefficient_path",
    "plot_confusion",
    "plot_curve",
    "plot_loss",
    "plot_path",
    "plot_penalty_path",
    "plot_regions",
    "plot_sheet",
    "plot_validation_curve",
    "plot_weights",
    "save_figure",
]
