"""Tables that predictors bring by source id, such as precomputed embeddings, put under the case ids."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from harness.config.plugin_specs import ModelSpec
from harness.config.study import Study
from harness.config.task import Task
from harness.errors import InputError
from harness.inputs.settings import validate_options
from harness.plugin.registry import Registry
from harness.stages.prepare.cohort import Cohort
from harness.store.answer_key import AnswerKey
from harness.store.evidence import TaskEvidence
from harness.store.folder import EVIDENCE, RunFolder
from harness.store.protocol import attachment_name

_NOTE = "{} reads a file made elsewhere. What went into it was not checked."


def attachments(cohort: Cohort, study: Study, registry: Registry) -> dict[str, pl.DataFrame]:
    """By name: the eligible subjects' rows, in the seeded order. The cohort gains a note for each."""
    found = {}
    for spec in study.model or cohort.task.models:
        table = _table_of(spec, cohort.task, registry)
        if table is not None:
            found[attachment_name(spec)] = _rows_of(cohort.subjects.select("subject_id"), table, spec, cohort.data.name)
            cohort.flow["notes"].append(_NOTE.format(spec.label))
    return found


def without_unasked(rows: pl.DataFrame, flow: Mapping[str, Any], evidence: TaskEvidence) -> pl.DataFrame:
    """Under `sample.controls`, a row of a patient who is in no split would show that they had no event."""
    if "asked" not in flow:
        return rows
    known = [evidence.tested(), *(split.development.select("case_id") for split in evidence.splits())]
    return rows.join(pl.concat(known), on="case_id", how="semi", maintain_order="left")


def attach_later(specs: list[ModelSpec], task: Task, registry: Registry, folder: RunFolder) -> None:
    """Write these models' tables into a prepared folder, by the ids that it has saved."""
    answers = AnswerKey(folder)
    evidence = TaskEvidence(folder / EVIDENCE / task.name)
    for spec in specs:
        table = _table_of(spec, task, registry)
        if table is None:
            continue
        about = answers.about()
        flow = next(cohort for cohort in about["cohorts"] if cohort["task"] == task.name)
        subjects = answers.subjects().filter(task=task.name).drop("task")
        rows = _rows_of(subjects, table, spec, flow["data"]).drop("subject_id")
        evidence.attached(attachment_name(spec)).unlink(missing_ok=True)  # a backup may share the file
        evidence.write_attached(attachment_name(spec), without_unasked(rows, flow, evidence))
        flow["notes"] = list(dict.fromkeys([*flow["notes"], _NOTE.format(spec.label)]))
        answers.write_about(about)


def _table_of(spec: ModelSpec, task: Task, registry: Registry) -> pl.DataFrame | None:
    try:
        predictor = registry.predictor(spec, task.outcome.kind).value
    except InputError:  # it may be installed only where `predict` runs
        return None
    if not predictor.defines("attachment"):
        return None
    options = validate_options(predictor.Options, spec.options, spec.relative_to, f"model {spec.label}")
    table: pl.DataFrame | None = predictor.attachment(options)
    return table


def _rows_of(subjects: pl.DataFrame, table: pl.DataFrame, spec: ModelSpec, data_name: str) -> pl.DataFrame:
    rows = subjects.join(table.cast({"subject_id": pl.String}), on="subject_id", maintain_order="left_right")
    if rows.is_empty():
        raise InputError(f"model {spec.label}: its file names none of the patients of {data_name}")
    return rows
