"""Delayed entry and competing events, from the data and the task through the built-in models to the scores."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml
from cohorts import flow, prepared
from support import ROOT, row, score_of, table, treated

import harness

EVERYONE = {"split": {"development": 0}}


def task(population=None, **outcome):
    settings = yaml.safe_load((ROOT / "tasks/os_breast.yaml").read_text())
    settings["outcome"] |= outcome
    settings["population"] |= population or {}
    Path("mine.yaml").write_text(yaml.safe_dump(settings))
    return "mine.yaml"


def labels_of(rows, task="os_breast"):
    harness.prepare(task=task, data=table(rows), model="random", out="run", **EVERYONE)
    labels = pl.read_csv("run/answers/labels.csv").drop("task")
    return {subject: tuple(rest) for subject, *rest in labels.rows()}


def endings(**by_subject):
    return [each for name, ends in by_subject.items() for each in [*treated(name), *(row(name, *end) for end in ends)]]


def test_a_competing_event_ends_follow_up_and_is_never_evidence():
    rows = endings(
        died=[(50, "MEDS_DEATH")],
        other=[(30, "COMPETING_EVENT//transplant"), (50, "MEDS_DEATH")],
        other_cause=[(50, "MEDS_DEATH"), (50, "COMPETING_EVENT")],
        too_late=[(50, "MEDS_DEATH"), (60, "COMPETING_EVENT")],
        alive=[(70, "LAST_CONTACT")],
        undated=[(None, "COMPETING_EVENT"), (70, "LAST_CONTACT")],
        before=[(-3, "COMPETING_EVENT"), (70, "LAST_CONTACT")],
    )
    expected = {"died": (50, 1, 0), "other": (30, 0, 1), "other_cause": (50, 0, 1), "too_late": (50, 1, 0)}
    assert labels_of(rows) == expected | {"alive": (70, 0, 0)}
    cohort = flow(table(rows), **EVERYONE)
    assert (cohort["events"], cohort["competing_events"], sum(cohort["excluded"].values())) == (2, 2, 2)


def test_a_task_names_its_competing_events():
    rows = endings(
        recurred=[(20, "RECURRENCE"), (60, "LINE_OF_THERAPY", 2), (90, "MEDS_DEATH//cancer")],
        both=[(50, "RECURRENCE"), (50, "MEDS_DEATH//cancer")],
        heart=[(40, "MEDS_DEATH//heart")],
    )
    recurrence = {"recurred": (20, 1, 0), "both": (50, 1, 0), "heart": (40, 0, 1)}
    assert labels_of(rows, task(death="RECURRENCE", competing="MEDS_DEATH")) == recurrence
    for outcome in ({"competing": "MEDS_DEATH//heart"}, {"death": "MEDS_DEATH//cancer", "competing": "MEDS_DEATH"}):
        assert labels_of(rows, task(**outcome)) == recurrence | {"recurred": (90, 1, 0)}


def entrants(from_the_start):
    rows = endings(**{f"p{n}": [(400 + n, "MEDS_DEATH")] for n in range(from_the_start)})
    late = [(100, "COHORT_ENTRY"), (100, "STAGE", 4), (-1, "GRADE", 2)]
    return rows + endings(late=[*late, (300, "MEDS_DEATH")], gone=[*late, (100, "LAST_CONTACT")])


def test_late_entrants_are_kept_and_nothing_from_their_entry_is_evidence():
    assert labels_of(entrants(10))["late"] == (300, 1, 100)
    cohort = flow(table(entrants(10)), **EVERYONE)
    assert cohort["excluded"] == {"outcome or last follow-up not after entering the cohort": 1}
    assert cohort["late_entrants"] == 1
    assert "are kept" in cohort["notes"][-1]
    case = prepared(table(entrants(10)))[1]["late"]
    assert set(case.events["code"]) == {"DIAGNOSIS//breast", "LINE_OF_THERAPY", "GRADE"}


def test_with_few_at_risk_early_they_are_excluded_unless_the_task_keeps_them():
    cohort = flow(table(entrants(9)), **EVERYONE)
    assert cohort["excluded"] == {"first line before entering the cohort (immortal time)": 2}
    assert "were excluded" in cohort["notes"][-1]
    plan = harness.plan(task=task({"late_entry": "keep"}), data=table(entrants(9)), **EVERYONE)
    assert [alarm["kind"] for alarm in plan["cohorts"][0]["alarms"]] == ["thin_risk_sets"]
    assert "late" not in labels_of(entrants(10), task({"late_entry": "exclude"}))
    with pytest.raises(harness.InputError, match=r"no eligible patient.*late_entry=keep"):
        labels_of(entrants(0))


def test_a_study_that_counts_from_sequencing_keeps_those_treated_before():
    Path("study").mkdir()
    ids = [f"p{n}" for n in range(40)]
    starts = [5] * 12 + [-300] * 28
    files = {
        "clinical_patient": {"AGE": 60, "CANCER_TYPE": "Breast Cancer", "OS_STATUS": "1:DECEASED", "OS_MONTHS": 20},
        "timeline_treatment": {"START_DATE": starts, "EVENT_TYPE": "Treatment", "AGENT": "Tamoxifen"},
        "timeline_diagnosis": {"START_DATE": [-350] * 39 + [None], "EVENT_TYPE": "Diagnosis"},
    }
    for name, columns in files.items():
        pl.DataFrame({"PATIENT_ID": ids, **columns}).write_csv(f"study/data_{name}.txt", separator="\t")
    cohort = flow("study", **EVERYONE)
    assert (cohort["eligible"], cohort["late_entrants"]) == (40, 28)
    labels, cases = prepared("study")
    assert [cases[subject].value("AGE") for subject in ("p0", "p20", "p39")] == [60, None, None]
    assert labels["p20"] == (300 + 609, 1)


@pytest.mark.slow
def test_the_built_in_models_recover_a_known_risk_from_a_mapped_table():
    random = np.random.default_rng(0)
    marker, frailty = random.normal(size=(2, 9000))
    rates = np.exp([0.6 * marker, 0.6 * frailty]) / 3000
    own, other = np.ceil(random.exponential(1 / rates))
    entry = random.integers(-300, 1200, 9000).clip(0)
    days = np.min([own, other, entry + random.integers(500, 4000, 9000)], axis=0)
    status = np.select([own == days, other == days], ["cancer", "other"], "alive")
    rows = pl.DataFrame({"marker": marker, "frailty": frailty, "entry": entry, "days": days, "status": status})
    rows = rows.with_columns(truth=rates[0] / rates.sum(axis=0) * -np.expm1(-1826 * rates.sum(axis=0)))
    rows = rows.with_row_index("subject_id").filter(days > entry)
    rows.write_csv("registry.csv")
    ends = {"MEDS_DEATH": "cancer", "COMPETING_EVENT": "other", "LAST_CONTACT": "alive"}
    events = [{"code": code, "time": {"days": "days"}, "where": {"status": word}} for code, word in ends.items()]
    events += [{"code": code, "time": {"days": 0}, "value": 1} for code in ("DIAGNOSIS//breast", "LINE_OF_THERAPY")]
    events += [
        {"code": "COHORT_ENTRY", "time": {"days": "entry"}},
        {"columns": ["marker", "frailty"], "time": {"days": 0}},
    ]
    Path("registry.yaml").write_text(yaml.safe_dump({"tables": [{"file": "registry.csv", "events": events}]}))
    models = ["cox", {"use": "forest", "trees": 20, "min_leaf": 40}]
    settings = {"task": "os_breast", "data": "registry.yaml", "model": models, "split": {"development": 0.5}}
    results = harness.score(out=harness.predict(out=harness.prepare(**settings)), bootstrap=0)

    found = results.predictions.cast({"subject_id": pl.UInt32}).join(rows, on="subject_id")
    for model, allowed in (("cox", 0.02), ("forest", 0.06)):
        errors = found.filter(model=model).select(pl.col("risk") - pl.col("truth")).to_series()
        assert abs(errors.mean()) < 0.02, model
        assert errors.abs().mean() < allowed, model
        assert score_of(results, model, metric="oe_ratio")["value"] == pytest.approx(1, abs=0.08)
    again = harness.score(results.out / "answers/labels.csv", results.out / "predictions.csv", bootstrap=0)
    assert again.scores["value"].to_list() == pytest.approx(results.scores["value"].to_list())


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"competing": 1}, "column competing: .*event must be 0"), ({"entry": 10}, "column entry: .*never at risk")],
)
def test_an_impossible_label_is_refused(columns, message):
    labels = pl.DataFrame({"subject_id": ["a"], "days": 10, "event": 1, **columns})
    with pytest.raises(harness.InputError, match=message):
        harness.score(labels, labels.select("subject_id", "days"))
