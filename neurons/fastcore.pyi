# For mypy alone: the folder `fastcore/` is installed as `neurons.fastcore`.
from fastcore import *  # noqa: F403
