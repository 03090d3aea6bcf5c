"""Finds the least work with which a solver reaches the goal, in few and short runs."""

import math
from collections.abc import Callable

from .race import Knob
from .results import Trial

RESOLUTION = 16  # the search ends within a sixteenth of the least work


def search(knob: Knob, attempt: Callable[[float], Trial], reaches: Callable[[Trial], bool], to_beat: float) -> None:
    """Double the work until it is enough, then bisect. Give up once a run that falls short takes `to_beat` seconds.

    A knob with only a few, coarse values is turned one at a time. `attempt` runs and records one value of the knob.
    """
    too_little, enough = 0, None  # counted in the knob's values; a run that had to be stopped is `enough` too
    step = 1
    while True:
        trial = attempt(knob.values[step - 1])
        if reaches(trial) or not trial.finished:
            enough = step
        elif trial.seconds >= to_beat or step == len(knob.values):
            return
        else:
            too_little = step

        if enough is None:
            # Aim just past the time to beat, where one run settles that this solver can't win.
            growth = min(2, 1.2 * to_beat / trial.seconds)
            step = step + 1 if len(knob.values) <= RESOLUTION else min(math.ceil(step * growth), len(knob.values))
        elif enough - too_little > max(1, enough // RESOLUTION):
            step = (too_little + enough) // 2
        else:
            return
