import os

import pytest

from neurons.fastcore.runtime.buffers import guards
from neurons.fastcore.runtime.threadpool import force


@pytest.fixture(autouse=True)
def checked_mode():
    """Guard bytes round every buffer. Under `make checked`, tasks are also cut finely, and run in shuffled order."""
    if os.environ.get("NEURONS_CHECKED"):
        force(threads=3, order="shuffled", sharing=100)
    try:
        with guards():
            yield
    finally:
        force()
