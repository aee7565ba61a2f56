"""A release claims nothing that the whole study did not."""

import json
from pathlib import Path

import pytest
from blind_support import frozen_study
from support import plugin, study

import harness
from harness.blind import release as releasing, terms
from harness.pipeline.saved_results import read_results
from harness.stages.score.decisions import with_decisions
from harness.store.folder import RunFolder

ORDERED = "def predict(self, case): return 100 - case.value('N') + 25 * (case.value('N') % 2)"


def released(to, **names):
    return json.loads((harness.release(out="run", to=to, **names) / "results.json").read_text())


@pytest.fixture
def whole(monkeypatch):
    monkeypatch.setattr(releasing, "write_report", lambda *_: None)
    models = ["mine", {"use": "mine", "name": "twin"}, "random"]
    out = harness.prepare(**study(model=models, plugin=plugin(ORDERED), permutations=45, split={"folds": 2}))
    return harness.score(out=harness.predict(out=out))


def test_a_withdrawal_changes_no_test_and_gives_no_choice(whole):
    # As under cross-validation of fitted models: 45 permutations are enough for two models, but not for three.
    saved = json.loads(Path("run/results.json").read_text())
    saved["tasks"][0]["fitted"] = True
    saved["permutations"] = [test | {"p_value": 1 / 46} for test in saved["permutations"]]
    del saved["verdicts"]
    Path("run/results.json").write_text(json.dumps(saved))

    everyone = released("everyone")
    fewer = released("fewer", withdraw="twin")
    assert [rank["beats_chance"] for rank in everyone["ranks"]] == [None] * 3
    assert [rank["beats_chance"] for rank in fewer["ranks"]] == [None] * 2
    assert everyone["verdicts"][0]["tied"][:2] == whole["verdicts"][0]["tied"][:2] == ["mine", "twin"]
    (verdict,) = fewer["verdicts"]
    assert (verdict["choice"], verdict["no_choice"], verdict["permutations_needed"]) == (None, "withdrawn", 59)


def test_a_study_decided_by_earlier_rules_verifies_and_gets_todays_verdict(monkeypatch):
    def as_before(results):
        decided = with_decisions(results)
        for verdict in decided["verdicts"]:
            del verdict["costs_matter"], verdict["flagged"]
            verdict["choice"] = verdict["first"][0]
        return decided

    with monkeypatch.context() as earlier:
        earlier.setattr(terms, "engine_hash", lambda: "earlier")
        earlier.setattr("harness.stages.score.stage.with_decisions", as_before)
        frozen_study(scoring={"bootstrap": 50, "conventions": 2})
        assert harness.score(out=harness.predict(out="run"))["verdicts"][0]["choice"] == "random"
    assert "verdicts by today's rules" in " ".join(harness.verify(out="run")["checked"])
    assert read_results(RunFolder(Path("run")))["verdicts"][0]["choice"] is None
