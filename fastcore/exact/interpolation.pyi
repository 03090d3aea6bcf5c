from collections.abc import Sequence

from .problem import Problem
from .stretch import Stretch
from .working_set import WorkingSet

def follow(solver: WorkingSet, problem: Problem, strengths: Sequence[float], most_weights: int) -> Stretch: ...
