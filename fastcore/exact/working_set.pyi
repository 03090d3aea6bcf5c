from ..dataset import Dataset
from ..penalties import Penalty
from .problem import Problem, Solution

MOST_COPIED: int

class WorkingSet:
    def __init__(self, data: Dataset, problem: Problem, threads: int, start: Solution) -> None: ...
    def serves(self, penalty: Penalty) -> bool: ...
    def minimise(self, problem: Problem, solution: Solution) -> None: ...
