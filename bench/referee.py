"""Runs a race: who takes part, at which settings, and for how long."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from . import hindsight, installed, machine, transport
from .judge import Judge
from .race import Entrant, Knob, Race, Setting
from .results import Entry, Result, Trial
from .timing import REPEAT_BUDGET, EntrantError
from .worker import Worker

HANG = 600.0  # seconds after which even our own run, or a witness's, is stopped
GRACE = 1.0  # seconds that any run may take: stopping it would cost as much, in a new process
CHEAP = 0.5  # seconds for a fit, below which a second search costs little
ONE_THREAD = {"threads": 1}
SLOWER_BEFORE = "slower in the earlier run"
NOT_INSTALLED = "not installed"


@dataclass(frozen=True)
class Rules:
    limit: float = 60.0  # seconds for one run of a peer
    patience: float = 1.5  # a peer is dropped at this multiple of the fastest peer's time
    repeats: int = 5
    peers: Sequence[str] | None = None  # patterns of names; None admits all
    extras: bool = True  # whether entrants that need an optional package take part
    earlier: Sequence[Result] = ()
    peer_python: Path | None = None  # runs the peers that our interpreter lacks


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


class Referee:
    def __init__(self, suite: str, case: str, race: Race, rules: Rules) -> None:
        self.race, self.rules = race, rules
        self.result = Result(suite, case, str(race.subject), race.subject.measure, race.goal, group=race.group)
        self.judge = Judge(race, self.result)
        same = (old for old in rules.earlier if (old.suite, old.case, old.subject) == (suite, case, str(race.subject)))
        self.earlier = next(same, None)
        if self.earlier and self.earlier.confirmed and race.goal and race.goal.slack is not None:
            self.result.best_score, self.result.evidence = self.earlier.best_score, self.earlier.evidence

    def run(self, announce: Callable[[str], object] = lambda name: None) -> Result:
        with TemporaryDirectory(prefix="neurons-bench-") as folder:
            Path(folder, "subject").write_bytes(transport.dumps(self.race.subject))
            for entrant in filter(self._invited, self.race.entrants):
                must_reach = self.race.goal is not None and (entrant.is_ours or entrant.knob is not None)
                entry = Entry(entrant.name, entrant.role, must_reach, skipped=self._excuse(entrant))
                self.result.entries.append(entry)
                if entry.skipped:
                    continue
                announce(f"{self.result.title}: {entrant.name}")
                worker = Worker(entrant, Path(folder), self._interpreter(entrant))
                try:
                    self._enter(entrant, entry, worker)
                except EntrantError as error:
                    entry.error = str(error)
                finally:
                    worker.stop()
        self.judge.close()
        return self.result

    def _invited(self, entrant: Entrant) -> bool:
        if entrant.role in ("prover", "witness"):
            return not self.result.confirmed
        return entrant.role == "ours" or self.rules.peers is None or matches(entrant.name, self.rules.peers)

    def _interpreter(self, entrant: Entrant) -> Path | None:
        if entrant.needs and not entrant.is_ours and not installed.has(entrant.needs):
            return self.rules.peer_python
        return None

    def _excuse(self, entrant: Entrant) -> str | None:
        if entrant.needs and not installed.has(entrant.needs, self._interpreter(entrant)):
            return NOT_INSTALLED
        if entrant.needs and not self.rules.extras and entrant.role != "witness":
            return "left out of a quick run"
        is_rival = entrant.role in ("peer", "reference")
        if self.earlier and self.rules.peers is None and is_rival and (old := self._earlier_entry(entrant)):
            lost = old.trials and self.earlier.seconds(old) > self.rules.patience * self.earlier.time_to_beat
            if lost or old.skipped == SLOWER_BEFORE:
                return SLOWER_BEFORE
        return None

    def _earlier_entry(self, entrant: Entrant) -> Entry | None:
        return next((e for e in self.earlier.entries if e.name == entrant.name), None) if self.earlier else None

    def _known_settings(self, entrant: Entrant) -> list[Setting]:
        """The least work that reached the goal in the earlier run, on each number of threads that is worth a run."""
        earlier, old, knob = self.earlier, self._earlier_entry(entrant), entrant.knob
        if not (earlier and old and (best := earlier.fastest(old))):
            return []
        good = [trial.setting for trial in old.trials if earlier.counts(old, trial)]
        if knob:
            good.sort(key=lambda setting: setting.get(knob.name, 0), reverse=knob.values[0] < knob.values[-1])
        least = {setting["threads"]: setting for setting in good}
        worthwhile = least.values() if best.seconds < REPEAT_BUDGET else [least[best.setting["threads"]]]
        return [setting for setting in worthwhile if setting["threads"] <= machine.cores()]

    def _enter(self, entrant: Entrant, entry: Entry, worker: Worker) -> None:
        result, rules = self.result, self.rules
        all_cores = {"threads": machine.cores() if entrant.threaded else 1}

        def attempt(setting: Setting, repeats: int = 1) -> Trial:
            limit = self._limit(entrant)
            if measured := worker.measure(setting, limit, repeats):
                return self.judge.record(entrant, entry, setting, measured)
            result.record(entry, stopped := Trial(setting, [limit], finished=False))
            return stopped

        if entrant.role != "peer":
            attempt(all_cores, 1 if entrant.role in ("prover", "witness") else rules.repeats)
            return

        known = [attempt(setting, rules.repeats) for setting in self._known_settings(entrant)]
        if known and all(result.counts(entry, trial) or not trial.finished for trial in known):
            return

        def search(knob: Knob, threads: Setting) -> None:
            to_beat = min(rules.patience * result.time_to_beat, rules.limit) / 1.5  # leaves room to finish a run
            reaches = partial(result.counts, entry)
            hindsight.search(knob, lambda value: attempt(threads | {knob.name: value}), reaches, to_beat)

        if entrant.knob:
            search(entrant.knob, all_cores)
        else:
            attempt(all_cores)
        if all_cores != ONE_THREAD:
            if not entrant.knob:
                attempt(ONE_THREAD)
            elif result.time_to_beat < CHEAP:  # some solvers need fewer iterations on one thread
                search(entrant.knob, ONE_THREAD)
            elif found := result.fastest(entry):
                attempt(found.setting | ONE_THREAD)

        best = result.fastest(entry)
        contends = best and best.seconds <= rules.patience * result.time_to_beat and best.seconds < REPEAT_BUDGET
        if best and contends and rules.repeats > 1:
            attempt(best.setting, rules.repeats)

    def _limit(self, entrant: Entrant) -> float:
        if entrant.role not in ("peer", "reference"):
            return HANG
        to_beat = self.result.time_to_beat if entrant.role == "peer" else math.inf
        return min(self.rules.limit, max(GRACE, self.rules.patience * to_beat))
