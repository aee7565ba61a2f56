"""Scores that span tasks: a headline's mean over endpoints, and an endpoint on the patients of every cancer."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import polars as pl

from harness.outcomes.answer_format import Scale
from harness.outcomes.sampled_weighting import SAMPLING_WEIGHT
from harness.stages.score.estimates import MeanEstimate
from harness.stages.score.task_predictions import Entry, TaskPredictions
from harness.stages.score.task_scores import EstimateTable, TaskScores
from harness.store.evidence import IS_MAIN_SPLIT
from harness.store.records.fields import Record
from harness.store.records.study import TaskDetails, TaskRecord

log = logging.getLogger("harness")

ALL = "all"
_NAMES = {"headline": "headline_{}", "endpoint": "{}_" + ALL}
"""Of the summaries. A task of such a name takes its place."""
Grouping = Literal["headline", "endpoint"]


def without_copies(tasks: Sequence[TaskPredictions]) -> list[TaskPredictions]:
    """Take a task out of the summaries if an earlier one has its `headline`, `endpoint` and data.

    An edited copy of a task file keeps those, and would count its patients twice.
    """
    first: dict[tuple[str, ...], str] = {}
    kept = []
    for task in tasks:
        place: tuple[Any, ...] = task.details.get("headline"), task.details.get("endpoint"), task.cohort["data"]
        original = first.setdefault(place, task.name)
        if all(place) and original != task.name:
            log.warning("%s has the headline and endpoint of %s, so it joins no summary.", task.name, original)
            kept.append(replace(task, details={**task.details, "headline": None, "endpoint": None}))
        else:
            kept.append(task)
    return kept


def grouped_by(tasks: Sequence[TaskPredictions], key: Grouping) -> list[list[TaskPredictions]]:
    """The tasks that give one `headline`, or one `endpoint`, and can be scored alike. Any other is a group of one."""
    task_names = {task.name for task in tasks}
    groups: dict[object, list[TaskPredictions]] = defaultdict(list)
    for task in tasks:
        name = task.details.get(key)
        if name and _NAMES[key].format(name) not in task_names:
            groups[name, task.label_type.name, task.ranking, task.cohort["data"]].append(task)
        else:
            groups[task].append(task)
    summary_names = [group[0].details.get(key) for group in groups.values() if len(group) > 1]
    kept = []
    for group in groups.values():
        is_unambiguous = summary_names.count(group[0].details.get(key)) == 1
        kept += [group] if is_unambiguous else [[task] for task in group]
    return kept


def pooled_tasks(tasks: Sequence[TaskPredictions]) -> list[TaskPredictions]:
    """For each endpoint of several tasks, one task of all their subjects."""
    groups = grouped_by(tasks, "endpoint")
    pools = [_pool(group) for group in groups if len(group) > 1 and group[0].label_type.can_be_pooled]
    return [pool for pool in pools if pool.entries]


def _pool(group: list[TaskPredictions]) -> TaskPredictions:
    def stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
        """One person with two cancers is two subjects, but the same two under every endpoint."""
        prefixes = (f"{task.details['headline'] or task.name} " for task in group)
        named = (
            f.with_columns(subject_id=prefix + pl.col("subject_id")) for f, prefix in zip(frames, prefixes, strict=True)
        )
        return pl.concat(named, how="diagonal_relaxed").sort("subject_id", maintain_order=True)

    first = group[0]
    answers = first.label_type.answers
    horizon = min(task.horizon_days for task in group)
    aligns_scales = first.conventions.aligns_scales
    endpoint = first.details["endpoint"]
    name = _NAMES["endpoint"].format(endpoint)

    def at_horizon(entry: Entry, task: TaskPredictions, *, by_curves: bool) -> pl.DataFrame:
        rows = entry.rows.filter(IS_MAIN_SPLIT)
        columns = "value", "fallback"
        if by_curves:
            rows = rows.with_columns(
                answers.ordered_by_curves(rows[each], task.horizon_days, horizon) for each in columns
            )
        elif entry.is_guess and aligns_scales:
            rows = rows.with_columns(answers.stretched_to(rows["value"], horizon))
        return rows.with_columns(answers.at_horizon(rows[each], task.horizon_days, horizon) for each in columns)

    entries = []
    mixed_scales: list[Record] = []
    for parts in _entries_in_every_task(group):
        model, evidence = parts[0].model, parts[0].evidence
        answered = [part for part in parts if part.repetitions["value"].count()]
        by_curves = aligns_scales and all(answers.has_curves(part.repetitions["value"]) for part in answered)
        rows = stack([at_horizon(part, task, by_curves=by_curves) for part, task in zip(parts, group, strict=True)])
        entries.append(Entry(model, evidence, answers.in_shared_types(rows), None, parts[0].hourly_rate_usd))
        scale = _differing_scale(answered) if aligns_scales and not by_curves else None
        if scale:
            mixed_scales.append({"task": name, "model": model, "evidence": evidence, "scale": scale})

    def stack_labels(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
        """Only some of the tasks may have an optional column."""
        return stack(frames).with_columns(pl.col(f"^{SAMPLING_WEIGHT}$").fill_null(1)).fill_null(strategy="zero")

    labels = stack_labels([task.labels for task in group])
    titles = {task.details["title"].rpartition(" in ")[0] for task in group}
    shared = titles.pop() if len(titles) == 1 else ""
    details: TaskDetails = {
        "title": f"{shared or endpoint} in all patients",
        "headline": ALL,
        "tasks": [task.name for task in group],
        "pooled": True,
        "cross_validated": any(task.details["cross_validated"] for task in group),
    }
    return replace(
        first,
        name=name,
        labels=labels,
        reference=stack_labels([task.reference for task in group]),
        horizon_days=horizon,
        entries=entries,
        details=details,
        facts=labels.select("subject_id", _group=pl.lit("all")),
        cohort={key: first.cohort[key] for key in ("data", "simulated")},
        calibration_labels=None,
        permuted_labels={},
        about_models={"mixed_scales": mixed_scales},
    )


def _entries_in_every_task(group: list[TaskPredictions]) -> list[list[Entry]]:
    """For each model and evidence condition that all the tasks have: its entry in each."""
    by_name = [{(entry.model, entry.evidence): entry for entry in task.entries} for task in group]
    return [[named[key] for named in by_name] for key in by_name[0] if all(key in named for named in by_name)]


def _differing_scale(parts: Sequence[Entry]) -> Scale | None:
    """Why one model's answers to these tasks cannot be ranked together, if that is known."""
    if len(parts) < 2:
        return None
    scales = {part.scale for part in parts}
    if "fit" in scales:
        return "fit"
    if "unknown" in scales:
        return "unknown"
    if scales == {"horizon"} and len({part.asked_days for part in parts}) > 1:
        return "horizon"
    return None


