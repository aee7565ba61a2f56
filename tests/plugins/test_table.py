import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sksurv.metrics import concordance_index_ipcw
from sksurv.util import Surv
from support import patients, score_of
from table_support import GBSG, OUTCOME, ROTTERDAM, cohort, data, evidence, flow, labels, scored

import harness
from harness.inputs.yaml_files import parse_overrides

refused = lambda match: pytest.raises(harness.InputError, match=match)  # noqa: E731


def test_fractions_of_a_month_and_times_of_zero_score_as_in_scikit_survival():
    frame = cohort(300).with_columns(time=pl.when(pl.col("time") > 15).then(pl.col("time") / 7000).otherwise(0))
    results = scored(data(frame, unit="months"), model=["column/marker", "cox", "forest"])
    (found,) = results["cohorts"]
    assert (found["eligible"], found["events"], found["excluded"]) == (300, frame["status"].sum(), {})
    assert results.execution["failed"].sum() == 0
    tested = frame[labels()["subject_id"].cast(int) - 1]
    truth = Surv.from_arrays(tested["status"] == 1, tested["time"] * 30.44)
    expected = concordance_index_ipcw(truth, truth, tested["marker"], tau=results["tasks"][0]["horizon_days"])[0]
    assert score_of(results, "column/marker")["value"] == pytest.approx(expected, abs=1e-9)


def test_the_report_speaks_of_the_users_outcome():
    harness.run(data=data(outcome="local recurrence"), model="column/marker", scoring={"bootstrap": 0})
    page = Path("runs/survival/report.html").read_text()
    assert "Predicting local recurrence" in page
    assert "Event: local recurrence" in page
    assert "death" not in page


def test_a_file_and_both_kinds_of_frame_agree():
    frame = cohort().with_columns(pl.when(pl.col("age") > 40).then("marker"), treated=pl.col("age") % 2 == 0)
    frame.write_csv("patients.csv")
    frame.write_excel("patients.xlsx", float_precision=6)
    sources = ["patients.csv", "patients.xlsx", frame, frame.to_pandas()]
    first, *others = (scored(data(source), out=f"run{n}").predictions["value"] for n, source in enumerate(sources))
    assert all(first.equals(other) for other in others)


def test_ids_dates_and_row_names_are_no_evidence():
    extra = {"Patient ID": pl.format("P{}", pl.int_range(120)), "sample_id": pl.int_range(120), "": pl.int_range(120)}
    cohort().with_columns(**extra, operated=pl.lit("2020-01-31"), seen=pl.lit("2021-03"), site=1).write_csv("t.csv")
    assert evidence(data("t.csv", exclude="sit*")) == {"age", "marker", "stage"}
    assert labels("prepared")["subject_id"].str.starts_with("P").all()
    notes = " ".join(flow(data("t.csv"))["notes"])
    assert "ids are no evidence: sample_id" in notes
    assert "dates are no evidence: operated, seen" in notes


def test_words_among_numbers_are_kept_and_noted():
    psa = pl.when(pl.col("age") > 80).then(pl.lit("<5")).otherwise(pl.col("age").cast(str))
    frame = cohort().with_columns(psa=psa, label=pl.col("age"), position=pl.col("age"), waited=pl.duration(days=1))
    assert "Some cells of psa are no numbers" in flow(data(frame, exclude="waited"))["notes"][-1]
    assert evidence(data(frame, exclude="waited"), subgroups="stage") > {"psa", "label", "position"}
    rows = pl.read_parquet("prepared/evidence/survival/all.events.parquet").filter(code="psa")
    assert rows["text_value"].count() == (frame["age"] > 80).sum() == 120 - rows["numeric_value"].count()


