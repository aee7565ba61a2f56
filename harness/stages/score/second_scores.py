"""A model's ranking score beside the same on other evidence: nudged records, or records without a suspect field."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from harness.plugin.scorer import RANKING_VIEW
from harness.stages.score.estimates import Estimate
from harness.stages.score.intervals import interval
from harness.stages.score.task_predictions import Entry
from harness.stages.score.task_scores import TaskScores
from harness.stages.score.views import CombinedAnswers
from harness.store.leaderboards import FEWEST_EVENTS
from harness.store.records.fields import Record

FALSE_MEMORISATION_RATE = 0.01
"""The nominal chance that any model in a study seems to fall more than its baseline, if none does."""


@dataclass(frozen=True)
class _Pair:
    entry: Entry
    first: Estimate
    second: Estimate
    sign: int
    """1 if a higher score is better, else -1."""

    @property
    def fall(self) -> float | None:
        if self.first.value is None or self.second.value is None:
            return None
        return self.sign * (self.first.value - self.second.value)

    @property
    def resampled_falls(self) -> NDArray[np.float64]:
        return self.sign * (self.first.resampled - self.second.resampled)


class SecondScores:
    """Adds its estimates to `scores`. Ask for the records once those have been resampled."""

    def __init__(self, scores: TaskScores) -> None:
        self._scores = scores
        self._nudged = list(map(self._pair, scores.task.nudged_entries))
        self._without_suspects = list(map(self._pair, scores.task.entries_without_suspects))

    def records(self, models_in_study: int) -> Iterator[tuple[str, Record]]:
        """Each with the name of its list."""
        for pair in self._without_suspects:
            yield "without_suspects", self._record(pair)
        for pair in self._nudged:
            baseline = self._baseline_for(pair)
            name = baseline.entry.model if baseline else None
            excess = _excess(pair, baseline, models_in_study)
            yield "memorisation", {**self._record(pair), "set_against": name, **excess}

    def _pair(self, second: Entry) -> _Pair:
        """On the subjects whom the second entry covers."""
        task = self._scores.task
        ranking = self._scores.metrics[0]
        first = next(entry for entry in task.entries if task.tags(entry) == task.tags(second))
        subjects = task.groups["all"].filter(task.groups["all"].is_in(second.rows["subject_id"].implode()))
        views = [CombinedAnswers(task, entry, entry.repetitions).views(subjects) for entry in (first, second)]
        before, after = (self._scores.estimate_on(ranking, view[RANKING_VIEW]) for view in views)
        return _Pair(first, before, after, 1 if ranking.scorer.higher_is_better else -1)

    def _record(self, pair: _Pair) -> Record:
        ends = interval(np.empty(0) if pair.fall is None else pair.resampled_falls)
        return {
            **self._scores.task.tags(pair.entry),
            "patients": pair.first.eligible,
            "value": pair.first.value,
            "second_value": pair.second.value,
            "fall_low": ends["low"],
            "fall_high": ends["high"],
        }

    def _baseline_for(self, pair: _Pair) -> _Pair | None:
        """Of the other fitted models, the one that does best on the nudged records, where memory is no help."""
        others = [other for other in self._nudged if other is not pair and other.entry.evidence == pair.entry.evidence]
        fitted = [other for other in others if other.entry.is_fitted and other.fall is not None]
        return max(fitted, key=lambda other: other.sign * (other.second.value or 0), default=None)


def _excess(pair: _Pair, baseline: _Pair | None, models_in_study: int) -> Record:
    if pair.fall is None:
        return {"excess_fall": None, "excess_fall_low": None}
    excess = pair.fall
    resampled = pair.resampled_falls
    if baseline:
        excess -= baseline.fall or 0
        resampled = resampled - baseline.resampled_falls
    events = pair.first.events
    if events < FEWEST_EVENTS or np.isfinite(resampled).sum() < 2:
        return {"excess_fall": excess, "excess_fall_low": None}
    margin = stdtrit(events - 1, 1 - FALSE_MEMORISATION_RATE / models_in_study) * np.nanstd(resampled, ddof=1)
    return {"excess_fall": excess, "excess_fall_low": excess - float(margin)}
