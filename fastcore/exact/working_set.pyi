from ..dataset import Dataset
from ..penalties import Penalty
from .problem import Problem, Solution

MOST_COPIED: int

class WorkingSet:
    penalty: Penalty
    def __init__(self, data: Dataset, problem: Problem, threads: int, start: Solution) -> None: ...
    def minimise(self, problem: Problem, solution: Solution) -> None: ...
