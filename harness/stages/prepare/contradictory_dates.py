"""Subjects whose dates of birth, treatment, contact and death cannot all be true."""

from dataclasses import dataclass

import polars as pl

from harness.config.task import OutcomeSettings
from harness.inputs.events import REQUIRED
from harness.stages.prepare.codes import Codes
from harness.stages.prepare.gate import gate
from harness.store.records.study import CohortAlarm

DEATH_TOLERANCE_DAYS = 31
"""Registries often know only the month of a death."""
BIRTH_TOLERANCE_DAYS = 366
"""De-identified data often keep only the year of a birth."""

TWO_BIRTHS = "contradictory dates: two dates of birth"
TWO_DEATHS = "contradictory dates: two dates of death"
TREATED_AFTER_DEATH = "contradictory dates: treated after death"


@dataclass(frozen=True)
class Checked:
    subjects: pl.DataFrame
    notes: list[str]
    alarms: list[CohortAlarm]


def exclude_contradictions(
    subjects: pl.DataFrame, events: pl.DataFrame, outcome: OutcomeSettings, codes: Codes
) -> Checked:
    """Exclude the subjects whose identity or death is in doubt.

    A contact after death excludes nobody: it is often the day on which the death was learnt of.
    """
    days = _first_and_last_days(subjects, events, codes)
    dated = subjects.join(days, on="subject_id", how="left", maintain_order="left")
    death = pl.col("first_death")
    death_is_outcome = (death <= pl.lit(outcome.cutoff, pl.Date)).fill_null(True) & (not outcome.label)

    def long_after_death(column: str) -> pl.Expr:
        return death_is_outcome & ((pl.col(column) - death).dt.total_days() > DEATH_TOLERANCE_DAYS)

    reasons = {
        TWO_BIRTHS: (pl.col("last_known_birth") - pl.col("first_known_birth")).dt.total_days() > BIRTH_TOLERANCE_DAYS,
        TWO_DEATHS: long_after_death("last_death"),
        TREATED_AFTER_DEATH: long_after_death("last_treatment"),
    }
    reason = pl.coalesce(pl.when(test).then(pl.lit(why)) for why, test in reasons.items())
    dated = dated.with_columns(excluded=pl.coalesce("excluded", reason))
    excluded = dated.filter(pl.col("excluded").is_in(list(reasons))).height

    kept = dated.filter(pl.col("excluded").is_null())
    born_later = pl.col("first_birth") > pl.col("landmark").dt.date()
    resolved = {
        "kept as dead despite a contact over a month after death": kept.filter(long_after_death("last_contact")).height,
        "kept without an age, being born after the landmark": kept.filter(born_later).height,
    }
    resolutions = [f"{count:,} {rule}" for rule, count in resolved.items() if count]
    notes = [f"Patients with contradictory dates: {resolution}." for resolution in resolutions]
    return Checked(dated.select(subjects.columns), notes, _alarms(excluded, resolutions))


def _first_and_last_days(subjects: pl.DataFrame, events: pl.DataFrame, codes: Codes) -> pl.DataFrame:
    kinds = {
        "birth": codes.birth,
        "death": codes.death,
        "treatment": codes.line | codes.therapy,
        "contact": codes.alive | codes.review,
    }
    rows = events.lazy().filter(pl.any_horizontal(kinds.values())).collect()
    rows = rows.select(*REQUIRED, "numeric_value", "available_time")
    rows = rows.join(subjects.select("subject_id", "landmark"), on="subject_id")
    kinds["known_birth"] = codes.birth & gate(codes)
    day = pl.col("time").dt.date()
    days = rows.select("subject_id", *(pl.when(test).then(day).alias(kind) for kind, test in kinds.items()))
    columns = pl.col(*kinds)
    return days.group_by("subject_id").agg(columns.min().name.prefix("first_"), columns.max().name.prefix("last_"))


def _alarms(excluded: int, resolutions: list[str]) -> list[CohortAlarm]:
    found = [f"{excluded:,} excluded", *resolutions] if excluded else resolutions
    if not found:
        return []
    alarm = (
        f"Some patients' dates cannot all be true: {'; '.join(found)}. "
        "Check whether dates are wrong, or different patients share an id."
    )
    return [{"kind": "contradictory_dates", "alarm": alarm}]
