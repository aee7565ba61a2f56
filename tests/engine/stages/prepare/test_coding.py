"""A variable that hospital B codes otherwise than hospital A."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import cli, row, table, treated

import harness

ROMAN = {1: "I", 2: "II", 3: "III"}
SPLIT = {"by": "hospital", "development": "A"}


def hospitals(in_b=None, size=60, seed=0):
    """`in_b` gives, by code, what hospital B writes for a value."""
    random, rows = np.random.default_rng(seed), []
    for n in range(2 * size):
        id = f"{'AB'[n % 2]}{n}"
        facts = {"GRADE": int(random.integers(1, 4)), "CREATININE": round(random.lognormal(0, 0.25), 2)}
        facts |= {"SITE": str(random.choice(["left", "right"])), "NOTE": f"Remark {n}", "CENTRE": id[0]}
        rows += [*treated(id), row(id, 1 + int(random.exponential(3000 / facts["GRADE"] ** 2)), "MEDS_DEATH")]
        for code, value in facts.items():
            value = (in_b or {}).get(code, lambda same: same)(value) if n % 2 else value
            if value is not None:
                rows.append(row(id, 0, code, text=value) if isinstance(value, str) else row(id, 0, code, value))
    return table(rows).with_columns(hospital=pl.col("subject_id").str.head(1))


def settings(data, **more):
    return {"task": "os_breast", "data": data, "split": SPLIT, "model": "cox", "out": "run"} | more


def evidence(data, **audit):
    harness.prepare(**settings(data, audit=audit))
    return pl.read_parquet("run/evidence/os_breast/all.events.parquet")


def alarms(data, **more):
    return [found["alarm"] for found in harness.plan(**settings(data, **more))["cohorts"][0].get("alarms", ())]


@pytest.mark.parametrize(
    ("in_b", "finding", "mend"),
    [
        (
            {"GRADE": ROMAN.get},
            "GRADE: it holds numbers in development and text in the test set, and no test value occurs in development",
            {"recode": {"grade": {"i": 1, "II": 2, "III": 3}}},
        ),
        ({"SITE": {"left": 1, "right": 2}.get}, "SITE: it holds text", {"recode": {"SITE": {1: "left", 2: "right"}}}),
        (
            {"SITE": lambda site: site[0]},
            "SITE: no test value occurs",
            {"recode": {"SITE": {"l": "left", "r": "right"}}},
        ),
        (
            {"CREATININE": lambda value: value * 64},
            "CREATININE: no test value is within the range of development",
            {"rescale": {"CREATININE": 1 / 64}},
        ),
    ],
)
def test_another_coding_stops_and_can_be_translated(in_b, finding, mend):
    with pytest.raises(harness.InputError, match=f"{finding}.*audit.recode=.*audit.rescale=.*audit.allow_unseen="):
        harness.prepare(**settings(hospitals(in_b)))
    assert not Path("run").exists()
    assert evidence(hospitals(in_b), **mend).equals(evidence(hospitals()))


@pytest.mark.slow
def test_an_allowed_coding_is_an_alarm_in_the_results_and_in_a_release():
    hospitals({"GRADE": ROMAN.get}).write_parquet("events.parquet")
    words = ["task=os_breast", "data=events.parquet", "split.by=hospital", "split.development=A", "model=cox"]
    assert "Prepare will stop on GRADE: it holds numbers" in cli("plan", *words).stdout
    results = harness.run(**settings("events.parquet", audit={"allow_unseen": "grade"}, scoring={"bootstrap": 0}))
    (alarm,) = [found for found in results["alarms"] if found["kind"] == "unseen_values"]
    assert "GRADE: it holds numbers" in alarm["alarm"]
    assert alarm["alarm"] in (harness.release(out="run") / "report.html").read_text()


@pytest.mark.parametrize(
    ("in_b", "finding"),
    [
        ({"GRADE": lambda grade: grade - 1}, r"GRADE: \d\d% of its test values are outside its usual range"),
        ({"SITE": lambda site: site.replace("left", "sinister")}, r"SITE: \d\d% of its test values do not occur"),
        ({"CREATININE": lambda value: value * 1.8}, r"CREATININE: \d\d% of its test values are outside"),
        ({"GRADE": lambda grade: None}, "GRADE: most development patients have it, and almost no test patient"),
    ],
)
def test_a_lesser_shift_is_an_alarm(in_b, finding):
    data = hospitals(in_b, size=100)
    harness.prepare(**settings(data))
    assert pl.Series(alarms(data)).str.contains(finding).to_list() == [True]


@pytest.mark.parametrize("size", [4, 12, 25, 150])
def test_hospitals_that_are_alike_raise_nothing(size):
    for seed in range(3):
        (cohort,) = harness.plan(**settings(hospitals(size=size, seed=seed)))["cohorts"]
        assert (cohort["audit"]["unseen"], cohort.get("alarms")) == ({}, None)


def test_a_misspelt_code_is_refused():
    with pytest.raises(harness.InputError, match=r"audit\.recode: unknown code 'GRAED'; did you mean 'GRADE'"):
        evidence(hospitals(), recode={"GRAED": {"I": 1}})
