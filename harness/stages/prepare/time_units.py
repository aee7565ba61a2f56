"""Finds a test set whose follow-up seems to be in another unit than development's. No concordance would show it."""

from dataclasses import replace

import polars as pl

from harness.stages.prepare.cohort import Cohort
from harness.store.evidence import IS_MAIN_SPLIT

MIN_EVENTS = 10
MIN_FACTOR = 4
"""Just under that between weeks and months, which are the nearest units."""


def check_time_units(cohort: Cohort) -> Cohort:
    """An alarm if both the longest follow-up and the time per event differ between the sides by a large factor."""
    if cohort.is_split_at_random or not cohort.label_type.is_censored:
        return cohort
    roles = cohort.splits.filter(IS_MAIN_SPLIT)
    development, test = (cohort.subjects[roles.filter(role=role)["position"]] for role in ("development", "test"))
    if min(development["event"].sum(), test["event"].sum()) < MIN_EVENTS:
        return cohort
    days = pl.col("days")
    spans = {"longest": days.max(), "per_event": days.sum() / pl.col("event").sum()}
    longest, per_event = (test.select(**spans) / development.select(**spans)).row(0)
    if min(longest, per_event) >= MIN_FACTOR:
        way = "longer"
    elif max(longest, per_event) <= 1 / MIN_FACTOR:
        way = "shorter"
    else:
        return cohort
    alarm = (
        f"Both follow-up and the time to an event are over {MIN_FACTOR} times {way} in the test set than in "
        "development. Check that their times are in one unit: if not, the scores of absolute risk are wrong."
    )
    alarms = [*cohort.flow.get("alarms", ()), {"kind": "time_unit", "alarm": alarm}]
    return replace(cohort, flow=cohort.flow | {"alarms": alarms})
