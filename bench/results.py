"""The raw figures of a race, and the verdicts that follow from them."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .race import Goal, Role, Score, Setting


@dataclass
class Trial:
    """The runs of one entrant at one setting."""

    setting: Setting
    runs: list[float]  # seconds
    score: Score | None = None  # the worst of its answers'
    peak_bytes: int | None = None
    finished: bool = True  # otherwise `runs` holds the time at which it was stopped

    @property
    def seconds(self) -> float:
        return min(self.runs)


@dataclass
class Entry:
    name: str
    role: Role
    must_reach: bool = False  # whether a trial counts only when its score meets the race's goal
    trials: list[Trial] = field(default_factory=list)
    skipped: str | None = None
    error: str | None = None


class Evidence(NamedTuple):
    """What speaks for the best score, beside our own word: a lower bound, or a witness's score."""

    source: str
    score: Score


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
    goal: Goal | None = None
    best_score: Score | None = None
    entries: list[Entry] = field(default_factory=list)
    evidence: Evidence | None = None
    deviations: dict[str, float] = field(default_factory=dict)  # the worst of our answers, in each audit
    group: str = ""

    @property
    def title(self) -> str:
        return f"{self.suite} {self.case}{' (synthetic)' * ('synthetic' in self.subject)}"

    def record(self, entry: Entry, trial: Trial) -> None:
        entry.trials.append(trial)
        if trial.score is not None:
            best = np.fmin(np.array(trial.score, float), np.array(self.best_score, float))  # None is NaN, and loses
            self.best_score = np.where(np.isnan(best), np.array(None), best).tolist()

    def _relative(self, score: Score | None) -> np.ndarray:
        if score is None or self.best_score is None:
            return np.array(math.inf)
        best = np.array(self.best_score, float)
        return (np.array(score, float) - best) / np.maximum(best, 1e-300)

    def excess(self, trial: Trial) -> float:
        """The fraction by which a trial's score is above the best. For a path, at its worst value."""
        return float(np.nanmax(self._relative(trial.score)))

    @property
    def doubt(self) -> float:
        """The fraction between the best score and the evidence for it."""
        return float(np.max(abs(self._relative(self.evidence and self.evidence.score))))

    @property
    def confirmed(self) -> bool:
        if self.goal is None or self.evidence is None:
            return False
        return self.goal.slack is None or self.doubt <= self.goal.slack

    def counts(self, entry: Entry, trial: Trial) -> bool:
        return trial.finished and not (entry.must_reach and self.goal and self.excess(trial) > self.goal.tolerance)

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
        own = [entry for entry in self.entries if entry.role in ("ours", "variant")]
        return not own or not all(entry.skipped or self.fastest(entry) for entry in own)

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
    def race(result: Result) -> dict[str, Any]:
        named = {"goal": result.goal, "evidence": result.evidence, "ratio": result.ratio}
        return asdict(result) | {key: value and value._asdict() for key, value in named.items()}

    return json.dumps({"machine": machine, "results": list(map(race, results))}, indent=1)


def read_results(path: Path) -> list[Result]:
    def entry(raw: dict[str, Any]) -> Entry:
        return Entry(trials=[Trial(**trial) for trial in raw.pop("trials")], **raw)

    def result(raw: dict[str, Any]) -> Result:
        goal, evidence, _ = raw.pop("goal"), raw.pop("evidence"), raw.pop("ratio")
        entries = [entry(item) for item in raw.pop("entries")]
        return Result(goal=goal and Goal(**goal), evidence=evidence and Evidence(**evidence), entries=entries, **raw)

    try:
        return [result(raw) for raw in json.loads(path.read_bytes())["results"]]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is not the output of this version's `neurons bench --json`: {error!r}") from error