def test_a_calibration_applies_to_a_table_without_labels():
    given = {"use": cohort(200).drop("time"), "label": "status"}
    scored(given, model={"use": "logistic", "include": "marker"}, scoring={"alpha": 0.1, "bootstrap": 0})
    harness.calibrate(out="run", to="calibration.json")
    new = cohort(20, 4).drop("time", "status")
    new.write_csv("new.csv")
    with refused("data.label=false"):
        harness.apply("calibration.json", data="new.csv", to="sets.csv")
    sets = harness.apply("calibration.json", data={"use": new, "label": False}, to="sets.csv")
    by_row = sets.sort(pl.col("subject_id").cast(int))
    assert np.corrcoef(by_row["score:1"], new["marker"])[0, 1] > 0.95


def test_a_patient_with_two_rows_is_refused():
    frame = cohort().with_columns(id=pl.int_range(120) // 2)
    with refused("row 2, column id: '0' is the id of an earlier row too"):
        flow(data(frame))
    assert flow(data(frame, id=False))["eligible"] == 120


def test_totals_and_repeated_headers_are_dropped_but_not_findings():
    lines = cohort().select(pl.lit("total").alias("gastrectomy"), pl.all()).write_csv().splitlines()
    Path("t.csv").write_text("\n".join([*lines[:50], lines[0], *lines[50:]]))
    assert flow(data("t.csv"))["subjects"] == 120
    Path("t.csv").write_text(cohort().select("stage", pl.exclude("stage")).write_csv() + "Total,7000,50000,80,3\n")
    assert flow(data("t.csv"))["subjects"] == 120


def test_rows_without_an_outcome_are_counted():
    row = pl.int_range(120)
    time = pl.when(row == 0).then(-3).when(row > 2).then("time")
    frame = cohort().with_columns(
        time=time, status=pl.when(row != 9).then(pl.col("status").cast(str)).otherwise(pl.lit("?"))
    )
    expected = {"no follow-up time": 2, "a negative follow-up time": 1, "not known whether the event happened": 1}
    assert flow(data(frame, missing="?"))["excluded"] == expected


@pytest.mark.parametrize(("name", "factor"), [("OS_MONTHS", 30.44), ("survivalInWeeks", 7), ("time (days)", 1)])
def test_a_name_may_give_the_unit(name, factor):
    harness.prepare(data={"use": cohort().rename({"time": name}), "time": name, "event": "status"}, out="run")
    assert labels()["days"].to_list() == pytest.approx(cohort()["time"][labels()["subject_id"].cast(int) - 1] * factor)


@pytest.mark.parametrize("name", ["time", "5_year_time", "days_or_months"])
def test_a_unit_is_not_guessed(name):
    with refused("in which unit"):
        flow({"use": cohort().rename({"time": name}), "time": name, "event": "status"})


@pytest.mark.parametrize(
    ("name", "censored", "event"), [("status", 1, 2), ("CNSR", 1, 0), ("alive", True, False), ("end", "none", "event")]
)
def test_a_coding_is_not_guessed(name, censored, event):
    coded = pl.col("status").replace_strict({0: censored, 1: event}).alias(name)
    frame = cohort().select(pl.exclude("status"), coded)
    with refused(f"data.event_values={str(event).lower()}"):
        flow(data(frame, event=name))
    found = flow(data(frame, event=name, event_values=event))
    assert (found["eligible"], found["events"]) == (120, cohort()["status"].sum())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event_values": 2}, r"no row has the value '2'. It holds 0 \(\d+ rows\), 1"),
        ({"exclude": "markr"}, "did you mean 'marker'"),
        ({"time": "tme", "event": "evnt"}, "no column named|did you mean 'time'"),
        ({"label": "stage"}, "either label, or time and event"),
        ({"event": "time"}, "must be different columns"),
        ({"event": "marker"}, r"It holds \d+ different values"),
        ({"unit": "years"}, "years is over 150 years"),
        ({"exclude": "*"}, "no column is left as evidence"),
    ],
)
def test_wrong_settings_are_named(options, message):
    cohort().write_csv("t.csv")
    with refused(message):
        flow(data("t.csv", **options))


