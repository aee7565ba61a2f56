from pathlib import Path

import polars as pl
import pytest
import yaml
from support import ROOT, patients, row, table, treated

import harness
from harness.store.evidence import TaskEvidence

ANCHOR = [*treated("anchor"), row("anchor", 50, "MEDS_DEATH")]
DEATH, CONTACT, LINE, REVIEW = "MEDS_DEATH", "LAST_CONTACT", "LINE_OF_THERAPY", "LAST_TREATMENT_REVIEW"


def copied(name, **sections):
    task = yaml.safe_load((ROOT / "tasks" / f"{name}.yaml").read_text())
    for key, value in sections.items():
        task[key] |= value
    Path("own.yaml").write_text(yaml.safe_dump(task))
    return "own.yaml"


def outcome(task, rows):
    """Subject a's label, or the reason for their exclusion."""
    study = {"task": task, "data": table(ANCHOR + rows), "split": {"development": 0}, "out": "run"}
    labels = pl.read_csv(harness.prepare(**study) / "answers/labels.csv").filter(subject_id="a")
    return (
        labels["days", "event"].row(0) if labels.height else next(iter(harness.plan(**study)["cohorts"][0]["excluded"]))
    )


@pytest.mark.parametrize(
    ("later", "os", "ttnt"),
    [
        ([(80, DEATH)], (80, 1), (80, 1)),
        ([(100, CONTACT), (60, CONTACT), (300, "LAB")], (100, 0), (100, 0)),
        ([(40, LINE, 2), (45, LINE, 2), (80, DEATH)], (80, 1), (40, 1)),
        ([(40, LINE, 2), (20, CONTACT)], (40, 0), (40, 1)),
        ([(70, LINE, 3), (90, CONTACT)], (90, 0), (70, 1)),
        ([(25, LINE, 1)], (25, 0), (25, 0)),
        ([(60, REVIEW), (100, CONTACT)], (100, 0), (60, 0)),
        ([(-200, LINE, 1), (-100, LINE, 2), (80, DEATH)], (80, 1), (80, 1)),
        ([(0.5, LINE, 2), (80, DEATH)], (80, 1), "outcome on the day of the landmark"),
        ([(0.5, DEATH)], "outcome on the day of the landmark", "outcome on the day of the landmark"),
        ([(-1, DEATH), (9, CONTACT)], "outcome before the landmark", "outcome before the landmark"),
        ([(None, DEATH), (9, CONTACT)], "outcome without a date", "outcome without a date"),
        ([], "no follow-up after the landmark", "no follow-up after the landmark"),
    ],
)
def test_labels(later, os, ttnt):
    rows = treated("a") + [row("a", *fact) for fact in later]
    assert (outcome("os_breast", rows), outcome("ttnt_breast", rows)) == (os, ttnt)


@pytest.mark.parametrize(
    ("start", "fact", "expected"),
    [
        (0, (80, DEATH), (80, 1)),
        (0, (100, DEATH), (100, 1)),
        (0, (101, DEATH), (100, 0)),
        (0, (500, CONTACT), (100, 0)),
        (100, (500, CONTACT), "landmark not before the cutoff"),
    ],
)
def test_cutoff_censors(start, fact, expected):
    task = copied("os_breast", outcome={"cutoff": "2020-06-09"})
    assert outcome(task, [*treated("a", start), row("a", *fact)]) == expected


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([row("a", -9, "DIAGNOSIS//lung"), row("a", 0, LINE, 1)], "no dated diagnosis of this cancer"),
        ([row("a", 5, "DIAGNOSIS//breast"), row("a", 0, LINE, 1)], "no first line after the diagnosis"),
        (
            [row("a", -9, "DIAGNOSIS//breast", available=3), row("a", 0, LINE, 1), row("a", 21, LINE, 1)],
            "diagnosis not on record by the landmark",
        ),
    ],
)
def test_subjects_without_a_landmark_are_counted(rows, reason):
    assert outcome("os_breast", [*rows, row("a", 90, DEATH)]) == reason


