"""Estimates under their tags, and the scores and comparisons that they give."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from .estimates import Estimate
from .intervals import difference, interval
from .metrics import Metric

Record = dict[str, Any]


@dataclass(frozen=True)
class Sheet:
    """One task, or the mean of several."""

    ranking: Metric
    scored: list[tuple[Record, Estimate]]
    compared: list[tuple[Record, Estimate, Estimate]]
    simulated: bool

    def ranks(self, tags: Record) -> bool:
        return (tags["metric"], tags["view"], tags["group"]) == (self.ranking.name, "penalised", "all")

    def family(self, *, curve: bool) -> int:
        """How many comparisons the report shows, on the whole development split or along the learning curve."""
        return sum(self.ranks(tags) and (tags["share"] < 1) == curve for tags, *_ in self.compared)

    def scores(self) -> Iterator[Record]:
        of = cache(score)
        return (tags | of(estimate) for tags, estimate in self.scored)

    def comparisons(self, family: int, curve_family: int) -> Iterator[Record]:
        between = cache(difference)
        for tags, model, baseline in self.compared:
            yield tags | between(model, baseline, family if tags["share"] == 1 else curve_family)


def score(estimate: Estimate) -> Record:
    record: Record = {"value": estimate.value, "low": None, "high": None, "inestimable": 0}
    if estimate.value is not None:
        record |= interval(estimate.resampled)
    record |= {"eligible": estimate.eligible, "evaluated": estimate.evaluated}
    return record | {"pairs": None, "reason": estimate.reason, "events": estimate.events} | dict(estimate.details)