def test_competing_events_and_late_entry_reach_the_labels():
    row = pl.int_range(300)
    status = pl.when(row % 7 == 0).then(2).otherwise("status")
    frame = cohort(300).with_columns(
        status=status, joined=pl.when(row % 3 == 0).then(pl.col("time") / 2.5).otherwise(0)
    )
    results = scored(data(frame, competing_values=2, entry="joined"))
    expected = frame[labels()["subject_id"].cast(int) - 1]
    assert labels()["competing"].to_list() == (expected["status"] == 2).to_list()
    assert labels()["event"].to_list() == (expected["status"] == 1).to_list()
    assert labels()["entry"].to_list() == pytest.approx(expected["joined"])
    assert (results["cohorts"][0]["late_entrants"], results["execution"][0]["failed"]) == (100, 0)


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize(
    ("own", "other"), [(("dtime", "death"), ("rtime", "recur")), (("rtime", "recur"), ("dtime", "death"))]
)
def test_a_second_endpoint_stops_the_run(own, other, renamed):
    frame = pl.read_csv(ROTTERDAM)
    if renamed:  # and in another unit
        frame = frame.with_columns(pl.col(other[0]) / 365).rename(dict(zip(other, ("x", "y"), strict=True)))
        other = ("x", "y")
    given = data(frame, time=own[0], event=own[1])
    with refused(f"audit.remove={','.join(sorted(other))},? "):
        harness.prepare(data=given)
    assert "year" in evidence(given, audit={"remove": other})


def test_whole_numbers_that_often_match_by_chance_are_no_endpoint():
    random = np.random.default_rng(0)
    for highest in (3, 6, 12):
        frame = pl.DataFrame(random.integers(1, highest + 1, (150, 200))).rename({"column_0": "time"})
        frame = frame.with_columns(status=random.integers(0, 2, 150))
        assert flow(data(frame))["audit"]["copies"] == {}


def advised(path):
    with pytest.raises(harness.InputError) as error:
        harness.plan(data=path)
    return [shlex.split(line)[2:] for line in re.findall(r"harness run .*", str(error.value))]


def test_the_advice_is_a_command_that_runs():
    commands = advised(ROTTERDAM)
    assert [words[1:3] for words in commands] == [
        ["data.time=rtime", "data.event=recur"],
        ["data.time=dtime", "data.event=death"],
    ]
    settings = parse_overrides(word.replace("UNIT", "days") for word in commands[1])
    assert harness.prepare(**settings).exists()

    cohort().rename({"time": "Survival, days", "status": "Vital status"}).write_csv("my table.csv", separator=";")
    (words,) = advised("my table.csv")
    assert harness.plan(**parse_overrides(words))["cohorts"][0]["eligible"] == 120


def test_an_event_table_still_needs_a_task():
    patients().write_csv("events.csv")
    with refused("give a task"):
        harness.plan(data="events.csv")
    assert flow("events.csv", task="survival")["eligible"] == 40
    with refused("data.time=COLUMN"):
        harness.plan(task="survival", data=GBSG)


def test_another_hospital_is_the_test_set():
    cohort(150).with_columns(id=pl.int_range(150)).write_csv("ours.csv")
    theirs = cohort(90, seed=1).with_columns(id=pl.int_range(90), unused=1).rename({"marker": "MARKER"})
    theirs.write_csv("theirs.csv")
    results = scored(data("ours.csv", test="theirs.csv"))
    (found,) = results["cohorts"]
    assert (found["data"], found["development"], found["test"]) == (
        "ours.csv (development) and theirs.csv (test)",
        150,
        90,
    )
    assert labels().sort(pl.col("subject_id").str.slice(5).cast(int))["days"].to_list() == theirs["time"].to_list()
    assert score_of(results, "cox")["value"] > 0.65
    assert scored(data("ours.csv", test=theirs), out="frame").predictions["value"].equals(results.predictions["value"])


