"""Files, pipes, frames and records in; batches of Arrow columns out. Nothing here decides what a cell means."""

from .batch import Batch, ReadOptions
from .paths import Paths
from .source import Data, Expected, Source

__all__ = ["Batch", "Data", "Expected", "Paths", "ReadOptions", "Source"]
