"""What the tests of sources, lines and the audit share."""

import tempfile
from pathlib import Path

import polars as pl
import pytest
from support import ROOT

import harness
from harness.store.evidence import TaskEvidence

MAPPINGS = ROOT / "examples/mappings"


def shared(name):
    """The path of a real data set, which is not part of the project."""
    path = ROOT.parent / "shared/data/records" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/data/records/{name}")
    return path


def prepared(data, task="os_breast", **study):
    """By subject: their label, and the case that a predictor gets."""
    with tempfile.TemporaryDirectory() as out:
        harness.prepare(task=task, data=data, split={"development": 0}, out=out, **study)
        labels = pl.read_csv(Path(out, "answers/labels.csv"), schema_overrides={"subject_id": pl.String})
        subjects = dict(
            pl.read_csv(Path(out, "answers/subjects.csv"), infer_schema=False)["case_id", "subject_id"].rows()
        )
        cases = TaskEvidence(Path(out, "evidence", Path(task).stem)).cases("all")
    by_subject = {subject: (days, event) for _, subject, days, event, *_ in labels.iter_rows()}
    return by_subject, {subjects[case.id]: case for case in cases}


def flow(data, task="os_breast", **study):
    return harness.plan(task=task, data=data, model="random", **study)["cohorts"][0]
