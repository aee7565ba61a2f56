"""One contest's estimates, and the scores and comparisons that they give."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import polars as pl

from .contest import Contest, Entry
from .estimates import Estimate
from .intervals import difference, interval
from .metrics import Metric
from .pairs import Pair
from .views import Answered, View

Record = dict[str, Any]


class Slice(NamedTuple):
    """Whom a score covers, and how much of the development split the model had."""

    group: str = "all"
    share: float = 1.0
    among: str = ""
    """For a comparison of two evidence conditions: only the subjects whom both take."""


WHOLE = Slice()


class Board:
    def __init__(self, contest: Contest, metrics: list[Metric], pairs: list[Pair]) -> None:
        self.contest, self.metrics, self.pairs = contest, metrics, pairs
        self.shares: list[float] = sorted(set(contest.entries[0].rows["share"].unique()) - {1.0})
        self.estimates: list[Estimate] = []
        """All that need resampling."""
        self.answered, self._views, self.on = cache(self._answered), cache(self._find_views), cache(self._estimate)
        self._among = {pair.among: pair.subjects for pair in pairs}
        slices = [*map(Slice, contest.groups), *(Slice(share=share) for share in self.shares)]
        self._scores = [
            (self.tags(entry, metric, view, part), self.estimate(entry, metric, view, part))
            for part in slices
            for entry in contest.entries
            for metric in metrics
            for view in metric.views
            if not (part.group == "unknown" and metric.scorer.needs_labels)
        ]
        self._comparisons = [
            (
                self.tags(pair.model, metric, view, part) | pair.tags,
                self.estimate(pair.model, metric, view, part),
                self.estimate(pair.baseline, metric, view, part),
            )
            for pair in pairs
            for part in [Slice(among=pair.among), *(Slice(share=share) for share in self.shares if not pair.among)]
            for metric in metrics
            for view in metric.views
        ]

    def estimate(self, entry: Entry, metric: Metric, view: str, part: Slice = WHOLE) -> Estimate:
        return self.on(metric, self._views(entry, part)[view])

    def scores(self) -> Iterator[Record]:
        for tags, estimate in self._scores:
            yield tags | score(estimate)

    def comparisons(self, family: int, curve_family: int) -> Iterator[Record]:
        """The points of the learning curves are a family of their own."""
        between = cache(difference)
        for tags, model, baseline in self._comparisons:
            yield tags | between(model, baseline, family if tags["share"] == 1 else curve_family)

    def tags(self, entry: Entry, metric: Metric, view: str, part: Slice = WHOLE) -> Record:
        return self.contest.tags(entry) | metric.tags(view) | {"group": part.group, "share": part.share}

    def _answered(self, entry: Entry, share: float) -> Answered:
        return Answered(self.contest, entry, entry.rows.filter(share=share, permutation=0))

    def _find_views(self, entry: Entry, part: Slice) -> dict[str, View]:
        subjects: pl.Series = self.contest.groups[part.group]
        if (among := self._among.get(part.among)) is not None:
            subjects = subjects.filter(subjects.is_in(among.implode()))
        return self.answered(entry, part.share).views(None if len(subjects) == self.contest.labels.height else subjects)

    def _estimate(self, metric: Metric, view: View) -> Estimate:
        self.estimates.append(estimate := Estimate(metric, view, self.contest))
        return estimate


def score(estimate: Estimate) -> Record:
    record: Record = {"value": estimate.value, "low": None, "high": None, "inestimable": 0}
    if estimate.value is not None:
        record |= interval(estimate.resampled)
    record |= {"eligible": estimate.eligible, "evaluated": estimate.evaluated}
    return record | {"pairs": None, "reason": estimate.reason, "events": estimate.events} | estimate.details
