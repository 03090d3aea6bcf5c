"""The raw figures of a race, and the verdicts that follow from them."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from .race import Role, Setting


@dataclass
class Trial:
    """The runs of one entrant at one setting."""

    setting: Setting
    runs: list[float]  # seconds
    score: float | None = None
    peak_bytes: int | None = None
    finished: bool = True  # otherwise `runs` holds the time at which it was stopped

    @property
    def seconds(self) -> float:
        return min(self.runs)


@dataclass
class Entry:
    name: str
    role: Role
    must_reach: bool = False  # whether a trial counts only when its score is within the race's tolerance
    trials: list[Trial] = field(default_factory=list)
    skipped: str | None = None
    error: str | None = None


class Ratio(NamedTuple):
    """The fastest peer's time over ours. Where no peer finished, it is a lower bound."""

    value: float
    peer: str
    is_bound: bool

    def __str__(self) -> str:
        return f"{'over ' if self.is_bound else ''}{self.value:.3g}x"


@dataclass
class Result:
    suite: str
    case: str
    subject: str
    measure: str = ""
    tolerance: float | None = None
    best_score: float | None = None
    entries: list[Entry] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{self.suite} {self.case}{' (synthetic)' * ('synthetic' in self.subject)}"

    def record(self, entry: Entry, trial: Trial) -> None:
        entry.trials.append(trial)
        if trial.score is not None and (self.best_score is None or trial.score < self.best_score):
            self.best_score = trial.score

    def excess(self, trial: Trial) -> float:
        """The fraction by which a trial's score is above the best."""
        if trial.score is None or self.best_score is None:
            return math.inf
        return (trial.score - self.best_score) / max(self.best_score, 1e-300)

    def counts(self, entry: Entry, trial: Trial) -> bool:
        return trial.finished and (not entry.must_reach or self.excess(trial) <= (self.tolerance or 0))

    def fastest(self, entry: Entry) -> Trial | None:
        return min((t for t in entry.trials if self.counts(entry, t)), key=lambda t: t.seconds, default=None)

    def seconds(self, entry: Entry) -> float:
        """Infinite where no trial counts."""
        trial = self.fastest(entry)
        return trial.seconds if trial else math.inf

    def lower_bound(self, entry: Entry) -> float:
        """For an entry with no trial that counts: the longest time that is known not to be enough."""
        short = [trial.seconds for trial in entry.trials if trial.finished]
        return max(short) if short else min(trial.seconds for trial in entry.trials)

    @property
    def ours(self) -> Entry | None:
        return next((entry for entry in self.entries if entry.role == "ours"), None)

    @property
    def peers(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.role == "peer" and entry.trials]

    @property
    def time_to_beat(self) -> float:
        return min(map(self.seconds, self.peers), default=math.inf)

    @property
    def failed(self) -> bool:
        return self.ours is None or not (self.ours.skipped or self.fastest(self.ours))

    @property
    def ratio(self) -> Ratio | None:
        ours = self.ours and self.fastest(self.ours)
        if not ours or not self.peers:
            return None
        is_bound = math.isinf(self.time_to_beat)
        time_of = self.lower_bound if is_bound else self.seconds
        peer = min(self.peers, key=time_of)
        return Ratio(time_of(peer) / ours.seconds, peer.name, is_bound)


def to_json(machine: dict[str, Any], results: list[Result]) -> str:
    races = [asdict(result) | {"ratio": result.ratio and result.ratio._asdict()} for result in results]
    return json.dumps({"machine": machine, "results": races}, indent=1)


def read_results(path: Path) -> list[Result]:
    def entry(raw: dict[str, Any]) -> Entry:
        return Entry(trials=[Trial(**trial) for trial in raw.pop("trials")], **raw)

    def result(raw: dict[str, Any]) -> Result:
        raw.pop("ratio", None)
        return Result(entries=[entry(item) for item in raw.pop("entries")], **raw)

    try:
        return [result(raw) for raw in json.loads(path.read_bytes())["results"]]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is not the output of `neurons bench --json`: {error!r}") from error
