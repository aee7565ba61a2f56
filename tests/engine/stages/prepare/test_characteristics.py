import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sksurv.nonparametric import kaplan_meier_estimator
from support import patients
from table_support import cohort, data, scored

import harness


def described(results):
    return {(record["variable"], record["level"]): record for record in results["characteristics"]}


def test_both_cohorts_are_described_as_pandas_would():
    gaps = pl.when(pl.int_range(pl.len()) % 5 > 0).then("marker")
    ours, theirs = cohort(200).with_columns(gaps), cohort(150, 1).with_columns(gaps, pl.col("age") + 5)
    found = described(scored(data(ours, test=theirs), model="random"))
    for side, frame in (("development", ours.to_pandas()), ("test", theirs.to_pandas())):
        assert found["Patients", None][side] == {"patients": len(frame)}
        assert found["Outcome", "event"][side]["patients"] == frame["status"].sum()
        assert found["stage", "II"][side]["share"] == pytest.approx((frame["stage"] == "II").mean())
        assert found["marker", "missing"][side]["patients"] == frame["marker"].isna().sum()
        assert list(found["marker", None][side].values()) == pytest.approx(frame["marker"].quantile([0.5, 0.25, 0.75]))
        days, followed = kaplan_meier_estimator(frame["status"] == 1, frame["time"], reverse=True)
        assert found["Follow-up in days", None][side]["median"] == days[followed <= 0.5][0]
    spread = np.sqrt((ours["age"].var() + theirs["age"].var()) / 2)
    expected = (theirs["age"].mean() - ours["age"].mean()) / spread
    assert found["age", None]["standardised_difference"] == pytest.approx(expected, abs=1e-3)


def test_small_cells_and_free_text_are_not_shown():
    row = pl.int_range(120)
    frame = cohort().with_columns(
        site=pl.when(row < 4).then(pl.lit("Rareville")).when(row < 40).then(pl.lit("north")).otherwise(pl.lit("south")),
        remark=pl.when(row < 60).then(pl.lit("Seen by Dr Quill")),
        detail=pl.format("Quill {}", row),
    )
    results = scored(data(frame), model="random", split={"folds": 2})
    found = described(results)
    assert [found["site", level]["all"] for level in ("other", "north")] == [None, None]
    assert found["site", "south"]["all"]["patients"] == 80
    assert found["remark", "on record"]["all"]["patients"] == 60
    assert "Quill" not in json.dumps(dict(results))
    assert "Rareville" not in json.dumps(dict(results))


def test_an_event_table_is_described_too():
    found = described(scored(patients(90), task="os_breast", model="random", audit={"allow": "N"}))
    assert {variable for variable, _ in found} == {"Patients", "Outcome", "Follow-up in days", "At risk", "N"}


def test_the_report_and_a_notebook_name_both_cohorts():
    cohort().write_csv("ours.csv")
    cohort(seed=1).write_csv("<b>theirs.csv")
    results = harness.run(
        data=data("ours.csv", test="<b>theirs.csv"), model=["cox", "random"], scoring={"bootstrap": 50}
    )
    assert "Test: &lt;b&gt;theirs.csv" in Path("runs/survival/report.html").read_text()
    shown = results._repr_html_()
    for part in ("&lt;b&gt;theirs.csv", "Choose cox", "Uno&#39;s C", "data:image/svg+xml"):
        assert part in shown
    for name, records in results.items():
        if isinstance(records, list):
            assert len(results.table(name).to_pandas()) == len(records)
    assert len(results.predictions.to_pandas()) == 240


def test_numbers_at_risk_are_counted_and_give_no_small_group_away():
    days = [100] * 20 + [400] * 5 + [800] * 30 + [1200] * 40 + [2000] * 5
    frame = cohort(100).with_columns(time=pl.Series(days))
    found = described(scored(data(frame), model="random", split={"folds": 2}, task={"horizon_days": 1826}))
    at_risk = {
        level: row["all"] and row["all"]["patients"] for (name, level), row in found.items() if name == "At risk"
    }
    assert at_risk == {"day 365": 80, "day 730": None, "day 1,096": 45, "day 1,461": None, "day 1,826": None}
