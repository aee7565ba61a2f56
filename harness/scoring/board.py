"""All the estimates that one contest needs."""

from functools import cache
from typing import NamedTuple

import polars as pl

from ..scorer import Sample
from .contest import Contest, Entry
from .estimates import Estimate, Scored
from .metrics import Metric
from .pairs import Pair
from .sheet import Record, Sheet
from .views import Answered, View


class Slice(NamedTuple):
    """Whom a score covers, and how much of the development split the model had."""

    group: str = "all"
    share: float = 1.0
    among: str = ""
    """For a comparison of two evidence conditions: only the subjects whom both take."""


WHOLE = Slice()


class Board:
    def __init__(self, contest: Contest, metrics: list[Metric], pairs: list[Pair]) -> None:
        self.contest, self.metrics = contest, metrics
        self.estimates: list[Scored] = []
        """All that need resampling."""
        self._answered, self._views, self.on = cache(self._answer), cache(self._find_views), cache(self._estimate)
        self._among = {pair.among: pair.subjects for pair in pairs}
        shares = [Slice(share=share) for share in contest.entries[0].rows["share"].unique().sort() if share < 1]
        kinds = [(metric, view) for metric in metrics for view in metric.views]
        scored: list[tuple[Record, Estimate]] = [
            (self.tags(entry, metric, view, part), self.estimate(entry, metric, view, part))
            for part in [*map(Slice, contest.groups), *shares]
            for entry in contest.entries
            for metric, view in kinds
            if not (part.group == "unknown" and metric.scorer.needs_labels)
        ]
        compared: list[tuple[Record, Estimate, Estimate]] = [
            (
                self.tags(pair.model, metric, view, part) | pair.tags,
                self.estimate(pair.model, metric, view, part),
                self.estimate(pair.baseline, metric, view, part),
            )
            for pair in pairs
            for part in ([Slice(among=pair.among)] if pair.among else [WHOLE, *shares])
            for metric, view in kinds
        ]
        self.sheet = Sheet(metrics[0], scored, compared, contest.cohort["simulated"])

    def estimate(self, entry: Entry, metric: Metric, view: str, part: Slice = WHOLE) -> Scored:
        return self.on(metric, self._views(entry, part)[view])

    def tags(self, entry: Entry, metric: Metric, view: str, part: Slice = WHOLE) -> Record:
        return self.contest.tags(entry) | metric.tags(view) | {"group": part.group, "share": part.share}

    def sample(self, entry: Entry) -> Sample:
        """The first repeat's test subjects of every group, with failures penalised."""
        if len(self.contest.groups["all"]) == self.contest.labels.height:
            return self._views(entry, WHOLE)["penalised"].samples[0]
        return self._answered(entry, 1.0).views()["penalised"].samples[0]

    def _answer(self, entry: Entry, share: float) -> Answered:
        return Answered(self.contest, entry, entry.rows.filter(share=share, permutation=0))

    def _find_views(self, entry: Entry, part: Slice) -> dict[str, View]:
        subjects: pl.Series = self.contest.groups[part.group]
        if (among := self._among.get(part.among)) is not None:
            subjects = subjects.filter(subjects.is_in(among.implode()))
        return self._answered(entry, part.share).views(subjects)

    def _estimate(self, metric: Metric, view: View) -> Scored:
        self.estimates.append(estimate := Scored(metric, view, self.contest))
        return estimate
