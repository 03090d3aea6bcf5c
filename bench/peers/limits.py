"""What the machine can do at best, as references."""

from collections.abc import Callable

import numpy as np


def reading(X: np.ndarray, passes: int = 1) -> Callable[[], None]:
    """Stream X through all cores. A matrix-vector product on long rows is bound by memory alone."""
    width = min(X.size, 1024)
    rows, ones = X.ravel()[: X.size // width * width].reshape(-1, width), np.ones(width, X.dtype)

    def read() -> None:
        for _ in range(passes):
            rows @ ones

    return read


def arithmetic(operations: int, dtype: np.dtype) -> Callable[[], None]:
    """So many floating-point operations at BLAS's best rate: in one square matrix product."""
    size = round((operations / 2) ** (1 / 3))
    left, right, product = np.ones((3, size, size), dtype)

    def multiply() -> None:
        np.matmul(left, right, out=product)

    return multiply