def test_population_rules_read_only_what_passes_the_gate():
    task = copied("os_breast", population={"exclude": [{"code": "STAGE", "among": ["IV"]}]})
    rows = [*treated("a"), row("a", 90, DEATH), row("a", -9, "STAGE", text="II")]
    assert outcome(task, [*rows, row("a", -5, "STAGE", text="IV", available=2)]) == (90, 1)
    assert outcome(task, [*rows, row("a", -5, "STAGE", text="iv")]) == "excluded by: STAGE is IV"


def test_a_task_narrows_the_population_and_the_evidence():
    task = copied(
        "os_breast", population={"require": [{"code": "N", "min": 10, "max": 19}]}, evidence={"exclude": ["NO*"]}
    )
    out = harness.prepare(task=task, data=patients(), split={"development": 0})
    cases = TaskEvidence(out / "evidence/own").cases("all")
    assert sorted(case.value("N") for case in cases) == list(range(10, 20))
    assert set(cases.events["code"]) == {"DIAGNOSIS//breast", LINE, "N"}


def test_age_comes_from_the_date_of_birth():
    out = harness.prepare(
        task="os_breast", data=table([*ANCHOR, row("anchor", -22100, "MEDS_BIRTH")]), split={"development": 0}
    )
    assert TaskEvidence(out / "evidence/os_breast").cases("all")[0].value("AGE") == 60.5


def test_a_named_condition_takes_only_subjects_with_each_modality():
    slides = table([row(f"p{n}", -3, "REPORT", text="x", modality="Pathology") for n in range(15)])
    conditions = ["all", "ehr", "ehr+pathology"]
    out = harness.prepare(task="os_breast", data=pl.concat([patients(), slides]), evidence=conditions)
    cases = [TaskEvidence(out / "evidence/os_breast").cases(condition) for condition in conditions]
    assert [(len(c), c.events.filter(code="REPORT").height) for c in cases] == [(40, 15), (40, 0), (15, 15)]


def test_an_empty_cohort_says_why():
    with pytest.raises(harness.InputError, match=r"needs DIAGNOSIS//lung.*no dated diagnosis of this cancer \(40\)"):
        harness.prepare(task="os_lung", data=patients())


def test_evidence_and_protocol_hold_no_source_id_date_path_or_test_label(tmp_path):
    patients().with_columns(subject_id="MRN-" + pl.col("subject_id")).write_csv("private.csv")
    out = harness.run(task="os_breast", data=tmp_path / "private.csv", model="random", out=tmp_path / "run").out
    texts = [pl.read_parquet(path).write_csv() for path in (out / "evidence").rglob("*.parquet")]
    for text in [*texts, (out / "protocol.json").read_text(), (out / "results.json").read_text()]:
        assert not any(private in text for private in ("MRN-", "2020-0", str(tmp_path)))
    splits = pl.read_parquet(out / "evidence/os_breast/splits.parquet")
    assert splits.filter(role="test")["days", "event"].count().row(0) == (0, 0)
    assert not splits.filter(role="development")["days"].has_nulls()


def test_a_misspelt_code_is_refused_and_an_absent_one_noted():
    with pytest.raises(harness.InputError, match=r"no code 'GRDE'.*population\.exclude; did you mean 'GRADE'"):
        harness.plan(task=copied("os_breast", population={"exclude": [{"code": "GRDE", "among": [3]}]}))
    (cohort,) = harness.plan(task=copied("os_breast", evidence={"exclude": ["NODE"]}))["cohorts"]
    assert "has no code 'NODE'" in cohort["notes"][-1]


def test_a_placeholder_date_of_death_is_refused():
    with pytest.raises(harness.InputError, match="patient 'a' has follow-up of over 150 years"):
        outcome("os_breast", [*treated("a"), row("a", 90, CONTACT), row("a", 2_900_000, DEATH)])
