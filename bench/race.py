"""What a suite declares: a subject to work on, and the entrants that race on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple

Role = Literal["ours", "peer", "reference", "witness"]
Setting = dict[str, Any]


class Subject:
    """The input of a race, and the judge of every entrant's output. `str` describes it."""

    measure = ""  # the name of what `score` returns

    def score(self, output: Any) -> float | None:
        """Lower is better."""
        return None

    def sample(self) -> "Subject":
        """A cheap version on which a peer warms up."""
        return self


class Knob(NamedTuple):
    """The argument that stops a solver, and its values from the least work to the most."""

    name: str
    values: Sequence[float]


ITERATIONS = Knob("max_iter", range(1, 100_001))
TOLERANCE = Knob("tol", [float(f"{10 ** (-step / 12):.2g}") for step in range(-18, 145)])


@dataclass(frozen=True)
class Entrant:
    """One contestant. Only a peer sets the time to beat; a reference is shown beside it; a witness finds the optimum.

    `prepare(subject, threads, **setting)` does what isn't timed and returns the call that is.
    It runs in another process, so it must pickle.
    """

    name: str
    prepare: Callable[..., Callable[[], Any]]
    role: Role = "peer"
    needs: str | None = None  # an optional module
    knob: Knob | None = None
    threaded: bool = True

    @property
    def installed(self) -> bool:
        return self.needs is None or find_spec(self.needs) is not None


@dataclass(frozen=True)
class Race:
    """With a `tolerance`, we and every peer that has a knob must come within that fraction of the best score."""

    subject: Subject
    entrants: Sequence[Entrant]
    tolerance: float | None = None
