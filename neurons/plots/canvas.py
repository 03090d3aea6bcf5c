"""What all plots share: axes, users' text, and the picture file."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._output import FilePath, write_atomically
from ..errors import InputError, printable

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
FEW_CLASSES = 10
# Matplotlib's own font lacks these scripts.
_EAST_ASIAN_FONTS = ("Noto Sans CJK JP", "NanumGothic", "Malgun Gothic", "Microsoft YaHei", "Arial Unicode MS")


def picture_format(path: FilePath) -> str:
    format = Path(path).suffix[1:].lower() or "png"
    if format not in FORMATS:
        raise InputError(f"{path}: a plot's name must end in one of {', '.join(FORMATS)}.")
    return format


def save_figure(figure: Figure, path: FilePath) -> None:
    """Writes the figure, whole or not at all.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        What to write.
    path : str or path
        Its ending gives the format: png, svg, pdf or jpg.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_figure(Figure(), f"{folder}/empty.svg")
    """
    with write_atomically(path) as file, warnings.catch_warnings(record=True) as caught:
        figure.savefig(file, format=picture_format(path), dpi=110)
    if any("missing from font" in str(warning.message) for warning in caught):
        warnings.warn(f"Some letters in {path} show as boxes. Install Noto Sans CJK, or plot to .svg.", stacklevel=2)


def labelled_axes(ax: Axes | None, title: str, across: str, up: str) -> Axes:
    ax = ax or Figure(layout="constrained").add_subplot()
    ax.set_title(title)
    ax.set_xlabel(across, **font())
    ax.set_ylabel(up, **font())
    return ax


def names_of(estimator: Any, names: Any, features: np.ndarray) -> list[str]:
    names = getattr(estimator, "feature_names_in_", None) if names is None else names
    return [f"x{at}" if names is None else shown(names[at]) for at in features]


def towards(names: Sequence[str], classes: Any) -> list[str]:
    return [f"{name} → {shown(label)}" for name, label in zip(names, classes, strict=True)]


def shown(label: Any) -> str:
    text = printable(str(label))
    return text if len(text) <= 32 else text[:15] + "…" + text[-16:]


def font() -> dict[str, Any]:
    """For users' text: dollar signs start no formula."""
    installed = font_manager.get_font_names()
    family = ["sans-serif", *(name for name in _EAST_ASIAN_FONTS if name in installed)]
    return {"parse_math": False, "usetex": False, "family": family}


def legend(ax: Axes, handles: Sequence[Any], labels: Iterable[str], **placing: Any) -> None:
    box = ax.legend(handles, ["-"] * len(handles), fontsize="small", **placing)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **font())
