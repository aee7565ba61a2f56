"""Time-to-event labels, in whole calendar days from the landmark."""

import polars as pl

from harness.config.task import OutcomeSettings
from harness.inputs.dates import DAYS_PER, MAX_YEARS
from harness.stages.prepare.codes import Codes

NO_FOLLOW_UP = "no follow-up after the landmark"
IMPOSSIBLE = f"follow-up of over {MAX_YEARS} years"


def add_labels(subjects: pl.DataFrame, events: pl.DataFrame, outcome: OutcomeSettings, codes: Codes) -> pl.DataFrame:
    """Add `days`, `event`, `competing` and `ended_by`, and exclude the subjects who have no follow-up."""
    facts = events.filter(codes.ending | codes.alive | codes.review | codes.line)
    facts = facts.join(subjects.select("subject_id", "diagnosed"), on="subject_id")
    day = pl.col("time").dt.date()
    line = pl.col("numeric_value")

    # Lines from before this diagnosis treated another cancer.
    this_cancer = codes.line & (day >= pl.col("diagnosed").dt.date()).fill_null(True)
    awaited = outcome.next_line is not None
    is_next = this_cancer & (line == outcome.next_line) if awaited else pl.lit(False)
    is_later = this_cancer & (line >= outcome.next_line) if awaited else pl.lit(False)

    def on(rows: pl.Expr) -> pl.Expr:
        return pl.when(rows).then(day)

    dates = facts.select(
        "subject_id",
        death=on(codes.outcome),
        any_death=on(codes.outcome & codes.death),
        other=on(codes.competing),
        next=on(is_next),
        later=on(is_later),
        alive=on(codes.alive | codes.line),
        review=on(codes.review & awaited),
        has_death=codes.outcome,
        has_other=codes.competing,
        has_line=is_later,
    )
    dates = dates.group_by("subject_id").agg(
        pl.col("death", "any_death", "other", "next", "later").min(),
        pl.col("alive", "review", "has_death", "has_other", "has_line").max(),
    )

    start = pl.col("landmark").dt.date()
    death = pl.col("death")
    cutoff = pl.lit(outcome.cutoff, pl.Date)
    next_line = pl.coalesce("next", "later")  # a third line proves a change even if the second went unrecorded
    outcome_day = pl.min_horizontal(death, next_line)
    other = pl.col("other")
    happened = pl.min_horizontal(outcome_day, other)
    # On one day the outcome comes first, except that a competing event on the day of a death gives that death's cause.
    gives_cause = (other == pl.col("any_death")) & other.ne_missing(next_line)
    is_competing = (other == happened).fill_null(False) & (other.ne_missing(outcome_day) | gives_cause.fill_null(False))
    end = pl.coalesce(happened, "review", "alive")
    days = (pl.min_horizontal(end, cutoff) - start).dt.total_days()
    ended = (happened <= cutoff).fill_null(happened.is_not_null())
    event = ended & ~is_competing
    ended_by = pl.when(next_line == happened).then(pl.lit("next line")).otherwise(pl.lit(outcome.name))

    reasons = {
        "landmark not before the cutoff": start >= cutoff,
        "outcome without a date": (pl.col("has_death") & death.is_null()) | (pl.col("has_line") & next_line.is_null()),
        "competing event without a date": pl.col("has_other") & other.is_null(),
        "outcome before the landmark": happened < start,
        "outcome on the day of the landmark": happened == start,
        NO_FOLLOW_UP: days <= 0,
        IMPOSSIBLE: (end - start).dt.total_days() > MAX_YEARS * DAYS_PER["years"],
    }
    return subjects.join(dates, on="subject_id", how="left", maintain_order="left").select(
        "subject_id",
        excluded=pl.coalesce("excluded", *(pl.when(test).then(pl.lit(why)) for why, test in reasons.items())),
        days=days,
        event=event,
        competing=ended & is_competing,
        ended_by=pl.when(event).then(ended_by),
    )
