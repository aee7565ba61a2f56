"""Names what keeps two runs of a task off one leaderboard."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from harness.outcomes.sampled_weighting import SAMPLING_WEIGHT, is_sampled
from harness.stages.report import words
from harness.stages.score.task_predictions import TaskPredictions

RULES = ("horizon_days", "ranking", "reference", "fallback_days", "fallback_risk", "alpha")
"""The scoring settings on which all runs must agree."""


def rules_of(task: TaskPredictions) -> dict[str, Any]:
    """As they apply, whether they were given or follow from the task and the labels."""
    rules = {name: getattr(task.scoring, name) for name in RULES}
    return rules | {"horizon_days": task.record()["horizon_days"], "ranking": task.ranking}


def first_difference(one: TaskPredictions, other: TaskPredictions) -> str | None:
    """It speaks of them as the first and the second, and names no subject."""
    return next(_differences(one, other), None)


def _differences(one: TaskPredictions, other: TaskPredictions) -> Iterator[str]:
    """Each check assumes that those before it found nothing."""
    facts_of_other = _facts(other)
    for name, value in _facts(one).items():
        if value != facts_of_other[name]:
            yield f"{name} is {value} in the first and {facts_of_other[name]} in the second"
    yield from _other_subjects("scored patients", one.labels, other.labels, _likely_settings(one, other))
    if _sample_of(one) != _sample_of(other):
        yield "the models were asked about different samples; run both with the same tasks, seed and sample.controls"
    yield from _other_labels("labels", one.labels, other.labels)
    if set(one.apart) != set(other.apart):
        yield "other patients are scored apart; check split.calibration and split.calibrate_on"
    conditions_of_other = _subjects_by_condition(other)
    for condition, subjects in _subjects_by_condition(one).items():
        if condition in conditions_of_other:
            yield from _other_subjects(f"patients with {condition}", subjects, conditions_of_other[condition])
    rules_of_other = rules_of(other)
    for name, value in rules_of(one).items():
        if value != rules_of_other[name] and name != "reference":
            values = f"{_shown(value)} in the first and {_shown(rules_of_other[name])} in the second"
            yield f"{name} is {values}; choose one with scoring.{name}"
    if not one.reference.sort("subject_id").equals(other.reference.sort("subject_id")):
        yield "the censoring reference differs; choose one with scoring.reference"
    if one.scoring.alpha and one.calibration_labels is not None and other.calibration_labels is not None:
        yield from _other_subjects("calibration patients", one.calibration_labels, other.calibration_labels)
        yield from _other_labels("calibration labels", one.calibration_labels, other.calibration_labels)


def _facts(task: TaskPredictions) -> dict[str, str]:
    is_cross_validated = task.details["cross_validated"]
    return {
        "the kind of outcome": task.label_type.name,
        "the list of classes": ", ".join(task.label_type.classes),
        "evaluate": words.tested(task.cohort),
        "the split": task.cohort["split"] if is_cross_validated else "a holdout",
    }


def _sample_of(task: TaskPredictions) -> list[float] | None:
    return task.labels[SAMPLING_WEIGHT].to_list() if is_sampled(task.labels) else None


def _likely_settings(one: TaskPredictions, other: TaskPredictions) -> str:
    settings = {
        "data": (one.cohort["data"], other.cohort["data"]),
        "split": (one.cohort["split"], other.cohort["split"]),
        "seed": (one.seed, other.seed),
        "the count left out by limit": (one.cohort["unused"], other.cohort["unused"]),
    }
    return "".join(f"; {name} is {a} against {b}" for name, (a, b) in settings.items() if a != b)


def _other_subjects(what: str, one: pl.DataFrame, other: pl.DataFrame, hint: str = "") -> Iterator[str]:
    ours = set(one["subject_id"].to_list())
    theirs = set(other["subject_id"].to_list())
    if ours != theirs:
        counts = f"{len(ours - theirs):,} only in the first, {len(theirs - ours):,} only in the second"
        yield f"the {what} differ ({counts}, {len(ours & theirs):,} in both){hint}"


def _other_labels(what: str, one: pl.DataFrame, other: pl.DataFrame) -> Iterator[str]:
    """The two have the same subjects. A column that one of them lacks is zero there."""
    one = one.sort("subject_id")
    other = other.sort("subject_id")
    for column in dict.fromkeys([*one.columns, *other.columns]):
        if column in one.columns and column in other.columns:
            count = one[column].ne_missing(other[column]).sum()
        else:
            count = (one if column in one.columns else other)[column].cast(pl.Boolean).sum()
        if count:
            yield f"the {what} differ: {column} is not the same for {words.plural(int(count), 'patient')}"


def _subjects_by_condition(task: TaskPredictions) -> dict[str, pl.DataFrame]:
    return {entry.evidence: entry.repetitions for entry in task.entries}


def _shown(value: object) -> str:
    return "not set" if value in (None, []) else f"{value:g}" if isinstance(value, float) else str(value)
