"""The largest model. A request beyond it is nearly always a mistake, and would run for hours or exhaust the memory."""

from ..errors import InputError

MAX_CLASSES = 10_000
MAX_WEIGHTS = 300_000_000  # room for 2²⁸ hashed features


def require_within_limits(features: int, outputs: int) -> None:
    if outputs > MAX_CLASSES:
        raise InputError(
            f"y has {outputs:,} classes, more than the limit of {MAX_CLASSES:,}. "
            "A quantity or an identifier is no target for a classifier."
        )
    if features * outputs > MAX_WEIGHTS:
        classes = f" × {outputs:,} classes" * (outputs > 1)
        raise InputError(f"{features:,} features{classes} exceed the limit of {MAX_WEIGHTS:,} weights.")
