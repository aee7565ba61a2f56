"""Every estimate that one task needs, and the scores and comparisons that they give."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import polars as pl

from harness.outcomes.labels import UNKNOWN_CLASS
from harness.plugin.scorer import RANKING_VIEW, Sample, on_leaderboard
from harness.stages.score.estimates import Estimate, ScorerEstimate
from harness.stages.score.intervals import difference, estimated
from harness.stages.score.metrics import Metric
from harness.stages.score.pairs import Pair
from harness.stages.score.task_predictions import Entry, TaskPredictions
from harness.stages.score.views import CombinedAnswers, View
from harness.store.records.fields import Record

Tags = dict[str, Any]
"""The fields that say what a score or a comparison is of."""


class Subset(NamedTuple):
    """Whom a score covers, and how much of the development split the model had."""

    group: str = "all"
    share: float = 1.0
    among: str = ""
    """For a comparison of two evidence conditions: only the subjects whom both take."""


EVERYONE = Subset()


@dataclass(frozen=True)
class EstimateTable:
    """The tagged estimates of one task, or of the mean of several. They give records once they are resampled."""

    ranking: Metric
    scored: list[tuple[Tags, Estimate]]
    compared: list[tuple[Tags, Estimate, Estimate]]
    simulated: bool

    def family(self, *, curve: bool) -> int:
        """How many comparisons the report shows, on the whole development split or along the learning curve."""
        shown = [tags for tags, *_ in self.compared if on_leaderboard(tags, self.ranking.name, share=None)]
        return sum((tags["share"] < 1) == curve for tags in shown)

    def scores(self) -> Iterator[Record]:
        cached = cache(estimated)  # without failures, the three views share one estimate
        return ({**tags, **cached(estimate)} for tags, estimate in self.scored)

    def comparisons(self, family: int, curve_family: int) -> Iterator[Record]:
        cached = cache(difference)
        for tags, model, baseline in self.compared:
            yield {**tags, **cached(model, baseline, family if tags["share"] == 1 else curve_family)}


class TaskScores:
    """Makes each estimate of one task once, however many scores and comparisons use it."""

    def __init__(self, task: TaskPredictions, metrics: list[Metric], pairs: list[Pair]) -> None:
        self.task = task
        self.metrics = metrics
        """The ranking metric is the first."""
        self.estimates: list[ScorerEstimate] = []
        """All that need resampling."""
        self.estimate_on = cache(self._new_estimate)
        self._combined = cache(self._combine)
        self._views = cache(self._find_views)
        self._subjects_of_pairs = {pair.among: pair.subjects for pair in pairs}
        shares = task.entries[0].rows["share"].unique().sort()
        curve = [Subset(share=share) for share in shares if share < 1]
        metric_views = [(metric, view) for metric in metrics for view in metric.views]
        scored: list[tuple[Tags, Estimate]] = [
            (self.tags(entry, metric, view, subset), self.estimate(entry, metric, view, subset))
            for subset in [*map(Subset, task.groups), *curve]
            for entry in task.entries
            for metric, view in metric_views
            if not (subset.group == UNKNOWN_CLASS and metric.scorer.needs_labels)
        ]
        compared: list[tuple[Tags, Estimate, Estimate]] = [
            (
                self.tags(pair.model, metric, view, subset) | pair.tags,
                self.estimate(pair.model, metric, view, subset),
                self.estimate(pair.baseline, metric, view, subset),
            )
            for pair in pairs
            for subset in ([Subset(among=pair.among)] if pair.among else [EVERYONE, *curve])
            for metric, view in metric_views
        ]
        self.table = EstimateTable(metrics[0], scored, compared, task.cohort["simulated"])

    def estimate(self, entry: Entry, metric: Metric, view: str, subset: Subset = EVERYONE) -> ScorerEstimate:
        return self.estimate_on(metric, self._views(entry, subset)[view], subset.group)

    def tags(self, entry: Entry, metric: Metric, view: str, subset: Subset = EVERYONE) -> Tags:
        return {**self.task.tags(entry), **metric.tags(view), "group": subset.group, "share": subset.share}

    def sample(self, entry: Entry) -> Sample:
        """The first repeat's test subjects of every group, with failures penalised."""
        if len(self.task.groups["all"]) == self.task.labels.height:
            return self._views(entry, EVERYONE)[RANKING_VIEW].samples[0]
        return self._combined(entry, 1.0).views()[RANKING_VIEW].samples[0]

    def _combine(self, entry: Entry, share: float) -> CombinedAnswers:
        rows = entry.rows if entry.is_aligned else entry.rows.filter(share=share, permutation=0)
        return CombinedAnswers(self.task, entry, rows)

    def _find_views(self, entry: Entry, subset: Subset) -> dict[str, View]:
        subjects: pl.Series = self.task.groups[subset.group]
        among = self._subjects_of_pairs.get(subset.among)
        if among is not None:
            subjects = subjects.filter(subjects.is_in(among.implode()))
        return self._combined(entry, subset.share).views(subjects)

    def _new_estimate(self, metric: Metric, view: View, group: str = "all") -> ScorerEstimate:
        estimate = ScorerEstimate(metric, view, self.task, group)
        self.estimates.append(estimate)
        return estimate
