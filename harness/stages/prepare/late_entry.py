"""Subjects who joined the cohort after their landmark, and so could not have had the outcome in between."""

from typing import NamedTuple

import polars as pl

from harness.config.task import Task
from harness.errors import InputError
from harness.outcomes.delayed_entry import FEWEST_AT_RISK, KEPT_NOTE, THIN_START, has_thin_start
from harness.outcomes.labels import label_type_of
from harness.stages.prepare.population import LATE
from harness.store.records.study import CohortAlarm

BEFORE_ENTRY = "outcome or last follow-up not after entering the cohort"


class Entered(NamedTuple):
    subjects: pl.DataFrame
    notes: list[str]
    alarms: list[CohortAlarm]


def may_keep_late_entrants(task: Task) -> bool:
    """Only a time to an event can be scored from the day of entry."""
    is_censored = label_type_of(task.outcome.kind).is_censored
    if task.population.late_entry == "keep" and not is_censored:
        raise InputError(f"{task.name}: population.late_entry can be keep only for a time to an event")
    return is_censored and task.population.late_entry != "exclude"


def add_entry(subjects: pl.DataFrame, entry: pl.Series, task: Task) -> Entered:
    """Add `entry`, the days from the landmark, if late entrants are kept. Otherwise exclude them."""
    is_late = entry > 0
    never_at_risk = pl.when(is_late & (pl.col("days") <= entry)).then(pl.lit(BEFORE_ENTRY))
    kept = subjects.with_columns(entry, excluded=pl.coalesce("excluded", never_at_risk))
    eligible = kept.filter(pl.col("excluded").is_null())
    without = subjects.with_columns(excluded=pl.when(is_late).then(pl.lit(LATE)).otherwise("excluded"))
    if not (eligible["entry"] > 0).any():
        return Entered(without, [], [])
    if not has_thin_start(eligible):
        return Entered(kept, [KEPT_NOTE], [])
    if task.population.late_entry == "keep":
        return Entered(kept, [KEPT_NOTE], [{"kind": "thin_risk_sets", "alarm": THIN_START}])
    note = (
        f"Patients who joined the cohort after the landmark were excluded, since fewer than {FEWEST_AT_RISK} would be "
        "at risk early on. To keep them all the same, give task.population.late_entry=keep."
    )
    if not without["excluded"].has_nulls():
        raise InputError(f"{task.name} has no eligible patient. {note}")
    return Entered(without, [note], [])