def headline(parts: Sequence[TaskScores]) -> tuple[TaskRecord, EstimateTable]:
    """The record for `summaries`, and the mean of whatever every task has. The tasks must share their resamples."""
    first = parts[0].task
    name = first.details["headline"]
    record: TaskRecord = {
        "task": _NAMES["headline"].format(name),
        "kind": first.label_type.name,
        "ranking": first.ranking,
        "horizon_days": None,
        "tasks": [part.task.name for part in parts],
        "pooled": False,
        "title": "Headline for all patients" if name == ALL else f"Headline for {name}",
        "cross_validated": any(part.task.details["cross_validated"] for part in parts),
    }
    scored = _means([part.table.scored for part in parts], record["task"])
    compared = _means([part.table.compared for part in parts], record["task"])
    return record, replace(parts[0].table, scored=scored, compared=compared)


def _means(by_task: Sequence[Sequence[tuple[Any, ...]]], summary: str) -> list[Any]:
    """Each row is tags and then estimates. For the tags that every task has: a row of the estimates' means."""
    by_tags = defaultdict(list)
    for rows in by_task:
        for tags, *estimates in rows:
            by_tags[tuple((tags | {"task": summary}).items())].append(estimates)
    means = []
    for tags, estimates in by_tags.items():
        if len(estimates) == len(by_task):
            means.append((dict(tags), *map(MeanEstimate, zip(*estimates, strict=True))))
    return means
