"""`tests/format_1` holds run folders of invented patients, as released but for relative paths and without reports.

Release 0.1.0 wrote `run`. 0.2.0 wrote `class_run` (folds, prediction sets, a permutation) and `ordinal_run` (shares).
"""

import json
import shutil
from pathlib import Path

import pytest
from stand_in import KEY
from support import ROOT, cli, journal

import harness


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/format_1", tmp_path / "copy")
    monkeypatch.chdir(tmp_path / "copy")
    return json.loads(Path("run/results.json").read_text())


def assert_holds(results, released, names):
    for name in names:
        for record in released[name]:
            assert any({key: new.get(key) for key in record} == pytest.approx(record) for new in results[name]), record


def test_its_results_give_a_report():
    assert "rule" in cli("report", "out=run").stdout
    assert "Confidential remark" in cli("show", "out=run", "model=llm").stdout


def test_its_stages_run_under_the_task_as_it_is_today():
    before = Path("run/predictions.csv").read_text()
    harness.score(out=harness.predict(task="os_breast", out="run", model="rule"))
    assert set(Path("run/predictions.csv").read_text().splitlines()) < set(before.splitlines())


def test_it_is_scored_whole(released):
    assert_holds(harness.score(out="run"), released, ["scores", "comparisons", "execution", "failures"])


@pytest.mark.parametrize("out", ["class_run", "ordinal_run"])
def test_class_and_ordinal_folders_are_reported_and_scored_whole(out):
    released = json.loads(Path(out, "results.json").read_text())
    tables = {path: path.read_text() for path in Path(out).glob("*.csv")}
    assert "<svg" in harness.report(out=out).read_text()
    assert_holds(harness.score(out=out), released, ["scores", "comparisons", "execution", "permutations"])
    assert {path: path.read_text() for path in tables} == tables


def test_running_it_again_asks_and_pays_for_nothing(released, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    counts = "SELECT (SELECT count(*) FROM calls), count(*), key FROM attempts JOIN jobs ON id = job WHERE id = 1"
    before, study = journal(counts), json.loads(Path("run/settings.json").read_text())["study"]
    results = harness.run(task="os_breast", data="events.csv", out="run", **study | {"budget": 0})  # so nothing is sent
    assert journal(counts) == before
    assert json.loads(Path("run/protocol.json").read_text())["entries"][0]["jobs"] == [before[0][2]]
    assert_holds(results, released, ["scores", "comparisons"])