@pytest.mark.parametrize(
    ("theirs", "options", "message"),
    [
        (pl.concat([cohort(60, 1), cohort().head(10)]), {}, "10 patients of .* seem to be in"),
        (cohort(60, 1).drop("marker"), {}, "lacks the columns marker .* data.exclude=marker"),
        (cohort(60, 1).with_columns(pl.col("status") + 1), {"event_values": 1}, "code the two alike"),
        (cohort(60, 1).with_columns(stage=pl.format("stage {}", "stage")), {}, "coded otherwise"),
    ],
)
def test_a_test_set_that_would_mislead_is_refused(theirs, options, message):
    with refused(message):
        harness.prepare(data=data(test=theirs, **options))


def test_columns_decide_splits_and_subgroups():
    frame = cohort().with_columns(site=pl.int_range(120) % 2, year=2000 + pl.int_range(120) % 3)
    settings = {"split": {"by": "site", "development": 0}, "subgroups": ["stage", "year"]}
    results = scored(data(frame, exclude="year"), **settings)
    assert results["cohorts"][0]["test"] == 60
    assert {"stage: II", "year: 2001"} < set(results.scores["group"])
    assert evidence(data(frame, exclude="year"), **settings) == {"age", "marker", "stage"}


def test_classes():
    frame = cohort(200).drop("time", "status")
    frame = frame.with_columns(
        answer=pl.when(pl.col("marker") + pl.col("age") / 20 > 3).then(pl.lit("partial")).otherwise(pl.lit("none"))
    )
    frame = frame.with_columns(chance=1 / (1 + (-pl.col("marker")).exp()))
    results = scored({"use": frame, "label": "answer"}, model=["logistic", "column/chance"])
    assert results["cohorts"][0]["classes"] == dict(frame["answer"].value_counts().iter_rows())
    assert score_of(results, "logistic", metric="auc")["value"] > 0.9
    assert 0.7 < score_of(results, "column/chance", metric="auc")["value"] < 0.95
    with refused("age holds neither classes nor probabilities"):
        scored({"use": frame, "label": "answer"}, model="column/age")


def test_a_column_is_a_score_a_risk_or_days():
    marker = pl.col("marker")
    frame = cohort().with_columns(
        p=1 / (1 + (-marker).exp()), d=(-marker).exp(), gaps=pl.when(pl.col("age") > 50).then(marker)
    )
    models = [
        "column/MARKER",
        {"use": "column/p", "answer": "risk"},
        {"use": "column/d", "answer": "days"},
        "column/gaps",
    ]
    with refused("by which day are its risks"):
        flow(data(frame), model=models)
    results = scored(data(frame), model=models, scoring={"horizon_days": 365, "bootstrap": 0})
    assert len({round(score_of(results, f"column/{name}")["value"], 9) for name in ("MARKER", "p", "d")}) == 1
    assert score_of(results, "column/p", metric="brier")["value"] < 0.25
    tested = frame[labels()["subject_id"].cast(int) - 1]
    assert results.execution["failed"].to_list() == [0, 0, 0, tested["gaps"].null_count()]
    with refused("did you mean 'marker'"):
        scored(data(), model="column/markr")


def test_the_default_is_an_external_validation():
    results = scored(None, task="survival")
    (found,) = results["cohorts"]
    assert (found["development"], found["test"], found["test_events"]) == (2982, 686, 299)
    assert found["events"] - found["test_events"] == 1713  # as in Royston and Altman
    assert results["alarms"] == []
    assert score_of(results, "cox")["value"] == pytest.approx(0.66, abs=0.02)


def test_a_table_can_be_frozen_and_run():
    cohort().write_csv("t.csv")
    study = {"data": {"use": "t.csv", **OUTCOME}, "model": "column/marker", "scoring": {"bootstrap": 0}}
    study["blind"] = {"waive_isolation": True}
    digest = harness.freeze(**study)
    assert score_of(harness.run(**study), "column/marker")["value"] > 0.65
    assert harness.verify(**study, digest=digest)["scored"]
    cohort(seed=1).write_csv("t.csv")
    with refused("the source data"):
        harness.run(**study)
