"""A release claims nothing that the whole study did not."""

import json
from pathlib import Path

import pytest
from support import plugin, study

import harness
from harness.blind import release as releasing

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
