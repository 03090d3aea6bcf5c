"""What a suite declares: a subject to work on, the entrants that race on it, and the check of our answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

Role = Literal[
    "ours",
    "variant",  # neurons run another way: checked as ours is, and shown beside it
    "peer",  # sets the time to beat
    "reference",  # is only shown
    "prover",  # a tight fit of our own. It is believed only as far as the subject's lower bound proves it
    "witness",  # a fit that owes nothing to our code
]
Setting = dict[str, Any]
Score = float | list[float | None]  # a list has a score for each fit of a path, or None for a fit that is not judged


class Subject:
    """The input of a race. `str` describes it."""

    measure = ""  # the name of what `score` returns

    def score(self, answer: Any) -> Score | None:
        """Lower is better."""
        return None

    def lower_bound(self, answer: Any) -> Score | None:
        """A score that nothing can beat. The better the answer, the closer the bound."""
        return None

    def sample(self) -> "Subject":
        """A cheap version on which a peer warms up."""
        return self


class Timed(NamedTuple):
    """What a call returns if another process has done the work, and timed it."""

    answer: Any
    seconds: float
    peak_bytes: int | None = None


class Knob(NamedTuple):
    """The argument that stops a solver, and its values from the least work to the most."""

    name: str
    values: Sequence[float]


ITERATIONS = Knob("max_iter", range(1, 100_001))
TOLERANCE = Knob("tol", [float(f"{10 ** (-step / 12):.2g}") for step in range(-18, 145)])


@dataclass(frozen=True)
class Entrant:
    """One contestant. It runs in another process, so its functions must pickle.

    `prepare(subject, threads, **setting)` does what isn't timed and returns the call that is.
    """

    name: str
    prepare: Callable[..., Callable[[], Any]]
    role: Role = "peer"
    needs: str | None = None  # an optional module, or "R::package"
    knob: Knob | None = None
    threaded: bool = True
    read: Callable[[Any], Any] | None = None  # turns what the call returns into the answer, off the clock

    @property
    def is_ours(self) -> bool:
        return self.role in ("ours", "variant")


class Goal(NamedTuple):
    """We, and every peer that has a knob, must come within the fraction `tolerance` of the best score of any run.

    That score stands only once a lower bound or a witness is within the fraction `slack` of it. With no `slack`, the
    witness need only take part: nothing converges to the best score on held-out rows.
    """

    tolerance: float
    slack: float | None = None


class Audit(NamedTuple):
    """Compares our answer with an independent one. `deviation` runs in the referee's process, off the clock."""

    against: str
    deviation: Callable[[Any], float]
    tolerance: float


@dataclass(frozen=True)
class Race:
    """We get a time only if every one of our timed runs meets the `goal` and passes the `audits`."""

    subject: Subject
    entrants: Sequence[Entrant]
    goal: Goal | None = None
    audits: Sequence[Audit] = ()
    group: str = ""  # the summary takes a mean over each group of a suite

    def __post_init__(self) -> None:
        if not (self.goal or self.audits):
            raise TypeError("A race needs a goal or an audit, to check our answer.")
