"""Scores every entry with every scorer, and assembles the results."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import polars as pl

from ..errors import InputError
from ..folder import FORMAT, PREDICTIONS, RESULTS, RunFolder, write_csv
from ..privacy import describe
from ..progress import Progress
from ..protocol import versions
from ..registry import Registry
from ..results import Results
from ..scorer import VIEWS, Scorer
from ..study import Scoring
from .contest import Contest, Entry
from .estimates import Estimate, resample
from .intervals import difference, interval
from .views import View, views_of

log = logging.getLogger("harness")

Record = dict[str, Any]
_LISTS = ("cohorts", "tasks", "metrics", "scores", "comparisons", "execution", "failures")
_RESERVED = {"format", "scoring", "packages", *_LISTS} - {"execution"}


def choose_scorers(kind: str, ranking: str, scoring: Scoring, registry: Registry) -> dict[str, type[Scorer]]:
    """The ranking metric first, then the others. Scorers that only give tables always run."""
    serving = registry.serving("scorer", kind)
    chosen = [*scoring.metrics, *(item.name for item in serving if not (scoring.metrics and item.value.views))]
    scorers = {name: registry.find("scorer", name, kind) for name in [ranking, *chosen]}
    if "penalised" not in scorers[ranking].views:
        raise InputError(f"{ranking} cannot rank models: it has no penalised view, so failing could help")
    return scorers


def score_all(
    contests: list[Contest],
    scoring: Scoring,
    seed: int,
    registry: Registry,
    folder: RunFolder | None,
    progress: Progress,
) -> Results:
    lists: dict[str, list[Record]] = defaultdict(list, {name: [] for name in _LISTS})
    pairs = sum(1 for contest in contests for _ in _pairs(contest))
    metrics: dict[str, type[Scorer]] = {}
    for contest in contests:
        scorers = choose_scorers(contest.kind.name, contest.ranking, scoring, registry)
        metrics |= scorers
        board = _Board(contest, scorers)
        with progress.step(f"Scoring {contest.task}", scoring.bootstrap) as advance:
            resample(board.distinct(), contest.labels.height, scoring.bootstrap, seed, advance)
        about = {"task": contest.task, "ranking": contest.ranking, "horizon_days": contest.horizon_days}
        lists["cohorts"].append(contest.cohort)
        lists["tasks"].append(about | contest.about)
        for name, record in (*board.scores(), *board.comparisons(pairs), *board.tables()):
            lists[name].append(record | {"simulated": contest.cohort["simulated"]})
    lists["metrics"] = [_about(name, scorer) for name, scorer in metrics.items() if scorer.views]

    settings = scoring.model_dump() | {"reference": Path(scoring.reference).name, "seed": seed}
    document = {"format": FORMAT, **lists, "scoring": settings, "packages": versions()}
    predictions = _predictions(contests)
    if folder:
        write_csv(predictions, folder / PREDICTIONS)
        folder.write(RESULTS, document)
    return Results(document, predictions, folder.path if folder else None)


class _Board:
    """All the estimates of one contest."""

    def __init__(self, contest: Contest, scorers: dict[str, type[Scorer]]) -> None:
        self.contest, self.scorers = contest, scorers
        self.views = {(entry.model, entry.evidence): views_of(contest, entry) for entry in contest.entries}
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
        for model, baseline in _pairs(self.contest):
            done: dict[tuple[Estimate, ...], Record] = {}
            for metric, view in self.kinds:
                both = self._estimate(model, metric, view), self._estimate(baseline, metric, view)
                if both not in done:
                    events = min(e.details.get("events", self.contest.cohort["test_events"]) for e in both)
                    done[both] = difference(*both, int(events), family)
                record = self._tags(model) | {"baseline": baseline.model, "baseline_evidence": baseline.evidence}
                yield (
                    "comparisons",
                    record | {"metric": metric, "view": view, "group": "all", "share": 1.0} | done[both],
                )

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
        try:
            tables = scorer(self.views[entry.model, entry.evidence]["penalised"].samples[0]).tables()
            if taken := _RESERVED.intersection(tables):
                raise ValueError(f"the table name {taken.pop()!r} is taken")
            plain = json.loads(json.dumps(tables, default=lambda number: number.item()), parse_constant=lambda _: None)
            return {table: [dict(record) for record in records] for table, records in plain.items()}
        except Exception as error:
            log.warning("%s gave no tables: %s", name, describe(error, []))
            return {}

    def _estimate(self, entry: Entry, metric: str, view: str) -> Estimate:
        return self._estimates[metric, self.views[entry.model, entry.evidence][view]]

    def _tags(self, entry: Entry) -> Record:
        return {"task": self.contest.task, "model": entry.model, "evidence": entry.evidence}


def _pairs(contest: Contest) -> Iterator[tuple[Entry, Entry]]:
    return ((a, b) for a, b in combinations(contest.entries, 2) if a.evidence == b.evidence)


def _about(name: str, scorer: type[Scorer]) -> Record:
    return {
        "metric": name,
        "label": scorer.label or name,
        "meaning": scorer.meaning,
        "higher_is_better": scorer.higher_is_better,
        "chance": scorer.chance,
    }


def _predictions(contests: list[Contest]) -> pl.DataFrame:
    frames = []
    for contest in contests:
        for entry in contest.entries:
            tags = [tag for tag in ("repeat", "fold") if tag in entry.repetitions.columns]
            frames.append(
                entry.repetitions.sort("repeat", "subject_id", "repetition").select(
                    pl.lit(contest.task).alias("task"),
                    pl.lit(entry.model).alias("model"),
                    pl.lit(entry.evidence).alias("evidence"),
                    *("subject_id", "repetition", "status", "value", *tags),
                )
            )
    frame = pl.concat(frames)
    split_varies = frame["repeat"].n_unique() > 1 or ("fold" in frame.columns and frame["fold"].count())
    return frame if split_varies else frame.drop("repeat", "fold", strict=False)
