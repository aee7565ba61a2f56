"""One contest's estimates, and the records that they give."""

import logging
from collections.abc import Iterator
from typing import Any

import polars as pl

from ..scorer import VIEWS, Scorer
from .contest import Contest, Entry
from .estimates import Estimate, describe_fault, plain
from .intervals import difference, interval
from .pairs import Pair
from .views import View, views_of

log = logging.getLogger("harness")

Record = dict[str, Any]
LISTS = ("cohorts", "tasks", "metrics", "scores", "comparisons", "execution", "failures")
_RESERVED = {"format", "scoring", "packages", "spend", *LISTS} - {"execution"}


class Board:
    """All the estimates of one contest."""

    def __init__(self, contest: Contest, scorers: dict[str, type[Scorer]], pairs: list[Pair]) -> None:
        self.contest, self.scorers, self.pairs = contest, scorers, pairs
        self.views = {(entry.model, entry.evidence, ""): views_of(contest, entry) for entry in contest.entries}
        for pair in pairs:
            for entry in (pair.model, pair.baseline) if pair.subjects is not None else ():
                self.views[entry.model, entry.evidence, pair.among] = views_of(contest, entry, pair.subjects)
        self.kinds = [(metric, view) for metric in scorers for view in VIEWS if view in scorers[metric].views]
        self._estimates: dict[tuple[str, View], Estimate] = {}
        for views in self.views.values():
            for metric, view in self.kinds:
                if (key := (metric, views[view])) not in self._estimates:
                    self._estimates[key] = Estimate(scorers[metric], views[view], contest.labels.height)

    def distinct(self) -> list[Estimate]:
        return list(self._estimates.values())

    def scores(self) -> Iterator[tuple[str, Record]]:
        for entry in self.contest.entries:
            for metric, view in self.kinds:
                estimate = self._estimate(entry, metric, view)
                record = self._tags(entry) | {"metric": metric, "view": view, "group": "all", "share": 1.0}
                record |= {"value": estimate.value, "low": None, "high": None, "inestimable": 0}
                if estimate.value is not None:
                    record |= interval(estimate.resampled)
                record |= {"eligible": estimate.view.eligible, "evaluated": estimate.view.evaluated}
                yield "scores", record | {"pairs": None, "reason": estimate.reason} | estimate.details

    def comparisons(self, family: int) -> Iterator[tuple[str, Record]]:
        for pair in self.pairs:
            done: dict[tuple[Estimate, ...], Record] = {}
            sides = {"baseline": pair.baseline.model, "baseline_evidence": pair.baseline.evidence}
            for metric, view in self.kinds:
                model, baseline = (self._estimate(e, metric, view, pair.among) for e in (pair.model, pair.baseline))
                if (both := (model, baseline)) not in done:
                    events = min(e.details.get("events", self.contest.cohort["test_events"]) for e in both)
                    done[both] = difference(model, baseline, int(events), family)
                kind = {"metric": metric, "view": view, "group": "all", "share": 1.0}
                yield "comparisons", self._tags(pair.model) | sides | kind | done[both]

    def tables(self) -> Iterator[tuple[str, Record]]:
        for entry in self.contest.entries:
            failed = entry.repetitions.filter(pl.col("status") != "accepted").group_by("status", maintain_order=True)
            for kind, count, error in failed.agg(pl.len(), pl.col("error").first()).iter_rows():
                yield ("failures", self._tags(entry) | {"kind": kind, "repetitions": count, "first_error": error})
            for name, scorer in self.scorers.items():
                for table, records in self._tables_of(name, scorer, entry).items():
                    yield from ((table, self._tags(entry) | record) for record in records)

    def _tables_of(self, name: str, scorer: type[Scorer], entry: Entry) -> dict[str, list[Record]]:
        if scorer.tables is Scorer.tables:
            return {}
        sample = self.views[entry.model, entry.evidence, ""]["penalised"].samples[0]
        try:
            tables = scorer(sample).tables()
            if taken := _RESERVED.intersection(tables):
                raise ValueError(f"the table name {taken.pop()!r} is taken")
            return {table: [dict(record) for record in records] for table, records in plain(tables).items()}
        except Exception as error:
            log.warning("%s gave no tables: %s", name, describe_fault(error, sample))
            return {}

    def _estimate(self, entry: Entry, metric: str, view: str, among: str = "") -> Estimate:
        return self._estimates[metric, self.views[entry.model, entry.evidence, among][view]]

    def _tags(self, entry: Entry) -> Record:
        return {"task": self.contest.task, "model": entry.model, "evidence": entry.evidence}
