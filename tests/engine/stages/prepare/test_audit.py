from pathlib import Path

import numpy as np
import polars as pl
import pytest
from cohorts import flow
from hypothesis import given, settings, strategies as st
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from sksurv.metrics import concordance_index_censored
from support import cli, row, table, treated

import harness
from harness.inputs.outcome_names import names_an_outcome
from harness.stages.prepare import leak_tests as leaks

BY_SIDE = {"split": {"by": "side", "development": "d"}}


def cohort(field, sides="dt"):
    """`field(died, days)` gives the code, number and text of a row, for the subjects on these sides of the split."""
    random, rows = np.random.default_rng(0), []
    for n in range(120):
        name, died, days = f"{'dt'[n % 2]}{n}", random.random() < 0.5, int(random.integers(10, 1500))
        rows += [*treated(name), row(name, days, "MEDS_DEATH" if died else "LAST_CONTACT")]
        if name[0] in sides and (fact := field(died, days)):
            rows.append(row(name, -1, *fact))
    return table(rows).with_columns(side=pl.col("subject_id").str.head(1))


@pytest.mark.parametrize(
    ("field", "reason"),
    [
        (lambda died, days: died and ("X",), "X: its presence separates"),
        (lambda died, days: not died and ("X", 3), "X: its presence separates"),
        (lambda died, days: ("X", 2 - died), "X: its value separates"),
        (lambda died, days: ("X", None, f"Private cause {days}" if died else "Private well"), "X: its value separates"),
        (lambda died, days: ("X", -days / 30), "X: its value tracks the follow-up time"),
        (lambda died, days: ("Tumor Status", 1), "Tumor Status: its name"),
    ],
)
def test_a_copy_of_the_outcome_stops_prepare_and_is_listed_by_plan(field, reason):
    with pytest.raises(harness.InputError, match=reason) as error:
        harness.prepare(task="os_breast", data=cohort(field), out="run", **BY_SIDE)
    assert "private" not in str(error.value).lower()
    assert not Path("run").exists()
    assert list(flow(cohort(field), **BY_SIDE)["audit"]["copies"]) == [reason.partition(":")[0]]


def test_the_audit_reads_no_test_subject():
    audit = flow(cohort(lambda died, days: ("X", days), sides="t"), **BY_SIDE)["audit"]
    assert (audit["copies"], audit["suspects"]) == ({}, {})


@pytest.mark.slow
def test_the_user_removes_or_allows_the_field():
    cohort(lambda died, days: ("X", days)).write_csv("events.csv")
    study = ["task=os_breast", "data=events.csv", "out=run"]
    assert "audit.remove=X" in cli("prepare", *study, status=2).stderr
    assert "Prepare will stop on X" in cli("plan", *study).stdout
    for setting, kept in (("remove", False), ("allow", True)):
        printed = cli("prepare", *study, f"audit.{setting}=x").stdout
        assert ("X" in pl.read_parquet("run/evidence/os_breast/all.events.parquet")["code"]) == kept
        assert ("allows evidence that looks like a copy of the outcome: X" in printed) == kept


def test_without_a_horizon_plan_counts_the_events_that_the_scores_will():
    days = np.random.default_rng(0).permutation(np.arange(1, 101))
    data = {"use": pl.DataFrame({"days": days, "died": 1, "x": range(100)}), "time": "days", "event": "died"}
    plan = harness.plan(data=data, model="random", split={"development": 0})
    counts = {plan["cohorts"][0]["audit"]["scored_events"], *(record["events"] for record in plan["detectable"])}
    assert counts == {90}  # on day 91, the last ten are still at risk


def test_plan_counts_the_rows_that_the_gate_holds_back():
    rows = [*treated("a"), row("a", 9, "MEDS_DEATH"), row("a", 3, "LAB"), row("a", 4, "LAB", available=5)]
    rows += [row("a", -3, "NOTE", available=2), row("a", None, "RACE"), row("untreated", 3, "LAB")]
    audit = flow(table(rows), split={"development": 0})["audit"]
    assert (audit["rows"], audit["without_availability"], audit["scored_events"]) == (7, 5, 1)
    assert audit["held_back"] == {
        "after the landmark": 2,
        "available only after the landmark": 1,
        "outcome or follow-up": 1,
        "undated": 1,
    }


