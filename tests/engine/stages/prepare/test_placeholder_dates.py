from datetime import datetime

import polars as pl
import pytest
from support import patients, study

import harness


def with_rows(events, *rows):
    subject = events["subject_id"][0]
    added = pl.DataFrame([{"subject_id": subject, "time": time, "code": code} for time, code in rows])
    return pl.concat([events, added], how="diagonal_relaxed")


def codes_in_evidence(events):
    out = harness.prepare(**study(data=events, model="random"))
    return set(pl.read_parquet(next(out.glob("evidence/*/all.events.parquet")))["code"])


def without_births():
    return patients().filter(pl.col("code") != "MEDS_BIRTH")


def test_a_placeholder_carries_no_row_through_the_gate():
    days = [datetime(1900, 1, 1), datetime(1899, 12, 30), datetime(1960, 1, 1), datetime(1970, 1, 1, 1)]
    events = with_rows(patients(), *((day, "HOSPICE") for day in days), (datetime(1970, 1, 2), "APPENDECTOMY"))
    assert {"HOSPICE", "APPENDECTOMY"} & codes_in_evidence(events) == {"APPENDECTOMY"}
    (cohort,) = harness.plan(**study(data=events, model="random"))["cohorts"]
    assert cohort["audit"]["held_back"]["undated"] == 4
    assert any(note.startswith("4 rows have a placeholder") for note in cohort["notes"])


def test_a_birth_on_such_a_day_and_an_origin_near_the_data_are_real():
    day = datetime(1970, 1, 1)
    assert {"MEDS_BIRTH", "RACE"} <= codes_in_evidence(with_rows(without_births(), (day, "MEDS_BIRTH"), (day, "RACE")))
    moved = without_births().with_columns(pl.col("time") - (pl.col("time").min() - day))
    assert "SMOKER" in codes_in_evidence(with_rows(moved, (day, "SMOKER")))


@pytest.mark.parametrize("code", ["MEDS_DEATH", "LAST_CONTACT"])
def test_follow_up_cannot_end_on_an_open_end(code):
    with pytest.raises(harness.InputError, match=f"{code} on 2099-12-31, which seems to stand for no date"):
        codes_in_evidence(with_rows(patients(), (datetime(2099, 12, 31), code)))
