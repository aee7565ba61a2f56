"""What scorers give besides scores: their own tables, costs and the rules of prediction sets."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import polars as pl

from harness.outcomes.sampled_weighting import is_sampled
from harness.plugin.scorer import Cost, Sample, Scorer, Tables
from harness.stages.score.estimates import as_json_values, describe_fault
from harness.stages.score.metrics import Metric
from harness.stages.score.task_scores import TaskScores
from harness.store.records.fields import Record
from harness.store.records.results_file import ResultsFile

log = logging.getLogger("harness")
T = TypeVar("T")

_FROM_SCORERS = {"execution", "added_value", "tied_pairs", "censoring_tests", "censoring_scores"}
_RESERVED = set(ResultsFile.__annotations__) - _FROM_SCORERS
"""The names that a scorer's table may not take."""


def tables_of(scores: TaskScores) -> Iterator[tuple[str, Record]]:
    """Each record of each scorer's tables, with the name of its list."""
    task = scores.task
    samples = {entry: scores.sample(entry) for entry in task.entries}
    metrics = _for_these_patients(scores)
    for entry, sample in samples.items():
        for metric in metrics:
            if metric.overrides("tables", "set_rules") and metric.answer_type_for(sample):
                for name, record in _guarded(metric, sample, partial(_own_tables, metric, sample)) or ():
                    yield name, {**task.tags(entry), **record}
    for metric in {metric.name: metric for metric in metrics}.values():
        if metric.scorer.across.__func__ is Scorer.across.__func__:  # type: ignore[attr-defined]
            continue
        for evidence in dict.fromkeys(entry.evidence for entry in task.entries):
            by_model = {
                entry.model: metric.prepared(sample)
                for entry, sample in samples.items()
                if entry.evidence == evidence and metric.answer_type_for(sample)
            }
            if by_model:
                tables = partial(_tables_across, metric, by_model)
                for name, record in _guarded(metric, next(iter(by_model.values())), tables) or ():
                    yield name, {"task": task.name, "evidence": evidence, **record}


def _for_these_patients(scores: TaskScores) -> list[Metric]:
    """On a weighted sample, without the scorers that would ignore the weights."""
    if not is_sampled(scores.task.labels):
        return scores.metrics
    for metric in scores.metrics:
        has_tables = metric.overrides("tables") or not metric.views
        if has_tables and not metric.scorer.takes_sampling_weights:
            log.warning("%s gives no tables, as it does not take the weights of a sample.", metric.name)
    return [metric for metric in scores.metrics if metric.scorer.takes_sampling_weights]


def cost_of(samples: Sequence[Sample], metrics: Sequence[Metric]) -> Cost:
    """Of these samples' predictions together, from the first scorer that measures cost."""
    sample = samples[0]
    if len(samples) > 1:
        without_answers = [each.repetitions.drop("value", "fallback") for each in samples]  # their types differ by task
        distinct_subjects = [
            rows.with_columns(subject_id=f"{number} " + pl.col("subject_id"))
            for number, rows in enumerate(without_answers)
        ]
        sample = replace(sample, repetitions=pl.concat(distinct_subjects, how="diagonal_relaxed"))
    for metric in metrics:
        if metric.overrides("cost"):
            cost = _guarded(metric, sample, partial(_own_cost, metric, sample))
            if cost:
                return cost
    return Cost(None, None)


def _own_cost(metric: Metric, sample: Sample) -> Cost | None:
    return metric.on(sample).cost()


def _own_tables(metric: Metric, sample: Sample) -> list[tuple[str, Record]]:
    scorer = metric.on(sample)
    tables = _checked(scorer.tables())
    rules = scorer.set_rules()
    if rules:
        tables["set_thresholds"] = rules.thresholds
        tables["pooled_set_thresholds"] = rules.pooled_thresholds
        tables["set_cautions"] = rules.cautions
    return _flattened(tables)


def _tables_across(metric: Metric, by_model: dict[str, Sample]) -> list[tuple[str, Record]]:
    return _flattened(_checked(metric.scorer.across(by_model)))


def _checked(tables: Tables) -> Tables:
    taken = _RESERVED.intersection(tables)
    if taken:
        raise ValueError(f"the table name {taken.pop()!r} is taken")
    return dict(tables)


def _flattened(tables: Tables) -> list[tuple[str, Record]]:
    return [(name, dict(record)) for name, records in as_json_values(tables).items() for record in records]


def _guarded(metric: Metric, sample: Sample, compute: Callable[[], T]) -> T | None:
    """If the scorer raises, warn and go on without its result."""
    try:
        return compute()
    except Exception as error:
        log.warning("%s gave no tables: %s", metric.name, describe_fault(error, sample))
        return None
