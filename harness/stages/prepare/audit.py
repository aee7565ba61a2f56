"""Checks a cohort's evidence before anything is predicted."""

import shlex
from dataclasses import replace
from typing import Any

import polars as pl

from harness.config.study import Study
from harness.errors import InputError
from harness.inputs.cells import wildcard
from harness.inputs.outcome_names import names_a_follow_up_time, names_a_status, names_an_entry, names_an_outcome
from harness.stages.prepare import leak_tests
from harness.stages.prepare.codes import Codes
from harness.stages.prepare.cohort import Cohort
from harness.stages.prepare.gate import gate, never_evidence
from harness.stages.prepare.other_endpoints import competing_statuses, other_endpoints
from harness.stages.prepare.placeholder_dates import without_placeholders
from harness.store.evidence import SPLIT_TAGS

MAX_NAMED = 10
MAX_TABLE_SUBJECTS = 10_000
"""A table has no rare codes, so this many of its development subjects show any copy of the outcome."""


def refuse_outcome_copies(cohort: Cohort, study: Study) -> Cohort:
    """Stop on a field that looks like a copy of the outcome, unless the study allows it. Note any suspects."""
    fields, labels = _development(cohort)
    cohort, copies = _find_copies(cohort, study, fields, labels)
    if copies:
        named = list(copies)[:MAX_NAMED]
        reasons = "; ".join(f"{code}: {copies[code]}" for code in named)
        more = (
            f"; and {len(copies) - len(named):,} more, which 'harness plan' lists" if len(copies) > len(named) else ""
        )
        setting = shlex.quote(f"audit.remove={','.join([*study.audit.remove, *named])}")
        raise InputError(
            f"{cohort.task.name} on {cohort.data.name}: the evidence seems to hold a copy of the outcome. "
            f"{reasons}{more}. Leave it out with {setting}, or use audit.allow if it was known at the landmark"
        )
    suspects = _suspects(cohort, study, fields, labels)
    return replace(cohort, flow=cohort.flow | {"suspects": suspects}) if suspects else cohort


def audit_for_plan(cohort: Cohort, study: Study) -> Cohort:
    """Add to the flow what `harness plan` shows."""
    fields, labels = _development(cohort)
    cohort, copies = _find_copies(cohort, study, fields, labels)
    audit = {**_count_rows(cohort), "copies": copies}
    if cohort.label_type.is_censored:
        tested = cohort.subjects[cohort.test_positions()]
        horizon = cohort.planned_horizon(study) or float("inf")
        events = tested.filter("event", pl.col("days") < horizon).height
        audit |= {"scored_events": events, "margin": leak_tests.margin(events) if events else None}
    audit["suspects"] = {code: c for code, c in _suspects(cohort, study, fields, labels).items() if code not in copies}
    return replace(cohort, flow=cohort.flow | {"audit": audit})


def _suspects(cohort: Cohort, study: Study, fields: pl.DataFrame, labels: pl.DataFrame) -> dict[str, float]:
    """Those that the study has not allowed."""
    found = leak_tests.suspects(fields, labels) if cohort.label_type.is_censored else {}
    is_allowed = wildcard(study.audit.allow).fullmatch
    return {code: concordance for code, concordance in found.items() if not is_allowed(code)}


def _development(cohort: Cohort) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The fields and labels of the development subjects; under cross-validation, those of the first split."""
    first = cohort.splits.filter(pl.struct(SPLIT_TAGS).rle_id() == 0, role="development")
    subjects = cohort.subjects.with_row_index("position").join(first, on="position", how="semi")
    if cohort.data.table:
        subjects = subjects.sort("position").head(MAX_TABLE_SUBJECTS)
    labels = subjects.select("position", *(["label"] if cohort.task.outcome.label else ["days", "event"]))
    return leak_tests.latest_values(_audited(cohort), labels), labels


def _audited(cohort: Cohort) -> pl.DataFrame:
    skipped = cohort.label_type.unaudited_modalities
    return cohort.rows.filter(~pl.col("modality").is_in(skipped)) if skipped else cohort.rows


def _find_copies(
    cohort: Cohort, study: Study, fields: pl.DataFrame, labels: pl.DataFrame
) -> tuple[Cohort, dict[str, str]]:
    """The copies that are not allowed, and the cohort with a note of those that are."""
    found = leak_tests.class_copies(fields, labels) if cohort.task.outcome.label else leak_tests.copies(fields, labels)
    for code in _audited(cohort)["code"].unique():
        column = cohort.data.dataset.columns.get(code, code)
        if names_an_outcome(code):
            found.setdefault(code, "its name is that of an outcome")
        elif column != code and names_an_outcome(column):
            found.setdefault(code, f"its column, {column}, has the name of an outcome")
    if cohort.data.table:
        found = _other_outcomes(cohort, fields, labels) | found
    if cohort.data.table and not cohort.task.outcome.label:
        found = competing_statuses(fields, labels) | found
    allowed = sorted(filter(wildcard(study.audit.allow).fullmatch, found))
    if allowed:
        note = f"The study allows evidence that looks like a copy of the outcome: {', '.join(allowed)}."
        cohort = replace(cohort, flow=cohort.flow | {"notes": [*cohort.flow["notes"], note]})
    return cohort, {code: found[code] for code in sorted(found) if code not in allowed}


def _other_outcomes(cohort: Cohort, fields: pl.DataFrame, labels: pl.DataFrame) -> dict[str, str]:
    """In a table, no date tells a second endpoint from what was known on day 0."""
    codes = cohort.rows["code"].unique().cast(pl.String)
    found = dict.fromkeys(filter(names_a_follow_up_time, codes), "its name is that of a follow-up time")
    found |= dict.fromkeys(filter(names_a_status, codes), "its name is that of an outcome")
    if cohort.task.outcome.label:
        return found
    found |= dict.fromkeys(filter(names_an_entry, codes), "its name is that of a delayed entry, which data.entry takes")
    return found | other_endpoints(fields, labels)


def _count_rows(cohort: Cohort) -> dict[str, Any]:
    """The eligible subjects' rows in the data, and why the gate holds some back."""
    if cohort.data.table:
        return {"rows": cohort.rows.height, "without_availability": cohort.rows.height, "held_back": {}}
    codes = Codes(cohort.data.codes, cohort.task)
    events, _ = without_placeholders(cohort.data, codes)
    rows = events.select("subject_id", "time", "code", "numeric_value", "available_time")
    rows = rows.join(cohort.landmarks, on="subject_id")
    held = rows.filter(~gate(codes))
    only_late = held.with_columns(available_time=pl.lit(None, pl.Datetime("us"))).select(gate(codes)).to_series()
    reason = (
        pl.when(never_evidence(codes))
        .then(pl.lit("outcome or follow-up"))
        .when(only_late)
        .then(pl.lit("available only after the landmark"))
        .when(pl.col("time").is_null())
        .then(pl.lit("undated"))
        .otherwise(pl.lit("after the landmark"))
    )
    return {
        "rows": rows.height,
        "without_availability": rows["available_time"].null_count(),
        "held_back": dict(held.group_by(reason=reason).len().sort("reason").iter_rows()),
    }