@pytest.mark.slow
def test_the_expected_interval_is_near_the_bootstraps(breast):
    score = breast.scores.filter(model="cox", metric="uno_c", view="penalised").row(named=True)
    margin = harness.plan(task="os_breast")["cohorts"][0]["audit"]["margin"]
    assert margin == pytest.approx((score["high"] - score["low"]) / 2, rel=0.25)


@pytest.mark.slow
@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(8, 80), st.sampled_from([0, 0.1, 0.3, 1]), st.booleans(), st.booleans())
def test_the_rules_agree_with_reference_libraries(seed, size, noise, of_time, as_text):
    random = np.random.default_rng(seed)
    days, event = random.integers(1, 40, size), random.random(size) < 0.6
    x = ((days / 20 if of_time else event) + random.normal(0, noise, size)).round(1)
    x = (x > 0.7).astype(float) if as_text else x
    labels = pl.DataFrame({"days": days, "event": event}).with_row_index("position")
    number, text = (None, pl.Series(x).cast(pl.String)) if as_text else (pl.Series(x), None)
    fields = labels.with_columns(code=pl.lit("X"), number=pl.lit(number, pl.Float64), text=pl.lit(text, pl.String))

    separates = min(event.sum(), (~event).sum()) >= 5 and abs(roc_auc_score(event, x) - 0.5) >= 0.48 - 1e-9
    tracks = not as_text and size >= 20 and np.ptp(x) > 0 and abs(spearmanr(x, days)[0]) >= 0.9
    assert ("X" in leaks.copies(fields, labels)) == (separates or tracks)
    if event.sum() >= 5:
        c = 0.5 + abs(concordance_index_censored(event, days, x)[0] - 0.5)
        expected = {"X": c} if c - 0.57 / event.sum() ** 0.5 >= 0.65 else {}
        assert leaks.suspects(fields, labels) == pytest.approx(expected)


def test_outcome_names():
    outcomes = ["OS", "OS.time", "PFI", "DFS_MONTHS", "vitalStatus", "VITAL_STATUS//Dead", "Survival months"]
    outcomes += ["new_tumor_event_dx_days_to", "days_to_last_followup", "end_day", "TREATMENT_OUTCOME"]
    honest = ["STAGE", "IOP//OS", "ER_STATUS", "PERFORMANCE_STATUS", "NOTE//follow_up", "LAB//CEA", "DOS_DATE"]
    assert list(filter(names_an_outcome, outcomes + honest)) == outcomes


def test_several_categories_on_each_side_are_a_copy_too():
    rows = []
    for n in range(80):
        status, ending = [
            ("NED", "LAST_CONTACT"),
            ("AWD", "LAST_CONTACT"),
            ("DOD", "MEDS_DEATH"),
            ("DOC", "MEDS_DEATH"),
        ][n % 4]
        rows += [*treated(str(n)), row(str(n), -1, "STATE", text=status), row(str(n), 50 + n, ending)]
    with pytest.raises(harness.InputError, match=r"STATE: its value separates .*AUC 1\.00"):
        harness.prepare(task="os_breast", data=table(rows), split={"development": 0.5})


def test_rare_codes_that_separate_by_luck_do_not_stop_a_study_and_a_copy_among_them_does():
    random = np.random.default_rng(0)
    labels = pl.DataFrame({"position": range(200), "days": random.integers(1, 900, 200), "event": [True, False] * 100})
    holders = (random.integers(0, 190, (2000, 1)) + np.arange(10)).ravel()
    noise = pl.DataFrame({"position": holders, "code": np.arange(20_000) // 10, "number": random.random(20_000)})
    copy = labels.head(30).select("position", code=-1, number=pl.col("event") + random.random(30))
    fields = pl.concat([noise, copy], how="vertical_relaxed").join(labels, on="position")
    fields = fields.with_columns(pl.col("code").cast(pl.String), text=pl.lit(None, pl.String))
    lucky = fields.group_by("code").agg(apart=pl.col("event").sort_by("number").rle_id().max() == 1)
    assert lucky["apart"].sum() > 10
    assert list(leaks.copies(fields, labels)) == ["-1"]
    assert set(leaks.suspects(fields, labels)) <= {"-1"}
