"""Each subject's landmark, and whether they belong to the task's population."""

from datetime import datetime

import polars as pl

from harness.config.task import Population, Rule
from harness.stages.prepare.codes import Codes
from harness.stages.prepare.gate import gate

LATE = "first line before entering the cohort (immortal time)"
_ALWAYS = datetime(1, 1, 1)


def find_landmarks(events: pl.DataFrame, codes: Codes, *, keep_late: bool) -> pl.DataFrame:
    """A row per subject: `diagnosed`, `landmark`, the days from it to `entry`, and why they are `excluded`.

    The landmark is the earliest row of line 1 that is not before the diagnosis. Only a diagnosis that
    passes the gate counts, so a subject whose diagnosis was signed out after treatment began is excluded.
    """
    time = pl.col("time")
    landmark = pl.col("landmark")
    subjects = events.lazy().select("subject_id").unique().collect()
    events = events.lazy().filter(codes.diagnosis | codes.line | codes.entry).collect()
    diagnoses = events.filter(codes.diagnosis & (time.is_not_null() | codes.undated))
    starts = events.filter(codes.first_line).select("subject_id", landmark="time").drop_nulls().unique()

    first_known = diagnoses.sort(pl.max_horizontal("time", "available_time")).unique("subject_id", keep="first")
    landmarks = first_known.join(starts, on="subject_id").filter(gate(codes)).group_by("subject_id")
    found = landmarks.agg(landmark.min())

    # If no start has a diagnosis on record, the late ones only tell which reason to give.
    dated = diagnoses.join(found, on="subject_id", how="left").filter(landmark.is_null() | gate(codes))
    diagnosed = dated.group_by("subject_id").agg(diagnosed=time.fill_null(_ALWAYS).min())
    same_bare_date = landmark == pl.col("diagnosed").dt.truncate("1d")
    after = starts.join(diagnosed, on="subject_id").filter((landmark >= pl.col("diagnosed")) | same_bare_date)

    started = after.group_by("subject_id").agg(started=landmark.min())
    first_ever = starts.group_by("subject_id").agg(first_ever=landmark.min())
    entered = events.filter(codes.entry).group_by("subject_id").agg(entered=time.min())

    for part in (diagnosed, found, started, first_ever, entered):
        subjects = subjects.join(part, on="subject_id", how="left")
    entry = (pl.col("entered").dt.date() - pl.coalesce("started", "first_ever").dt.date()).dt.total_days()
    can_be_kept = (pl.col("started") == landmark).fill_null(False) & keep_late
    excluded = (
        pl.when(pl.col("diagnosed").is_null())
        .then(pl.lit("no dated diagnosis of this cancer"))
        .when((entry > 0) & ~can_be_kept)
        .then(pl.lit(LATE))
        .when(pl.col("started").is_null())
        .then(pl.lit("no first line after the diagnosis"))
        .when(pl.col("started").ne_missing(landmark))
        .then(pl.lit("diagnosis not on record by the landmark"))
    )
    days_to_entry = pl.when(pl.col("diagnosed").is_not_null()).then(entry).fill_null(0).clip(0)
    return subjects.select("subject_id", "diagnosed", "landmark", excluded=excluded, entry=days_to_entry)


def apply_rules(subjects: pl.DataFrame, known: pl.DataFrame, rules: Population, codes: Codes) -> pl.DataFrame:
    """Exclude by the task's rules. `known` holds only rows that passed the gate, oldest first, by `rank`."""
    checks = [(rule, False, f"does not meet: {rule}") for rule in rules.require]
    checks += [(rule, True, f"excluded by: {rule}") for rule in rules.exclude]
    for rule, excludes, reason in checks:
        rows = known.filter(codes.matching([rule.code]))
        if rule.among or rule.min is not None or rule.max is not None:
            rows = rows.filter(pl.any_horizontal(pl.col("numeric_value", "text_value").is_not_null()))
        holders = rows.unique("rank", keep="last").filter(_holds(rule))["rank"]
        applies = pl.col("rank").is_in(holders.implode()) == excludes
        subjects = subjects.with_columns(pl.col("excluded").fill_null(pl.when(applies).then(pl.lit(reason))))
    return subjects


def _holds(rule: Rule) -> pl.Expr:
    number = pl.col("numeric_value")
    holds = pl.lit(True)
    if rule.min is not None:
        holds &= number >= rule.min
    if rule.max is not None:
        holds &= number <= rule.max
    if rule.among:
        among = pl.Series(rule.among)
        same_text = pl.col("text_value").str.to_lowercase().is_in(among.str.to_lowercase().implode())
        holds &= same_text | number.is_in(among.cast(pl.Float64, strict=False).drop_nulls().implode())
    return holds
