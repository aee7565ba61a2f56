import polars as pl
import pytest
from cohorts import flow, prepared
from support import patients, row, study, table, treated

import harness

DEATH = "MEDS_DEATH"
HISTORIES = {
    "same month": [(100, DEATH), (131, DEATH), (131, "SYSTEMIC_THERAPY//x"), (131, "LAST_CONTACT")],
    "two deaths": [(100, DEATH), (132, DEATH)],
    "drug": [(100, DEATH), (132, "SYSTEMIC_THERAPY//x")],
    "line": [(100, DEATH), (400, "LINE_OF_THERAPY", 2), (700, "LAST_CONTACT")],
    "contact": [(100, DEATH), (132, "LAST_CONTACT")],
    "two births": [(-20_000, "MEDS_BIRTH"), (-15_000, "MEDS_BIRTH"), (100, DEATH)],
    "wrong century": [(11_000, "MEDS_BIRTH"), (100, DEATH)],
}


def events(histories):
    rows = [fact for name, facts in histories.items() for fact in (*treated(name), *(row(name, *f) for f in facts))]
    return table(rows)


def test_each_contradiction_is_excluded_or_resolved_and_counted():
    assert prepared(events(HISTORIES))[0] == dict.fromkeys(["same month", "contact", "wrong century"], (100, 1))
    cohort = flow(events(HISTORIES), split={"development": 0})
    assert cohort["excluded"] == {
        "contradictory dates: treated after death": 2,
        "contradictory dates: two dates of birth": 1,
        "contradictory dates: two dates of death": 1,
    }
    assert "1 kept as dead" in cohort["notes"][-2]
    assert "1 kept without an age" in cohort["notes"][-1]


def test_the_results_repeat_the_alarm_and_clean_data_raise_none():
    def alarms(data):
        out = harness.prepare(**study(data=data, model="random", scoring={"bootstrap": 0}))
        found = harness.score(out=harness.predict(out=out))["alarms"]
        return [record["alarm"] for record in found if record["kind"] == "contradictory_dates"]

    assert alarms(patients()) == []
    [alarm] = alarms(pl.concat([patients(), events(HISTORIES)]))
    assert "4 excluded" in alarm
    assert "1 kept as dead" in alarm


def test_deaths_births_and_contacts_count_with_details_in_their_codes():
    histories = {
        "dead": [(-18_263, "MEDS_BIRTH//registry"), (50, "LAST_CONTACT"), (100, "MEDS_DEATH//in_hospital")],
        "alive": [(70, "last_contact//phone"), (80, "MEDS_DEATH_RISK")],
    }
    labels, cases = prepared(events(histories))
    assert labels == {"dead": (100, 1), "alive": (70, 0)}
    assert cases["dead"].value("AGE") == 50


@pytest.mark.parametrize(
    ("names", "development", "design"),
    [
        (["train", "val", "test", "external"], 20, "with external tested"),
        (["discovery", "discovery", "discovery", "held_out"], 30, "with discovery for development"),
        (["fold_0", "fold_1", "fold_2", "fold_3"], None, "random holdout"),
    ],
)
def test_a_split_may_have_any_name(names, development, design):
    place = pl.col("subject_id").str.slice(1).cast(pl.Int64) % 4
    cohort = flow(patients().with_columns(split=place.replace_strict(range(4), names)))
    assert design in cohort["split"]
    assert development in (None, cohort["development"])
