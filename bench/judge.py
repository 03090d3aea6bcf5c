"""Scores every answer, checks ours, and strikes out the time of a wrong one."""

import math
import pickle
from typing import Any

import numpy as np

from .race import Entrant, Race, Score, Setting
from .results import Entry, Evidence, Result, Trial
from .timing import EntrantError, Measured


class Judge:
    def __init__(self, race: Race, result: Result) -> None:
        self.race, self.result = race, result

    def record(self, entrant: Entrant, entry: Entry, setting: Setting, measured: Measured) -> Trial:
        """Raises `EntrantError`, and records nothing, if an answer fails an audit or can't be judged."""
        try:
            scores = []
            for answer in map(pickle.loads, measured.answers):
                if entrant.is_ours:
                    self._audit(answer)
                scores.append(self._score(answer))
            trial = Trial(setting, measured.runs, scores[0], measured.peak_bytes)
            if len(scores) > 1:
                trial.score = None if None in scores else max(scores, key=self._badness)
            self.result.record(entry, trial)
            if entrant.role in ("prover", "witness") and trial.score is not None:
                self._weigh(entrant, answer, trial.score)
        except EntrantError:
            raise
        except Exception as error:
            raise EntrantError(f"its answer could not be judged: {type(error).__name__}: {error}") from error
        return trial

    def close(self) -> None:
        """Only now is the best score known."""
        result = self.result
        for entry in result.entries:
            if entry.role not in ("ours", "variant") or not entry.trials:
                continue
            (trial,) = entry.trials
            if not trial.finished:
                entry.error = f"stopped after {trial.seconds:g} s"
            elif not result.counts(entry, trial):
                entry.error = f"wrong answer: its {result.measure} is {result.excess(trial):.1e} above the best"
            elif result.goal and not result.confirmed:
                entry.error = f"unchecked answer: no lower bound or witness confirms the best {result.measure}"
            if entry.error:
                entry.trials.clear()

    def _audit(self, answer: Any) -> None:
        for audit in self.race.audits:
            deviation, worst = float(audit.deviation(answer)), self.result.deviations
            if not deviation <= audit.tolerance:  # NaN fails too
                raise EntrantError(f"wrong answer: {deviation:.1e} from {audit.against}, over {audit.tolerance:g}")
            worst[audit.against] = max(deviation, worst.get(audit.against, 0.0))

    def _score(self, answer: Any) -> Score | None:
        score = None if answer is None else self.race.subject.score(answer)
        judged = [part for part in (score if isinstance(score, list) else [score]) if part is not None]
        return score if judged and all(map(math.isfinite, judged)) else None

    def _badness(self, score: Score | None) -> float:
        if self.result.best_score is None:
            return float(np.nansum(np.array(score, float)))
        return self.result.excess(Trial({}, [], score))

    def _weigh(self, entrant: Entrant, answer: Any, score: Score) -> None:
        result = self.result
        if (bound := self.race.subject.lower_bound(answer)) is not None and np.isfinite(np.array(bound, float)).all():
            result.evidence = Evidence("a duality gap", bound)
        if entrant.role == "witness" and not result.confirmed:
            result.evidence = Evidence(entrant.name, score)
