"""Files in, batches of cells out. Nothing here decides what a column is for."""

from .batch import Batch, ReadOptions
from .source import Paths, Source

__all__ = ["Batch", "Paths", "ReadOptions", "Source"]
