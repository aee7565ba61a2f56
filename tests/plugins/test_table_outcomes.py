"""Columns of one table that belong to the outcome, and outcomes that are not what they seem."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import Ridge
from table_support import cohort, data, flow, scored

import harness


def copies(frame):
    return flow(data(frame))["audit"]["copies"]


def test_a_column_that_marks_a_competing_event_is_a_copy_of_the_outcome():
    frame = cohort(900)
    coin = pl.Series(np.random.default_rng(1).random(900) < 0.5)
    competing = (pl.col("status") == 0) & coin
    found = copies(
        frame.with_columns(
            transplanted=competing,
            any_cause=(competing | (pl.col("status") == 1)).cast(int),
            why=pl.when(competing).then(pl.lit("heart")),
            coin=coin,
            high=pl.col("marker") > -1,
        )
    )
    assert set(found) == {"transplanted", "any_cause", "why"}
    assert "competing event" in found["transplanted"]


def test_columns_named_like_an_entry_or_a_competing_event_are_no_evidence():
    names = ["entry", "Entry time", "tstart", "competing", "died_other", "entry_year", "age_at_entry"]
    assert set(copies(cohort().with_columns(**dict.fromkeys(names, "age")))) == set(names[:5])


@pytest.mark.parametrize(("factor", "expected"), [(1 / 30.44, ["time_unit"]), (7, ["time_unit"]), (0.5, [])])
def test_another_hospitals_times_in_another_unit_raise_an_alarm(factor, expected):
    other = cohort(seed=1).with_columns(pl.col("time") * factor)
    assert [found["kind"] for found in flow(data(test=other)).get("alarms", [])] == expected


def test_a_column_of_risks_needs_its_day_also_stage_by_stage():
    frame = cohort().with_columns(five_years=1 / (1 + pl.col("marker").exp()))
    with pytest.raises(harness.InputError, match="by which day are its risks"):
        scored(data(frame), model={"use": "column/five_years", "answer": "risk"})


def test_durations_are_named_as_such():
    frame = cohort().to_pandas()
    durations = frame.assign(time=pd.to_timedelta(frame["time"], unit="D"))
    with pytest.raises(harness.InputError, match="holds durations"):
        flow(data(durations))


def test_a_plain_regressor_is_told_what_it_lacks():
    results = scored(data(exclude="stage"), model=Ridge())
    assert "cannot learn from a time and an event" in results["failures"][0]["first_error"]


def test_the_curves_by_third_say_how_competing_events_count():
    frame = cohort().with_columns(status=pl.when(pl.col("age") > 80).then(2).otherwise("status"))
    harness.run(data=data(frame, competing_values=2), model="column/marker", scoring={"bootstrap": 0})
    assert "Aalen-Johansen curves of the patients" in Path("runs/survival/report.html").read_text()
