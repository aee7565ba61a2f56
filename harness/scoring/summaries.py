"""Scores that span tasks: a headline's mean over endpoints, and an endpoint on the patients of every cancer."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import polars as pl

from ..evidence import MAIN
from .board import Board
from .contest import Contest, Entry
from .estimates import Mean
from .sheet import Record, Sheet

log = logging.getLogger("harness")

ALL = "all"
_NAMES = {"headline": "headline_{}", "endpoint": "{}_" + ALL}
"""Of the summaries. A task of such a name takes its place."""
Line = TypeVar("Line", bound=tuple[Any, ...])


def without_copies(contests: Sequence[Contest]) -> list[Contest]:
    """An edited copy of a task file keeps its `headline` and `endpoint`, and would count its patients twice."""
    first: dict[tuple[str, ...], str] = {}
    kept = []
    for contest in contests:
        place: tuple[Any, ...] = contest.about.get("headline"), contest.about.get("endpoint"), contest.cohort["data"]
        if all(place) and (original := first.setdefault(place, contest.task)) != contest.task:
            log.warning("%s has the headline and endpoint of %s, so it joins no summary.", contest.task, original)
            kept.append(replace(contest, about=contest.about | {"headline": None, "endpoint": None}))
        else:
            kept.append(contest)
    return kept


def together(contests: Sequence[Contest], key: str) -> list[list[Contest]]:
    """The contests that give one `headline`, or one `endpoint`, and can be scored alike. Others stand alone."""
    groups, tasks = defaultdict(list), {contest.task for contest in contests}
    for contest in contests:
        name = contest.about.get(key)
        joins = name and _NAMES[key].format(name) not in tasks
        groups[(name, contest.kind.name, contest.ranking, contest.cohort["data"]) if joins else contest].append(contest)
    names = [group[0].about.get(key) for group in groups.values() if len(group) > 1]
    return [
        part
        for group in groups.values()
        for part in ([group] if names.count(group[0].about.get(key)) == 1 else [[contest] for contest in group])
    ]


def pooled_contests(contests: Sequence[Contest]) -> list[Contest]:
    """For each endpoint of several survival tasks, one contest of all their subjects."""
    pools = (_pool(group) for group in together(contests, "endpoint") if len(group) > 1 and not group[0].kind.classes)
    return [pool for pool in pools if pool.entries]


def _pool(group: list[Contest]) -> Contest:
    def stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
        """One person with two cancers is two subjects, but the same two under every endpoint."""
        prefixes = (f"{contest.about['headline'] or contest.task} " for contest in group)
        named = (
            f.with_columns(subject_id=prefix + pl.col("subject_id")) for f, prefix in zip(frames, prefixes, strict=True)
        )
        return pl.concat(named, how="diagonal_relaxed").sort("subject_id", maintain_order=True)

    first, entries = group[0], []
    by_name = [{(entry.model, entry.evidence): entry for entry in contest.entries} for contest in group]
    for key, entry in by_name[0].items():
        if all(key in named for named in by_name):
            rows = stack([named[key].rows.filter(MAIN) for named in by_name])
            entries.append(Entry(*key, rows, None, entry.hourly_rate_usd))
    labels, endpoint = stack([contest.labels for contest in group]), first.about["endpoint"]
    titles = {contest.about["title"].rpartition(" in ")[0] for contest in group}
    shared = titles.pop() if len(titles) == 1 else ""
    about = {
        "title": f"{shared or endpoint} in all patients",
        "headline": ALL,
        "tasks": [c.task for c in group],
        "pooled": True,
    }
    return replace(
        first,
        task=_NAMES["endpoint"].format(endpoint),
        labels=labels,
        reference=stack([contest.reference for contest in group]),
        horizon_days=min(contest.horizon_days for contest in group),
        entries=entries,
        about=about | {"cross_validated": any(contest.about["cross_validated"] for contest in group)},
        facts=labels.select("subject_id", _group=pl.lit("all")),
        cohort={name: first.cohort[name] for name in ("data", "simulated")},
        held={},
    )


def headline(boards: Sequence[Board]) -> tuple[Record, Sheet]:
    """The line in `summaries`, and the mean of whatever every task has. The boards must share their resamples."""
    first, contests = boards[0].contest, [board.contest for board in boards]
    name = first.about["headline"]
    task = _NAMES["headline"].format(name)
    about: Record = {"task": task, "kind": first.kind.name, "ranking": first.ranking, "horizon_days": None}
    about |= {"tasks": [contest.task for contest in contests], "pooled": False}
    about["title"] = "Headline for all patients" if name == ALL else f"Headline for {name}"
    about["cross_validated"] = any(contest.about["cross_validated"] for contest in contests)
    sheets = [board.sheet for board in boards]
    scored, compared = _means([s.scored for s in sheets], task), _means([s.compared for s in sheets], task)
    return about, replace(sheets[0], scored=scored, compared=compared)


def _means(lists: list[list[Line]], task: str) -> list[Any]:
    found = defaultdict(list)
    for tags, *estimates in (line for lines in lists for line in lines):
        found[tuple((tags | {"task": task}).items())].append(estimates)
    return [
        (dict(tags), *map(Mean, zip(*each, strict=True))) for tags, each in found.items() if len(each) == len(lists)
    ]
