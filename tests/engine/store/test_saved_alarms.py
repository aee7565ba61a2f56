"""Two folders of invented patients that release 0.3.0 wrote.

`alarms_0.3.0` has nudged copies, a suspect field, a reversed model, added value and what the study can detect.
`stopped_0.3.0` met its budget part way, with a model that answers from token probabilities, and was scored as partial.
"""

import json
import shutil
from pathlib import Path

import pytest
from support import ROOT, journal

import harness


def opened(name):
    shutil.copytree(ROOT / "tests/format_1" / name, "run")
    return json.loads(Path("run/results.json").read_text())


def test_its_alarms_second_scores_and_verdict_come_back():
    released = opened("alarms_0.3.0")
    results = harness.score(out="run")
    assert [alarm["kind"] for alarm in results["alarms"]] == ["reversed", "suspect_field"]
    for name in ("memorisation", "without_suspects", "added_value", "detectable"):
        assert released[name]
        assert results[name] == [pytest.approx(record) for record in released[name]]
    assert results["verdicts"] == released["verdicts"]


def test_its_copies_are_not_predicted_again():
    opened("alarms_0.3.0")
    shutil.copy(ROOT / "tests/format_1/suspect.csv", ".")
    before = journal("SELECT count(*) FROM attempts")
    models = json.loads(Path("run/settings.json").read_text())["study"]["model"]
    data = {"use": "suspect.csv", "time": "days", "event": "died"}
    harness.predict(out=harness.prepare(data=data, model=models, memorisation=True, out="run"))
    assert journal("SELECT count(*) FROM attempts") == before


def test_a_stopped_run_has_the_same_partial_scores_and_only_its_unasked_patients_pending():
    released = opened("stopped_0.3.0")
    results = harness.score(out="run")
    assert "23 of 30 patients" in results["alarms"][0]["alarm"]
    assert results.scores["value"].to_list() == pytest.approx([score["value"] for score in released["scores"]])

    study = json.loads(Path("run/settings.json").read_text())["study"] | {"split": {"development": 0}}
    plan = harness.plan(task="os_breast", data=ROOT / "tests/format_1/events.csv", out="run", **study)
    ((answered,),) = journal("SELECT count(*) FROM attempts")
    assert sum(line["pending"] for line in plan["work"]) == 2 * 30 - answered
