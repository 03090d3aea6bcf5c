"""Minibatch training: SGD, momentum and Adam. The loop itself is in `loops/epochs.pxi`."""

from .settings import Settings, Stopping
from .trainer import Run, Trainer

__all__ = ["Run", "Settings", "Stopping", "Trainer"]
