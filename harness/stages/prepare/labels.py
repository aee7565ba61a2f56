"""Gives subjects their labels, from the rows or the follow-up that the task names, and their side of a holdout."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.config.study import Study
from harness.config.task import Task
from harness.errors import InputError
from harness.inputs.cells import wildcard
from harness.outcomes.label_type import LabelType
from harness.outcomes.labels import label_type_of
from harness.stages.prepare.class_labels import CENSORED, add_classes, cut_survival
from harness.stages.prepare.codes import Codes
from harness.stages.prepare.contradictory_dates import exclude_contradictions
from harness.stages.prepare.data import Data
from harness.stages.prepare.holdout import holdout
from harness.stages.prepare.late_entry import add_entry
from harness.stages.prepare.survival_labels import IMPOSSIBLE, NO_FOLLOW_UP, add_labels
from harness.stages.prepare.table_rows import table_follow_up
from harness.store.records.study import CohortAlarm

MOSTLY_DEATHS = 0.8


@dataclass(frozen=True)
class Labelled:
    subjects: pl.DataFrame
    """The eligible ones."""
    developing: NDArray[np.bool_] | None
    """Whether each subject is for development. `None` under cross-validation."""
    label_type: LabelType
    flow: dict[str, Any]
    notes: list[str]


def label_subjects(
    everyone: pl.DataFrame, events: pl.DataFrame, task: Task, data: Data, study: Study, codes: Codes
) -> Labelled:
    classes: list[str] = []
    notes: list[str] = []
    alarms: list[CohortAlarm] = []
    if not data.table:
        checked = exclude_contradictions(everyone, events, task.outcome, codes)
        everyone = checked.subjects
        notes += checked.notes
        alarms += checked.alarms
    if task.outcome.label:
        everyone, classes = add_classes(everyone, data, task, codes)
    else:
        if data.table:
            followed = table_follow_up(data.table, everyone, task)
        else:
            followed = add_labels(everyone, events, task.outcome, codes)
        entered = add_entry(followed, everyone["entry"], task)
        everyone = entered.subjects
        notes += entered.notes
        alarms += entered.alarms
    excluded = _tally(everyone["excluded"])
    subjects = _eligible(everyone, excluded, task, data)
    spec = task.split_in(study)
    developing, design = holdout(subjects["subject_id"], spec, study.seed, data)
    flow: dict[str, Any] = {"excluded": excluded, "split": design, "event_types": {}}
    if alarms:
        flow["alarms"] = alarms
    if not task.outcome.label:
        subjects = _with_competing_if_any(subjects, task)
        flow |= label_type_of(task.outcome.kind).further_counts(subjects)
        flow["event_types"] = _tally(subjects["ended_by"])
        if not data.table:
            notes += _outcome_notes(task, flow["event_types"], subjects.height, excluded)
    if task.outcome.quantiles:
        if developing is None:
            raise InputError(f"{task.name} takes its cut points from one development split, so it cannot use folds")
        subjects, classes, flow["cuts_days"] = cut_survival(subjects, developing, task)
        known = subjects["label"].is_not_null()
        subjects = subjects.filter(known)
        developing = developing[known.to_numpy()]
        notes.append(f"The classes end on days {', '.join(f'{day:,.0f}' for day in flow['cuts_days'])}.")
        lost = int((~known).sum())
        if lost:
            excluded[CENSORED] = lost
            notes.append("Patients are weighted to stand for those censored before the last class.")
    label_type = label_type_of(task.outcome.kind, classes)
    class_counts = label_type.class_counts(subjects)
    if data.table and task.outcome.label and len(classes) == 2 and not task.outcome.classes:
        notes.append(f"The positive class is {classes[1]}. To change that, list it last in task.outcome.classes.")
    if class_counts:
        flow |= {"event_types": {}, "classes": class_counts}
    single_only = bool(spec.calibration) and spec.calibrate_on != "all"
    subjects = label_type.add_groups(subjects.drop("ended_by", strict=False), single_only=single_only)
    apart = _tally(subjects.filter(pl.col("_group") != "all")["_group"])
    if apart:
        flow["groups"] = apart
    return Labelled(subjects, developing, label_type, flow, notes)


def _with_competing_if_any(subjects: pl.DataFrame, task: Task) -> pl.DataFrame:
    if not subjects["competing"].any():
        return subjects.drop("competing")
    if task.outcome.quantiles:
        raise InputError(f"{task.name}: quantiles of survival cannot allow for competing events")
    return subjects


def _eligible(everyone: pl.DataFrame, excluded: dict[str, int], task: Task, data: Data) -> pl.DataFrame:
    if IMPOSSIBLE in excluded:
        subject = everyone.filter(excluded=IMPOSSIBLE)["subject_id"][0]
        raise InputError(f"{data.name}: patient {subject!r} has {IMPOSSIBLE}; remove dates such as 9999-12-31")
    subjects = everyone.filter(pl.col("excluded").is_null()).drop("excluded")
    if subjects.is_empty():
        reasons = "; ".join(f"{reason} ({count:,})" for reason, count in excluded.items())
        needs = f", which needs {' or '.join(task.population.diagnosis)} and then {task.landmark.code}"
        refusal = f"{data.name} has no eligible patient for {task.name}{'' if data.table else needs}: {reasons}"
        is_needed = wildcard([*task.population.diagnosis, task.landmark.code]).fullmatch
        causes = [cause for code, cause in data.dataset.missing.items() if is_needed(code)]
        raise InputError(". ".join([refusal, *causes]))
    return subjects


def _outcome_notes(task: Task, event_types: dict[str, int], eligible: int, excluded: dict[str, int]) -> list[str]:
    deaths = event_types.get(task.outcome.name, 0)
    lines = event_types.get("next line", 0)
    notes = []
    if task.outcome.next_line and not lines:
        notes.append("No patient has a next line of therapy, so this task measures only time to death.")
    elif task.outcome.next_line and deaths > MOSTLY_DEATHS * (deaths + lines):
        notes.append(
            f"{deaths / (deaths + lines):.0%} of the events are deaths ({deaths:,} of {deaths + lines:,}), "
            "so this task mostly measures overall survival."
        )
    if deaths + lines == eligible and NO_FOLLOW_UP in excluded:
        notes.append(
            "Every patient without an event was excluded for lack of follow-up, which biases the results. "
            f"Add {' or '.join(task.outcome.alive)} rows."
        )
    return notes


def _tally(values: pl.Series) -> dict[str, int]:
    return dict(sorted(values.drop_nulls().value_counts().iter_rows(), key=lambda item: (-item[1], item[0])))
