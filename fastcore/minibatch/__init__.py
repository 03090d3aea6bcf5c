"""Minibatch training: SGD, momentum and Adam. The loop itself is in `loops/epochs.pyx`."""
