"""The failures of one contest, and its scorers' own tables."""

import logging
from collections.abc import Callable, Iterator
from functools import partial

import polars as pl

from ..scorer import Sample, Scorer, Tables
from .board import Board
from .estimates import describe_fault, plain
from .metrics import Metric
from .sheet import Record

log = logging.getLogger("harness")

LISTS: tuple[str, ...] = ("cohorts", "tasks", "metrics", "scores", "comparisons", "execution", "failures")
LISTS += ("summaries", "frontier", "repetitions", "permutations")
_RESERVED = {"format", "scoring", "packages", "spend", "assurances", "alarms", *LISTS} - {"execution"}


def tables_of(board: Board) -> Iterator[tuple[str, Record]]:
    contest = board.contest
    samples = {entry: board.sample(entry) for entry in contest.entries}
    for entry, sample in samples.items():
        failed = entry.repetitions.filter(pl.col("status") != "accepted").group_by("status", maintain_order=True)
        for kind, count, error in failed.agg(pl.len(), pl.col("error").first()).iter_rows():
            yield "failures", contest.tags(entry) | {"kind": kind, "repetitions": count, "first_error": error}
        for metric in board.metrics:
            yield from ((name, contest.tags(entry) | record) for name, record in own_tables(metric, sample))
    for metric in {metric.name: metric for metric in board.metrics}.values():
        for evidence in dict.fromkeys(entry.evidence for entry in contest.entries):
            by_model = {entry.model: sample for entry, sample in samples.items() if entry.evidence == evidence}
            records = _guarded(metric, partial(metric.scorer.across, by_model), next(iter(by_model.values())))
            yield from ((name, {"task": contest.task, "evidence": evidence} | record) for name, record in records)


def own_tables(metric: Metric, sample: Sample) -> list[tuple[str, Record]]:
    return [] if metric.scorer.tables is Scorer.tables else _guarded(metric, lambda: metric.on(sample).tables(), sample)


def _guarded(metric: Metric, make: Callable[[], Tables], sample: Sample) -> list[tuple[str, Record]]:
    try:
        tables = make()
        if taken := _RESERVED.intersection(tables):
            raise ValueError(f"the table name {taken.pop()!r} is taken")
        return [(name, dict(record)) for name, records in plain(tables).items() for record in records]
    except Exception as error:
        log.warning("%s gave no tables: %s", metric.name, describe_fault(error, sample))
        return []
